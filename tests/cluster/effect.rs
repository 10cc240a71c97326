//! Every command gives the same answer to "what does a rotation do to this workload?", where pairing is not all.

use crate::harness::*;
use crate::snapshots::pods;

#[test]
fn what_keeps_a_paired_workloads_pods_does_so_in_every_report() {
    let cluster = pods::start_cluster();
    cluster.run_reloader(&reloader("default", &[]));
    cluster.define("argoproj.io", "Rollout", "v1alpha1");
    let ns = cluster.namespace("");
    let run = |args: &str| cluster.run(&format!("{args} -n {ns}"));
    cluster.create(&managed_secret(&ns, "db").annotated(MATCH, "true")).ok();
    cluster.create(&external_secret(&ns, "db")).ok();
    cluster.create(&managed_secret(&ns, "sealed").annotated(MATCH, "true").with(json!({"immutable": true}))).ok();
    cluster.create(&external_secret(&ns, "sealed").with(json!({"spec": {"target": {"immutable": true}}}))).ok();
    let app = |name| deployment(&ns, name, &["db", "sealed"]).annotated(SEARCH, "true");
    cluster.create(&app("running")).ok();
    cluster.create(&app("paused").with(json!({"spec": {"paused": true}}))).ok();

    let impacts = run("audit --inject on -o json").json()["summary"]["restarts"].take();
    for (secret, expected) in [("db", vec!["running"]), ("sealed", vec![])] {
        let consumers = run(&format!("explain {secret} -o json")).json()["summary"]["secrets"][0]["consumers"].take();
        let explained = consumers.as_array().unwrap().iter().filter(|consumer| consumer["restarts"] == true);
        let impact = impacts.as_array().unwrap().iter().find(|impact| impact["name"] == secret).unwrap();
        assert_eq!(Vec::from_iter(explained.map(|consumer| &consumer["name"])), expected);
        assert_eq!(Vec::from_iter(impact["workloads"].as_array().unwrap().iter().map(|each| &each["name"])), expected);
        assert_eq!(impact["today"], expected.len());
    }
    assert_has(
        &run("rotate db --dry-run").ok().out,
        &["paused: will keep the old data", "running: Reloader will restart it"],
    );

    let ns = cluster.namespace("");
    let rollout =
        deployment(&ns, "canary", &["db"]).with(json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout"}));
    cluster.create(&rollout).ok();
    let owner =
        json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "canary-1", "uid": "1", "controller": true});
    let metadata = json!({"metadata": {"labels": {"rollouts-pod-template-hash": "1"}, "ownerReferences": [owner]}});
    let pod = pod_template("canary", &["db"]).with(object("v1", "Pod", &ns, "canary-1-a")).with(metadata);
    pods::start(&cluster, &cluster.create(&pod).ok().body, pods::now() - pods::HOUR);
    pods::run_for_an_hour(&cluster, &deployment(&ns, "app", &["db"]));
    pods::create_changed(&cluster, &managed_secret(&ns, "db"));
    let audit = cluster.run(&format!("audit -n {ns}")).out;
    let plan = cluster.run(&format!("{} --dry-run", printed_restart(&audit, "-n"))).ok().out;
    assert_has(&plan, &["/app: would be restarted", "/canary: would be restarted"]);
}
