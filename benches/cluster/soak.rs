//! Steady applies and rotations, while secretwire is killed or gets 429s and 500s, the API server restarts, etcd is
//! compacted, and tenants edit Deployments that look like Reloader.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use crate::harness::load::without_a_failure;
use crate::harness::proxy::Proxy;
use crate::harness::*;
use crate::look_alike::{LookAlikes, REAL_AUTO, TENANTS_PREFIX};
use crate::measure::{memory, target};

const NAMES: usize = 40;
const BETWEEN_FAULTS: Duration = Duration::from_secs(35);
/// A watch meets an error only when it is opened, so a busy spell cuts all connections this often.
const BETWEEN_CUTS: Duration = Duration::from_secs(5);
const NAMESPACES: [(&str, &str); 3] =
    [("injecting", "validate=deny"), ("by-hand", "inject=off validate=deny"), ("faulty", "")];

/// An object that nothing may deny: in the namespaces that deny, it is always right as it stands or once wired.
fn object_for(n: usize) -> Value {
    let mut random = fastrand::Rng::with_seed(n as u64);
    let (ns, name) = (NAMESPACES[random.usize(..3)].0, format!("app-{}", random.usize(..NAMES)));
    let app = deployment(ns, &name, &[&name]).pod_annotated("round", &n.to_string());
    let db = managed_secret(ns, &name).with(json!({"data": {"password": base64(&n.to_string())}}));
    match (random.usize(..3), ns) {
        (0, "by-hand") => app.annotated(SEARCH, "true"),
        (0, "faulty") if random.bool() => app.pod_annotated(CONFIGMAP_RELOAD, "settings"),
        (0, _) if random.usize(..4) == 0 => app.annotated(REAL_AUTO, "false"),
        (0, _) => app,
        (1, "by-hand") => external_secret(ns, &name).annotated(MATCH, "true"),
        (1, _) => external_secret(ns, &name),
        _ => db,
    }
}

fn write(cluster: &Cluster, object: &Value, deletes: bool) -> Option<cluster::Reply> {
    if deletes {
        return cluster.try_request("DELETE", &object.path(), None);
    }
    let live = cluster.try_request("GET", &object.path(), None)?;
    match live.status {
        200 => cluster.try_request(
            "PUT",
            &object.path(),
            Some(&object.with(json!({"metadata": {"resourceVersion": live.body["metadata"]["resourceVersion"]}}))),
        ),
        _ => cluster.try_request("POST", &object.collection(), Some(object)),
    }
}

fn compact(cluster: &Cluster) {
    let revision = cluster.request("GET", "/api/v1/namespaces", None).ok().body["metadata"]["resourceVersion"].clone();
    let request = json!({"revision": revision, "physical": true}).to_string();
    assert_eq!(
        cluster.agent.post(format!("{}/v3/kv/compaction", cluster.plane().etcd_url)).send(request).unwrap().status(),
        200
    );
}

/// Whether an object has what a look-alike would bring about, were it believed.
fn shows_look_alike(stored: &Value) -> bool {
    let annotations = stored["metadata"]["annotations"].to_string();
    let overrules_opt_out = stored.annotation(REAL_AUTO).is_some() && stored.annotation(WIRED).is_some();
    overrules_opt_out || annotations.contains(TENANTS_PREFIX)
}

/// For this long, a third of secretwire's requests get a 429 or a 500.
fn be_busy(proxy: &Proxy, length: Duration, errors: &Arc<AtomicUsize>) {
    let (mut random, errors) = (fastrand::Rng::with_seed(errors.load(SeqCst) as u64), errors.clone());
    proxy.intercept(move |_| {
        let status = [429, 500].get(random.usize(..6)).copied();
        errors.fetch_add(usize::from(status.is_some()), SeqCst);
        status
    });
    let started = Instant::now();
    while started.elapsed() < length {
        proxy.cut(false);
        std::thread::sleep(BETWEEN_CUTS);
    }
    proxy.intercept(|_| None);
}

pub fn run(length: Duration) {
    let cluster = Cluster::start_for_benchmark();
    cluster.define_external_secrets("v1");
    let mut install = cluster.install();
    let proxy = Proxy::start(&cluster, &install.kubeconfig);
    install.kubeconfig = proxy.kubeconfig.clone();
    let look_alikes = LookAlikes::install(&cluster, &NAMESPACES.map(|(name, _)| name));
    let (mut called, survivor) = (Serve::start(&cluster, &install, ""), Serve::second(&cluster, &install, ""));
    NAMESPACES.iter().for_each(|(name, modes)| drop(cluster.create(&namespace(name, modes)).ok()));

    let stored = AtomicUsize::new(0);
    let request = |n: usize| {
        let object = object_for(n);
        // The API server calls the other replica, and this one's memory must be that of a replica at work.
        let answers = ["/mutate", "/validate"].map(|path| survivor.review(path, &review(&object)));
        if let Some(denial) = answers.iter().find(|answer| answer["allowed"] != true) {
            return Err(denial.to_string());
        }
        match write(&cluster, &object, n.is_multiple_of(5)) {
            Some(reply) if reply.body["message"].to_string().contains("secretwire.dev") => Err(reply.body.to_string()),
            Some(reply) if shows_look_alike(&reply.body) => Err(reply.body.to_string()),
            reply => {
                stored.fetch_add(usize::from(reply.is_some_and(|reply| reply.status < 300)), SeqCst);
                Ok(())
            }
        }
    };
    let resident = |serve: &Serve| memory(serve.process.id(), "VmRSS").unwrap();
    let (started, mut faults, mut of_survivor, mut of_called) = (Instant::now(), 0, Vec::new(), Vec::new());
    let errors = Arc::new(AtomicUsize::new(0));
    let changes_of_keys = || survivor.process.log().matches("annotation keys or selectors changed").count();
    assert_eq!(changes_of_keys(), 1, "the real Reloader's keys are taken up once");
    let between_faults = BETWEEN_FAULTS.min(length / 5);
    let cause_faults = || {
        while started.elapsed() < length {
            std::thread::sleep(between_faults);
            of_survivor.push(resident(&survivor));
            match faults % 4 {
                0 => {
                    of_called.push(resident(&called));
                    called.stop();
                    std::thread::sleep(Duration::from_secs(5));
                    called = Serve::start(&cluster, &install, "");
                }
                1 => be_busy(&proxy, between_faults, &errors),
                2 => {
                    cluster.stop_api_server();
                    cluster.start_api_server();
                }
                _ => compact(&cluster),
            }
            faults += 1;
        }
    };
    without_a_failure(2, Duration::from_millis(30), request, || cluster.meanwhile(|| look_alikes.edit(), cause_faults));
    println!("Soak: {:.0?}, {faults} faults, {stored:?} writes stored, none denied", started.elapsed());
    println!("  {errors:?} requests got a 429 or a 500, and tenants made {:?} edits", look_alikes.edits);
    println!("  MiB of the replica that is never killed, at each fault: {of_survivor:.1?}");
    println!("  MiB of the replica that is called, before each kill: {of_called:.1?}");
    target(
        "the survivor's last memory over that a third of the way in",
        resident(&survivor) / of_survivor[of_survivor.len() / 3],
        ..=1.1,
    );

    // `audit` starts from nothing, so it is the fresh evaluation.
    let is_settled = || {
        let report = cluster.run("audit -A --inject on -o json").json();
        let findings = report["findings"].as_array().unwrap();
        let mut expected = BTreeMap::<_, usize>::new();
        for finding in findings.iter().filter(|finding| finding["code"] != "no-reloader") {
            let series = format!("findings{{namespace={},code={}}}", finding["namespace"], finding["code"]);
            *expected.entry(series).or_default() += 1;
        }
        let agrees = |serve: &Serve| {
            // Only a replica that saw the changes can count them.
            let restarts_often =
                |(ns, _)| serve.metric(&format!(r#"findings{{namespace="{ns}",code="restarts-often"}}"#));
            let visible_to_audit = serve.metric("findings{") - NAMESPACES.map(restarts_often).iter().sum::<f64>();
            expected.iter().all(|(series, &count)| serve.metric(series) == count as f64)
                && visible_to_audit == expected.values().sum::<usize>() as f64
                && serve.metric("backfill_pending") == 0.0
        };
        assert!(findings.iter().any(|finding| finding["code"] == "cannot-wire"));
        report["summary"]["patches"] == json!([]) && agrees(&called) && agrees(&survivor)
    };
    eventually("the cluster to equal a fresh evaluation", is_settled);
    println!("  met    a fresh evaluation finds nothing to patch, and as many findings of each code as both replicas");

    for (ns, _) in NAMESPACES {
        let objects = [cluster.deployments(ns), cluster.list(&secret(ns, "").collection())].concat();
        assert_eq!(objects.iter().find(|object| shows_look_alike(object)), None);
    }
    assert_eq!(changes_of_keys(), 1);
    println!("  met    no look-alike got a key onto another's object, overruled an opt-out or caused a full list");

    cluster.create(&managed_secret("by-hand", "last")).ok();
    let unpaired = deployment("by-hand", "last", &["last"]);
    eventually("a denial", || cluster.dry_run(&unpaired).body["message"].to_string().contains("missing-search"));
    println!("  met    a workload that should be denied still is");
}
