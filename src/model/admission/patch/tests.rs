//! Properties of plan and patch together, judged on JSON by a second, separate statement of Reloader's rules.

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use serde_json::{Value, json};

use crate::model::fixture::{self, Fixture, World, deployment, external_secret, policy, secret, seeded};
use crate::model::policy::Policy;
use crate::model::reloader::Declared;

const SEARCH: &str = "reloader.stakater.com/search";
const WIRED: &str = "secretwire.dev/wired";
const OURS: [&str; 3] = [SEARCH, "reloader.stakater.com/match", WIRED];

fn short(names: &'static [&'static str]) -> impl Strategy<Value = String> {
    let values = select(&["true", "true", "true", "false", "True", "yes", "", "db", "other", "d.*"][..]);
    (subsequence(names, 0..=2), prop::collection::vec(values, 2))
        .prop_map(|(names, values)| names.iter().zip(values).map(|(n, v)| format!("{n}={v} ")).collect())
}

fn objects() -> impl Strategy<Value = Fixture> {
    const ON_WORKLOADS: &[&str] = &[
        "search",
        "auto",
        "secret-auto",
        "reload",
        "exclude",
        "cm-auto",
        "cm-reload",
        "spc-auto",
        "opt-out",
        "wired",
        "a/b",
    ];
    let workload = (short(ON_WORKLOADS), select(&["", "", "search wired"][..]), short(ON_WORKLOADS), any::<bool>())
        .prop_map(|(own, ours, template, bare)| {
            deployment(&format!("{ours} {own}"), if bare { "" } else { &template }, &["db", "other"])
        });
    let secret = (short(&["match", "ignore", "opt-out", "wired", "eso"]), select(&["", "match wired"][..]))
        .prop_map(|(own, ours)| secret("db", &format!("{ours} {own}")).with(json!({"data": {"k": "dg=="}})));
    (prop_oneof![4 => workload, 1 => secret], 0..3u8).prop_map(|(mut fixture, empty_as)| {
        let metadata = fixture.1["metadata"].as_object_mut().unwrap();
        match empty_as {
            _ if metadata["annotations"] != json!({}) => {}
            0 => drop(metadata.remove("annotations")),
            1 => metadata["annotations"] = Value::Null,
            _ => {}
        }
        fixture.with(json!({"spec": {"fromTheFuture": [1.5, {"x": "y"}]}}))
    })
}

fn admit(fixture: &Fixture, auto_reload_all: bool) -> Fixture {
    let reloader = Declared { auto_reload_all: Some(auto_reload_all), ..Declared::default() };
    let world = World::under(Policy { reloader, ..policy() }, [external_secret("db", "")]);
    let mut admitted = fixture.clone();
    if let Some(plan) = world.plan(fixture) {
        let has_annotations = fixture.1["metadata"]["annotations"].as_object().is_some_and(|map| !map.is_empty());
        let edits: Vec<_> =
            plan.edits().into_iter().map(|(annotation, value)| (annotation.usual_key(), value)).collect();
        let patch = super::annotations(&edits, has_annotations);
        json_patch::patch(&mut admitted.1, &patch).expect("the patch applies");
    }
    admitted
}

/// The object as its owner wrote it.
fn disown(object: &Value) -> Value {
    let mut object = object.clone();
    let mut map = object["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
    if map.get(WIRED).is_some_and(|value| value == "true") {
        map.retain(|key, value| !(OURS.contains(&key.as_str()) && value == "true"));
    }
    object["metadata"]["annotations"] = Value::Object(map);
    object
}

fn restarts(workload: &Value, kind: &str, name: &str, has_match: bool, auto_reload_all: bool) -> bool {
    let keys = [
        SEARCH.into(),
        "reloader.stakater.com/auto".into(),
        format!("{kind}.reloader.stakater.com/auto"),
        format!("{kind}.reloader.stakater.com/reload"),
    ];
    let (metadata, template) =
        (&workload["metadata"]["annotations"], &workload["spec"]["template"]["metadata"]["annotations"]);
    let map = if keys.iter().any(|key| metadata.get(key).is_some()) { metadata } else { template };
    let [search, auto, typed, list] = keys.map(|key| map[&key].as_str().unwrap_or("").to_owned());
    let is_true = |value: &str| ["true", "True"].contains(&value);
    metadata[format!("{kind}s.exclude.reloader.stakater.com/reload")] != name
        && (list == name
            || (list == "d.*" && name.starts_with('d'))
            || (search == "true" && has_match)
            || is_true(&auto)
            || is_true(&typed)
            || (auto_reload_all && auto.is_empty() && typed.is_empty()))
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn a_patch_applies_is_idempotent_and_changes_only_our_annotations(before in objects(), all in any::<bool>()) {
        let after = admit(&before, all);
        prop_assert_eq!(&admit(&after, all).1, &after.1);
        prop_assert_eq!(disown(&after.1), disown(&before.1));
    }

    #[test]
    fn whatever_restarted_a_workload_still_does(before in objects(), all in any::<bool>()) {
        let (own, after) = (disown(&before.1), admit(&before, all).1);
        for kind in ["secret", "configmap", "secretproviderclass"] {
            for (name, has_match) in [("db", true), ("db", false), ("other", true), ("other", false)] {
                let restarts = |workload| restarts(workload, kind, name, has_match, all);
                prop_assert!(!restarts(&own) || restarts(&after), "{kind} {name} {has_match}");
            }
        }
    }

    #[test]
    fn a_workload_that_opts_out_is_never_left_wired(before in objects(), how in select(&["opt-out", "auto=false", "search=f"][..])) {
        prop_assume!(before.1["spec"]["template"].is_object());
        let before = before.with(json!({"spec": {"template": {"metadata": {"annotations": fixture::annotations(how)}}}}));
        prop_assert_ne!(&admit(&before, false).1["metadata"]["annotations"][WIRED], "true");
    }
}
