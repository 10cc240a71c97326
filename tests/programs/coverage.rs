//! The chart value that chooses whose Secrets are covered.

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
        ("reflector", plain.annotated("reflector.v1.k8s.emberstack.com/reflects", "other/db")),
        (
            "secrets-store-csi",
            plain.with(json!({"metadata": {"labels": {"secrets-store.csi.k8s.io/managed": "true"}}})),
        ),
        ("cloudnative-pg", plain.with(owned("postgresql.cnpg.io/v1", "Cluster"))),
        ("all", plain.with(owned("cluster.x-k8s.io/v1beta1", "Cluster"))),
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

pub fn each_choice_of_secrets_is_sent_and_wires_just_its_own() {
    let cluster = Cluster::start();
    for choice in [
        "eso",
        "cert-manager",
        "sealed-secrets",
        "vault-secrets-operator",
        "reflector,cloudnative-pg",
        "eso,secrets-store-csi",
        "all",
    ] {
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

/// The update stands in for that of Sealed Secrets or Vault Secrets Operator, which replaces all annotations.
pub fn a_rotation_that_wipes_the_annotations_keeps_match_only_while_the_webhook_is_up() {
    let cluster = Cluster::start();
    let producers = ["sealed-secrets", "vault-secrets-operator"];
    let install = cluster.install_objects(cluster.render_chart(&json!({"secrets": producers})), true);
    let mut serve = Serve::start(&cluster, &install, &format!("--secrets {} --backfill off", producers.join(",")));
    let mut secrets = Vec::new();
    for (producer, sample) in samples(&cluster.namespace("")) {
        if producers.contains(&producer) {
            secrets.push(sample.with(json!({"metadata": {"name": producer}})));
        }
    }
    let has_match_after_rotation = |password: &str| -> Vec<bool> {
        let rotate = |secret: &Value| {
            let rotated = secret.with(json!({"data": {"password": base64(password)}}));
            cluster.request("PUT", &secret.path(), Some(&rotated)).ok().body.annotation(MATCH).is_some()
        };
        secrets.iter().map(rotate).collect()
    };
    secrets.iter().for_each(|secret| drop(cluster.create(secret).ok()));
    assert_eq!(has_match_after_rotation("second"), [true, true]);
    serve.stop();
    assert_eq!(has_match_after_rotation("third"), [false, false]);
}
