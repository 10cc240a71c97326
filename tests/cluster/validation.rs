//! Warnings and denials.

use crate::harness::*;
use crate::{SHARED, assert_has};

/// A namespace in which `db` is managed and has `match`.
fn setting(modes: &str) -> (&'static Cluster, String) {
    let cluster = &SHARED.cluster;
    let ns = cluster.namespace(modes);
    cluster.create(&external_secret(&ns, "db").annotated(MATCH, "true")).ok();
    (cluster, ns)
}

#[test]
fn each_mode_answers_an_unpaired_workload_in_its_own_way() {
    let (cluster, ns) = setting("inject=off validate=off");
    assert_eq!(cluster.apply(&deployment(&ns, "app", &["db"])).ok().err, "");

    let (cluster, ns) = setting("inject=off");
    let app = deployment(&ns, "app", &["db"]);
    assert_has(&cluster.apply(&app).ok().err, &["Warning: secretwire missing-search", "Secret db", SEARCH]);
    assert!(!cluster.get(&app).is_wired());

    let (cluster, ns) = setting("inject=off validate=deny");
    let app = deployment(&ns, "app", &["db"]);
    assert_has(&cluster.apply(&app).refused(), &["denied the request: missing-search", "Secret db", SEARCH]);
    assert_eq!(cluster.apply(&app.annotated(SEARCH, "true")).ok().err, "");

    let (cluster, ns) = setting("validate=deny");
    assert!(cluster.create(&deployment(&ns, "app", &["db"])).ok().body.is_wired());
}

#[test]
fn a_mode_label_that_is_no_mode_is_named() {
    let (cluster, ns) = setting("validate=enforce");
    assert_has(
        &cluster.dry_run(&deployment(&ns, "app", &[])).ok().warnings,
        &["secretwire.dev/validate=enforce is ignored"],
    );
}

#[test]
fn errors_are_denied_and_the_other_findings_warn() {
    let (cluster, ns) = setting("validate=deny");
    let app = deployment(&ns, "app", &["db"]);
    let errors = [
        ("cannot-wire", app.pod_annotated(CONFIGMAP_RELOAD, "settings")),
        ("bad-value", app.annotated(SEARCH, "True")),
        ("bad-pattern", app.annotated(CONFIGMAP_RELOAD, "a[")),
        ("bad-value", external_secret(&ns, "other").annotated(MATCH, "yes")),
    ];
    for (code, object) in errors {
        let reply = cluster.dry_run(&object);
        assert_eq!(reply.status, 403, "{code}");
        assert_has(reply.body["message"].as_str().unwrap(), &[code]);
    }
    let idle_volume =
        json!({"spec": {"template": {"spec": {"volumes": [{"name": "v", "secret": {"secretName": "db"}}]}}}});
    let warnings = [
        ("shadowed", app.annotated(SEARCH, "true").pod_annotated(AUTO, "true")),
        ("misplaced", app.annotated(MATCH, "true")),
        ("unseen-reference", deployment(&ns, "app", &[]).annotated(SEARCH, "true").with(idle_volume)),
        (
            "will-not-roll",
            workload("StatefulSet", &ns, "app", &["db"])
                .with(json!({"spec": {"updateStrategy": {"type": "OnDelete"}}})),
        ),
        ("bad-value", managed_secret(&ns, "other").annotated(MATCH, "True")),
        ("misplaced", managed_secret(&ns, "other").annotated(SEARCH, "true")),
    ];
    for (code, object) in warnings {
        assert_eq!(cluster.dry_run(&object).ok().warnings.matches(code).count(), 1, "{code}");
    }
}

#[test]
fn missing_match_denies_only_the_external_secret_and_points_into_its_template() {
    let cluster = &SHARED.cluster;
    let ns = cluster.namespace("inject=off validate=deny");
    cluster.create(&managed_secret(&ns, "db")).ok();
    assert_has(
        &cluster.create(&deployment(&ns, "app", &["db"]).annotated(SEARCH, "true")).ok().warnings,
        &["missing-match"],
    );
    eventually("the Event", || cluster.events(&ns) == ["MissingMatch Secret/db"]);
    let rotation = cluster.patch(&secret(&ns, "db"), json!({"data": {"password": base64("second")}})).ok();
    assert_has(&rotation.warnings, &["missing-match"]);

    let templated = |template| external_secret(&ns, "db").with(json!({"spec": {"target": {"template": template}}}));
    let denial = cluster.apply(&templated(json!({"type": "Opaque"})).annotated(MATCH, "true")).refused();
    assert_has(&denial, &["denied the request: missing-match", "spec.target.template.metadata.annotations"]);
    assert_eq!(cluster.apply(&templated(json!({"metadata": {"annotations": {MATCH: "true"}}}))).ok().err, "");

    // Once ESO has copied match, dropping it from the template is a new fault although the Secret still has it.
    cluster.patch(&secret(&ns, "db"), json!({"metadata": {"annotations": {MATCH: "true"}}})).ok();
    assert_has(&cluster.apply(&templated(json!({"type": "Opaque"}))).refused(), &["missing-match"]);
}

#[test]
fn deny_lets_through_every_update_that_adds_no_new_fault() {
    let (cluster, ns) = setting("inject=off");
    cluster.create(&external_secret(&ns, "other").annotated(MATCH, "true")).ok();
    let app = deployment(&ns, "app", &["db"]).with(json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    cluster.create(&app).ok();
    cluster.deny_from_now_on(&ns);

    cluster.kubectl(&format!("-n {ns} scale deployment app --replicas 1"), "").ok();
    cluster.kubectl(&format!("-n {ns} set env deployment app STAKATER_DB_SECRET=0 --field-manager Reloader"), "").ok();
    assert_has(&cluster.patch(&app, json!({"spec": {"replicas": 0}})).ok().warnings, &["missing-search"]);

    let denial = cluster.patch(&app, json!({"spec": {"template": pod_template("app", &["db", "other"])}}));
    let message = denial.body["message"].as_str().unwrap();
    assert!(denial.status == 403 && message.contains("Secret other") && !message.contains("Secret db"), "{message}");

    cluster.delete(&app);
    cluster.patch(&app, json!({"metadata": {"finalizers": null}})).ok();
    assert_eq!(cluster.request("GET", &app.path(), None).status, 404);
}

#[test]
fn decisions_reach_the_audit_log() {
    let (cluster, ns) = setting("validate=deny");
    cluster.create(&deployment(&ns, "good", &["db"])).ok();
    cluster.create(&deployment(&ns, "bad", &["db"]).annotated(SEARCH, "yes"));
    let annotations = || cluster.audit(&ns).iter().map(|entry| entry["annotations"].to_string()).collect::<String>();
    eventually("the audit log", || annotations().contains(r#""workloads.secretwire.dev/decision":"denied""#));
    assert_has(
        &annotations(),
        &[r#"workloads.secretwire.dev/findings":"bad-value:db""#, r#"workloads.secretwire.dev/change":"added"#],
    );
}

#[test]
fn a_wrong_value_of_a_restart_annotation_is_reported_at_apply_and_by_check() {
    let (cluster, ns) = (&crate::SHARED.cluster, crate::SHARED.cluster.namespace(""));
    let cases = [
        ("secretwire.dev/restart-first", "true", "first"),
        ("secretwire.dev/restart-by", "eviction", "evict"),
        ("secretwire.dev/restart-window", "Sat,Sun 02:00-04:00 Europe/Berlin", "Saturday night"),
    ];
    for (key, right, wrong) in cases {
        let app = deployment(&ns, "app", &["db"]);
        for (value, is_reported) in [(right, false), (wrong, true)] {
            for app in [app.annotated(key, value), app.pod_annotated(key, value)] {
                let warnings = cluster.dry_run(&app).ok().warnings;
                assert_eq!(
                    warnings.contains("bad-value") && warnings.contains(key),
                    is_reported,
                    "{value}: {warnings}"
                );
                let report = process::run(secretwire().args(["check", "-", "-o", "json"]), app.to_string());
                assert_eq!(findings(&report).contains(&"bad-value Deployment/app".to_owned()), is_reported, "{value}");
            }
        }
    }
}
