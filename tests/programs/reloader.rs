//! What we say that Reloader will do, held against what the real one does.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use crate::harness::upstream::{Provider, Reloader};
use crate::harness::*;

const WORKLOADS: usize = 200;
const SECRET_AUTO: &str = "secret.reloader.stakater.com/auto";
const EXCLUDE: &str = "secrets.exclude.reloader.stakater.com/reload";

/// Each Secret, with its annotation.
const SECRETS: [(&str, &str, &str); 6] = [
    ("bare", "example.com/none", ""),
    ("matched", MATCH, "true"),
    ("misread", MATCH, "True"),
    ("refusing", MATCH, "false"),
    ("ignored", "reloader.stakater.com/ignore", "true"),
    ("unwanted", IGNORE, "true"),
];

/// An annotation, how often each of the two maps has it in a hundred, and its values. `$` is the workload's first Secret.
const ANNOTATIONS: &[(&str, u8, &[&str])] = &[
    (SEARCH, 20, &["true", "true", "true", "false", "True"]),
    (AUTO, 15, &["true", "true", "True", "false", "yes", ""]),
    (SECRET_AUTO, 7, &["true", "1", "false"]),
    (RELOAD, 8, &["$", "other, $", "bar.*", "other", "(, $"]),
    (EXCLUDE, 18, &["$", "$", "other , $", "other", ""]),
    ("configmap.reloader.stakater.com/auto", 5, &["true", "false"]),
    (IGNORE, 3, &["true"]),
];

/// A workload's name, and a Secret's.
type Restarts = BTreeSet<(String, String)>;

fn draw(rng: &mut Rng, ns: &str, name: &str) -> Value {
    let first = SECRETS[rng.usize(..2).max(rng.usize(..SECRETS.len()) * usize::from(rng.u8(..3) == 0))].0;
    let secrets = [first, SECRETS[rng.usize(..SECRETS.len())].0];
    let mut app = deployment(ns, name, &secrets[..rng.usize(1..=2)]);
    if rng.u8(..10) == 0 {
        let mounts = if rng.bool() { json!([{"name": "files", "mountPath": "/files"}]) } else { json!([]) };
        let spec = json!({
            "containers": [{"name": "main", "image": "app", "volumeMounts": mounts}],
            "volumes": [{"name": "files", "secret": {"secretName": first}}],
        });
        app = app.with(json!({"spec": {"template": {"spec": spec}}}));
    }
    for annotate in [Value::annotated, Value::pod_annotated] {
        for (key, odds, values) in ANNOTATIONS {
            if rng.u8(..100) < *odds {
                app = annotate(&app, key, &rng.choice(*values).unwrap().replace('$', first));
            }
        }
    }
    app
}

/// Which pairs `explain` lists, and for which of them it says that a rotation restarts the workload.
fn explained(cluster: &Cluster, ns: &str) -> (Restarts, Restarts) {
    let (mut listed, mut restarts) = (Restarts::new(), Restarts::new());
    for (secret, ..) in SECRETS {
        let report = cluster.run(&format!("explain secret/{secret} -n {ns} -o json")).json();
        for consumer in report["summary"]["secrets"][0]["consumers"].as_array().unwrap() {
            let pair = (consumer["name"].as_str().unwrap().to_owned(), secret.to_owned());
            listed.insert(pair.clone());
            restarts.extend((consumer["restarts"] == true).then_some(pair));
        }
    }
    (listed, restarts)
}

/// Reloader marks a pod template with a variable for each Secret.
fn marks(cluster: &Cluster, ns: &str) -> BTreeMap<(String, String), Value> {
    let mut marks = BTreeMap::new();
    for app in cluster.deployments(ns) {
        for variable in app["spec"]["template"]["spec"]["containers"][0]["env"].as_array().into_iter().flatten() {
            let secret = variable["name"].as_str().unwrap().split('_').nth(1).unwrap().to_lowercase();
            marks.insert((app["metadata"]["name"].as_str().unwrap().to_owned(), secret), variable["value"].clone());
        }
    }
    marks
}

/// Rotates every Secret, and gives what Reloader restarted, which must be what `explain` said.
fn rotate_and_compare(cluster: &Cluster, reloader: &Reloader, ns: &str) -> Restarts {
    let ((listed, said), before) = (explained(cluster, ns), marks(cluster, ns));
    for (name, ..) in SECRETS {
        cluster.patch(&secret(ns, name), json!({"data": {"password": base64(&cluster::unique("value"))}})).ok();
    }
    reloader.catch_up();
    let changed = marks(cluster, ns).into_iter().filter(|(pair, mark)| before.get(pair) != Some(mark));
    let restarted: Restarts = changed.map(|(pair, _)| pair).collect();
    let describe = |pair: &(String, String)| {
        let app = cluster.get(&deployment(ns, &pair.0, &[]));
        let [metadata, template] = [&app, &app["spec"]["template"]].map(|map| &map["metadata"]["annotations"]);
        format!("{pair:?}, restarted: {}, {metadata} | {template}", restarted.contains(pair))
    };
    let wrong: Vec<_> = said.symmetric_difference(&restarted).map(describe).collect();
    assert!(wrong.is_empty(), "explain was wrong about:\n{}", wrong.join("\n"));
    assert!(restarted.len() > 40 && listed.len() - restarted.len() > 40, "{} of {}", restarted.len(), listed.len());
    restarted
}

fn compare_before_and_after_wiring(seed: u64, args: &[&str]) -> usize {
    let cluster = Cluster::start_without_controllers();
    let reloader = Reloader::start(&cluster, args);
    let (ns, mut rng) = (cluster.namespace(""), Rng::with_seed(seed));
    for (name, key, value) in SECRETS {
        cluster.create(&managed_secret(&ns, name).annotated(key, value)).ok();
    }
    let apps: BTreeMap<_, _> =
        (0..WORKLOADS).map(|n| format!("app-{n}")).map(|name| (name.clone(), draw(&mut rng, &ns, &name))).collect();
    apps.values().for_each(|app| drop(cluster.create(app).ok()));
    let before = rotate_and_compare(&cluster, &reloader, &ns);

    let install = cluster.install();
    let serve = Serve::start(&cluster, &install, "");
    eventually("the backfill", || {
        cluster.get(&secret(&ns, "bare")).is_wired() && serve.metric("backfill_pending") == 0.0
    });
    let after = rotate_and_compare(&cluster, &reloader, &ns);

    assert_eq!(before.difference(&after).next(), None, "wiring lost a restart");
    for (name, secret) in after.difference(&before) {
        let (app, is_wired) = (&apps[name], cluster.get(&apps[name]).is_wired());
        let lists = [app, &app["spec"]["template"]].map(|map| map.annotation(EXCLUDE).unwrap_or_default());
        let is_excluded = lists.iter().any(|list| list.split(',').any(|entry| entry.trim() == secret));
        assert!(!(is_wired && is_excluded), "our search restarts {name} for {secret}, which it excludes: {app}");
    }
    after.len() - before.len()
}

pub fn explain_says_what_reloader_restarts_before_and_after_wiring() {
    assert!(compare_before_and_after_wiring(17, &[]) > 30);
}

pub fn explain_says_what_reloader_restarts_under_auto_reload_all() {
    compare_before_and_after_wiring(18, &["--auto-reload-all"]);
}

pub fn a_match_that_comes_in_the_rotating_write_is_in_the_plan() {
    let cluster = Cluster::start();
    cluster.define_eso();
    let (_eso, _reloader) = (cluster.run_eso(), Reloader::start(&cluster, &[]));
    let (ns, provider) = (cluster.namespace(""), Provider::new(&cluster, &[("prod/db", "first")]));
    cluster.create_synced(&provider.fetching(&ns, "db", "prod/db"));

    let values = json!({"rbac": {"secrets": false}, "certificate": {"source": "secret", "secretName": "tls", "caBundle": "pem"}});
    let objects = cluster.render_chart(&values);
    let installed = install::find(&objects, "Deployment");
    let install = cluster.install_objects(objects, true);
    let _serve = Serve::start(&cluster, &install, "--read-secrets off");
    let audit = || findings(&cluster.run(&format!("audit -n {ns} -o json")));

    cluster.with_kubelet(&ns, || {
        let app = scene::app("app").with(json!({"metadata": {"namespace": ns}}));
        assert!(cluster.create(&app).ok().body.is_wired() && !cluster.get(&secret(&ns, "db")).is_wired());
        cluster.await_available(&ns);
        let plan = cluster.run(&format!("rotate db -n {ns} --dry-run")).ok().out;
        assert_has(&plan, &["Reloader restarts it if a webhook adds match"]);
        assert_eq!(audit(), ["missing-match ExternalSecret/db"]);

        cluster.create(&installed).ok();
        assert_eq!(audit(), [""; 0]);
        provider.set("prod/db", "second");
        kubelet::let_time_pass();
        let output = cluster.run(&format!("rotate db -n {ns}")).ok().out;
        assert_has(&output, &["app: Reloader will restart it", "Every consumer is fresh"]);
        assert_eq!(marks(&cluster, &ns).len(), 1);
    });
}
