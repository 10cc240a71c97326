//! The flags and chart values that choose what is covered.

use crate::SHARED;
use crate::harness::binaries::have;
use crate::harness::install::Stack;
use crate::harness::*;

fn samples(ns: &str) -> Vec<(&'static str, Value)> {
    let owned = |version: &str, kind: &str| json!({"metadata": {"ownerReferences": [{"apiVersion": version, "kind": kind, "name": "x", "uid": "1"}]}});
    let plain = secret(ns, "db");
    vec![
        ("eso", managed_secret(ns, "db")),
        ("eso", plain.with(owned("external-secrets.io/v1", "ExternalSecret"))),
        ("cert-manager", plain.annotated("cert-manager.io/certificate-name", "db")),
        ("sealed-secrets", plain.with(owned("bitnami.com/v1alpha1", "SealedSecret"))),
        (
            "vault-secrets-operator",
            plain.with(json!({"metadata": {"labels": {"app.kubernetes.io/managed-by": "hashicorp-vso"}}})),
        ),
        ("all", plain.with(owned("kubernetes-client.io/v1", "ExternalSecret"))),
        ("all", plain.with(json!({"metadata": {"labels": {"reconcile.external-secrets.io/managed": "true"}}}))),
        ("all", plain.clone()),
        ("never", plain.with(json!({"type": "helm.sh/release.v1"}))),
        ("never", plain.with(json!({"type": "bootstrap.kubernetes.io/token"}))),
        (
            "never",
            plain
                .with(json!({"type": "kubernetes.io/service-account-token"}))
                .annotated("kubernetes.io/service-account.name", "a"),
        ),
    ]
}

#[test]
fn each_choice_of_secrets_is_sent_and_wires_just_its_own() {
    if !have("helm") {
        return;
    }
    let cluster = Cluster::start();
    for choice in ["eso", "cert-manager", "sealed-secrets", "vault-secrets-operator", "eso,cert-manager", "all"] {
        let chosen: Vec<_> = choice.split(',').collect();
        let install = cluster.install_objects(cluster.render_chart(&json!({"secrets": chosen})), true);
        let serve = Serve::start(&cluster, &install, &format!("--secrets {choice} --backfill off"));
        let ns = cluster.namespace("");
        for (n, (producer, sample)) in samples(&ns).into_iter().enumerate() {
            let covered = chosen.contains(&producer) || (choice == "all" && producer != "never");
            let calls = || serve.metric("admission_decisions_total{webhook=\"mutate\",kind=\"Secret\"");
            let (name, before) = (format!("secret-{n}"), calls());
            let stored = cluster.create(&sample.with(json!({"metadata": {"name": name}}))).ok().body;
            assert_eq!((stored.is_wired(), calls() > before), (covered, covered), "{choice}: {sample}");
            assert_eq!(
                cluster.dry_run(&deployment(&ns, "app", &[&name])).ok().body.is_wired(),
                covered,
                "{choice}: {sample}"
            );
        }
    }
}

#[test]
fn reloaders_keys_come_from_flags_and_from_its_deployment() {
    let Stack { cluster, serve: _serve, .. } =
        &Stack::start("--auto-search-annotation example.com/search --exclude-namespaces left-out");
    let ns = cluster.namespace("");
    let db = managed_secret(&ns, "db");
    assert_eq!(cluster.create(&db).ok().body.annotation(MATCH), Some("true"));
    let app = cluster.dry_run(&deployment(&ns, "app", &["db"])).ok().body;
    assert_eq!(app["metadata"]["annotations"], json!({"example.com/search": "true", WIRED: "true"}));

    cluster
        .create(&reloader("kube-system", &["--search-match-annotation=example.com/match", "--auto-reload-all"]))
        .ok();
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
    assert_eq!(webhooks.len(), 5);
    assert!(
        webhooks.iter().all(|hook| hook["failurePolicy"] == "Ignore" && hook["timeoutSeconds"].as_u64() <= Some(3))
    );
}
