//! With default settings, a password that dies at once needs nobody's help. The custom kind's operator is a stand-in.

use std::sync::Once;
use std::time::Duration;

use crate::database::{Database, FIRST_USER, Reloader, deployment_with_env, stateful_set_with_files};
use crate::harness::*;

const RESTART_BY: &str = "secretwire.dev/restart-by";

/// A pod like that of `deployment_with_env`, owned by an object of a kind that secretwire does not know.
fn pod_of_an_operator(node: &Cluster, ns: &str, name: &str) -> Value {
    static DEFINITION: Once = Once::new();
    DEFINITION.call_once(|| node.define("example.com", "Broker", "v1"));
    let owner = node.create(&object("example.com/v1", "Broker", ns, name)).ok().body;
    let owner = json!({
        "apiVersion": "example.com/v1", "kind": "Broker", "name": name, "uid": owner["metadata"]["uid"], "controller": true,
    });
    let pod = deployment_with_env(ns, name)["spec"]["template"].with(object("v1", "Pod", ns, &format!("{name}-0")));
    pod.with(json!({"metadata": {"ownerReferences": [owner]}})).annotated(RESTART_BY, "eviction")
}

fn recovers_unaided(reloader: Reloader, helm_args: &str) {
    let database = Database::start(reloader, helm_args);
    let node = database.node();

    let [quick, hourly, other] = ["2s", "1h", "1h"].map(|refresh_interval| database.namespace(refresh_interval));
    let workloads = [
        deployment_with_env(&quick, "api"),
        deployment_with_env(&hourly, "api"),
        stateful_set_with_files(&other, "ledger").with(json!({"spec": {"replicas": 2}})),
    ];
    let broker = pod_of_an_operator(node, &hourly, "broker");
    let operator = || {
        if node.request("GET", &broker.path(), None).status == 404 {
            node.create(&broker);
        }
    };
    node.meanwhile(operator, || {
        database.deploy(&workloads);
        eventually("the first sessions", || database.sessions(FIRST_USER).len() == 5);
        let old_pods = || {
            let pods = [&quick, &hourly, &other].into_iter().flat_map(|ns| node.pods(ns));
            Vec::from_iter(pods.map(|pod| pod["metadata"]["uid"].clone()))
        };
        let before = old_pods();
        kubelet::let_time_pass();

        let outages = database.outages(&workloads, || {
            database.change_password(FIRST_USER, "the-second-password");
            eventually("every pod to be replaced", || old_pods().iter().all(|pod| !before.contains(pod)));
            eventually("every pod to log in", || database.sessions(FIRST_USER).len() == 5);
            eventually("the apps", || workloads.iter().all(|app| database.is_up(app)));
        });
        println!("outages: {outages:.1?}");
        assert!(outages[1..].iter().all(|outage| *outage > Duration::ZERO), "{outages:?}");
        eventually("audit to pass", || node.run("audit -A").success);
    });
    assert_eq!([node.replica_sets(&quick), node.replica_sets(&hourly)], [2, 2], "a Deployment was restarted twice");
    assert!(node.events(&hourly).contains(&"SyncForced ExternalSecret/db".to_owned()));
}

#[test]
fn under_delivery_every_kind_recovers_from_a_password_that_dies_at_once() {
    recovers_unaided(Reloader::Absent, "--set restarts=secretwire");
}

#[test]
fn under_reloader_with_healing_every_kind_recovers_from_a_password_that_dies_at_once() {
    recovers_unaided(Reloader::Running, "--set heal.enabled=true");
}

#[test]
fn evictions_honour_a_disruption_budget_and_go_one_at_a_time() {
    let database = Database::start(Reloader::Absent, "--set restarts=secretwire,settle=1s,soak=2s");
    let (node, ns) = (database.node(), database.namespace("2s"));
    let on_delete = json!({"spec": {"replicas": 2, "updateStrategy": {"type": "OnDelete"}}});
    let set = [stateful_set_with_files(&ns, "ledger").with(on_delete).annotated(RESTART_BY, "eviction")];
    let budget = object("policy/v1", "PodDisruptionBudget", &ns, "ledger")
        .with(json!({"spec": {"minAvailable": 2, "selector": {"matchLabels": {"app": "ledger"}}}}));
    node.create(&budget).ok();
    database.deploy(&set);

    let outages = database.outages(&set, || {
        database.create_user("second", "the-second-password");
        database.write_to_vault("second", "the-second-password");
        eventually("the refusal", || node.events(&ns).contains(&"EvictionRefused StatefulSet/ledger".to_owned()));
        assert_eq!([database.sessions(FIRST_USER).len(), database.sessions("second").len()], [2, 0]);

        // With no budget left, only secretwire keeps the evictions apart.
        node.delete(&budget);
        eventually("the new sessions", || database.sessions("second").len() == 2);
        eventually("the old sessions to end", || database.sessions(FIRST_USER).is_empty());
    });
    assert_eq!(outages, [Duration::ZERO]);
}
