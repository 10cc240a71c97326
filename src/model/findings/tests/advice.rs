//! Annotations that do nothing, restarts that wait or come twice, and where a fix must go to last.

use serde_json::{Value, json};

use super::codes;
use crate::model::findings::finding::Finding;
use crate::model::fixture::{Fixture, World, deployment, external_secret, policy, secret};
use crate::model::policy::{Inject, Policy};
use crate::model::resource::kind::Kind;
use crate::model::resource::producer::Producer;

/// With injection off, and every producer and kind covered.
fn sentences(objects: impl IntoIterator<Item = Fixture>) -> Vec<String> {
    let (producers, workloads) = ([Producer::All].into_iter().collect(), Kind::wirable().collect());
    let findings = World::under(Policy { inject: Inject::Off, producers, workloads, ..policy() }, objects).findings();
    findings.iter().map(Finding::sentence).collect()
}

/// The fix of the only finding, or nothing.
fn only_fix(objects: impl IntoIterator<Item = Fixture>) -> String {
    let sentences = sentences(objects);
    assert!(sentences.len() <= 1, "{sentences:?}");
    sentences.concat().rsplit("; ").next().unwrap().to_owned()
}

fn owned_by(api_version: &str, kind: &str, name: &str) -> Value {
    json!({"metadata": {"ownerReferences": [{"apiVersion": api_version, "kind": kind, "name": name, "controller": true}]}})
}

fn of_vault(fixture: Fixture) -> Fixture {
    fixture.with(json!({"metadata": {"labels": {"app.kubernetes.io/managed-by": "hashicorp-vso"}}}))
}

#[test]
fn each_reloader_annotation_is_misplaced_wherever_reloader_does_not_read_it() {
    let (up, gone) = ("to metadata.annotations", "remove ");
    let table = [
        (Kind::Deployment, "pause-period=5m", "", ""),
        (Kind::Deployment, "pause-period=5m", "pause-period=5m", ""),
        (Kind::Deployment, "pause-period=5m", "pause-period=1h", up),
        (Kind::Deployment, "", "pause-period=5m", up),
        (Kind::StatefulSet, "pause-period=5m", "", gone),
        (Kind::DaemonSet, "", "pause-period=5m", gone),
        (Kind::Rollout, "pause-period=5m", "pause-period=5m", gone),
        (Kind::Rollout, "strategy=restart", "", ""),
        (Kind::Rollout, "", "strategy=restart", up),
        (Kind::Deployment, "strategy=restart", "", gone),
        (Kind::Deployment, "exclude=a cm-exclude=a spc-exclude=a", "", ""),
        (Kind::Deployment, "auto", "cm-exclude=a", up),
        (Kind::Deployment, "auto", "spc-exclude=a", up),
        (Kind::Deployment, "exclude=a", "exclude=a,b", up),
        (Kind::Deployment, "", "auto exclude=a cm-exclude=a", ""),
        (Kind::Deployment, "", "cm-auto", ""),
    ];
    for (kind, metadata, template, expected) in table {
        let fix = only_fix([Fixture(kind, deployment(metadata, template, &[]).1)]);
        assert!(fix.contains(expected) && fix.is_empty() == expected.is_empty(), "{metadata} | {template}: {fix}");
    }
    let templated = json!({"spec": {"target": {"template": {"type": "Opaque"}}}});
    for short in ["auto", "cm-auto", "cm-reload=a", "spc-auto", "exclude=a", "pause-period=5m", "strategy=restart"] {
        for object in
            [secret("db", short), external_secret("db", short), external_secret("db", short).with(templated.clone())]
        {
            assert!(only_fix([object]).ends_with("to the workload"), "{short}");
        }
    }
}

#[test]
fn a_rollout_that_waits_for_promotion_is_told_to_restart_in_place() {
    let canary = |pause| json!({"canary": {"steps": [{"setWeight": 20}, {"pause": pause}]}});
    let fix = "add reloader.stakater.com/rollout-strategy: restart to metadata.annotations";
    let table = [
        ("search", canary(json!({})), fix),
        ("search strategy=rollout", canary(json!({})), fix),
        ("search strategy=restart", canary(json!({})), ""),
        ("opt-out", canary(json!({})), ""),
        ("search", canary(json!({"duration": "10m"})), ""),
        ("search", canary(json!({"duration": 60})), ""),
        ("search", json!({"blueGreen": {"autoPromotionEnabled": false}}), fix),
        ("search", json!({"blueGreen": {"activeService": "web"}}), ""),
    ];
    for (metadata, strategy, expected) in table {
        let rollout =
            Fixture(Kind::Rollout, deployment(metadata, "", &["db"]).1).with(json!({"spec": {"strategy": strategy}}));
        assert_eq!(only_fix([external_secret("db", "match"), rollout]), expected, "{metadata} {strategy}");
    }
}

#[test]
fn another_restarter_counts_only_where_both_act_on_the_same_secret() {
    let wave = "wave.pusher.com/update-on-config-change";
    let vault = "vso.secrets.hashicorp.com/restartedAt=2030-01-01T00:00:00Z";
    let table = [
        (wave.to_owned(), "", "double-restart"),
        (format!("{wave} auto"), "", "double-restart"),
        (format!("{wave}=false"), "", ""),
        (format!("{wave} exclude=db"), "", ""),
        (format!("{wave} opt-out"), "", ""),
        (String::new(), wave, ""),
        (String::new(), vault, ""),
    ];
    for (metadata, template, expected) in table {
        let objects = [external_secret("db", ""), deployment(&metadata, template, &["db"])];
        assert_eq!(codes(Inject::On, objects), expected, "{metadata} | {template}");
    }
    let fix = only_fix([of_vault(secret("db", "match")), deployment("search", vault, &["db"])]);
    assert!(fix.ends_with("out of rolloutRestartTargets"), "{fix}");
}

#[test]
fn match_is_asked_for_in_the_field_that_lasts() {
    let child =
        |short| external_secret("db", short).with(owned_by("external-secrets.io/v1", "ClusterExternalSecret", "all"));
    let templated = json!({"spec": {"target": {"template": {"type": "Opaque"}}}});
    let in_template = "spec.externalSecretSpec.target.template.metadata.annotations of ClusterExternalSecret all";
    let table = [
        (
            secret("db", "").with(owned_by("bitnami.com/v1alpha1", "SealedSecret", "db")),
            "spec.template.metadata.annotations of SealedSecret db",
        ),
        (
            of_vault(secret("db", "")).with(owned_by("secrets.hashicorp.com/v1beta1", "VaultStaticSecret", "kv")),
            "spec.destination.annotations of VaultStaticSecret kv",
        ),
        (of_vault(secret("db", "")), "spec.destination.annotations of its Vault Secrets Operator resource"),
        (child(""), "spec.externalSecretMetadata.annotations of ClusterExternalSecret all"),
        (child("").with(templated.clone()), in_template),
    ];
    for (object, place) in table {
        let fix = only_fix([object, deployment("search", "", &["db"])]);
        assert_eq!(fix, format!("add reloader.stakater.com/match: \"true\" to {place}"));
    }
    assert_eq!(
        only_fix([child("match").with(templated)]),
        format!("move reloader.stakater.com/match to {in_template}")
    );
}
