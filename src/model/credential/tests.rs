//! The status of a credential, as every command and `serve` tell it.

mod agreement;
mod cases;

use serde_json::{Value, json};

use crate::model::answers::audit::AuditResult;
use crate::model::findings::finding::Finding;
use crate::model::fixture::*;
use crate::model::resource::kind::Kind;
use crate::model::restart::fixture::container;

/// Long before any rotation.
const LONG_AGO: i64 = -90_000;
/// When everything is judged.
const NOW: i64 = 200;

fn within(namespace: &str, objects: impl IntoIterator<Item = Fixture>) -> Vec<Fixture> {
    objects.into_iter().map(|object| object.with(json!({"metadata": {"namespace": namespace}}))).collect()
}

fn store(provider: Value) -> Fixture {
    Fixture(Kind::SecretStore, secret("store", "").with(json!({"spec": {"provider": provider}})).1)
}

fn vault() -> Value {
    json!({"vault": {"server": "https://vault.example.org", "auth": {"tokenSecretRef": {"name": "token"}}}})
}

/// Secret `db`, whose password changed at this second. Its value tells which second that was, or which is given.
fn db(changed: i64, value: &str) -> Fixture {
    let stamp = json!({"changedAt": at(changed), "bound": at(changed), "keys": {"password": at(changed)}, "otherKeys": {"noLaterThan": at(2 * LONG_AGO)}});
    secret("db", "eso match")
        .written(changed)
        .stamped(Some(&stamp.to_string()))
        .with(json!({"stringData": {"password": value}}))
}

fn fetching(key: &str, synced: i64) -> Fixture {
    let spec =
        json!({"secretStoreRef": {"name": "store"}, "data": [{"secretKey": "password", "remoteRef": {"key": key}}]});
    external_secret("db", "").with(json!({"spec": spec, "status": {"refreshTime": at(synced)}}))
}

/// A namespace whose Secret got the new value at second 0, or else last synced well before that.
fn team(namespace: &str, provider: Value, is_synced: bool, apps: Vec<Fixture>) -> Vec<Fixture> {
    let (stored, synced) =
        if is_synced { (db(0, "the-new-password"), 190) } else { (db(LONG_AGO, "the-old-password"), -900) };
    within(namespace, [store(provider), stored, fetching("prod/db", synced)].into_iter().chain(apps))
}

/// A paired Deployment with one pod, which was made at this second and has these fields besides.
fn app(name: &str, made: i64, fields: Value) -> Vec<Fixture> {
    let status = json!({"status": {"replicas": 1, "updatedReplicas": 1, "availableReplicas": 1}});
    let owners = json!([{"kind": "ReplicaSet", "name": format!("{name}-1a"), "controller": true}]);
    let its_pod =
        pod(made, made).with(json!({"metadata": {"name": format!("{name}-{made}"), "ownerReferences": owners}}));
    vec![deployment("search", "", &["db"]).named(name).with(status), its_pod.with(fields)]
}

fn well() -> Value {
    json!({})
}

/// It started at this second, and has not been ready since second 100.
fn lost_readiness(started: i64) -> Value {
    let mut fields = container(started, json!({"ready": false}));
    fields["status"]["conditions"] = json!([{"type": "Ready", "status": "False", "lastTransitionTime": at(100)}]);
    fields
}

fn audit(world: &World) -> AuditResult {
    AuditResult::of(&world.status(NOW), world.index.subjects())
}

/// Those that are about a rotation.
fn findings(world: &World) -> Vec<Finding> {
    let codes = ["lagging-secret", "failing-after-rotation", "stale", "possibly-stale"];
    audit(world).findings.into_iter().filter(|finding| codes.contains(&finding.code.name())).collect()
}
