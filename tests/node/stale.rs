//! Pods that print their password, and a rotation while no Reloader runs.

use crate::harness::kubelet::let_time_pass;
use crate::harness::*;
use crate::node::{Node, running};

const PRINT: &str =
    "echo $password$(/busybox cat /password 2>/dev/null); trap exit USR1; while /busybox sleep 0.2; do :; done";

struct Shop<'a> {
    node: &'a Node,
    ns: String,
}

impl<'a> Shop<'a> {
    /// Ends with `env` and `sub-path` on the old password, and the others on the new one or on another Secret.
    fn rotated(node: &'a Node) -> Self {
        let shop = Self { node, ns: node.namespace("") };
        let ns = &shop.ns;
        for name in ["db", "other"] {
            node.create(&managed_secret(ns, name)).ok();
        }
        let_time_pass();
        let mut sub_path = running(ns, "sub-path", &[], PRINT);
        sub_path["spec"]["template"]["spec"]["volumes"] = json!([{"name": "db", "secret": {"secretName": "db"}}]);
        sub_path["spec"]["template"]["spec"]["containers"][0]["volumeMounts"] =
            json!([{"name": "db", "mountPath": "/password", "subPath": "password"}]);
        for app in [
            running(ns, "env", &["db"], PRINT),
            sub_path,
            running(ns, "in-place", &["db"], PRINT),
            running(ns, "other", &["other"], PRINT),
        ] {
            node.create(&app).ok();
        }
        node.await_available(ns);
        let_time_pass();
        node.patch(&secret(ns, "db"), json!({"data": {"password": base64("second")}})).ok();
        let_time_pass();
        node.kubectl(&format!("-n {ns} exec deployment/in-place -- /busybox kill -USR1 1"), "").ok();
        node.create(&running(ns, "newer", &["db"], PRINT)).ok();
        eventually("the restart in place", || shop.password("in-place") == "second");
        node.await_available(ns);
        eventually("the new pod to print", || shop.password("newer") == "second");
        assert_eq!(shop.on_old_password(), ["env", "sub-path"]);
        shop
    }

    fn password(&self, name: &str) -> String {
        self.node.kubectl(&format!("-n {} logs deployment/{name}", self.ns), "").out.trim().to_owned()
    }

    fn on_old_password(&self) -> Vec<&str> {
        ["env", "in-place", "newer", "sub-path"].into_iter().filter(|name| self.password(name) != "second").collect()
    }

    fn staleness(&self) -> Vec<String> {
        findings(&self.node.run(&format!("audit -n {} -o json", self.ns)))
            .into_iter()
            .filter(|line| line.contains("stale "))
            .collect()
    }

    fn assert_cleared_by(&self, command: &str) {
        assert_has(&self.node.run(&format!("audit -n {}", self.ns)).out, &[&format!("secretwire {command}\n")]);
        self.node.run(command).ok();
        assert_eq!(self.staleness(), [""; 0]);
        eventually("the new password", || self.on_old_password().is_empty());
        assert_eq!(self.node.replica_sets(&self.ns), 5 + 2);
        self.node.kubectl(&format!("-n {} delete deployments --all", self.ns), "").ok();
    }
}

#[test]
fn installed_before_the_rotation_audit_calls_exactly_the_old_ones_stale() {
    let node = Node::new();
    node.release("");
    let shop = Shop::rotated(&node);
    assert_eq!(shop.staleness(), ["stale Deployment/env", "stale Deployment/sub-path"]);
    shop.assert_cleared_by(&format!("restart -n {}", shop.ns));
}

#[test]
fn installed_after_it_they_are_possibly_stale_and_even_healing_restarts_nothing() {
    let node = Node::new();
    let shop = Shop::rotated(&node);
    node.release("--set heal.enabled=true,heal.grace=1s");
    eventually("the Events", || {
        node.events(&shop.ns).iter().filter(|event| event.starts_with("PossiblyStale")).count() == 2
    });
    // Healing gets as far as a workload that became stale later.
    let sentinel = node.namespace("");
    node.create(&managed_secret(&sentinel, "db")).ok();
    node.create(&running(&sentinel, "app", &["db"], PRINT)).ok();
    node.await_available(&sentinel);
    let_time_pass();
    node.patch(&secret(&sentinel, "db"), json!({"data": {"password": base64("second")}})).ok();
    eventually("the sentinel's restart", || node.replica_sets(&sentinel) == 2);
    assert_eq!(shop.staleness(), ["possibly-stale Deployment/env", "possibly-stale Deployment/sub-path"]);
    assert_eq!(node.replica_sets(&shop.ns), 5);
    shop.assert_cleared_by(&format!("restart -n {} --possibly-stale", shop.ns));
}
