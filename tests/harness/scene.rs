//! A namespace with a Secret `db`, and Deployments whose pods the stand-in kubelet has started.

use super::kubelet::let_time_pass;
use super::*;

pub struct Scene<'a> {
    pub cluster: &'a Cluster,
    pub ns: String,
}

/// A Deployment of one pod that consumes `db`. The scene gives it its namespace.
pub fn app(name: &str) -> Value {
    deployment("", name, &["db"]).with(json!({"spec": {"replicas": 1}}))
}

impl<'a> Scene<'a> {
    /// The pods are clearly younger than the Secret, and clearly older than whatever `body` does.
    pub fn play(cluster: &'a Cluster, db: Value, apps: &[Value], body: impl FnOnce(&Self)) {
        let scene = Self { cluster, ns: cluster.namespace("") };
        cluster.create(&scene.own(&db)).ok();
        std::thread::sleep(std::time::Duration::from_millis(1100));
        cluster.with_kubelet(&scene.ns, || {
            apps.iter().for_each(|app| drop(cluster.create(&scene.own(app)).ok()));
            cluster.await_available(&scene.ns);
            let_time_pass();
            body(&scene);
        });
    }

    pub fn own(&self, object: &Value) -> Value {
        object.with(json!({"metadata": {"namespace": self.ns}}))
    }

    pub fn db(&self) -> Value {
        secret(&self.ns, "db")
    }

    pub fn get(&self, name: &str) -> Value {
        self.cluster.get(&self.own(&app(name)))
    }

    pub fn patch(&self, name: &str, patch: Value) {
        self.cluster.patch(&self.own(&app(name)), patch).ok();
    }

    pub fn rotate(&self) {
        self.cluster.patch(&self.db(), json!({"data": {"password": base64(&cluster::unique("password"))}})).ok();
    }

    pub fn run(&self, args: &str) -> Output {
        self.cluster.run(&format!("{args} -n {}", self.ns))
    }

    pub fn staleness(&self) -> Vec<String> {
        findings(&self.run("audit -o json")).into_iter().filter(|line| line.contains("stale ")).collect()
    }

    /// A stand-in for Reloader's patch.
    pub fn reload(&self, name: &str) {
        let args = format!(
            "-n {} set env deployment/{name} STAKATER_DB_SECRET={} --field-manager Reloader",
            self.ns,
            cluster::unique("digest")
        );
        self.cluster.kubectl(&args, "").ok();
    }

    /// The most Deployments that were in the middle of a restart of ours at one time, while `body` ran.
    pub fn most_at_once(&self, body: impl FnOnce()) -> usize {
        let mut most = 0;
        let is_ours = |app: &&Value| {
            app["spec"]["template"].annotation(kubelet::RESTARTED_AT).is_some() && !kubelet::is_settled(app)
        };
        self.cluster
            .meanwhile(|| most = most.max(self.cluster.deployments(&self.ns).iter().filter(is_ours).count()), body);
        most
    }

    /// A stand-in for an operator that puts back its own pod template.
    pub fn revert(&self, name: &str) {
        if self.get(name)["spec"]["template"].annotation(kubelet::RESTARTED_AT).is_some() {
            self.patch(
                name,
                json!({"spec": {"template": {"metadata": {"annotations": {kubelet::RESTARTED_AT: null}}}}}),
            );
        }
    }
}
