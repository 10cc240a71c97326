//! Running Deployments and changed Secrets, made by hand so that no test has to let time pass.

use std::sync::LazyLock;

use jiff::{SignedDuration, Timestamp};

use crate::harness::*;

/// A cluster with no controllers and no webhook of ours at work, for the tests that write. Each has its own namespace.
pub static WRITABLE: LazyLock<Cluster> = LazyLock::new(start_cluster);

pub const HOUR: SignedDuration = SignedDuration::from_hours(1);

pub fn start_cluster() -> Cluster {
    let cluster = Cluster::start_without_controllers();
    cluster.define_external_secrets("v1");
    cluster
}

/// In whole seconds, as Kubernetes keeps its times.
pub fn now() -> Timestamp {
    kubelet::now().parse().unwrap()
}

/// Creates a workload whose rollout is complete, and gives its pods, which have not started.
pub fn roll_out(cluster: &Cluster, app: &Value, replicas: usize) -> Vec<Value> {
    let stored = cluster.create(&app.with(json!({"spec": {"replicas": replicas}}))).ok().body;
    let status = json!({
        "observedGeneration": 1, "replicas": replicas, "updatedReplicas": replicas, "readyReplicas": replicas,
        "availableReplicas": replicas,
    });
    set_status(cluster, app, status);
    let [namespace, name] = ["namespace", "name"].map(|field| app["metadata"][field].as_str().unwrap());
    let (kind, owner) = match app["kind"].as_str().unwrap() {
        "Deployment" => ("ReplicaSet", format!("{name}-hash")),
        kind => (kind, name.to_owned()),
    };
    let owner = json!({"apiVersion": "apps/v1", "kind": kind, "name": owner, "uid": stored["metadata"]["uid"], "controller": true});
    let metadata = json!({"metadata": {"labels": {"pod-template-hash": "hash"}, "ownerReferences": [owner]}});
    let template = app["spec"]["template"].with(metadata);
    let pod = |n| cluster.create(&template.with(object("v1", "Pod", namespace, &format!("{name}-{n}")))).ok().body;
    (0..replicas).map(pod).collect()
}

pub fn start(cluster: &Cluster, pod: &Value, at: Timestamp) {
    let container = json!({"name": "main", "ready": true, "state": {"running": {"startedAt": at}}});
    set_status(cluster, pod, json!({"phase": "Running", "containerStatuses": [container]}));
}

/// Creates a Deployment with one pod that started an hour ago.
pub fn run_for_an_hour(cluster: &Cluster, app: &Value) {
    start(cluster, &roll_out(cluster, app, 1)[0], now() - HOUR);
}

pub fn set_status(cluster: &Cluster, object: &Value, status: Value) {
    cluster.request("PATCH", &format!("{}/status", object.path()), Some(&json!({"status": status}))).ok();
}

/// `managedFields` by which a Secret's data was last written at this time.
pub fn written_at(time: Timestamp) -> Value {
    let entry = json!({
        "manager": "external-secrets", "operation": "Update", "apiVersion": "v1", "time": time,
        "fieldsType": "FieldsV1", "fieldsV1": {"f:data": {".": {}, "f:password": {}}},
    });
    json!({"metadata": {"managedFields": [entry]}})
}

pub fn create_written_at(cluster: &Cluster, secret: &Value, time: Timestamp) {
    cluster.create(secret).ok();
    cluster.patch(secret, written_at(time)).ok();
}

/// Waits for a time that is later than that of everything made so far.
pub fn next_second() -> Timestamp {
    let before = now();
    eventually("the next second", || now() > before);
    now()
}

/// The metadata of a Secret whose change admission saw. A pod is proven stale only if it was created no later than this.
pub fn changed_at(time: Timestamp) -> Value {
    written_at(time).annotated(STAMP, &format!(r#"{{"changedAt":"{time}","bound":"{time}"}}"#))
}

/// Creates a Secret that has just changed, and gives the time of that.
pub fn create_changed(cluster: &Cluster, secret: &Value) -> Timestamp {
    cluster.create(secret).ok();
    let time = now();
    cluster.patch(secret, changed_at(time)).ok();
    time
}
