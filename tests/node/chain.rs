//! From the provider to the container: the real ESO syncs, the chart's webhook wires, and the real Reloader restarts.

use crate::harness::process::Process;
use crate::harness::upstream::{Provider, reloader_image};
use crate::harness::*;
use crate::node::{Node, running};

/// Prints its password, and then idles.
pub const PRINT: &str = "echo $password; exec /busybox sleep 86400";

/// ESO as a process beside the node, for as long as this lives. What the test made is removed afterwards.
pub struct Chain {
    _eso: Process,
    pub node: Node,
}

impl Chain {
    pub fn new() -> Self {
        let node = Node::new();
        Self { _eso: node.run_eso(), node }
    }

    /// Runs Reloader in a pod.
    pub fn install_reloader(&self) {
        let mut app = reloader("default", &[]);
        app["spec"]["template"]["spec"]["containers"][0]["image"] = json!(reloader_image());
        self.node.create(&object("v1", "ServiceAccount", "default", "reloader"));
        self.node.allow_reloader(&app, "");
        self.node.create(&app).ok();
        eventually("Reloader to react", || {
            self.node.run("verify --canary --yes --timeout 5s").out.contains("nothing else")
        });
    }

    /// What the running containers of a namespace have printed, terminating ones included, by pod.
    pub fn held(&self, ns: &str) -> Vec<(String, String)> {
        let pods = self
            .node
            .pods(ns)
            .into_iter()
            .filter(|pod| !pod["status"]["containerStatuses"][0]["state"]["running"].is_null());
        let printed = |pod: Value| {
            let name = pod["metadata"]["name"].as_str().unwrap().to_owned();
            let log = self.node.kubectl(&format!("-n {ns} logs {name}"), "").out;
            (name, log.trim().to_owned())
        };
        pods.map(printed).collect()
    }

    pub fn await_all_hold(&self, ns: &str, value: &str) {
        eventually(value, || {
            let held = self.held(ns);
            !held.is_empty() && held.iter().all(|(_, printed)| printed == value)
        });
    }
}

impl Drop for Chain {
    fn drop(&mut self) {
        self.node.kubectl("delete deployments,statefulsets -A -l app.kubernetes.io/name!=secretwire --wait=false", "");
    }
}

#[test]
fn a_new_value_at_the_provider_reaches_a_container_that_nobody_annotated() {
    let chain = Chain::new();
    let node = &chain.node;
    node.release("");
    chain.install_reloader();
    let (ns, provider) = (node.namespace(""), Provider::new(node, &[("prod/db", "first")]));
    node.create_synced(&provider.fetching(&ns, "db", "prod/db").with(json!({"spec": {"refreshInterval": "2s"}})));
    let app = running(&ns, "app", &["db"], PRINT);
    node.create(&app).ok();
    chain.await_all_hold(&ns, "first");
    assert!(node.get(&app).is_wired() && node.get(&secret(&ns, "db")).is_wired());
    assert_eq!(findings(&node.run(&format!("audit -n {ns} -o json"))), [""; 0]);

    provider.set("prod/db", "second");
    chain.await_all_hold(&ns, "second");
    node.run(&format!("wait secret/db -n {ns}")).ok();
    assert_has(&node.run(&format!("explain secret/db -n {ns}")).ok().out, &["last rollout: Reloader"]);
    assert_eq!(node.replica_sets(&ns), 2);
}
