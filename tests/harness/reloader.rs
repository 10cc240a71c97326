//! A stand-in for Reloader's installation: its Deployment, its RBAC and a pod that is reported ready. Nothing runs.

use serde_json::{Value, json};

use super::cluster::unique;
use super::{Cluster, Manifest, eventually, object};

const RBAC: &str = "rbac.authorization.k8s.io/v1";

impl Cluster {
    /// With rights in all namespaces.
    pub fn run_reloader(&self, reloader: &Value) {
        self.allow_reloader(reloader, "");
        self.create(reloader).ok();
        self.report_ready(reloader);
    }

    /// Gives a Deployment's service account the rights that Reloader needs, in one namespace or with `""` in all.
    pub fn allow_reloader(&self, reloader: &Value, namespace: &str) {
        let (name, kind) = (unique("reloader"), if namespace.is_empty() { "ClusterRole" } else { "Role" });
        let rules = json!([
            {"apiGroups": [""], "resources": ["secrets", "configmaps"], "verbs": ["get", "list", "watch"]},
            {"apiGroups": [""], "resources": ["events"], "verbs": ["create", "patch"]},
            {"apiGroups": ["batch"], "resources": ["jobs", "cronjobs"], "verbs": ["get", "list"]},
            {"apiGroups": ["apps"], "resources": ["deployments", "statefulsets", "daemonsets"], "verbs": ["get", "list", "update", "patch"]},
        ]);
        self.create(&object(RBAC, kind, namespace, &name).with(json!({"rules": rules}))).ok();
        let home = reloader["metadata"]["namespace"].as_str().unwrap();
        let account = reloader["spec"]["template"]["spec"]["serviceAccountName"].as_str().unwrap();
        let binding = json!({
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": name},
            "subjects": [{"kind": "ServiceAccount", "namespace": home, "name": account}],
        });
        self.create(&object(RBAC, &format!("{kind}Binding"), namespace, &name).with(binding)).ok();
        let review = object("authorization.k8s.io/v1", "SubjectAccessReview", "", "").with(json!({"spec": {
            "user": format!("system:serviceaccount:{home}:{account}"),
            "resourceAttributes": {"namespace": namespace, "verb": "watch", "resource": "secrets"},
        }}));
        eventually("the rights", || self.create(&review).ok().body["status"]["allowed"] == true);
    }

    pub fn report_ready(&self, deployment: &Value) {
        eventually("a ready pod", || {
            self.start_pods(deployment["metadata"]["namespace"].as_str().unwrap());
            self.get(deployment)["status"]["readyReplicas"] == 1
        });
    }
}
