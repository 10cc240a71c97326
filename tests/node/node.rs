//! The node, and secretwire's installation on it.

use std::ops::Deref;
use std::process::Command;
use std::sync::LazyLock;

use crate::harness::process::run;
use crate::harness::*;

static CLUSTER: LazyLock<Cluster> = LazyLock::new(|| {
    let cluster = Cluster::of_node();
    cluster.define_eso();
    cluster
});

/// The chart that `release/build.sh` packaged. The node has the image from the same build.
pub fn chart() -> String {
    format!("{}/chart.tgz", std::env::var("SECRETWIRE_NODE").unwrap())
}

/// One test's use of the node. Whatever the test installed is removed after it.
pub struct Node {
    helm: std::path::PathBuf,
}

impl Deref for Node {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &CLUSTER
    }
}

impl Node {
    pub fn new() -> Self {
        Self { helm: binaries::locate("helm").unwrap() }
    }

    pub fn with_helm_3() -> Self {
        Self { helm: std::env::var_os("SECRETWIRE_HELM3").unwrap().into() }
    }

    pub fn helm(&self, args: &str) -> Output {
        let mut helm = Command::new(&self.helm);
        helm.env_clear().env("HOME", &self.dir.path).env("KUBECONFIG", &self.kubeconfig).current_dir(ROOT);
        run(helm.args(["-n", "secretwire"]).args(args.split_whitespace()), "")
    }

    /// Installs or upgrades, into a namespace that enforces the restricted Pod Security level.
    pub fn release(&self, args: &str) {
        self.kubectl(&format!("apply -f {ROOT}/manifests/base/namespace.yaml"), "").ok();
        self.helm(&format!("upgrade --install secretwire {} {args}", chart())).ok();
        self.await_rollout();
    }

    pub fn await_rollout(&self) {
        self.kubectl("-n secretwire rollout status deployment/secretwire --timeout 180s", "").ok();
        let replicas = self.get(&deployment("secretwire", "secretwire", &[]))["spec"]["replicas"].take();
        eventually("old pods to go", || {
            let pods = self.pods("secretwire");
            let ours = pods.iter().filter(|pod| pod["metadata"]["labels"]["app.kubernetes.io/name"] == "secretwire");
            replicas == ours.count() && pods.iter().all(|pod| pod["metadata"]["deletionTimestamp"].is_null())
        });
        if !self.pods("secretwire").is_empty() {
            eventually("verify to pass", || self.run("verify").success);
        }
    }

    pub fn pods(&self, namespace: &str) -> Vec<Value> {
        self.list(&format!("/api/v1/namespaces/{namespace}/pods"))
    }

    pub fn metrics(&self, pod: &Value) -> String {
        let url = format!("http://{}:8080/metrics", pod["status"]["podIP"].as_str().unwrap());
        self.agent.get(url).call().unwrap().into_body().read_to_string().unwrap()
    }

    pub fn webhook_configurations(&self) -> String {
        self.kubectl("get mutatingwebhookconfigurations,validatingwebhookconfigurations -o name", "").ok().out
    }

    pub fn assert_no_restarts(&self) {
        for pod in self.pods("secretwire") {
            assert_eq!(pod["status"]["containerStatuses"][0]["restartCount"], 0, "{}", pod["status"]);
        }
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for args in [
                "get pods -A",
                "-n secretwire get events",
                "-n secretwire logs -l app.kubernetes.io/name=secretwire --tail 30",
            ] {
                eprintln!("{}", self.kubectl(args, "").out);
            }
        }
        self.helm("uninstall secretwire");
        self.kubectl(&format!("delete --ignore-not-found -k {ROOT}/manifests"), "");
    }
}

/// A Deployment of one real pod that runs a shell script.
pub fn running(namespace: &str, name: &str, secrets: &[&str], script: &str) -> Value {
    let mut app = deployment(namespace, name, secrets).with(json!({"spec": {"replicas": 1}}));
    let pod = &mut app["spec"]["template"]["spec"];
    pod["terminationGracePeriodSeconds"] = json!(0);
    pod["containers"][0] =
        pod["containers"][0].with(json!({"image": "busybox:local", "command": ["/busybox", "sh", "-c", script]}));
    app
}
