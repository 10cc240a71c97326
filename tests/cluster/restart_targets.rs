//! `check` on the workloads that Vault Secrets Operator restarts itself.

use crate::harness::process::{Scratch, run};
use crate::harness::*;

const EXCLUDE_LIST: &str = "secrets.exclude.reloader.stakater.com/reload";
const NONE: [&str; 0] = [];

/// It writes Secret `db`, and restarts the workload `app` of this kind.
fn vault(kind: &str, target_kind: &str) -> Value {
    let spec = json!({
        "destination": {"name": "db", "create": true},
        "rolloutRestartTargets": [{"kind": target_kind, "name": "app"}],
    });
    object("secrets.hashicorp.com/v1beta1", kind, "shop", "kv").with(json!({"spec": spec}))
}

fn static_secret() -> Value {
    vault("VaultStaticSecret", "Deployment")
}

fn with_match(resource: &Value) -> Value {
    resource.with(json!({"spec": {"destination": {"annotations": {MATCH: "true"}}}}))
}

fn app(secrets: &[&str]) -> Value {
    deployment("shop", "app", secrets)
}

/// The report, and the objects as they are afterwards.
fn check(objects: &[Value], args: &str) -> (Output, Vec<Value>) {
    let dir = Scratch::new();
    let write = |(n, object)| dir.write(&format!("{n}.json"), serde_json::to_string_pretty(object).unwrap());
    let files: Vec<_> = objects.iter().enumerate().map(write).collect();
    let args = format!("check . -o json --secrets all --workloads deployments,statefulsets,daemonsets,rollouts {args}");
    let report = run(secretwire().current_dir(&dir.path).args(args.split_whitespace()), "");
    let read = |file| serde_json::from_str(&std::fs::read_to_string(file).unwrap()).unwrap();
    (report, files.iter().map(read).collect())
}

#[test]
fn a_target_is_paired_and_gets_no_second_restarter() {
    let rollout = app(&["db"]).with(json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout"}));
    let into_existing = static_secret().with(json!({"spec": {"destination": {"create": false}}}));
    let table = [
        vec![static_secret(), app(&["db"])],
        vec![static_secret(), app(&["db"]).annotated(SEARCH, "true")],
        vec![with_match(&static_secret()), app(&["db"])],
        vec![into_existing, secret("shop", "db"), app(&["db"])],
        vec![vault("VaultDynamicSecret", "StatefulSet"), workload("StatefulSet", "shop", "app", &["db"])],
        vec![vault("VaultPKISecret", "DaemonSet"), workload("DaemonSet", "shop", "app", &["db"])],
        vec![vault("HCPVaultSecretsApp", "argo.Rollout"), rollout],
    ];
    for objects in table {
        let (report, fixed) = check(&objects, "--fix");
        assert_eq!(fixed, objects);
        assert_eq!(findings(&report), NONE);
        assert_eq!(report.ok().json()["summary"]["paired"], 1);
    }
}

#[test]
fn a_target_that_the_operator_would_not_restart_is_still_unpaired() {
    let without_hmac = static_secret().with(json!({"spec": {"hmacSecretData": false}}));
    for resource in [without_hmac, vault("VaultStaticSecret", "StatefulSet")] {
        let (report, _) = check(&[with_match(&resource), app(&["db"])], "");
        assert_eq!(findings(&report), ["missing-search Deployment/app"]);
    }
}

#[test]
fn a_target_that_reloader_restarts_too_or_would_after_injection_is_a_double_restart() {
    let paired = [with_match(&static_secret()), app(&["db"]).annotated(SEARCH, "true")];
    for (objects, args) in [(paired, ""), ([static_secret(), app(&["db"])], "--inject on")] {
        assert_eq!(findings(&check(&objects, args).0), ["double-restart Deployment/app"]);
    }
}

#[test]
fn a_fix_for_another_pair_waits_until_the_target_excludes_the_secret() {
    let api_key = external_secret("shop", "api").annotated(MATCH, "true");
    let other = deployment("shop", "other", &["db"]).annotated(SEARCH, "true");
    let table = [
        ([app(&["db", "api"]), with_match(&static_secret()), api_key], "missing-search Deployment/app"),
        ([app(&["db"]).annotated(SEARCH, "true"), static_secret(), other], "missing-match Secret/db"),
    ];
    for (mut objects, finding) in table {
        let (report, fixed) = check(&objects, "--fix");
        assert_eq!((findings(&report), fixed), (vec![finding.to_owned()], objects.to_vec()));
        assert_has(&report.out, &["exclude list first"]);

        objects[0] = objects[0].annotated(EXCLUDE_LIST, "db");
        assert_eq!(findings(&check(&objects, "--fix").0), NONE);
    }
}

#[test]
fn a_workload_that_only_some_definitions_name_is_unchecked() {
    let objects = [static_secret(), vault("VaultStaticSecret", "DaemonSet"), app(&["db"])];
    let (report, fixed) = check(&objects, "--fix");
    assert_eq!(fixed, objects);
    assert_has(&report.json()["summary"]["unchecked"].to_string(), &["only some definitions"]);
}

#[test]
fn a_dynamic_secret_is_noted_for_a_consumer_that_did_not_ask_for_its_restarts() {
    let dynamic = with_match(&vault("VaultDynamicSecret", "StatefulSet"));
    let searching = app(&["db"]).annotated(SEARCH, "true");
    assert_eq!(findings(&check(&[dynamic.clone(), searching.clone()], "").0), ["restarts-often Secret/db"]);
    assert_eq!(findings(&check(&[dynamic, app(&["db"]).annotated(SEARCH, "false")], "").0), NONE);
    assert_eq!(findings(&check(&[with_match(&vault("VaultStaticSecret", "StatefulSet")), searching], "").0), NONE);
}

#[test]
fn a_dynamic_secret_that_is_wired_in_a_cluster_gets_an_event() {
    let install::Stack { cluster, .. } = &install::Stack::start("--secrets vault-secrets-operator");
    let ns = cluster.namespace("");
    let owner =
        json!({"apiVersion": "secrets.hashicorp.com/v1beta1", "kind": "VaultDynamicSecret", "name": "db", "uid": "1"});
    let metadata = json!({"labels": {"app.kubernetes.io/managed-by": "hashicorp-vso"}, "ownerReferences": [owner]});
    cluster.create(&secret(&ns, "db").with(json!({"metadata": metadata}))).ok();
    cluster.create(&deployment(&ns, "app", &["db"])).ok();
    eventually("the Event", || cluster.events(&ns).contains(&"RestartsOften Secret/db".to_owned()));
    let report = cluster.run(&format!("audit -n {ns} --secrets vault-secrets-operator"));
    assert_has(&report.out, &["restarts-often", "VaultDynamicSecret"]);
}
