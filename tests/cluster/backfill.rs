//! The background loop.

use crate::SHARED;
use crate::harness::install::Stack;
use crate::harness::*;

#[test]
fn two_replicas_wire_what_an_outage_missed_record_it_once_and_then_write_nothing() {
    let Stack { mut serve, install, cluster } = Stack::start("");
    serve.stop();
    let (ns, quiet) = (cluster.namespace(""), cluster.namespace("inject=off"));
    let app = deployment(&ns, "app", &["db"]);
    let hidden = deployment(&ns, "hidden", &["db"])
        .annotated(SEARCH, "true")
        .annotated(WIRED, "true")
        .pod_annotated(AUTO, "true");
    // With no marker, only its ExternalSecret makes this Secret a managed one.
    let wanted = [app.clone(), workload("StatefulSet", &ns, "set", &["db"]), secret(&ns, "db")];
    let untouched = [
        deployment(&ns, "broken", &["db"]).annotated(SEARCH, "yes"),
        deployment(&quiet, "app", &["db"]),
        managed_secret(&quiet, "db"),
    ];
    for object in wanted.iter().chain(&untouched).chain([&hidden, &external_secret(&ns, "db")]) {
        assert!(cluster.create(object).ok().warnings.is_empty());
    }
    let template = cluster.get(&app)["spec"].clone();

    // The API server cannot reach this one, so its patches change nothing and it must keep trying.
    let second = Serve::second(&cluster, &install, "");
    eventually("the failure to be reported", || {
        cluster.events(&ns).iter().filter(|e| e.starts_with("WiringFailed")).count() == 4
    });
    let first = Serve::start(&cluster, &install, "");
    let events = || {
        cluster
            .events(&ns)
            .into_iter()
            .filter(|e| !e.starts_with("WiringFailed") && !e.starts_with("MissingSearch"))
            .collect::<Vec<_>>()
    };
    eventually("the backfill", || {
        events().len() >= 5 && first.metric("backfill_pending") + second.metric("backfill_pending") == 0.0
    });

    for object in &wanted {
        let stored = cluster.get(object);
        assert!(
            stored.is_wired() && !stored["metadata"]["managedFields"].to_string().contains("secretwire"),
            "{stored}"
        );
    }
    assert!(untouched.iter().all(|object| cluster.get(object).annotation(WIRED).is_none()));
    assert_eq!(cluster.get(&hidden).annotation(SEARCH), None);
    assert_eq!(cluster.get(&app)["spec"], template);

    cluster.await_reconciled(&[&first, &second]);
    let writes = cluster.writes();
    cluster.patch(&app, json!({"metadata": {"labels": {"unrelated": "edit"}}})).ok();
    cluster.await_reconciled(&[&first, &second]);
    assert_eq!(cluster.writes(), writes);
    let expected = [
        "BadValue Deployment/broken",
        "Unwired Deployment/hidden",
        "Wired Deployment/app",
        "Wired Secret/db",
        "Wired StatefulSet/set",
    ];
    assert_eq!(events(), expected);
    assert_eq!(cluster.events(&quiet), ["MissingMatch Secret/db", "MissingSearch Deployment/app"]);

    let gauge = format!("findings{{namespace=\"{quiet}\"");
    assert_eq!(first.metric(&gauge), 2.0);
    cluster.patch(&namespace(&quiet, ""), namespace(&quiet, "inject=on")).ok();
    eventually("the new mode", || first.metric(&gauge) == 0.0 && cluster.get(&untouched[1]).is_wired());
}

#[test]
fn a_workload_that_another_mutator_would_roll_is_left_alone() {
    let cluster = &SHARED.cluster;
    let ns = cluster.namespace("");
    let app = deployment(&ns, "app", &["db"]);
    cluster.create(&app).ok();
    let admission =
        |kind, spec| object("admissionregistration.k8s.io/v1beta1", kind, "", &ns).with(json!({"spec": spec}));
    let rule =
        json!({"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["deployments"]});
    let patch = r#"[JSONPatch{op: "add", path: "/spec/template/spec/hostname", value: "rewritten"}]"#;
    let policy = json!({
        "matchConstraints": {"resourceRules": [rule], "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": ns}}},
        "reinvocationPolicy": "Never", "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": patch}}],
    });
    cluster.create(&admission("MutatingAdmissionPolicy", policy)).ok();
    cluster.create(&admission("MutatingAdmissionPolicyBinding", json!({"policyName": ns}))).ok();
    let is_rewritten = |app: Value| app["spec"]["template"]["spec"]["hostname"] == "rewritten";
    eventually("the policy", || {
        is_rewritten(cluster.request("PATCH", &format!("{}?dryRun=All", app.path()), Some(&json!({}))).body)
    });

    cluster.create(&external_secret(&ns, "db")).ok();
    eventually("the Events", || cluster.events(&ns) == ["MissingSearch Deployment/app", "WiringFailed Deployment/app"]);
    let series = format!(r#"namespace="{ns}""#);
    let is_counted = |line: &str| line.contains(&series) && line.contains("missing-search");
    assert!(SHARED.serve.ops("/metrics").1.lines().any(is_counted));
    assert!(!is_rewritten(cluster.get(&app)));

    cluster.create(&deployment(&ns, "wired", &["db"])).ok();
    assert_has(&cluster.run(&format!("unwire -n {ns}")).refused(), &["could restart it", "nothing was changed"]);
}

#[test]
fn a_rolling_update_that_turns_injection_on_records_no_failure() {
    let Stack { serve: mut old, install, cluster } = Stack::start("--inject off");
    let ns = cluster.namespace("");
    let objects = [managed_secret(&ns, "db"), deployment(&ns, "app", &["db"])];
    objects.iter().for_each(|object| drop(cluster.create(object).ok()));

    // Eight tries for each object outlast the grace for a webhook that is not called at all.
    let new = Serve::second(&cluster, &install, "");
    eventually("the misses", || new.metric("backfill_attempts_total{result=\"missed\"") >= 16.0);
    old.stop();
    let _replacement = Serve::start(&cluster, &install, "");
    eventually("the wiring", || cluster.events(&ns).iter().filter(|event| event.starts_with("Wired")).count() == 2);
    assert!(!cluster.events(&ns).concat().contains("WiringFailed"), "{:?}", cluster.events(&ns));
    assert!(objects.iter().all(|object| cluster.get(object).annotation("secretwire.dev/verify").is_none()));
}

#[test]
fn turning_injection_on_for_a_large_namespace_holds_up_no_change_elsewhere() {
    let Stack { cluster, serve, .. } = &Stack::start("--backfill-rate 5");
    let (large, other) = (cluster.namespace("inject=off"), cluster.namespace(""));
    let app = deployment(&other, "app", &["db"]);
    cluster.create(&app).ok();
    (0..300).for_each(|n| drop(cluster.create(&managed_secret(&large, &format!("db-{n}"))).ok()));
    cluster.patch(&namespace(&large, ""), namespace(&large, "inject=on")).ok();
    eventually("the backlog", || serve.metric("backfill_pending") > 200.0);

    cluster.create(&external_secret(&other, "db")).ok();
    eventually("the Event", || cluster.events(&other) == ["Wired Deployment/app"]);
    assert!(cluster.get(&app).is_wired() && serve.metric("backfill_pending") > 150.0);
}
