//! Which writes reach secretwire, and how often.

use crate::harness::install::Stack;
use crate::harness::*;

/// The calls to `/mutate` and to `/validate` that one request causes.
fn calls(serve: &Serve, request: impl FnOnce()) -> [f64; 2] {
    let count = || ["mutate", "validate"].map(|webhook| serve.reviews(webhook));
    let before = count();
    request();
    let after = count();
    [after[0] - before[0], after[1] - before[1]]
}

#[test]
fn a_write_takes_one_call_at_most_unless_its_namespace_may_deny() {
    let Stack { cluster, serve, .. } = &Stack::start("--backfill off");
    let create = |object: Value| calls(serve, || drop(cluster.dry_run(&object).ok()));
    for modes in ["", "inject=off", "validate=warn", "validate=off"] {
        let ns = cluster.namespace(modes);
        let db = cluster.create(&managed_secret(&ns, "db")).ok().body;
        assert_eq!(create(deployment(&ns, "app", &["db"])), [1.0, 0.0], "{modes}");
        assert_eq!(create(deployment(&ns, "app", &[])), [1.0, 0.0], "{modes}");
        assert_eq!(create(external_secret(&ns, "db")), [0.0, 1.0], "{modes}");
        assert_eq!(create(secret(&ns, "plain")), [0.0, 0.0], "{modes}");
        let rotate = || drop(cluster.patch(&db, json!({"data": {"password": base64("second")}})).ok());
        assert_eq!(calls(serve, rotate), [1.0, 0.0], "{modes}");
    }
    for modes in ["validate=deny", "validate=Deny"] {
        let ns = cluster.namespace(modes);
        assert_eq!(create(managed_secret(&ns, "db")), [1.0, 0.0], "{modes}");
        let faulty = deployment(&ns, "app", &[]).annotated(RELOAD, "(");
        assert_eq!(calls(serve, || assert_eq!(cluster.dry_run(&faulty).status, 403)), [1.0, 1.0], "{modes}");
    }
}

#[test]
fn deny_as_a_flag_works_under_a_configuration_that_was_rendered_for_warn() {
    let Stack { cluster, serve: _serve, .. } = &Stack::start("--validate deny");
    let faulty = |ns: &str| deployment(ns, "app", &[]).annotated(RELOAD, "(");
    assert_eq!(cluster.dry_run(&faulty(&cluster.namespace(""))).status, 403);
    assert_has(&cluster.dry_run(&faulty(&cluster.namespace("validate=warn"))).ok().warnings, &["bad-pattern"]);

    cluster.kubectl("delete validatingwebhookconfiguration secretwire", "").ok();
    eventually("denials to end with the configuration", || cluster.dry_run(&faulty("default")).status == 201);
}

#[test]
fn a_managed_secret_with_helms_labels_is_wired_and_stamped() {
    let cluster = &crate::SHARED.cluster;
    let ns = cluster.namespace("");
    let labelled = |name, labels| managed_secret(&ns, name).with(json!({"metadata": {"labels": labels}}));
    let at_once = [
        labelled("owner", json!({"owner": "helm"})),
        labelled("status", json!({"status": "deployed"})),
        with_helm_labels(&labelled("all", json!({ESO_LABEL: "true"}))),
    ];
    for secret in at_once {
        let stored = cluster.create(&secret).ok().body;
        assert!(stored.is_wired() && stored.annotation(STAMP).is_some(), "{stored}");
    }

    // As ESO before 0.11 writes it. No label tells it from a release, so it is left to the backfill.
    let old = with_helm_labels(&managed_secret(&ns, "old"));
    cluster.create(&old).ok();
    eventually("the backfill", || cluster.get(&old).is_wired());
    let stamp = cluster.get(&old).annotation(STAMP).unwrap().to_owned();
    std::thread::sleep(std::time::Duration::from_millis(1100));
    assert!(cluster.patch(&old, json!({"data": {"password": base64("second")}})).ok().body.is_wired());
    eventually("a new stamp", || cluster.get(&old).annotation(STAMP) != Some(&stamp));
    cluster.patch(&old, json!({"metadata": {"annotations": {IGNORE: "true"}}})).ok();
    eventually("the withdrawal", || cluster.get(&old).annotation(MATCH).is_none());
}
