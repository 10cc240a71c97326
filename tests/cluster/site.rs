//! A namespace whose Secrets pass through the real webhook, and whose pods are reported as started by a stand-in.

use std::sync::LazyLock;

use crate::harness::install::Stack;
use crate::harness::*;
use crate::snapshots::pods;

pub static STACK: LazyLock<Stack> = LazyLock::new(start_stack);

/// It has no controllers, and logs as JSON.
pub fn start_stack() -> Stack {
    let cluster = pods::start_cluster();
    let install = cluster.install();
    Stack { serve: Serve::start(&cluster, &install, "--log-format json"), install, cluster }
}

pub struct SiteIn<'a> {
    pub cluster: &'a Cluster,
    pub ns: String,
}

/// In a cluster that the tests share.
pub type Site = SiteIn<'static>;

impl Site {
    pub fn new() -> Self {
        Self::of(&STACK.cluster)
    }

    /// With a managed Secret `db` that has the keys `password`, `a` and `b`.
    pub fn with_db() -> Self {
        let site = Self::new();
        site.create(&site.db().with(json!({"data": {"a": base64("first"), "b": base64("first")}})));
        site
    }
}

impl<'a> SiteIn<'a> {
    pub fn of(cluster: &'a Cluster) -> Self {
        Self { cluster, ns: cluster.namespace("") }
    }

    pub fn db(&self) -> Value {
        managed_secret(&self.ns, "db")
    }

    pub fn create(&self, object: &Value) -> Value {
        self.cluster.create(object).ok().body
    }

    /// Gives its one pod.
    pub fn deploy(&self, app: &Value) -> Value {
        let pod = pods::roll_out(self.cluster, app, 1).remove(0);
        pods::start(self.cluster, &pod, pods::now());
        pod
    }

    /// A running pod that has the Secret in its environment. The owner is an API version, a kind and a name.
    pub fn pod(&self, name: &str, secret: &str, owner: Option<[&str; 3]>) -> Value {
        let owners = owner.map(|[version, kind, name]| json!([{"apiVersion": version, "kind": kind, "name": name, "uid": name, "controller": true}]));
        let pod = pod_template(name, &[secret]).with(object("v1", "Pod", &self.ns, name));
        let pod = self.create(&pod.with(json!({"metadata": {"ownerReferences": owners}})));
        pods::start(self.cluster, &pod, pods::now());
        pod
    }

    /// Clearly later than everything before it.
    pub fn rotate(&self, name: &str, key: &str) {
        kubelet::let_time_pass();
        self.cluster.patch(&secret(&self.ns, name), json!({"data": {key: base64(&cluster::unique("value"))}})).ok();
    }

    pub fn run(&self, args: &str) -> Output {
        self.cluster.run(&format!("{args} -n {}", self.ns))
    }

    pub fn staleness(&self) -> Vec<String> {
        findings(&self.run("audit -o json")).into_iter().filter(|line| line.contains("stale ")).collect()
    }

    pub fn look(&self, subject: &str) -> String {
        verdict(&self.run(&format!("wait {subject} --timeout 0s -o json")))
    }
}
