//! Fills a cluster. One model namespace is made through the API server and the webhook. Its objects are then copied
//! straight into etcd, which takes seconds where the API server would take many minutes.

use crate::harness::kubelet::{let_time_pass, now};
use crate::harness::*;
use crate::subject::sample;

pub const MODEL: &str = "model-ns";
/// For each namespace.
const SECRETS: usize = 50;
const MANAGED: usize = 5;
const WORKLOADS: usize = 10;
const PODS: usize = 3;
/// For each managed Secret.
const KEYS: usize = 10;

pub fn namespace_name(n: usize) -> String {
    format!("team-{n}")
}

fn model(cluster: &Cluster) -> Vec<Value> {
    let mut objects = vec![namespace(MODEL, "")];
    objects.extend((0..MANAGED).map(|n| external_secret(MODEL, &format!("secret-{n}"))));
    for n in 0..SECRETS {
        let made = if n < MANAGED { managed_secret } else { secret }(MODEL, &format!("secret-{n}"));
        objects.push(made.with(json!({"metadata": {"labels": {"app": "shop"}}, "data": {"user": base64("shop"), "password": base64(&"x".repeat(500))}})));
    }
    objects.iter().for_each(|object| drop(cluster.create(object).ok()));
    // Each key has changed once, so the stamp lists them all.
    let more_keys = (2..KEYS).map(|n| format!("credential-{n}"));
    let keys = more_keys.chain(["user", "password"].map(str::to_owned));
    let rotation = json!({"data": Value::from_iter(keys.map(|key| (key, base64(&"y".repeat(50)))))});
    for n in 0..MANAGED {
        cluster.patch(&secret(MODEL, &format!("secret-{n}")), rotation.clone()).ok();
    }
    let_time_pass();
    // One that has never synced gets an Event after ten minutes, and the cluster would not be settled.
    // The stand-in definition has no status subresource, so this patch makes generation 2.
    let synced = json!({"status": {"refreshTime": now(), "syncedResourceVersion": "2-hash"}});
    for n in 0..MANAGED {
        cluster.patch(&external_secret(MODEL, &format!("secret-{n}")), synced.clone()).ok();
    }
    let mut add = |object: Value, status: Value| {
        cluster.create(&object).ok();
        cluster.request("PATCH", &format!("{}/status", object.path()), Some(&json!({"status": status}))).ok();
        objects.push(object);
    };
    for n in 0..WORKLOADS {
        let name = format!("app-{n}");
        let app = sample(MODEL, &name, &format!("secret-{}", n % MANAGED)).with(json!({"spec": {"replicas": PODS}}));
        let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": format!("{name}-5d8f7c9b64"), "uid": "0", "controller": true});
        let pod = app["spec"]["template"]
            .with(json!({"metadata": {"labels": {"pod-template-hash": "5d8f7c9b64"}, "ownerReferences": [owner]}}));
        add(
            app,
            json!({"observedGeneration": 1, "replicas": PODS, "updatedReplicas": PODS, "readyReplicas": PODS, "availableReplicas": PODS}),
        );
        for replica in 0..PODS {
            let status = json!({"phase": "Running", "containerStatuses": [{"name": "main", "ready": true, "state": {"running": {"startedAt": now()}}}]});
            add(pod.with(object("v1", "Pod", MODEL, &format!("{name}-5d8f7c9b64-x7k2{replica}"))), status);
        }
    }
    objects.iter().map(|object| cluster.get(object).with(json!({"metadata": {"resourceVersion": null}}))).collect()
}

/// The webhook must be running, so that the objects are settled. The API server is restarted.
pub fn fill(cluster: &Cluster, namespaces: usize) {
    let model = model(cluster);
    cluster.stop_api_server();
    for namespace in (1..namespaces).map(namespace_name) {
        let put = |object: &Value| {
            let (kind, name) =
                (object["kind"].as_str().unwrap().to_lowercase(), object["metadata"]["name"].as_str().unwrap());
            let key = match &*kind {
                "namespace" => format!("/registry/namespaces/{namespace}"),
                "externalsecret" => format!("/registry/external-secrets.io/externalsecrets/{namespace}/{name}"),
                _ => format!("/registry/{kind}s/{namespace}/{name}"),
            };
            let uid = format!("{:036x}", fastrand::u128(..));
            let value = object
                .to_string()
                .replace(MODEL, &namespace)
                .replace(object["metadata"]["uid"].as_str().unwrap(), &uid);
            json!({"requestPut": {"key": base64(&key), "value": base64(&value)}})
        };
        let transaction = json!({"success": Value::from_iter(model.iter().map(put))}).to_string();
        assert_eq!(
            cluster.agent.post(format!("{}/v3/kv/txn", cluster.plane().etcd_url)).send(transaction).unwrap().status(),
            200
        );
    }
    cluster.start_api_server();
}
