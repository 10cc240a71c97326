use serde_json::{Value, json};

use super::*;
use crate::model::credential::secrets::{self, SecretQuery};
use crate::model::fixture::{Fixture, World, at, deployment, external_secret, pod, secret};

/// A Secret whose data changed at this second.
fn rotated(name: &str, second: i64) -> Fixture {
    secret(name, "eso")
        .written(second)
        .stamped(Some(&json!({"changedAt": at(second), "bound": at(second)}).to_string()))
}

fn synced(name: &str, second: i64) -> Fixture {
    let spec = json!({"data": [{"secretKey": "password", "remoteRef": {"key": "prod/db"}}]});
    external_secret(name, "").with(json!({"spec": spec, "status": {"refreshTime": at(second)}}))
}

/// The verdict at second 200, with each blocker's state and name.
fn ask(question: &SecretQuery, since: Since, objects: &[Fixture]) -> String {
    let index = &World::new(objects.to_vec()).index;
    let matched = &secrets::matching(index, question);
    let copies = &secrets::copies(index, &matched.secrets);
    let lags = &copies.keys().map(|copy| (copy.clone(), Lag { keys: vec!["password".into()] })).collect();
    let result = WaitResult::of(&WaitRequest { index, matched, copies, lags, since, connection: "", now: at(200) });
    let blockers = result.blockers.iter().map(|blocker| format!(", {} {}", blocker.state.name(), blocker.id.name));
    format!("{:?}{}", result.verdict(), blockers.collect::<String>())
}

fn about_db(objects: &[Fixture]) -> String {
    ask(&SecretQuery::Secret("db".into()), Since::Unknown, objects)
}

#[test]
fn no_opt_out_or_coverage_hides_a_holder() {
    for short in ["", "opt-out", "auto=false", "secretwire.dev/rotation-check=disabled"] {
        assert_eq!(
            about_db(&[rotated("db", 100), deployment(short, "", &["db"]), pod(0, 0)]),
            "Held, stale app",
            "{short}"
        );
    }
    assert_eq!(about_db(&[secret("db", "").written(100), pod(0, 0)]), "Held, possibly-stale app-1a");
    assert_eq!(about_db(&[rotated("db", 100), deployment("", "", &["db"]), pod(110, 110)]), "Clear");
}

#[test]
fn a_draining_pod_holds_until_it_is_gone_unless_it_has_the_new_data() {
    let draining = |second| pod(second, second).with(json!({"metadata": {"deletionTimestamp": at(300)}}));
    assert_eq!(about_db(&[rotated("db", 100), draining(0)]), "Held, draining app-1a");
    assert_eq!(about_db(&[rotated("db", 100), draining(110)]), "Clear");
}

#[test]
fn a_container_that_may_not_have_reported_its_start_is_waited_for() {
    let pending = pod(0, 0).with(json!({"status": {"phase": "Pending", "containerStatuses": Value::Null}}));
    assert_eq!(about_db(&[rotated("db", 195), pending.clone()]), "Held, starting app-1a");
    assert_eq!(about_db(&[rotated("db", 100), pending]), "Clear");
}

#[test]
fn what_cannot_be_judged_is_never_clear() {
    assert_eq!(about_db(&[secret("db", "eso"), pod(0, 0)]), "Unknown");
    assert_eq!(about_db(&[synced("db", 0)]), "Held, not-synced db");
    let orphaned_mirror = rotated("db", 0)
        .with(json!({"metadata": {"annotations": {"reflector.v1.k8s.emberstack.com/reflects": "far/db"}}}));
    assert_eq!(about_db(&[orphaned_mirror]), "Unknown");
}

#[test]
fn a_copy_that_lags_holds_although_no_pod_reads_it() {
    let mirror = rotated("mirror", 0)
        .with(json!({"metadata": {"annotations": {"reflector.v1.k8s.emberstack.com/reflects": "shop/db"}}}));
    assert_eq!(about_db(&[rotated("db", 100), mirror]), "Held, lagging-copy mirror");
}

#[test]
fn each_external_secret_must_have_synced_since_the_provider_changed() {
    let key = SecretQuery::RemoteKey { key: "prod/db".into(), store: None };
    let estate = |other_sync| [rotated("db", 100), synced("db", 99), rotated("other", 0), synced("other", other_sync)];
    assert_eq!(ask(&key, Since::LatestChange, &estate(50)), "Held, not-synced other");
    assert_eq!(ask(&key, Since::LatestChange, &estate(100)), "Clear");
    assert_eq!(ask(&key, Since::Given(at(100)), &estate(150)), "Held, not-synced db");
    assert_eq!(ask(&key, Since::Given(at(40)), &estate(50)), "Clear");
}

#[test]
fn a_sync_that_cannot_have_brought_the_new_value_does_not_count() {
    let (db, since) = (SecretQuery::Secret("db".into()), Since::Given(at(100)));
    let immutable = rotated("db", 0).with(json!({"immutable": true, "metadata": {"creationTimestamp": at(0)}}));
    assert_eq!(ask(&db, since, &[immutable, synced("db", 150)]), "Held, not-synced db");
    let failing = synced("db", 50)
        .with(json!({"status": {"conditions": [{"type": "Ready", "status": "False", "reason": "Denied"}]}}));
    assert_eq!(about_db(&[rotated("db", 0), failing]), "Held, not-synced db");
    assert_eq!(ask(&db, since, &[rotated("db", 0)]), "Held, not-synced db");
}

#[test]
fn a_sync_of_a_pinned_version_counts_only_once_its_own_keys_have_changed() {
    let pinned = |version: Value| {
        let entry = json!({"secretKey": "password", "remoteRef": {"key": "prod/db", "version": version}});
        synced("db", 150).with(json!({"spec": {"data": [entry]}}))
    };
    let changed = |key: &str| {
        let stamp = json!({"changedAt": at(120), "bound": at(120), "keys": {key: at(120)}, "otherKeys": {"noLaterThan": at(0)}});
        secret("db", "eso").written(120).stamped(Some(&stamp.to_string()))
    };
    let table = [
        (json!("3"), rotated("db", 0), "Held, not-synced db"),
        (json!(3), rotated("db", 0), "Held, not-synced db"),
        (json!("AWSPREVIOUS"), changed("user"), "Held, not-synced db"),
        (json!("4"), changed("password"), "Clear"),
        (json!("latest"), rotated("db", 0), "Clear"),
        (json!("AWSCURRENT"), rotated("db", 0), "Clear"),
    ];
    for (version, stored, expected) in table {
        for question in
            [SecretQuery::RemoteKey { key: "prod/db".into(), store: None }, SecretQuery::Secret("db".into())]
        {
            let objects = [stored.clone(), pinned(version.clone())];
            assert_eq!(ask(&question, Since::Given(at(100)), &objects), expected, "{version}");
        }
    }
}
