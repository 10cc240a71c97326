use serde_json::json;

use super::*;
use crate::model::fixture::{World, deployment, external_secret, policy, reloader, secret};
use crate::model::policy::{Inject, Policy};

fn outcome(plan: Option<Plan>) -> &'static str {
    match plan {
        None => "nothing",
        Some(Plan::Wire { .. }) => "wire",
        Some(Plan::ListKeys { .. }) => "list keys",
        Some(Plan::Withdraw { pair_key: Some(_), .. }) => "withdraw",
        Some(Plan::Withdraw { pair_key: None, .. }) => "unmark",
    }
}

#[test]
fn a_workload_is_wired_by_the_first_row_that_fits() {
    let world = World::new([external_secret("db", "")]);
    let table = [
        ("", "", "wire"),
        ("pause-period=5m", "", "wire"),
        ("cm-auto", "", "wire"),
        ("reload=other", "", "wire"),
        ("reload=other", "search", "wire"),
        ("auto=yes", "", "wire"),
        ("", "exclude=db", "nothing"),
        ("wired", "", "wire"),
        ("exclude=x,db", "", "nothing"),
        ("opt-out", "", "nothing"),
        ("", "opt-out", "nothing"),
        ("search=false", "", "nothing"),
        ("auto=F", "", "nothing"),
        ("", "secret-auto=0", "nothing"),
        ("search", "", "nothing"),
        ("", "search", "nothing"),
        ("", "auto=True", "nothing"),
        ("reload=d.*", "", "nothing"),
        ("search=True", "", "nothing"),
        ("", "search=yes", "nothing"),
        ("", "cm-reload=settings", "nothing"),
        ("", "spc-auto", "nothing"),
        ("", "reload=other", "nothing"),
        ("cm-auto=false", "", "nothing"),
        ("wired=no", "", "nothing"),
    ];
    for (metadata, template, expected) in table {
        assert_eq!(outcome(world.plan(&deployment(metadata, template, &["db"]))), expected, "{metadata} | {template}");
    }
}

#[test]
fn only_its_own_content_withdraws_and_it_does_so_with_injection_off() {
    let world = World::under(Policy { inject: Inject::Off, ..policy() }, []);
    let table = [
        ("search wired", "", "nothing"),
        ("search wired auto", "", "nothing"),
        ("search wired opt-out", "", "withdraw"),
        ("search wired auto=false", "", "withdraw"),
        ("search wired cm-auto=false", "", "withdraw"),
        ("search wired", "search=false", "withdraw"),
        ("search wired", "cm-reload=settings", "withdraw"),
        ("search=false wired", "", "unmark"),
        ("acme.io/search wired", "", "nothing"),
        ("search opt-out", "auto", "nothing"),
    ];
    for (metadata, template, expected) in table {
        assert_eq!(outcome(world.plan(&deployment(metadata, template, &["db"]))), expected, "{metadata} | {template}");
    }
}

#[test]
fn a_managed_secret_gets_match_unless_it_opts_out() {
    let world = World::new([external_secret("target", ""), external_secret("refused", "match=false")]);
    let table = [
        ("db", "eso", "wire"),
        ("target", "", "wire"),
        ("db", "", "nothing"),
        ("refused", "", "nothing"),
        ("db", "eso match", "nothing"),
        ("db", "eso match=True", "nothing"),
        ("db", "eso ignore", "nothing"),
        ("db", "eso opt-out", "nothing"),
        ("db", "match wired", "nothing"),
        ("db", "eso match wired ignore", "withdraw"),
        ("db", "eso match=false wired", "unmark"),
    ];
    for (name, short, expected) in table {
        assert_eq!(outcome(world.plan(&secret(name, short))), expected, "{name} {short}");
    }
}

#[test]
fn only_a_secret_that_eso_writes_is_managed() {
    let wires = |target| {
        let world = World::new([external_secret("db", "").with(json!({"spec": {"target": target}}))]);
        world.plan(&deployment("", "", &["db"])).is_some()
    };
    assert!(wires(json!({"creationPolicy": "Merge"})));
    assert!(wires(json!({"manifest": {"apiVersion": "v1", "kind": "Secret"}})));
    assert!(!wires(json!({"name": "elsewhere"})));
    assert!(!wires(json!({"creationPolicy": "None"})));
    assert!(!wires(json!({"manifest": {"apiVersion": "v1", "kind": "ConfigMap"}})));
    assert!(!wires(json!({"template": {"metadata": {"annotations": {"secretwire.dev/ignore": "true"}}}})));
}

#[test]
fn a_patch_never_passes_the_limit_on_annotations() {
    let world = World::new([external_secret("db", "")]);
    let ours = "reloader.stakater.com/matchtruesecretwire.dev/wiredtrue".len();
    let padded = |bytes| secret("db", &format!("a={}", "x".repeat(bytes - 1)));
    assert_eq!(outcome(world.plan(&padded(ANNOTATION_LIMIT - ours))), "wire");
    assert_eq!(outcome(world.plan(&padded(ANNOTATION_LIMIT - ours + 1))), "nothing");
}

#[test]
fn auto_reload_all_pairs_only_the_secrets_that_its_selector_takes() {
    let app = deployment("", "", &["db"]);
    let all = World::new([reloader(&["--auto-reload-all"]), external_secret("db", "")]);
    assert_eq!(outcome(all.plan(&app)), "nothing");
    let some = World::new([reloader(&["--auto-reload-all", "--resource-label-selector=a"]), secret("db", "eso")]);
    assert_eq!(outcome(some.plan(&app)), "wire");
}

#[test]
fn skip_owned_leaves_out_an_operators_workload() {
    let owned = deployment("", "", &["db"]).with(json!({"metadata": {"ownerReferences": [{"controller": true}]}}));
    for (skip_owned, expected) in [(false, "wire"), (true, "nothing")] {
        let world = World::under(Policy { skip_owned, ..policy() }, [external_secret("db", "")]);
        assert_eq!(outcome(world.plan(&owned)), expected);
    }
}
