//! Delivery from the real ESO to containers that really depend on the password, with no Reloader.

use crate::chain::{Chain, PRINT};
use crate::harness::kubelet::RESTARTED_AT;
use crate::harness::upstream::Provider;
use crate::harness::*;
use crate::node::running;

/// It logs in for a few seconds, and is ready only once that has worked.
const LOG_IN: &str = r#"echo $password; /busybox sleep 2; case $password in wrong*) exit 1;; esac; /busybox touch /dev/shm/ready; exec /busybox sleep 86400"#;

#[test]
fn a_wrong_password_takes_nothing_down_and_the_right_one_reaches_all_unaided() {
    let chain = Chain::new();
    let node = &chain.node;
    node.release("--set restarts=secretwire,settle=3s,soak=10s");
    let provider = Provider::new(node, &[("prod/db", "first-password")]);
    let namespaces = [(); 3].map(|()| node.namespace(""));
    for (place, ns) in namespaces.iter().enumerate() {
        node.create_synced(&provider.fetching(ns, "db", "prod/db").with(json!({"spec": {"refreshInterval": "2s"}})));
        let spec = [json!({"strategy": {"type": "Recreate"}}), json!({}), json!({"replicas": 2})][place].clone();
        let mut app = running(ns, "app", &["db"], LOG_IN).with(json!({"spec": spec}));
        let probe = json!({"exec": {"command": ["/busybox", "test", "-e", "/dev/shm/ready"]}, "periodSeconds": 1});
        app["spec"]["template"]["spec"]["containers"][0]["readinessProbe"] = probe;
        node.create(&app).ok();
    }
    let sentinel = node.namespace("");
    node.create(&managed_secret(&sentinel, "db")).ok();
    for name in ["a", "b"] {
        node.create(&running(&sentinel, name, &["db"], PRINT)).ok();
    }
    namespaces.iter().chain([&sentinel]).for_each(|ns| node.await_available(ns));
    kubelet::let_time_pass();
    let apps = || namespaces.each_ref().map(|ns| node.deployments(ns).remove(0));

    provider.set("prod/db", "wrong-password");
    let none_is_down = || {
        for app in apps() {
            assert!(
                app["status"]["availableReplicas"].as_i64() >= app["spec"]["replicas"].as_i64(),
                "{}",
                app["status"]
            );
        }
    };
    node.meanwhile(none_is_down, || {
        eventually("the halt", || node.events(&namespaces[0]).contains(&"HealHalted Deployment/app".to_owned()));
        // A later rotation of another credential goes through its settle and its soak, and reaches both consumers.
        node.patch(&secret(&sentinel, "db"), json!({"data": {"password": base64("second")}})).ok();
        eventually("the sentinel's restarts", || node.replica_sets(&sentinel) == 4);
    });
    assert_eq!(apps().map(|app| app["spec"]["template"].annotation(RESTARTED_AT).is_some()), [false, false, true]);
    let audit = node.run("audit -A").out;
    assert!(audit.contains("failing-after-rotation") && audit.contains("do not restart it while"), "{audit}");

    provider.set("prod/db", "second-password");
    namespaces.iter().for_each(|ns| chain.await_all_hold(ns, "second-password"));
    node.run(&format!("wait --remote-key prod/db --store {} -A", provider.name)).ok();
    assert_eq!([node.replica_sets(&namespaces[0]), node.replica_sets(&namespaces[1])], [2, 2]);
}
