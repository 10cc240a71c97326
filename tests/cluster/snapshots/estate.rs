//! One cluster that holds every finding, built once. The tests only read it, and `serve` only adds Events.
//!
//! | Namespace | Holds |
//! |---|---|
//! | `wiring` | The manifests in `manifests/catalogue`, with no pods |
//! | `staleness` | Pods that started before, at and after a change |
//! | `reload-all`, `selective`, `unwatched` | One pair each, under a Reloader with other flags or under none |

use std::sync::LazyLock;

use jiff::{SignedDuration, Timestamp};

use super::pods::{self, HOUR, create_written_at, roll_out};
use crate::harness::install::parse;
use crate::harness::kubelet::RESTARTED_AT;
use crate::harness::*;

pub static ESTATE: LazyLock<Estate> = LazyLock::new(Estate::build);

pub struct Estate {
    /// It runs with `--backfill off`, and otherwise with the defaults.
    pub serve: Serve,
    pub install: Install,
    pub cluster: Cluster,
    /// The kubeconfig of someone who may read the workloads and ExternalSecrets in `wiring`, and nothing else.
    pub developer: String,
}

/// The objects of the namespace `wiring`.
pub fn catalogue() -> Vec<Value> {
    let read = |name| std::fs::read_to_string(format!("{}/catalogue/{name}.yaml", super::MANIFESTS)).unwrap();
    let objects = ["external-secrets", "secrets", "pairs", "faults"].into_iter().flat_map(|name| parse(&read(name)));
    objects.map(|object| object.with(json!({"metadata": {"namespace": "wiring"}}))).collect()
}

pub fn long_ago() -> Timestamp {
    "2020-01-01T00:00:00Z".parse().unwrap()
}

impl Estate {
    fn build() -> Self {
        let cluster = pods::start_cluster();
        cluster.define("argoproj.io", "Rollout", "v1alpha1");
        add_staleness(&cluster);
        add_wiring(&cluster);
        add_other_reloaders(&cluster);
        let developer = add_developer(&cluster);
        let install = cluster.install();
        let serve = Serve::start(&cluster, &install, "--backfill off");
        Self { serve, install, cluster, developer }
    }
}

fn add_watched_namespace(cluster: &Cluster, name: &str, modes: &str, flags: &[&str]) {
    cluster.create(&namespace(name, modes)).ok();
    cluster.allow_reloader(&reloader(name, &[]), name);
    pods::run_for_an_hour(cluster, &reloader(name, &[flags, &[&format!("--namespaces={name}")]].concat()));
}

fn add_wiring(cluster: &Cluster) {
    add_watched_namespace(cluster, "wiring", "", &[]);
    for object in catalogue() {
        if object["kind"] == "Secret" {
            create_written_at(cluster, &object, long_ago());
        } else {
            cluster.create(&object).ok();
        }
    }
}

fn add_other_reloaders(cluster: &Cluster) {
    add_watched_namespace(cluster, "reload-all", "inject=off validate=deny", &["--auto-reload-all"]);
    add_watched_namespace(cluster, "selective", "validate=enforce", &["--resource-label-selector=reload=yes"]);
    cluster.create(&namespace("unwatched", "")).ok();
    for ns in ["reload-all", "selective", "unwatched"] {
        create_written_at(cluster, &managed_secret(ns, "db").annotated(MATCH, "true"), long_ago());
        let app = deployment(ns, "app", &["db"]);
        cluster.create(&if ns == "reload-all" { app } else { app.annotated(SEARCH, "true") }).ok();
    }
}

fn add_staleness(cluster: &Cluster) {
    let ns = "staleness";
    add_watched_namespace(cluster, ns, "", &[]);
    let app = |name, secret| deployment(ns, name, &[secret]).annotated(SEARCH, "true");
    let as_files = json!({"spec": {"template": {"spec": {
        "containers": [{"name": "main", "image": "app", "volumeMounts": [{"name": "db", "mountPath": "/db"}]}],
        "volumes": [{"name": "db", "secret": {"secretName": "db"}}],
    }}}});
    let on_delete = workload("StatefulSet", ns, "on-delete", &["db"])
        .annotated(SEARCH, "true")
        .with(json!({"spec": {"updateStrategy": {"type": "OnDelete"}}}));
    let (before, after) = (-HOUR, SignedDuration::from_secs(3));
    // Each workload, and when each of its pods started, counted from the change.
    let apps = [
        (app("stale", "db"), vec![before]),
        (app("half-stale", "db"), vec![before, after]),
        (app("fresh", "db"), vec![after]),
        (app("close-call", "db"), vec![SignedDuration::ZERO]),
        (app("files", "db").with(as_files), vec![before]),
        (app("unproven", "unstamped"), vec![before]),
        (app("paused", "db").with(json!({"spec": {"paused": true}})), vec![before]),
        (on_delete, vec![before]),
        (deployment(ns, "opted-out", &["db"]).annotated(AUTO, "false"), vec![before]),
        (deployment(ns, "unpaired", &["db"]), vec![before]),
        (app("check-disabled", "db").annotated("secretwire.dev/rotation-check", "disabled"), vec![before]),
        (app("no-time", "unowned"), vec![before]),
        (app("secret-gone", "gone").annotated(WIRED, "true"), vec![before]),
    ];
    let created: Vec<_> = apps.iter().map(|(app, starts)| roll_out(cluster, app, starts.len())).collect();
    let matched = |name| managed_secret(ns, name).annotated(MATCH, "true");
    for name in ["db", "unstamped"] {
        cluster.create(&matched(name)).ok();
    }
    cluster.create(&external_secret(ns, "db")).ok();
    let change = pods::next_second();
    for (pod, offset) in created.iter().flatten().zip(apps.iter().flat_map(|(_, starts)| starts)) {
        pods::start(cluster, pod, change + *offset);
    }
    cluster.delete(&roll_out(cluster, &app("pods-gone", "db"), 1)[0]);

    cluster.patch(&matched("db"), pods::changed_at(change)).ok();
    cluster.patch(&matched("unstamped"), pods::written_at(change)).ok();
    cluster.create(&matched("unowned")).ok();
    cluster.patch(&matched("unowned"), json!({"metadata": {"managedFields": [{}]}})).ok();

    add_revisions(cluster, &apps[0].0, &[]);
    add_revisions(cluster, &apps[1].0, &["reloader.stakater.com/last-reloaded-from"]);
    add_revisions(cluster, &apps[2].0, &[RESTARTED_AT]);
    add_revisions(cluster, &apps[3].0, &["kubectl.kubernetes.io/restartedAt"]);
    add_revisions(cluster, &apps[4].0, &["example.com/version"]);
}

/// Gives a Deployment its first ReplicaSet, and one more for each annotation that was added to its pod template.
fn add_revisions(cluster: &Cluster, app: &Value, annotations: &[&str]) {
    let (name, uid) = (app["metadata"]["name"].as_str().unwrap(), cluster.get(app)["metadata"]["uid"].take());
    let owner = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": name, "uid": uid, "controller": true});
    let later = annotations.iter().map(|key| app.pod_annotated(key, "2020-01-01T00:00:00Z"));
    for (number, version) in (1..).zip([app.clone()].into_iter().chain(later)) {
        let metadata = json!({"name": format!("{name}-{number}"), "labels": {"app": name}, "ownerReferences": [owner]});
        let replica_set = version.with(json!({"kind": "ReplicaSet", "metadata": metadata}));
        cluster.create(&replica_set.annotated("deployment.kubernetes.io/revision", &number.to_string())).ok();
    }
}

fn add_developer(cluster: &Cluster) -> String {
    let rbac = |kind| object("rbac.authorization.k8s.io/v1", kind, "wiring", "developer");
    let rule = json!({
        "apiGroups": ["apps", "external-secrets.io"], "verbs": ["get", "list"],
        "resources": ["deployments", "replicasets", "externalsecrets"],
    });
    let binding = json!({
        "roleRef": {"kind": "Role", "name": "developer"},
        "subjects": [{"kind": "ServiceAccount", "name": "developer", "namespace": "wiring"}],
    });
    cluster.create(&object("v1", "ServiceAccount", "wiring", "developer")).ok();
    cluster.create(&rbac("Role").with(json!({"rules": [rule]}))).ok();
    cluster.create(&rbac("RoleBinding").with(binding)).ok();
    let kubeconfig = cluster.kubeconfig_for("wiring", "developer");
    eventually("the role", || cluster.run(&format!("audit -n wiring --kubeconfig {kubeconfig}")).code == Some(1));
    kubeconfig
}
