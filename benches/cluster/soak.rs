//! Steady applies and rotations, while secretwire is killed, the API server restarts and etcd is compacted.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use crate::harness::cluster::Options;
use crate::harness::load::without_a_failure;
use crate::harness::*;
use crate::measure::{memory, target};

const NAMES: usize = 40;
const BETWEEN_FAULTS: Duration = Duration::from_secs(35);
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
        cluster.agent.post(format!("{}/v3/kv/compaction", cluster.etcd_url)).send(request).unwrap().status(),
        200
    );
}

pub fn run(length: Duration) {
    let cluster = Cluster::start_with(Options { controllers: false, audit_everything: false });
    cluster.define_external_secrets("v1");
    let install = cluster.install();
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
            reply => {
                stored.fetch_add(usize::from(reply.is_some_and(|reply| reply.status < 300)), SeqCst);
                Ok(())
            }
        }
    };
    let resident = |serve: &Serve| memory(serve.process.id(), "VmRSS").unwrap();
    let (started, mut faults, mut of_survivor, mut of_called) = (Instant::now(), 0, Vec::new(), Vec::new());
    without_a_failure(2, Duration::from_millis(30), request, || {
        while started.elapsed() < length {
            std::thread::sleep(BETWEEN_FAULTS.min(length / 4));
            of_survivor.push(resident(&survivor));
            match faults % 3 {
                0 => {
                    of_called.push(resident(&called));
                    called.stop();
                    std::thread::sleep(Duration::from_secs(5));
                    called = Serve::start(&cluster, &install, "");
                }
                1 => {
                    cluster.stop_api_server();
                    cluster.start_api_server();
                }
                _ => compact(&cluster),
            }
            faults += 1;
        }
    });
    println!("Soak: {:.0?}, {faults} faults, {stored:?} writes stored, none denied", started.elapsed());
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
            expected.iter().all(|(series, &count)| serve.metric(series) == count as f64)
                && serve.metric("findings{") == expected.values().sum::<usize>() as f64
                && serve.metric("backfill_pending") == 0.0
        };
        assert!(findings.iter().any(|finding| finding["code"] == "cannot-wire"));
        report["summary"]["patches"] == json!([]) && agrees(&called) && agrees(&survivor)
    };
    eventually("the cluster to equal a fresh evaluation", is_settled);
    println!("  met    a fresh evaluation finds nothing to patch, and as many findings of each code as both replicas");

    cluster.create(&managed_secret("by-hand", "last")).ok();
    let unpaired = deployment("by-hand", "last", &["last"]);
    eventually("a denial", || cluster.dry_run(&unpaired).body["message"].to_string().contains("missing-search"));
    println!("  met    a workload that should be denied still is");
}
