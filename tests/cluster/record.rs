//! The log lines, Events and named series that tell of a rotation. The kubelet is a stand-in.

use crate::harness::install::Stack;
use crate::harness::kubelet::let_time_pass;
use crate::harness::*;
use crate::site::{self, STACK};
use crate::snapshots::pods;

/// A namespace in which the Deployment `app` has one pod on the Secret `db`.
fn running(cluster: &Cluster, modes: &str) -> (String, Value) {
    let ns = cluster.namespace(modes);
    cluster.create(&managed_secret(&ns, "db")).ok();
    let pod = pods::roll_out(cluster, &deployment(&ns, "app", &["db"]), 1).remove(0);
    pods::start(cluster, &pod, pods::now());
    let_time_pass();
    (ns, pod)
}

fn rotate(cluster: &Cluster, ns: &str, query: &str) {
    let data = json!({"data": {"password": base64(&cluster::unique("value"))}});
    cluster.request("PATCH", &format!("{}?{query}", secret(ns, "db").path()), Some(&data)).ok();
}

fn story(serve: &Serve, ns: &str) -> Vec<String> {
    serve.record(ns).iter().map(|line| line["event"].as_str().unwrap().to_owned()).collect()
}

fn series(serve: &Serve, name: &str, ns: &str, label: &str) -> f64 {
    serve.metric(&format!("{name}{{namespace=\"{ns}\",kind=\"Deployment\",name=\"app\",secret=\"db\",{label}}}"))
}

fn has_cause(serve: &Serve, ns: &str, cause: &str) -> bool {
    series(serve, "possibly_stale_cause", ns, &format!("cause=\"{cause}\"")) == 1.0
}

#[test]
fn a_rotation_is_recorded_once_and_ends_only_when_its_last_old_pod_is_gone() {
    let Stack { cluster, serve, .. } = &*STACK;
    let (ns, pod) = running(cluster, "");
    cluster.patch(&pod, json!({"metadata": {"finalizers": ["example.com/drain"]}})).ok();
    cluster.patch(&secret(&ns, "db"), json!({"metadata": {"labels": {"team": "shop"}}})).ok();
    // `managedFields` cannot tell two writes in one second apart, and the line could then name no manager.
    std::thread::sleep(std::time::Duration::from_millis(1100));
    rotate(cluster, &ns, "dryRun=All");
    rotate(cluster, &ns, "fieldManager=rotator");
    let since = || series(serve, "stale_since_timestamp_seconds", &ns, "state=\"stale\"");
    eventually("the series", || since() > 0.0);
    let record = serve.record(&ns);
    assert_eq!([&record[0]["secret"], &record[0]["keys"], &record[0]["manager"]], ["db", "password", "rotator"]);
    assert_eq!(record[0]["changed_at"], jiff::Timestamp::from_second(since() as i64).unwrap().to_string());

    let successor = pod_template("app", &["db"]).with(object("v1", "Pod", &ns, "app-1"));
    let metadata = json!({"labels": pod["metadata"]["labels"], "ownerReferences": pod["metadata"]["ownerReferences"]});
    pods::start(cluster, &cluster.create(&successor.with(json!({"metadata": metadata}))).ok().body, pods::now());
    cluster.delete(&pod);
    eventually("the series to go", || since() == 0.0);
    // A rotation that begins later is over first.
    let (sentinel, sentinel_pod) = running(cluster, "");
    rotate(cluster, &sentinel, "fieldManager=rotator");
    cluster.delete(&sentinel_pod);
    eventually("the sentinel's end", || cluster.events(&sentinel).contains(&"RotationFinished Secret/db".to_owned()));
    assert_eq!(story(serve, &ns), ["rotation", "stale", "fresh"]);

    cluster.patch(&pod, json!({"metadata": {"finalizers": null}})).ok();
    eventually("the Events", || cluster.events(&ns).len() == 3);
    assert_eq!(cluster.events(&ns), ["Rotated Secret/db", "RotationFinished Secret/db", "Stale Deployment/app"]);
    assert!(serve.record(&ns)[3]["seconds"].as_i64().unwrap() >= 8);
    assert!(serve.metric("rotation_duration_seconds_sum") >= 8.0);
}

#[test]
fn a_denial_is_logged_with_its_user() {
    let Stack { cluster, serve, .. } = &*STACK;
    let ns = cluster.namespace("");
    cluster.deny_from_now_on(&ns);
    assert_eq!(cluster.create(&deployment(&ns, "app", &[]).annotated(RELOAD, "(")).status, 403);
    let line = serve.record(&ns).pop().unwrap();
    assert_eq!(
        [&line["event"], &line["name"], &line["user"], &line["findings"]],
        ["denial", "app", "admin", "bad-pattern:-"]
    );
    assert_eq!(line["dry_run"], false);
}

#[test]
fn a_secret_that_is_made_again_has_that_as_its_cause_in_either_phase() {
    let Stack { cluster, serve, .. } = &*STACK;
    for modes in ["", "inject=off"] {
        let (ns, _) = running(cluster, modes);
        cluster.delete(&secret(&ns, "db"));
        cluster.create(&managed_secret(&ns, "db")).ok();
        eventually("the cause", || has_cause(serve, &ns, "recreated"));
        assert_eq!(story(serve, &ns), ["recreation", "possibly-stale"]);
    }
}

#[test]
fn deleting_the_secret_of_stale_pods_does_not_clear_them() {
    let Stack { cluster, serve, .. } = &*STACK;
    let (ns, _) = running(cluster, "");
    rotate(cluster, &ns, "");
    eventually("the series", || series(serve, "stale_since_timestamp_seconds", &ns, "state=\"stale\"") > 0.0);
    cluster.delete(&secret(&ns, "db"));
    eventually("its successor", || series(serve, "unchecked_subject", &ns, "reason=\"secret-missing\"") == 1.0);
}

#[test]
fn with_no_stamp_a_change_of_data_is_told_from_an_edit_of_metadata() {
    let Stack { cluster, serve, .. } = &*STACK;
    let (ns, _) = running(cluster, "inject=off");
    cluster.patch(&secret(&ns, "db"), json!({"metadata": {"labels": {"team": "shop"}}})).ok();
    eventually("the harmless cause", || has_cause(serve, &ns, "metadata"));
    assert_eq!(story(serve, &ns), ["possibly-stale"]);
    rotate(cluster, &ns, "");
    eventually("the change", || has_cause(serve, &ns, "changed"));
    // The series comes from a look at the Deployment, and the line from one at the Secret, which can be later.
    eventually("its log line", || story(serve, &ns).len() > 1);
    assert_eq!(story(serve, &ns), ["possibly-stale", "rotation"]);
    assert_eq!(serve.record(&ns)[1]["keys"], "password");
    assert_eq!(cluster.get(&secret(&ns, "db")).annotation(STAMP), None);
}

#[test]
fn a_write_in_an_outage_keeps_its_cause_through_repair_and_restart() {
    let mut stack = site::start_stack();
    let [(stamped, _), (warn_only, _)] = ["", "inject=off"].map(|modes| running(&stack.cluster, modes));
    stack.serve.stop();
    for ns in [&stamped, &warn_only] {
        rotate(&stack.cluster, ns, "");
    }
    for flags in ["", "--backfill off"] {
        stack.restart(flags);
        let Stack { cluster, serve, .. } = &stack;
        eventually("the repair", || cluster.get(&secret(&stamped, "db")).annotation(STAMP).unwrap().contains("missed"));
        eventually("the causes", || {
            has_cause(serve, &stamped, "missed-write") && has_cause(serve, &warn_only, "unknown")
        });
    }
}
