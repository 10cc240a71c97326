use serde_json::json;

use super::rotation::{self, Proof};
use super::series::{self, NamedMetric};
use super::*;
use crate::model::findings::case::Audience;
use crate::model::fixture::{Fixture, World, at, deployment, external_secret, namespace, pod, secret};
use crate::model::index::compared_writes::ComparedWrite;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::object::Object;

fn db(created: i64, written: i64) -> Fixture {
    secret("db", "eso match")
        .written(written)
        .with(json!({"metadata": {"creationTimestamp": at(created), "uid": created.to_string()}}))
}

fn changed(second: i64, key: &str) -> Fixture {
    let stamp = json!({"changedAt": at(second), "bound": at(second), "keys": {key: at(second)}, "otherKeys": {"noLaterThan": at(-900)}});
    db(-900, second).stamped(Some(&stamp.to_string()))
}

/// The pod started at second -500.
fn world(modes: &str, db: Fixture) -> World {
    let settled = json!({"status": {"replicas": 1, "updatedReplicas": 1, "availableReplicas": 1}});
    World::new([namespace(modes), db, deployment("search", "", &["db"]).with(settled), pod(-500, -500)])
}

fn id(kind: Kind, name: &str) -> Id {
    Id::new(kind, "shop", name)
}

fn look_at(world: &World, before: &ObjectState) -> Look {
    let (namespace, cx) = (world.index.namespace("shop"), world.context());
    let object = world.index.get(&id(Kind::Deployment, "app")).unwrap();
    look(
        &Case::new(object, &namespace.secrets_of(object), namespace, Audience::Reconciler, &cx)
            .knowing(&world.status(0)),
        before,
    )
}

fn compared(mut world: World, writes: &[(i64, i64, &[&str])]) -> World {
    for &(from, to, keys) in writes {
        let keys = keys.iter().map(|&key| key.into()).collect();
        world.index.note_compared(&id(Kind::Secret, "db"), ComparedWrite { from: at(from), to: at(to), keys });
    }
    world
}

#[test]
fn staleness_is_news_only_after_reloader_has_had_its_time_and_then_holds_through_further_changes() {
    let early = look_at(&world("", changed(-1, "a")), &ObjectState::default());
    assert_eq!((early.state.old_data.is_empty(), early.look_again, early.transitions), (true, Some(at(4)), vec![]));

    let due = look_at(&world("", changed(-60, "a")), &ObjectState::default());
    let stale = Transition { secret: "db".into(), to: Freshness::Stale, since: at(-60) };
    assert_eq!(due.transitions, [stale]);

    let again = look_at(&world("", changed(-1, "a")), &due.state);
    assert_eq!((again.state.old_data[0].since, again.state.new_findings(&due.state).count()), (at(-60), 0));
    assert_eq!(again.transitions, []);
}

#[test]
fn only_new_pods_make_a_workload_fresh() {
    let stale = look_at(&world("", changed(-60, "a")), &ObjectState::default()).state;
    let becomes = |world: World| look_at(&world, &stale).transitions[0].to;
    assert_eq!(becomes(world("", changed(-60, "a")).with(pod(-10, -10))), Freshness::Fresh);
    let disabled = json!({"metadata": {"annotations": {"secretwire.dev/rotation-check": "disabled"}}});
    assert_eq!(becomes(world("", changed(-60, "a").with(disabled))), Freshness::Unchecked);
    let mut deleted = world("", changed(-60, "a"));
    deleted.index.remove(&id(Kind::Secret, "db"));
    assert_eq!(becomes(deleted), Freshness::Unchecked);
}

#[test]
fn pods_that_cannot_be_judged_keep_a_series_until_they_go() {
    let id = id(Kind::Deployment, "app");
    let about = |state: &ObjectState| Vec::from_iter(series::choose([(&id, state)]).kept.iter().map(|each| each.about));
    let stale = look_at(&world("", changed(-60, "a")), &ObjectState::default()).state;
    let mut deleted = world("", changed(-60, "a"));
    deleted.index.remove(&Id::new(Kind::Secret, "shop", "db"));
    let first = look_at(&deleted, &stale).state;
    assert_eq!(about(&look_at(&deleted, &first).state), ["secret-missing"]);
    assert!(policy_report::bodies([(&id, &first)]).is_empty());
    // Nothing says that this one was ever managed. It may be an optional reference.
    assert!(look_at(&deleted, &ObjectState::default()).state.is_empty());
    let awaited = deleted.with(external_secret("db", "match"));
    assert_eq!(about(&look_at(&awaited, &ObjectState::default()).state), ["secret-missing"]);

    assert_eq!(about(&look_at(&world("", secret("db", "eso match")), &stale).state), ["no-record-of-writes"]);
    assert!(look_at(&world("", changed(-60, "a")).with(pod(-10, -10)), &first).state.is_empty());
}

#[test]
fn a_rollout_that_is_stuck_is_reported_although_its_secret_keeps_changing() {
    let stuck = deployment("search", "", &["db"]).with(json!({"status": {"replicas": 2, "updatedReplicas": 1}}));
    let waiting = look_at(&world("", changed(-5, "a")).with(stuck.clone()), &ObjectState::default()).state;
    assert_eq!((waiting.old_data.len(), &waiting.behind_since[..]), (0, &[("db".into(), at(0))][..]));
    let long_behind = ObjectState { behind_since: vec![("db".into(), at(-600))], ..waiting };
    assert_eq!(look_at(&world("", changed(-5, "a")).with(stuck), &long_behind).state.old_data.len(), 1);
}

#[test]
fn an_accepted_finding_has_no_series_and_is_looked_at_when_its_time_ends() {
    let terms = format!(
        "secretwire.dev/accept=stale secretwire.dev/accept-reason=known secretwire.dev/accept-until={}",
        at(50)
    );
    let app = deployment(&format!("search {terms}"), "", &["db"]);
    let Look { state, look_again, .. } = look_at(&world("", changed(-60, "a")).with(app), &ObjectState::default());
    assert_eq!((state.old_data.len(), look_again), (1, Some(at(50))));
    let id = id(Kind::Deployment, "app");
    assert!(series::choose([(&id, &state)]).kept.is_empty());
    let report = &policy_report::bodies([(&id, &state)])[0];
    assert_eq!(
        (&report["summary"]["skip"], &report["results"][0]["properties"]["accept-reason"]),
        (&json!(1), &json!("known"))
    );
}

#[test]
fn the_cause_of_a_doubt_is_told_from_what_was_seen() {
    let cause = |world: World| look_at(&world, &ObjectState::default()).state.old_data[0].cause.map(DoubtCause::name);
    let stamped_before = json!({"noLaterThan": at(-900), "bound": at(-900)}).to_string();
    let missed = || db(-900, -60).stamped(Some(&stamped_before));
    let warn_only = || world("inject=off", db(-900, -60));
    let variable = json!({"name": "B", "valueFrom": {"secretKeyRef": {"name": "db", "key": "b"}}});
    let containers = json!({"spec": {"containers": [{"name": "main", "env": [variable]}]}});
    let reads_b = || warn_only().with(pod(-500, -500).with(containers.clone()));
    let table = [
        (world("", db(-60, -60)), "recreated"),
        (world("inject=off", db(-70, -60)), "recreated"),
        (world("", missed()), "missed-write"),
        (world("inject=off", missed()), "unknown"),
        (warn_only(), "unknown"),
        (compared(warn_only(), &[(-900, -60, &["a"])]), "changed"),
        (compared(warn_only(), &[(-900, -70, &["a"]), (-70, -60, &[])]), "changed"),
        (compared(warn_only(), &[(-900, -70, &[]), (-70, -60, &[])]), "metadata"),
        (compared(warn_only(), &[(-900, -600, &["a"]), (-600, -60, &[])]), "metadata"),
        (compared(warn_only(), &[(-70, -60, &[])]), "unknown"),
        (compared(reads_b(), &[(-900, -60, &["a"])]), "other-keys"),
        (compared(reads_b(), &[(-900, -70, &["b"]), (-70, -60, &["a"])]), "changed"),
        (compared(reads_b(), &[(-70, -60, &["a"])]), "unknown"),
        (compared(reads_b(), &[(-900, -60, &["b"]), (-60, -30, &["b"])]), "unknown"),
    ];
    for (n, (world, expected)) in table.into_iter().enumerate() {
        assert_eq!(cause(world), Some(expected), "row {n}");
    }
}

#[test]
fn a_rotation_is_told_from_other_writes() {
    let proof = |old: Option<Fixture>, new: Fixture, writes: &[(i64, i64, &[&str])]| {
        let view = |fixture: &Fixture| match fixture.object() {
            Object::Secret(secret) => secret,
            _ => panic!("not a Secret"),
        };
        let world = compared(world("", new.clone()), writes);
        let old = old.as_ref().map(view);
        rotation::between(old.as_deref(), &view(&new), world.index.namespace("shop"), at(0)).map(|found| found.proof)
    };
    let (original, keys) = (|| Some(db(-900, -900)), || Some(Proof::Keys(vec!["a".into()])));
    assert_eq!(proof(original(), changed(-60, "a"), &[]), keys());
    assert_eq!(proof(Some(changed(-60, "b")), changed(-60, "a"), &[]), keys());
    assert_eq!(proof(Some(changed(-60, "a")), changed(-60, "a"), &[]), None);
    assert_eq!(proof(original(), db(-900, -60), &[]), Some(Proof::Written));
    assert_eq!(proof(original(), db(-900, -60), &[(-900, -60, &["a"])]), keys());
    assert_eq!(proof(original(), db(-900, -60), &[(-900, -60, &[])]), None);
    assert_eq!(proof(original(), db(-60, -60), &[]), Some(Proof::Recreated));
    assert_eq!(proof(None, db(-60, -60), &[]), Some(Proof::Recreated));
    assert_eq!(proof(None, db(-900, -900), &[]), None);
}

#[test]
fn a_crowded_namespace_takes_no_series_from_another_and_its_report_is_split() {
    let state = look_at(&world("", changed(-60, "a")), &ObjectState::default()).state;
    let mut ids: Vec<_> = (0..5000).map(|n| Id::new(Kind::Deployment, "crowd", &n.to_string())).collect();
    ids.push(Id::new(Kind::Deployment, "quiet", "app"));
    let chosen = series::choose(ids.iter().map(|id| (id, &state)));
    assert_eq!((chosen.kept.len(), chosen.left_out["stale"]), (NamedMetric::StaleSince.cap(), 4001));
    assert!(chosen.kept.iter().any(|series| *series.subject.namespace == *"quiet"));

    let reports = policy_report::bodies(ids.iter().map(|id| (id, &state)));
    assert!(reports.len() > 1 && reports.iter().all(|report| report.to_string().len() < 530_000));
    assert_eq!(reports.iter().map(|report| report["summary"]["fail"].as_u64().unwrap()).sum::<u64>(), 5001);
    assert_eq!(series::label_value("a\"} 1\n$(b)é"), "a___1___b__");
}
