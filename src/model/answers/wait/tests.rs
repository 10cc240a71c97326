use serde_json::{Value, json};

use super::fixture::Run;
use crate::model::fixture::{Fixture, at, deployment, external_secret, pod, secret};
use crate::model::resource::kind::Kind;

const OLD: &str = "the-old-password";
const NEW: &str = "the-new-password";

/// A Secret that has had this password since second 0.
fn unchanged(name: &str, password: &str) -> Fixture {
    let stamp = json!({"noLaterThan": at(0), "bound": at(0)});
    secret(name, "eso").written(0).stamped(Some(&stamp.to_string())).with(json!({"stringData": {"password": password}}))
}

/// A Secret of which one key changed at this second.
fn changed(name: &str, key: &str, second: i64) -> Fixture {
    let time = at(second);
    let stamp = json!({"changedAt": time, "bound": time, "keys": {key: time}, "otherKeys": {"noLaterThan": at(0)}});
    unchanged(name, OLD).written(second).stamped(Some(&stamp.to_string())).with(json!({"stringData": {key: NEW}}))
}

fn rotated(name: &str, second: i64) -> Fixture {
    changed(name, "password", second)
}

fn fetching(name: &str, remote: Value, second: i64) -> Fixture {
    let spec = json!({"secretStoreRef": {"name": "vault"}, "data": [{"secretKey": "password", "remoteRef": remote}]});
    external_secret(name, "").with(json!({"spec": spec, "status": {"refreshTime": at(second)}}))
}

fn synced(name: &str, second: i64) -> Fixture {
    fetching(name, json!({"key": "prod/db"}), second)
}

fn annotated(fixture: Fixture, key: &str, value: &str) -> Fixture {
    fixture.with(json!({"metadata": {"annotations": {key: value}}}))
}

/// The verdict at second 200, each blocker's state and name, and what is assumed of single objects.
fn ask(run: Run, objects: &[Fixture]) -> String {
    ask_of(run, &[objects])
}

fn ask_of(mut run: Run, clusters: &[&[Fixture]]) -> String {
    run.0.had_reader = true;
    let result = run.look(clusters, 200);
    let blockers = result.blockers().iter().map(|blocker| format!(", {} {}", blocker.state.name(), blocker.id.name));
    let assumed = result.assumed().iter().filter_map(|assumption| assumption.subject.as_ref());
    let assumed = assumed.map(|subject| format!(", assuming {}", subject.name));
    format!("{:?}{}", result.verdict(), blockers.chain(assumed).collect::<String>())
}

fn db() -> Run {
    Run::about_secret("db")
}

fn key() -> Run {
    Run::about_key("prod/db")
}

#[test]
fn no_opt_out_or_coverage_hides_a_holder() {
    for short in ["", "opt-out", "auto=false", "secretwire.dev/rotation-check=disabled"] {
        let objects = [rotated("db", 100), deployment(short, "", &["db"]), pod(0, 0)];
        assert_eq!(ask(db(), &objects), "Held, stale app", "{short}");
    }
    assert_eq!(ask(db(), &[secret("db", "").written(100), pod(0, 0)]), "Held, possibly-stale app-1a");
    assert_eq!(ask(db(), &[rotated("db", 100), deployment("", "", &["db"]), pod(110, 110)]), "Clear");
}

#[test]
fn a_draining_pod_holds_until_it_is_gone_unless_it_has_the_new_data() {
    let draining = |second| pod(second, second).with(json!({"metadata": {"deletionTimestamp": at(300)}}));
    assert_eq!(ask(db(), &[rotated("db", 100), draining(0)]), "Held, draining app-1a");
    assert_eq!(ask(db(), &[rotated("db", 100), draining(110)]), "Clear");
}

#[test]
fn a_container_that_may_yet_start_on_the_old_data_is_waited_for() {
    let pending = pod(0, 0).with(json!({"status": {"phase": "Pending", "containerStatuses": Value::Null}}));
    assert_eq!(ask(db(), &[rotated("db", 195), pending.clone()]), "Held, starting app-1a");
    assert_eq!(
        ask(db(), &[rotated("db", 100), pending.clone().with(json!({"metadata": {"creationTimestamp": at(-9000)}}))]),
        "Clear"
    );
    let mount = json!({"name": "main", "volumeMounts": [{"name": "db", "subPath": "password"}]});
    let spec = json!({"containers": [mount], "volumes": [{"name": "db", "secret": {"secretName": "db"}}]});
    assert_eq!(ask(db(), &[rotated("db", 160), pending.with(json!({"spec": spec}))]), "Held, starting app-1a");
}

#[test]
fn what_cannot_be_judged_is_never_clear() {
    assert_eq!(ask(db(), &[secret("db", "eso"), pod(0, 0)]), "Unknown");
    assert_eq!(ask(db(), &[synced("db", 0)]), "Held, not-synced db");
    let orphaned_mirror = annotated(rotated("db", 0), "reflector.v1.k8s.emberstack.com/reflects", "far/db");
    assert_eq!(ask(db(), &[orphaned_mirror]), "Unknown");
}

#[test]
fn a_copy_that_lags_holds_although_no_pod_reads_it() {
    let mirror = annotated(unchanged("mirror", OLD), "reflector.v1.k8s.emberstack.com/reflects", "shop/db");
    assert_eq!(ask(db(), &[rotated("db", 100), mirror]), "Held, lagging-copy mirror");

    let provider = json!({"kubernetes": {"remoteNamespace": "shop"}});
    let store = json!({"metadata": {"namespace": "shop", "name": "vault"}, "spec": {"provider": provider}});
    let copier = fetching("copy", json!({"key": "db", "property": "password"}), 150);
    let objects = |copy| [rotated("db", 100), Fixture(Kind::SecretStore, store.clone()), copier.clone(), copy];
    assert_eq!(ask(db(), &objects(unchanged("copy", OLD))), "Held, lagging-copy copy");
    assert_eq!(ask(db(), &objects(rotated("copy", 150))), "Clear");
}

#[test]
fn a_sibling_with_another_value_holds_whatever_its_sync_or_the_time_given_says() {
    for sync in [0, 50, 150] {
        let objects = [rotated("db", 100), synced("db", 99), unchanged("other", OLD), synced("other", sync)];
        for run in [key(), key().since(-500), key().since(90), db(), key().with_old(OLD)] {
            assert_eq!(ask(run, &objects), "Held, not-synced other", "{sync}");
        }
    }
}

#[test]
fn siblings_that_got_the_new_value_at_different_times_are_clear() {
    let objects = [rotated("db", 100), synced("db", 99), rotated("other", 150), synced("other", 149)];
    let before = [unchanged("db", OLD), synced("db", 0)];
    for run in [key(), key().since(90), key().with_old(OLD).having_seen(&before, 50)] {
        assert_eq!(ask(run, &objects), "Clear");
    }
}

#[test]
fn evidence_from_one_cluster_counts_for_all_that_have_the_same_store() {
    for (server, expected) in
        [("https://vault.example.org", "Held, not-synced db"), ("http://vault.vault.svc:8200", "Clear")]
    {
        let store = Fixture(
            Kind::SecretStore,
            secret("vault", "").with(json!({"spec": {"provider": {"vault": {"server": server}}}})).1,
        );
        let (ahead, behind) =
            ([rotated("db", 100), synced("db", 99), store.clone()], [unchanged("db", OLD), synced("db", 150), store]);
        assert_eq!(ask_of(key(), &[&behind]), "Clear");
        assert_eq!(ask_of(key(), &[&ahead, &behind]), expected);
    }
}

#[test]
fn a_sync_that_changed_nothing_is_no_rotation() {
    let objects = [unchanged("db", OLD), synced("db", 150)];
    assert_eq!(ask(key().since(100), &objects), "Held, not-rotated db");
    assert_eq!(ask(key().with_old(OLD), &objects), "Held, not-rotated db");
}

#[test]
fn a_sync_that_cannot_have_brought_the_new_value_does_not_count() {
    let immutable = unchanged("db", OLD).with(json!({"immutable": true, "metadata": {"creationTimestamp": at(0)}}));
    assert_eq!(ask(db().since(100), &[immutable, synced("db", 150)]), "Held, not-synced db");
    let faults = [
        json!({"status": {"conditions": [{"type": "Ready", "status": "False", "reason": "Denied"}]}}),
        json!({"metadata": {"generation": 2}, "status": {"syncedResourceVersion": "1-abc"}}),
        json!({"spec": {"refreshInterval": "10s"}, "status": {"refreshTime": at(-365 * 86_400)}}),
    ];
    for fault in faults {
        assert_eq!(
            ask(db(), &[rotated("db", 0), synced("db", 50).with(fault.clone())]),
            "Held, not-synced db",
            "{fault}"
        );
    }
}

#[test]
fn a_sync_of_a_pinned_version_counts_only_once_its_own_keys_have_changed() {
    let only_written = secret("db", "eso").written(150).with(json!({"stringData": {"password": OLD}}));
    let table = [
        (json!("3"), unchanged("db", OLD), "Held, not-synced db"),
        (json!(3), only_written, "Held, not-synced db"),
        (json!("AWSPREVIOUS"), changed("db", "user", 120), "Held, not-synced db"),
        (json!("4"), rotated("db", 120), "Clear, assuming db"),
        (json!("latest"), rotated("db", 120), "Clear"),
        (json!("AWSCURRENT"), rotated("db", 120), "Clear"),
    ];
    for (version, stored, expected) in table {
        let objects = [stored, fetching("db", json!({"key": "prod/db", "version": version}), 150)];
        assert_eq!(ask(key().since(100), &objects), expected, "{version}");
    }
}

#[test]
fn a_pod_that_is_behind_only_on_another_remote_key_is_clear() {
    let entry = |key: &str, remote: &str| json!({"secretKey": key, "remoteRef": {"key": remote}});
    let both = synced("db", 150).with(json!({"spec": {"data": [entry("password", "prod/db"), entry("token", "api")]}}));
    let objects = [changed("db", "token", 150), both, pod(50, 50)];
    assert_eq!(ask(key(), &objects), "Clear");
    assert_eq!(ask(Run::about_key("api"), &objects), "Held, stale app-1a");
}

#[test]
fn another_stores_failing_search_names_the_flag_that_leaves_it_out() {
    let failing = json!({"conditions": [{"type": "Ready", "status": "False", "reason": "Denied"}]});
    let spec = json!({"secretStoreRef": {"name": "theirs"}, "dataFrom": [{"find": {"name": {"regexp": ".*"}}}]});
    let search = external_secret("all", "").with(json!({"spec": spec, "status": failing}));
    let result = key().look(&[&[rotated("db", 100), synced("db", 99), search]], 200);
    let fixes: Vec<_> = result.blockers().iter().map(|blocker| blocker.fix.to_string()).collect();
    assert!(matches!(&fixes[..], [fix] if fix.contains("--store vault")), "{fixes:?}");
}

fn by_hand(name: &str, second: i64, data: Value) -> Fixture {
    secret(name, "").written(second).with(json!({"stringData": data}))
}

/// The one thing that could not be seen at second 200.
fn unseen(mut run: Run, objects: &[Fixture]) -> String {
    let result = run.look(&[objects], 200);
    assert!(result.is_final() && result.gaps.unseen.len() == 1);
    result.gaps.unseen.first().unwrap().cause.clone()
}

#[test]
fn the_old_value_is_found_where_nothing_declares_it() {
    let orphan = [rotated("new", 100), synced("new", 99), unchanged("db", OLD), pod(50, 50)];
    assert_eq!(ask(key(), &orphan), "Clear");
    assert_eq!(ask(key().with_old(OLD), &orphan), "Held, old-value db");
    let url = by_hand("url", 0, json!({"url": format!("postgres://app:{OLD}@db/app")}));
    assert_eq!(ask(Run::default().with_old(OLD), &[url]), "Held, old-value url");
}

#[test]
fn a_value_that_no_look_has_seen_is_never_clear_and_what_holds_is_still_named() {
    let objects = [rotated("db", 100), pod(50, 50)];
    assert_eq!(ask(db().with_old("the-old-pasword"), &objects), "Unknown, stale app-1a");
    assert!(unseen(db().with_old(OLD), &[rotated("db", 100), pod(110, 110)]).contains("was not found"));
}

#[test]
fn a_value_that_only_an_overruled_object_has_is_not_seen() {
    let objects = [rotated("db", 100), by_hand("notes", 0, json!({"text": "the-old-pasword"}))];
    assert!(unseen(db().with_old("the-old-pasword").assuming("secret/shop/notes"), &objects).contains("was not found"));
}

#[test]
fn a_file_with_more_than_a_keys_value_is_refused_with_the_name_of_that_key() {
    let file = format!("shop:{OLD}");
    let objects = [by_hand("db", 0, json!({"password": OLD})), by_hand("login", 0, json!({"basic": file}))];
    for run in [db(), Run::default()] {
        assert!(unseen(run.with_old(&file), &objects).contains("key password of Secret shop/db"));
    }
}

#[test]
fn a_record_of_another_value_is_noticed_and_left_as_it_was() {
    let objects = [unchanged("db", OLD), pod(50, 50)];
    let record = db().with_old(OLD).having_seen(&objects, 60).0.record;
    let mut run = db().with_old("the-old-pasword");
    run.0.record = record.clone();
    let result = run.look(&[&objects], 200);
    assert!(result.gaps.unseen.first().unwrap().cause.contains("not the one in the record") && run.0.record == record);
}

#[test]
fn a_key_or_a_secret_that_is_removed_still_counts_for_the_pods_from_before() {
    let before = [by_hand("db", 0, json!({"password": OLD, "user": "app"})), pod(50, 50)];
    let run = || Run::default().with_old(OLD).having_seen(&before, 100);
    let without_key = by_hand("db", 0, json!({"user": "app"}));
    assert_eq!(ask(run(), &[without_key.clone(), pod(50, 50)]), "Held, possibly-stale app");
    assert_eq!(ask(run(), &[pod(50, 50)]), "Held, possibly-stale app");
    assert_eq!(ask(run().having_seen(std::slice::from_ref(&without_key), 120), &[without_key, pod(130, 130)]), "Clear");
}

#[test]
fn only_a_write_in_the_hour_before_the_first_look_or_since_the_time_given_is_suspect() {
    let before = [unchanged("new", OLD), by_hand("db", -5000, json!({"k": "x"})), pod(-9000, -9000)];
    let after = |second| [rotated("new", 100), by_hand("db", second, json!({"k": "y"})), pod(-9000, -9000)];
    let run = || Run::about_secret("new").with_old(OLD);
    assert_eq!(ask(run().having_seen(&before, 50), &after(150)), "Clear");
    assert_eq!(ask(run().having_seen(&before, 50).since(-6000), &after(150)), "Held, possibly-stale app");

    let in_haste = [unchanged("new", OLD), by_hand("db", -3000, json!({"k": "x"})), pod(-9000, -9000)];
    assert_eq!(ask(run().having_seen(&in_haste, 50), &after(-3000)), "Held, possibly-stale app");
    assert_eq!(ask(run().having_seen(&in_haste, 50).assuming("secret/shop/db"), &after(-3000)), "Clear");
}

#[test]
fn a_new_value_that_has_the_old_one_inside_is_clear() {
    let new = format!("{OLD}-2");
    let after = [
        rotated("db", 100).with(json!({"stringData": {"password": new}})),
        by_hand("url", 100, json!({"url": format!("x://u:{new}@h")})),
        pod(110, 110),
    ];
    assert_eq!(ask(db().with_old(OLD).having_seen(&[unchanged("db", OLD)], 50), &after), "Clear");
}

#[test]
fn a_secret_with_the_new_value_is_followed_whoever_made_it() {
    let by_hand = secret("db", "").written(150).with(json!({"stringData": {"url": format!("x://u:{NEW}@h")}}));
    assert_eq!(
        ask(key(), &[rotated("new", 100), synced("new", 99), by_hand, pod(0, 0)]),
        "Held, possibly-stale app-1a"
    );
}

#[test]
fn a_pod_on_a_secret_that_has_left_the_credential_is_named() {
    let edit = json!({"metadata": {"generation": 2, "managedFields": [{"time": at(120), "fieldsV1": {"f:spec": {}}}]}});
    let moved = fetching("db", json!({"key": "prod/other"}), 120).with(edit);
    let other = rotated("db", 120).with(json!({"stringData": {"password": "another-credential"}}));
    let rest = [rotated("new", 100), synced("new", 99), pod(50, 50)];
    let run = || key().with_old(OLD).having_seen(&[unchanged("db", OLD), pod(50, 50)], 60);
    assert_eq!(ask(run(), &[&rest[..], &[moved, other]].concat()), "Held, stale app-1a");
    assert_eq!(ask(run(), &rest), "Held, possibly-stale app");

    let owner =
        json!({"metadata": {"ownerReferences": [{"kind": "ExternalSecret", "name": "new", "controller": true}]}});
    let former = unchanged("db", OLD).with(owner);
    assert_eq!(ask(key(), &[&rest[..], &[former]].concat()), "Held, lagging-copy db");
}

#[test]
fn a_workload_that_only_lists_the_secret_for_reloading_may_be_stale() {
    let reads_nothing = pod(0, 0).with(json!({"spec": {"containers": [{"name": "main"}]}}));
    let objects = [rotated("db", 100), deployment("reload=db", "", &[]), reads_nothing];
    assert_eq!(ask(db(), &objects), "Held, possibly-stale app");
}

#[test]
fn the_new_value_must_work_unless_the_workload_was_failing_before() {
    let crashing = |created, restarts| {
        let exit = json!({"terminated": {"startedAt": at(150), "finishedAt": at(162), "exitCode": 1}});
        let state = json!({"waiting": {"reason": "CrashLoopBackOff"}});
        let status = json!({"name": "main", "state": state, "lastState": exit, "restartCount": restarts});
        let unready = json!({"type": "Ready", "status": "False", "lastTransitionTime": at(162)});
        pod(created, created).with(json!({"status": {"containerStatuses": [status], "conditions": [unready]}}))
    };
    assert_eq!(ask(db(), &[rotated("db", 100), crashing(110, 2)]), "Held, failing app-1a");
    assert_eq!(ask(db(), &[rotated("db", 100), crashing(-9000, 40)]), "Clear");
    let revoking = db().with_old(OLD).having_seen(&[unchanged("db", OLD)], 50);
    assert_eq!(ask(revoking, &[rotated("db", 100), crashing(-9000, 40)]), "Held, not-ready app-1a");
    assert_eq!(ask(db().soaking(30), &[rotated("db", 100), pod(180, 180)]), "Held, starting app-1a");
    assert_eq!(ask(db().soaking(30), &[rotated("db", 100), pod(160, 160)]), "Clear");
}
