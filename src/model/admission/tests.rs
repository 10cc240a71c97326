use std::sync::Arc;

use serde_json::json;

use super::answer::{Answer, Decision};
use super::live_read::{self, LiveRead};
use super::rollback::{self, HelmRelease, Rollback};
use super::surroundings::Surroundings;
use super::validating_call::ValidatingCall;
use super::validation::Confirmation;
use super::{Next, OldVersion, Review, Stage, decide};
use crate::model::fixture::{Fixture, World, at, deployment, external_secret, namespace, policy, secret};
use crate::model::index::namespace::Namespace;
use crate::model::policy::{Inject, Policy, Validate};
use crate::model::resource::kind::Kind;
use crate::model::resource::revision::Revision;

/// What the reads before a denial find.
enum Live<'a> {
    Cluster(&'a World),
    Rollback(Rollback),
    Failure,
}

fn denying(objects: impl IntoIterator<Item = Fixture>) -> World {
    let policy = Policy { inject: Inject::Off, validate: Validate::Deny, ..policy() };
    World::under(policy, objects.into_iter().chain([namespace("")]))
}

fn with_review<T>(
    world: &World,
    stage: Stage,
    new: &Fixture,
    old: Option<&Fixture>,
    body: impl FnOnce(&Review, Surroundings) -> T,
) -> T {
    let (object, json, old_json) = (new.object(), new.1.to_string(), old.map(|old| old.1.to_string()));
    let reloader = &world.index.reloader;
    let old = old_json.as_deref().map(|json| OldVersion::new(json, &reloader.decode_options));
    let review =
        Review { stage, namespace: "shop", object: &object, json: Some(&json), old, dry_run: false, field_manager: "" };
    body(&review, Surroundings::from_index(&review, &world.index, reloader.clone(), at(0)))
}

pub fn admit(world: &World, stage: Stage, new: &Fixture) -> Answer {
    answer(world, stage, new, None, Live::Cluster(world))
}

fn answer(world: &World, stage: Stage, new: &Fixture, old: Option<&Fixture>, live: Live) -> Answer {
    let copy = |world: &World| {
        let mut copy = Namespace::default();
        world.index.objects().for_each(|object| copy.insert(object.clone()));
        copy.labels = world.index.namespace("shop").labels.clone();
        copy
    };
    let confirmation =
        |world, rollback| Confirmation { live: Arc::new(copy(world)), dependents: copy(world), rollback };
    with_review(world, stage, new, old, |review, around| match (decide(review, &around), live) {
        (Next::Answer(answer), _) => answer,
        (Next::Confirm(denial), Live::Cluster(live)) => {
            denial.conclude(review, around, Some(confirmation(live, Rollback::No)))
        }
        (Next::Confirm(denial), Live::Rollback(rollback)) => {
            denial.conclude(review, around, Some(confirmation(world, rollback)))
        }
        (Next::Confirm(denial), Live::Failure) => denial.conclude(review, around, None),
    })
}

#[test]
fn a_fault_is_denied_only_when_it_is_new_confirmed_and_no_rollback() {
    let world = denying([external_secret("db", "match")]);
    let (unpaired, paired) = (deployment("", "", &["db"]), deployment("search", "", &["db"]));
    let (emptied, warning) = (denying([]), denying([external_secret("db", "match")]).with(namespace("validate=warn")));
    let table = [
        (None, Live::Cluster(&world), Decision::Denied),
        (Some(&paired), Live::Cluster(&world), Decision::Denied),
        (Some(&unpaired), Live::Cluster(&world), Decision::Warned),
        (Some(&paired), Live::Rollback(Rollback::Yes), Decision::Warned),
        (None, Live::Rollback(Rollback::HelmUnknown), Decision::Warned),
        (None, Live::Failure, Decision::Warned),
        (None, Live::Cluster(&emptied), Decision::Allowed),
        (None, Live::Cluster(&warning), Decision::Warned),
    ];
    for (row, (old, live, expected)) in table.into_iter().enumerate() {
        assert_eq!(answer(&world, Stage::Validate, &unpaired, old, live).decision, expected, "row {row}");
    }
}

#[test]
fn only_the_object_that_can_mend_a_fault_is_denied_and_never_a_secret() {
    let app = deployment("search", "", &["db"]);
    let world = denying([external_secret("db", ""), app.clone()]);
    assert_eq!(admit(&world, Stage::Validate, &external_secret("db", "")).decision, Decision::Denied);
    assert_eq!(admit(&world, Stage::Validate, &app).decision, Decision::Warned);
    assert_eq!(admit(&denying([app]), Stage::Validate, &secret("db", "eso")).decision, Decision::Warned);
}

#[test]
fn taking_match_off_an_external_secret_is_a_new_fault_although_the_secret_still_has_it() {
    let (before, after) = (external_secret("db", "match"), external_secret("db", ""));
    let world = denying([before.clone(), secret("db", "eso match"), deployment("search", "", &["db"])]);
    assert_eq!(
        answer(&world, Stage::Validate, &after, Some(&before), Live::Cluster(&world)).decision,
        Decision::Denied
    );
}

#[test]
fn a_live_read_is_made_only_where_it_could_change_the_answer() {
    let world = World::new([namespace(""), secret("plain", ""), external_secret("db", "")]);
    let needed = |app: Fixture, is_expected| {
        let read = with_review(&world, Stage::Mutate, &app, None, |review, around| {
            live_read::needed(review, &around, |_| is_expected)
        });
        read.map(|LiveRead { secrets, .. }| Vec::from_iter(secrets).join(" "))
    };
    assert_eq!(needed(deployment("", "", &["new"]), false).as_deref(), Some("new"));
    assert_eq!(needed(deployment("", "", &["plain"]), true).as_deref(), Some("plain"));
    assert_eq!(needed(deployment("", "", &["plain"]), false), None);
    assert_eq!(needed(deployment("auto", "", &["new"]), false), None);
    assert_eq!(needed(deployment("", "", &["db", "new"]), false), None);
}

#[test]
fn with_no_access_to_secrets_only_a_new_or_expected_name_is_looked_up() {
    let mut world = World::new([namespace("")]);
    world.index.visibility.secrets = false;
    let (before, after) = (deployment("", "", &["old"]), deployment("", "", &["old", "new"]));
    let needed = |app: &Fixture, is_expected| {
        let read = with_review(&world, Stage::Mutate, app, Some(&before), |review, around| {
            live_read::needed(review, &around, |_| is_expected)
        });
        read.map(|LiveRead { secrets, .. }| Vec::from_iter(secrets).join(" "))
    };
    assert_eq!(needed(&before, false), None);
    assert_eq!(needed(&before, true).as_deref(), Some("old"));
    assert_eq!(needed(&after, false).as_deref(), Some("new"));
}

#[test]
fn the_mutating_call_warns_unless_another_follows_and_denies_only_when_none_does() {
    let app = deployment("", "", &["db"]);
    let table = [
        ("validate=warn", ValidatingCall::Follows, Some(Decision::Allowed)),
        ("validate=warn", ValidatingCall::Skipped, Some(Decision::Warned)),
        ("validate=warn", ValidatingCall::Unknown, Some(Decision::Warned)),
        ("validate=deny", ValidatingCall::Follows, Some(Decision::Allowed)),
        ("validate=deny", ValidatingCall::Unknown, Some(Decision::Allowed)),
        ("validate=deny", ValidatingCall::Skipped, None),
    ];
    for (mode, validating_call, expected) in table {
        let world = denying([external_secret("db", "match")]).with(namespace(mode));
        let next = with_review(&world, Stage::Mutate, &app, None, |review, around| {
            decide(review, &Surroundings { validating_call, ..around })
        });
        let decision = match next {
            Next::Answer(answer) => Some(answer.decision),
            Next::Confirm(_) => None,
        };
        assert_eq!(decision, expected, "{mode} {validating_call:?}");
    }
}

#[test]
fn doubt_keeps_the_wiring_that_a_replace_would_drop_and_adds_none() {
    let world = World::new([namespace("")]);
    let (bare, wired) = (deployment("", "", &["db"]), deployment("search wired", "", &["db"]));
    for (old, is_patched) in [(Some(&wired), true), (Some(&bare), false), (None, false)] {
        let next = with_review(&world, Stage::Mutate, &bare, old, |review, around| {
            decide(review, &Surroundings { in_doubt: true, ..around })
        });
        let Next::Answer(answer) = next else { panic!("nothing is denied") };
        assert_eq!(answer.patch.is_some(), is_patched);
    }
}

#[test]
fn a_rollback_is_a_return_to_a_kept_template_or_a_helm_release_that_says_so() {
    let workload = |image| json!({"spec": {"template": {"spec": {"containers": [{"image": image}]}}}});
    let revisions = [Revision::of(&workload("v1"))];
    assert!(rollback::returns_to_revision(Kind::Deployment, &workload("v1"), &revisions));
    assert!(!rollback::returns_to_revision(Kind::Deployment, &workload("v3"), &revisions));

    let of = |name| json!({"metadata": {"annotations": {"meta.helm.sh/release-name": name, "meta.helm.sh/release-namespace": "shop"}}});
    assert_eq!(HelmRelease::of(&of("app")), Some(HelmRelease { namespace: "shop", name: "app" }));
    assert_eq!(HelmRelease::of(&of("app,status!=x")), None);
}
