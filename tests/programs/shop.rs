//! A namespace with something of everything that a report can show. The kubelet, ESO and Reloader are stand-ins.

use crate::harness::install::{Stack, variable};
use crate::harness::kubelet::{let_time_pass, now};
use crate::harness::*;

pub const NS: &str = "shop";
/// Every value of a Secret has this in it.
pub const MARKER: &str = "marker-5be21d";

/// With these chart values, and no controllers.
pub fn install(values: Value) -> Stack {
    let cluster = Cluster::start_without_controllers();
    cluster.define_external_secrets("v1");
    let objects =
        if values.is_null() { cluster.render_kustomization("manifests") } else { cluster.render_chart(&values) };
    let args = format!(
        "--log-format json --log-level trace --reports {}",
        variable(&objects, "REPORTS").as_str().unwrap_or("off")
    );
    let install = cluster.install_objects(objects, true);
    Stack { serve: Serve::start(&cluster, &install, &args), install, cluster }
}

pub fn start_pod(cluster: &Cluster, pod: &Value) {
    cluster.create(pod).ok();
    let container = json!({"name": "main", "ready": true, "state": {"running": {"startedAt": now()}}});
    let status = json!({"status": {"phase": "Running", "containerStatuses": [container]}});
    cluster.request("PATCH", &format!("{}/status", pod.path()), Some(&status)).ok();
}

pub fn pod_of(app: &Value, suffix: &str) -> Value {
    let [ns, name] = ["namespace", "name"].map(|field| app["metadata"][field].as_str().unwrap());
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": format!("{name}-7d9c"), "uid": "0", "controller": true});
    let pod = app["spec"]["template"].with(object("v1", "Pod", ns, &format!("{name}-7d9c-{suffix}")));
    pod.with(json!({"metadata": {"labels": {"pod-template-hash": "7d9c"}, "ownerReferences": [owner]}}))
}

pub fn deploy(cluster: &Cluster, app: &Value, pods: &[&str]) {
    cluster.create(app).ok();
    let status = json!({"status": {"observedGeneration": 99}});
    cluster.request("PATCH", &format!("{}/status", app.path()), Some(&status)).ok();
    pods.iter().for_each(|suffix| start_pod(cluster, &pod_of(app, suffix)));
}

/// It ends with `checkout` half stale, and `ledger` stale and accepted with this reason.
pub fn open(cluster: &Cluster, reason: &str) {
    cluster.create(&namespace(NS, "")).ok();
    cluster.run_reloader(&reloader("kube-system", &[]));
    let data = |version: u32| json!({"data": {"password": base64(&format!("{MARKER}-{version}"))}});
    for (name, key) in [("db", "prod/postgres"), ("mail", "prod/smtp")] {
        let fetch = json!([{"secretKey": "password", "remoteRef": {"key": key}}]);
        let ready = if name == "db" { "True" } else { "False" };
        let condition = json!({"type": "Ready", "status": ready, "reason": "SecretSyncedError"});
        let status = json!({"refreshTime": now(), "conditions": [condition]});
        let spec = json!({"secretStoreRef": {"name": "vault"}, "data": fetch});
        cluster.create(&external_secret(NS, name).with(json!({"spec": spec, "status": status}))).ok();
        cluster.create(&secret(NS, name).annotated(DATA_HASH, MARKER).with(data(1))).ok();
    }
    let (checkout, api) = (deployment(NS, "checkout", &["db"]), deployment(NS, "api", &["db"]));
    deploy(cluster, &checkout, &["k2xwp"]);
    let ledger =
        deployment(NS, "ledger", &["db"]).annotated(SEARCH, "false").annotated("secretwire.dev/accept", "stale");
    deploy(cluster, &ledger.annotated("secretwire.dev/accept-reason", reason), &["m8r4t"]);
    deploy(cluster, &deployment(NS, "mailer", &["mail"]).pod_annotated(CONFIGMAP_RELOAD, "settings"), &["q5v7z"]);
    deploy(
        cluster,
        &deployment(NS, "legacy", &["mail"]).annotated("secretwire.dev/rotation-check", "disabled"),
        &["b6n2d"],
    );
    let_time_pass();
    cluster
        .request("PATCH", &format!("{}?fieldManager=external-secrets", secret(NS, "db").path()), Some(&data(2)))
        .ok();
    let_time_pass();
    start_pod(cluster, &pod_of(&checkout, "w9h3f"));
    deploy(cluster, &api, &["c4j8s", "t7l5g"]);
}

/// Waits until the replicas have listed the reports of all namespaces this many more times.
pub fn await_resyncs(cluster: &Cluster, count: usize) {
    let lists = || cluster.calls(&["list"], "/v1alpha1/reports?");
    let before = lists();
    eventually("the reports to be listed again", || lists() >= before + count);
}
