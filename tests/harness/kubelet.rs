//! A stand-in for the kubelet, for a control plane with no node: it reports each new pod as started, and runs nothing.
//! Where there is no kube-controller-manager, it also stands in for the Deployment controller, with one pod each.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use serde_json::{Value, json};

use super::binaries::sha512_of;
use super::{Cluster, Manifest, deployment, eventually, object};

/// On a pod template: pods that secretwire restarts never become ready. They exit too, unless the value is `HANGS`.
pub const BREAKS_ON_RESTART: &str = "example.com/breaks-on-restart";
pub const HANGS: &str = "hangs";
pub const RESTARTED_AT: &str = "secretwire.dev/restarted-at";

pub fn now() -> String {
    jiff::Timestamp::now().strftime("%FT%TZ").to_string()
}

/// Lets enough time pass that what follows is no close call against what went before.
pub fn let_time_pass() {
    std::thread::sleep(Duration::from_millis(3100));
}

impl Cluster {
    /// Starts the namespace's pods for as long as `body` runs.
    pub fn with_kubelet<T>(&self, namespace: &str, body: impl FnOnce() -> T) -> T {
        self.meanwhile(|| self.start_pods(namespace), body)
    }

    /// Does a chore ten times a second for as long as `body` runs.
    pub fn meanwhile<T>(&self, mut chore: impl FnMut() + Send, body: impl FnOnce() -> T) -> T {
        let stop = AtomicBool::new(false);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                while !stop.load(SeqCst) {
                    chore();
                    std::thread::sleep(Duration::from_millis(100));
                }
            });
            let _stop = super::load::StopOnDrop(&stop);
            body()
        })
    }

    pub fn await_available(&self, namespace: &str) {
        eventually("the pods", || self.deployments(namespace).iter().all(is_settled));
    }

    /// Waits until the controller has seen each Deployment as it is now.
    pub fn await_observed(&self, namespace: &str) {
        eventually("the controller", || self.deployments(namespace).iter().all(is_observed));
    }

    /// Waits until the workload's controller, if one runs, has written the status for its present spec.
    pub fn await_status(&self, workload: &Value) {
        if self.has_controllers() {
            eventually("the status", || is_observed(&self.get(workload)));
        }
    }

    pub fn await_running_pods(&self, namespace: &str, app: &str, count: usize) {
        let query = format!("labelSelector=app={app}&fieldSelector=status.phase=Running");
        eventually("the pods", || self.list(&format!("/api/v1/namespaces/{namespace}/pods?{query}")).len() == count);
    }

    pub fn deployments(&self, namespace: &str) -> Vec<Value> {
        self.list(&deployment(namespace, "", &[]).collection())
    }

    pub(super) fn start_pods(&self, namespace: &str) {
        if !self.has_controllers() {
            self.deployments(namespace)
                .iter()
                .filter(|app| !is_settled(app))
                .for_each(|app| self.replace_pod(namespace, app));
        }
        self.start_pods_where(namespace, |pod| {
            pod.annotation(BREAKS_ON_RESTART).and(pod.annotation(RESTARTED_AT)).is_none()
        });
    }

    /// Starts the pending pods, of which those that work become ready. The others have exited once already, or hang.
    pub fn start_pods_where(&self, namespace: &str, works: impl Fn(&Value) -> bool) {
        for pod in self.list(&format!("/api/v1/namespaces/{namespace}/pods?fieldSelector=status.phase=Pending")) {
            let is_ready = works(&pod);
            let exits = !is_ready && pod.annotation(BREAKS_ON_RESTART) != Some(HANGS);
            let exit = exits.then(|| json!({"startedAt": now(), "finishedAt": now(), "exitCode": 1}));
            let status = |container: &Value| json!({"name": container["name"], "ready": is_ready, "state": {"running": {"startedAt": now()}}, "lastState": {"terminated": exit}});
            let containers: Vec<_> = pod["spec"]["containers"].as_array().unwrap().iter().map(status).collect();
            let ready = json!([{"type": "Ready", "status": if is_ready { "True" } else { "False" }, "lastTransitionTime": now()}]);
            let path =
                format!("/api/v1/namespaces/{namespace}/pods/{}/status", pod["metadata"]["name"].as_str().unwrap());
            self.request(
                "PATCH",
                &path,
                Some(&json!({"status": {"phase": "Running", "conditions": ready, "containerStatuses": containers}})),
            );
        }
    }

    fn replace_pod(&self, namespace: &str, app: &Value) {
        let (name, template) = (app["metadata"]["name"].as_str().unwrap(), &app["spec"]["template"]);
        let hash = &sha512_of(template.to_string().as_bytes())[..8];
        let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": format!("{name}-{hash}"), "uid": hash, "controller": true});
        let pod = template.with(object("v1", "Pod", namespace, &format!("{name}-{hash}-0")));
        self.create(
            &pod.with(json!({"metadata": {"labels": {"pod-template-hash": hash}, "ownerReferences": [owner]}})),
        );
        self.request(
            "DELETE",
            &format!("{}?labelSelector=app={name},pod-template-hash!={hash}", pod.collection()),
            None,
        );
        let status = json!({"observedGeneration": app["metadata"]["generation"], "replicas": 1, "updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1});
        self.request(
            "PATCH",
            &format!("{}/status", deployment(namespace, name, &[]).path()),
            Some(&json!({"status": status})),
        );
    }
}

fn is_observed(workload: &Value) -> bool {
    workload["status"]["observedGeneration"] == workload["metadata"]["generation"]
}

pub fn is_settled(app: &Value) -> bool {
    let count = |field: &str| app["status"][field].as_i64().unwrap_or(0);
    is_observed(app)
        && ["replicas", "updatedReplicas", "availableReplicas"]
            .iter()
            .all(|field| app["spec"]["replicas"] == count(field))
}
