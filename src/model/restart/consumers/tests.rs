use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use serde_json::json;

use super::*;
use crate::model::answers::explain;
use crate::model::fixture::{Fixture, World, at, deployment, reloader, secret, seeded};
use crate::model::resource::kind::Kind;
use crate::model::restart::rotation::SeenChange;

fn db() -> Id {
    Id::new(Kind::Secret, "shop", "db")
}

fn write(key: &str) -> RotationMethod {
    RotationMethod::Write(vec![key.into()])
}

fn plan_in(world: &World, method: &RotationMethod) -> Consumers {
    plan(&[(&db(), method)], &world.index, at(0))
}

fn plan_for(app: Fixture, method: &RotationMethod, has_reloader: bool) -> (Expectation, i64, bool) {
    let world = World::new([secret("db", "match"), app].into_iter().chain(has_reloader.then(|| reloader(&[]))));
    let consumer = plan_in(&world, method).followed.remove(0);
    (consumer.expectation, consumer.head_start.as_secs(), consumer.may_restart)
}

fn app(annotations: &str) -> Fixture {
    deployment(annotations, "", &["db"])
}

fn paused_by_reloader(app: Fixture, second: i64) -> Fixture {
    let key = |name| format!("deployment.reloader.stakater.com/{name}");
    let annotations = json!({key("pause-period"): "1h", key("paused-at"): at(second)});
    app.with(json!({"metadata": {"annotations": annotations}, "spec": {"paused": true}}))
}

#[test]
fn reloader_gets_a_head_start_only_on_the_workloads_that_it_would_restart() {
    assert_eq!(plan_for(app("auto"), &write("a"), true), (Expectation::ReloaderRestarts, 60, true));
    assert_eq!(plan_for(app("auto"), &write("a"), false), (Expectation::PairedWithoutReloader, 5, true));
    assert_eq!(plan_for(app(""), &write("a"), true), (Expectation::Unpaired, 0, true));
}

#[test]
fn a_forced_sync_restarts_nothing_and_a_paused_workload_keeps_its_data() {
    assert_eq!(plan_for(app(""), &RotationMethod::ForceSync(Vec::new()), true), (Expectation::Unpaired, 0, false));
    let paused = app("").with(json!({"spec": {"paused": true}}));
    assert!(matches!(plan_for(paused, &write("a"), true).0, Expectation::KeepsOldData(_)));
}

#[test]
fn reloader_passes_over_our_opt_out_and_ends_its_own_pause() {
    let expectation = |app| plan_for(app, &write("a"), true).0;
    assert_eq!(expectation(app("search opt-out")), Expectation::ReloaderRestarts);
    assert_eq!(
        expectation(app("opt-out")),
        Expectation::KeepsOldData(NoRestart::OptedOut(crate::model::pairing::OptOut::Workload(
            crate::model::resource::annotations::Annotation::OptOut
        )))
    );
    assert_eq!(expectation(paused_by_reloader(app("search"), -60)), Expectation::ReloaderRestartsAfterPause);
    assert!(matches!(expectation(paused_by_reloader(app("search"), -9000)), Expectation::KeepsOldData(_)));
}

#[test]
fn a_workload_that_reads_no_changed_key_is_not_followed() {
    let env = json!([{"name": "A", "valueFrom": {"secretKeyRef": {"name": "db", "key": "a"}}}]);
    let spec = json!({"spec": {"template": {"spec": {"containers": [{"name": "main", "env": env}]}}}});
    let world = World::new([secret("db", ""), app("").with(spec)]);
    assert_eq!(plan_in(&world, &write("a")).followed.len(), 1);
    assert_eq!(plan_in(&world, &write("b")).others[0].1, NoRollout::OtherKeys { is_paired: false });

    for (key, followed) in [("a", 1), ("b", 0)] {
        let planned = plan_in(&world, &RotationMethod::ForceSync(Vec::new())).followed;
        let results = [(db(), RotationResult::Changed(SeenChange { at: at(1), keys: vec![key.into()] }))];
        assert_eq!(after_rotation(planned, &results, &world.index).len(), followed);
    }
}

#[test]
fn a_workload_that_rereads_its_files_is_not_restarted() {
    let container = json!({"name": "main", "volumeMounts": [{"name": "v", "mountPath": "/v"}]});
    let pod = json!({"containers": [container], "volumes": [{"name": "v", "secret": {"secretName": "db"}}]});
    let app = app("secretwire.dev/reloads-files").with(json!({"spec": {"template": {"spec": pod}}}));
    assert_eq!(plan_in(&World::new([secret("db", ""), app]), &write("a")).others[0].1, NoRollout::RereadsFiles);
}

fn words(choices: &'static [&'static str]) -> impl Strategy<Value = String> {
    subsequence(choices, 0..=2).prop_map(|chosen| chosen.join(" "))
}

const ON_WORKLOAD: &[&str] = &["search", "search=false", "auto", "auto=false", "reload=db", "exclude=db", "opt-out"];

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn rotate_expects_a_restart_from_reloader_just_where_explain_does(
        metadata in words(ON_WORKLOAD),
        template in words(ON_WORKLOAD),
        on_secret in words(&["match", "match=false", "ignore", "opt-out"]),
        paused_at in select(&[None, None, Some(-60), Some(-9000)][..]),
    ) {
        let app = deployment(&metadata, &template, &["db"]);
        let app = paused_at.map_or(app.clone(), |second| paused_by_reloader(app, second));
        let world = World::new([secret("db", &on_secret), app.clone(), reloader(&[])]);
        let group = pod_group(&world.index, app.object().id()).unwrap();
        let explained = explain::consumer::Consumer::of(&world.status(0), &group, &Id::new(Kind::Secret, "shop", "db"), None).restarts;
        let expectation = plan_in(&world, &write("a")).followed[0].expectation;
        let expected = matches!(expectation, Expectation::ReloaderRestarts | Expectation::ReloaderRestartsAfterPause);
        prop_assert_eq!(expected, explained, "{:?}", expectation);
    }
}
