//! What admission adds and takes away.

use crate::harness::*;
use crate::{SHARED, assert_has};

/// A namespace in which `db` is managed.
fn setting() -> (&'static Cluster, String) {
    let cluster = &SHARED.cluster;
    let ns = cluster.namespace("");
    cluster.create(&external_secret(&ns, "db")).ok();
    (cluster, ns)
}

#[test]
fn every_way_of_writing_wires_each_kind_says_so_once_and_leaves_no_field_manager() {
    let (cluster, ns) = setting();
    for (name, first, again) in
        [("a", "apply", "apply"), ("b", "apply --server-side", "apply --server-side"), ("c", "create", "replace")]
    {
        let kinds = ["Deployment", "StatefulSet", "DaemonSet"].map(|kind| workload(kind, &ns, name, &["db"]));
        let secret = managed_secret(&ns, name);
        for object in [&kinds[0], &kinds[1], &kinds[2], &secret] {
            let said = cluster.kubectl(&format!("{first} -f -"), object.to_string()).ok().err;
            let (key, secret) = if object["kind"] == "Secret" { (MATCH, name) } else { (SEARCH, "db") };
            assert_eq!(said, format!("Warning: secretwire: added {key}: \"true\" for Secret {secret}\n"));

            // A write of the status between kubectl's read and its replace is a conflict.
            if object["kind"] != "Secret" {
                cluster.await_status(object);
            }
            let changed = object.with(json!({"metadata": {"labels": {"round": "2"}}}));
            assert_eq!(cluster.kubectl(&format!("{again} -f -"), changed.to_string()).ok().err, "");
            let stored = cluster.get(object);
            assert!(stored.is_wired(), "{again}: {stored}");
            let managers = stored["metadata"]["managedFields"].to_string();
            assert!(!managers.contains("reloader") && !managers.contains("secretwire"), "{managers}");
        }
    }
}

#[test]
fn a_dry_run_gets_the_same_patch_writes_nothing_and_shows_no_drift() {
    let (cluster, ns) = setting();
    let app = deployment(&ns, "app", &["db"]);
    let tried = cluster.kubectl("apply --server-side --dry-run=server -o json -f -", app.to_string()).ok().json();
    assert_eq!(cluster.request("GET", &app.path(), None).status, 404);
    assert_eq!((cluster.calls(&["create", "patch"], &ns), cluster.events(&ns).len()), (0, 0));

    let stored = cluster.kubectl("apply --server-side -o json -f -", app.to_string()).ok().json();
    assert!(tried.is_wired());
    assert_eq!(tried["metadata"]["annotations"], stored["metadata"]["annotations"]);
    // kubectl reads the object twice, and shows a status that changed in between as a difference.
    cluster.await_status(&app);
    assert_eq!(cluster.kubectl("diff --server-side -f -", app.to_string()).ok().out, "");
}

#[test]
fn of_a_managed_and_a_plain_secret_only_the_managed_one_gets_match() {
    let (cluster, ns) = setting();
    assert!(cluster.create(&managed_secret(&ns, "db")).ok().body.is_wired());
    assert_eq!(cluster.create(&secret(&ns, "plain")).ok().body["metadata"]["annotations"], Value::Null);
    assert!(cluster.create(&deployment(&ns, "both", &["db", "plain"])).ok().body.is_wired());
    assert!(!cluster.create(&deployment(&ns, "plain", &["plain"])).ok().body.is_wired());
}

#[test]
fn pod_template_annotations_are_never_hidden() {
    let (cluster, ns) = setting();
    for (key, value, warning) in
        [(AUTO, "true", ""), (RELOAD, "db", ""), (RELOAD, "x", "cannot-wire"), (CONFIGMAP_RELOAD, "x", "cannot-wire")]
    {
        let reply = cluster.dry_run(&deployment(&ns, "app", &["db"]).pod_annotated(key, value)).ok();
        assert_eq!(reply.body["metadata"]["annotations"], Value::Null);
        assert_eq!(reply.warnings.is_empty(), warning.is_empty(), "{}", reply.warnings);
        assert_has(&reply.warnings, &[warning]);
    }
}

#[test]
fn a_pause_period_alone_is_unpaired() {
    let (cluster, ns) = setting();
    let app = deployment(&ns, "app", &["db"]).annotated("deployment.reloader.stakater.com/pause-period", "5m");
    assert!(cluster.create(&app).ok().body.is_wired());
}

#[test]
fn jobs_and_cron_jobs_are_never_wired() {
    let (cluster, ns) = setting();
    let spec = json!({"template": pod_template("job", &["db"]).with(json!({"spec": {"restartPolicy": "Never"}}))});
    let job = object("batch/v1", "Job", &ns, "job").with(json!({"spec": spec}));
    let cron = object("batch/v1", "CronJob", &ns, "cron")
        .with(json!({"spec": {"schedule": "@daily", "jobTemplate": {"spec": spec}}}));
    for object in [job, cron] {
        assert!(!cluster.create(&object).ok().body.is_wired());
        assert_eq!(SHARED.serve.review("/mutate", &review(&object))["patch"], Value::Null);
    }
}

#[test]
fn later_edits_withdraw_our_annotations_without_a_conflict() {
    let (cluster, ns) = setting();
    let app = deployment(&ns, "app", &["db"]);
    let secret = managed_secret(&ns, "db");
    let apply = |object: &Value| cluster.kubectl("apply --server-side -o json -f -", object.to_string()).ok().json();
    let edits = [
        (&app, app.annotated(SEARCH, "false"), Some("false")),
        (&app, app.annotated(IGNORE, "true"), None),
        (&app, app.pod_annotated(AUTO, "true"), None),
        (&secret, secret.annotated(MATCH, "false"), Some("false")),
        (&secret, secret.annotated("reloader.stakater.com/ignore", "true"), None),
    ];
    for (plain, edited, left) in edits {
        assert!(apply(plain).is_wired());
        let stored = apply(&edited);
        assert_eq!((stored.annotation(SEARCH).or(stored.annotation(MATCH)), stored.annotation(WIRED)), (left, None));
    }
}

#[test]
fn a_user_adopts_search_by_deleting_wired() {
    let (cluster, ns) = setting();
    let app = deployment(&ns, "app", &["db"]);
    cluster.create(&app).ok();
    cluster.patch(&app, json!({"metadata": {"annotations": {WIRED: null}}})).ok();
    let stored = cluster.patch(&app, json!({"metadata": {"annotations": {IGNORE: "true"}}})).ok().body;
    assert_eq!((stored.annotation(SEARCH), stored.annotation(WIRED)), (Some("true"), None));
}

#[test]
fn an_object_with_no_name_yet_or_no_room_is_still_admitted() {
    let (cluster, ns) = setting();
    let app = deployment(&ns, "app", &["db"]);
    assert!(
        cluster.create(&app.with(json!({"metadata": {"name": null, "generateName": "app-"}}))).ok().body.is_wired()
    );
    let full = cluster.dry_run(&app.annotated("a", &"x".repeat((256 << 10) - 10))).ok();
    assert!(!full.body.is_wired());
    assert_has(&full.warnings, &["missing-search"]);
}

#[test]
fn the_largest_real_review_is_judged() {
    let (cluster, ns) = setting();
    let mut app = workload("DaemonSet", &ns, "app", &["db"]);
    app["spec"]["template"]["spec"]["containers"][0]["args"] = json!(["<".repeat(1_400_000)]);
    // A debug build on a busy machine can exceed the webhook's timeout.
    eventually("the wiring", || cluster.dry_run(&app).ok().body.is_wired());
}
