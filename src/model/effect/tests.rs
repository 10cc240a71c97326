use std::sync::Arc;

use serde_json::json;

use super::*;
use crate::model::fixture::{Fixture, World, deployment, namespace, policy, reloader, secret};
use crate::model::policy::{Inject, Policy};
use crate::model::resource::workload::RolloutBlock;

fn reloader_at(tag: &str, args: &[&str]) -> Fixture {
    let containers = json!([{"image": format!("stakater/reloader:{tag}"), "args": args}]);
    reloader(&[]).with(json!({"spec": {"template": {"spec": {"containers": containers}}}}))
}

fn effect_in(world: &World, app: &Fixture) -> Effect {
    Effect::of(&app.workload(), &world.index.namespace("shop").secret(&"db".into()), &world.context())
}

fn without_injection(objects: impl IntoIterator<Item = Fixture>) -> World {
    World::under(Policy { inject: Inject::Off, ..policy() }, objects)
}

#[test]
fn a_paired_workload_restarts_unless_something_keeps_its_pods() {
    let (db, app) = (secret("db", "eso match"), deployment("search", "", &["db"]));
    let paused = KeptBy::Blocked(Blocked { block: RolloutBlock::Paused, ends_by_itself: false });
    let table = [
        (json!({}), json!({}), Outcome::ReloaderRestarts),
        (json!({"immutable": true}), json!({}), Outcome::KeepsPods(KeptBy::ImmutableSecret)),
        (json!({}), json!({"spec": {"paused": true}}), Outcome::KeepsPods(paused)),
        (json!({}), json!({"metadata": {"deletionTimestamp": "x"}}), Outcome::KeepsPods(KeptBy::Deletion)),
    ];
    for (on_secret, on_app, expected) in table {
        let world = World::new([reloader(&[]), db.clone().with(on_secret)]);
        assert_eq!(effect_in(&world, &app.clone().with(on_app)).outcome, expected);
    }
    let no_reloader = KeptBy::NoReloader(NoReloader::NoneInNamespace);
    assert_eq!(effect_in(&World::new([db]), &app).outcome, Outcome::KeepsPods(no_reloader));
}

#[test]
fn the_installed_version_decides_where_releases_differ() {
    // Metadata, pod template, Secret, Reloader's flag, then whether it restarts under each of the tags.
    let tags = ["v1.4.5", "v1.4.21", "v1.4.25", "latest", "v2.0.0"];
    let table = [
        ("", "auto exclude=db", "", "", [true, true, false, false, false]),
        ("exclude=other", "auto exclude=db", "", "", [true, true, true, true, false]),
        ("exclude=db", "auto", "", "", [false, false, false, false, true]),
        ("search", "exclude=db", "match", "", [true; 5]),
        ("", "exclude=db", "", "--auto-reload-all", [true, true, false, false, true]),
        ("auto=True", "", "", "", [true, true, true, true, false]),
        ("auto=0", "", "", "--auto-reload-all", [false, false, false, false, true]),
        ("auto", "", "ignore", "", [true, false, false, false, false]),
    ];
    for (metadata, template, on_secret, flag, expected) in table {
        let restarts = tags.map(|tag| {
            let world = without_injection([reloader_at(tag, &[flag]), secret("db", &format!("eso {on_secret}"))]);
            effect_in(&world, &deployment(metadata, template, &["db"])).restarts()
        });
        assert_eq!(restarts, expected, "{metadata} | {template} | {on_secret} | {flag}");
    }

    let volumes = json!([{"name": "idle", "secret": {"secretName": "db"}}]);
    let unmounted = deployment("auto", "", &[]).with(json!({"spec": {"template": {"spec": {"volumes": volumes}}}}));
    let restarts = tags
        .map(|tag| effect_in(&without_injection([reloader_at(tag, &[]), secret("db", "eso")]), &unmounted).restarts());
    assert_eq!(restarts, [false, false, false, false, true]);
}

#[test]
fn an_exclude_list_on_the_pod_template_is_an_opt_out_under_every_version() {
    for tag in ["v1.4.21", "v1.4.25", "v2.0.0"] {
        let world = World::new([reloader_at(tag, &[]), secret("db", "eso match"), secret("api", "eso match")]);
        let is_wired = |template, secrets: &[&str]| world.plan(&deployment("", template, secrets)).is_some();
        assert!(!is_wired("exclude=db", &["db"]) && !is_wired("exclude=db", &["api", "db"]), "{tag}");
        assert!(!is_wired("cm-exclude=settings", &["db"]) && is_wired("exclude=unread", &["db"]), "{tag}");

        let db = world.index.namespace("shop").secret(&"db".into());
        for template in ["exclude=db", "auto exclude=db"] {
            let opt_out = opt_out(&deployment("", template, &["db"]).workload(), &db, &world.context());
            assert_eq!(opt_out, Some(OptOut::PodTemplate(Annotation::SecretExclude)), "{tag}");
        }
    }
}

#[test]
fn a_match_that_the_installed_webhook_adds_in_the_rotating_write_counts() {
    for (installed, label, expected) in [
        (Inject::On, "", true),
        (Inject::On, "inject=off", false),
        (Inject::Off, "", false),
        (Inject::Off, "inject=on", true),
    ] {
        let webhook = Some(Arc::new(Policy { inject: installed, ..policy() }));
        let command = Policy { inject: Inject::Off, webhook, ..policy() };
        let world = World::under(command, [namespace(label), reloader(&[]), secret("db", "eso")]);
        let cx = world.index.context_for_report("shop", Timestamp::UNIX_EPOCH);
        let db = world.index.namespace("shop").secret(&"db".into());
        let effect = Effect::of(&deployment("search", "", &["db"]).workload(), &db, &cx);
        assert_eq!(effect.restarts(), expected, "{installed:?} {label}");
    }
}
