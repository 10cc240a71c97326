//! The flags and manifests that choose what is covered.

use crate::SHARED;
use crate::harness::install::{Stack, variable};
use crate::harness::*;

#[test]
fn reloaders_keys_come_from_flags_and_from_its_deployment() {
    let Stack { cluster, serve: _serve, .. } =
        &Stack::start("--auto-search-annotation example.com/search --exclude-namespaces left-out");
    let ns = cluster.namespace("");
    let db = managed_secret(&ns, "db");
    assert_eq!(cluster.create(&db).ok().body.annotation(MATCH), Some("true"));
    let app = cluster.dry_run(&deployment(&ns, "app", &["db"])).ok().body;
    assert_eq!(
        app["metadata"]["annotations"],
        json!({"example.com/search": "true", WIRED: "true", "secretwire.dev/wired-keys": "example.com/search"})
    );

    cluster
        .run_reloader(&reloader("kube-system", &["--search-match-annotation=example.com/match", "--auto-reload-all"]));
    eventually("the discovered key", || cluster.get(&db).annotation("example.com/match") == Some("true"));
    assert_eq!(cluster.dry_run(&deployment(&ns, "app", &["db"])).ok().body.annotation(WIRED), None);

    cluster.create(&namespace("left-out", "")).ok();
    assert_eq!(cluster.create(&managed_secret("left-out", "db")).ok().body.annotation(WIRED), None);
}

#[test]
fn kube_system_and_our_own_namespace_are_left_alone() {
    let Stack { cluster, serve, .. } = &*SHARED;
    for ns in ["kube-system", "secretwire"] {
        let db = managed_secret(ns, "out-of-scope");
        assert!(!cluster.create(&db).ok().body.is_wired());
        assert_eq!(serve.review("/mutate", &review(&db))["patch"], Value::Null);
    }
    assert!(!serve.process.log().contains("Secret kube-system/out-of-scope"));
    assert_eq!(cluster.calls(&["get", "patch"], "out-of-scope"), 0);
}

#[test]
fn the_shipped_webhooks_fail_open_within_three_seconds() {
    let webhooks: Vec<_> =
        SHARED.install.webhooks.iter().flat_map(|config| config["webhooks"].as_array().unwrap()).collect();
    assert_eq!(webhooks.len(), 7);
    assert!(
        webhooks.iter().all(|hook| hook["failurePolicy"] == "Ignore" && hook["timeoutSeconds"].as_u64() <= Some(3))
    );
}

#[test]
fn the_warn_only_overlay_injects_nothing_and_denies_nothing() {
    let objects = SHARED.cluster.render_kustomization("manifests/warn-only");
    assert_eq!([variable(&objects, "INJECT"), variable(&objects, "VALIDATE")], ["off", "warn"]);
}
