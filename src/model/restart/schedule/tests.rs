use super::*;
use crate::model::credential::key::Key;
use crate::model::credential::status::Status;
use crate::model::fixture::*;
use crate::model::resource::kind::Kind;
use crate::model::resource::pod_spec::KeysRead;
use crate::model::resource::stamp::Change;
use serde_json::json;

/// The namespaces `a`, `b` and `c` fetch one key, and `other` fetches another. `outage` fetched it before its syncs
/// began to fail. `thief` names it and may not have it, and neither may `edited`, which last synced another key.
fn world() -> World {
    let fetching = |namespace: &str| {
        let data =
            json!([{"secretKey": "password", "remoteRef": {"key": if namespace == "other" { "api" } else { "db" }}}]);
        let failing = json!([{"type": "Ready", "status": "False"}]);
        let status = match namespace {
            "thief" => json!({"conditions": failing}),
            "edited" => json!({"refreshTime": at(0), "syncedResourceVersion": "1-x", "conditions": failing}),
            "outage" => json!({"refreshTime": at(0), "syncedResourceVersion": "2-x", "conditions": failing}),
            _ => json!({"refreshTime": at(0), "conditions": [{"type": "Ready", "status": "True"}]}),
        };
        let spec = json!({"secretStoreRef": {"kind": "ClusterSecretStore", "name": "vault"}, "data": data});
        let writer =
            external_secret("db", "").with(json!({"metadata": {"generation": 2}, "spec": spec, "status": status}));
        [writer, secret("db", "eso")].map(|object| object.with(json!({"metadata": {"namespace": namespace}})))
    };
    World::new(["a", "b", "c", "thief", "edited", "outage", "other"].into_iter().flat_map(fetching))
}

/// Each consumer is `namespace/name:state`, and gets the answer `name:turn`.
fn turns_of(consumers: &str, cap: usize, has_soak: bool) -> String {
    let world = world();
    let graph = Status::of(&world.index, at(100)).graph;
    let consumer = |word: &str| {
        let ((namespace, name), state) =
            word.split_once(':').map(|(id, state)| (id.split_once('/').unwrap(), state)).unwrap();
        let (status, need) = match state {
            "due" | "broken" | "overdue" => (TrialStatus::Untried, Need::Now),
            "later" => (TrialStatus::Untried, Need::Soon),
            "rolling" | "soaking" => (TrialStatus::OnTrial, Need::Nothing),
            "soaked" | "soaked-earlier" => (TrialStatus::Works, Need::Nothing),
            _ => (TrialStatus::Fails, Need::Nothing),
        };
        let changed_at = at(if state == "soaked-earlier" { -90_000 } else { 0 });
        let key = &graph.keys(0, &Id::new(Kind::Secret, namespace, "db"), &KeysRead::named(["password"]))[0];
        let key = Key { change: Some(Change::At(changed_at)), is_as_created: false, ..Key::clone(key) };
        let version = KeyVersion { ancestors: graph.ancestors(&key, &key.origins), key: key.into() };
        Consumer {
            id: Id::new(Kind::Deployment, namespace, name),
            risk: Risk::default(),
            holds_slot: state == "rolling",
            is_server: false,
            is_broken: state == "broken",
            is_awaited: false,
            is_in_outage: false,
            has_had_turn: false,
            skips_soak: false,
            waiting_since: at(0),
            is_overdue: state == "overdue",
            brings: Vec::from_iter((need != Need::Nothing).then(|| version.clone())),
            shows: vec![(status, version)],
            need,
        }
    };
    let consumers = Vec::from_iter(consumers.split(' ').map(consumer));
    let rules = Rules { cap, has_soak, passes_halts: false };
    let describe = |(id, turn): (&Id, Turn)| match turn {
        Turn::Go { .. } => format!("{}:go", id.name),
        Turn::Wait(hold) => format!("{}:{}", id.name, <&str>::from(hold)),
    };
    BTreeSet::from_iter(turns(&consumers, &rules).into_iter().map(describe)).into_iter().collect::<Vec<_>>().join(" ")
}

#[test]
fn one_goes_first_and_the_others_follow_its_soak_under_the_cap_until_one_fails() {
    let table = [
        ("a/x:due b/y:due other/z:due", "x:go y:first z:go"),
        ("a/x:later b/y:due", "x:not-due y:first"),
        ("a/x:soaking b/y:due", "y:first"),
        ("a/w:soaked a/x:due b/y:due c/z:due", "x:go y:go z:cap"),
        ("a/w:soaked a/x:rolling b/y:due c/z:due", "y:go z:cap"),
        ("a/w:soaked-earlier b/y:due c/z:due", "y:go z:first"),
        ("a/x:failing b/y:due other/z:due", "y:halted z:go"),
        ("c/w:soaked a/x:failing a/y:due b/z:due", "y:halted z:go"),
        ("c/v:soaked c/w:failing a/x:failing b/z:due", "z:halted"),
        ("a/x:due b/y:broken c/z:broken", "x:mending y:go z:mending"),
        ("a/x:soaking b/y:overdue c/z:overdue", "y:go z:first"),
        ("a/x:soaking a/y:overdue", "y:first"),
        ("thief/w:failing thief/x:soaking a/y:due", "y:go"),
        ("edited/w:failing edited/x:soaking a/y:due", "y:go"),
        ("outage/x:failing a/y:due", "y:halted"),
        ("thief/w:soaked a/x:due b/y:due", "x:go y:first"),
        ("a/x:failing thief/y:due", "y:halted"),
    ];
    for (consumers, expected) in table {
        assert_eq!(turns_of(consumers, 2, true), expected, "{consumers}");
    }
    assert_eq!(turns_of("a/x:due a/y:due b/z:due", 2, false), "x:go y:cap z:go");
}

#[test]
fn the_one_with_the_least_to_lose_comes_first() {
    let probe = json!({"spec": {"containers": [{"readinessProbe": {}}]}});
    let of = |kind, spec| {
        Risk::of(
            &Fixture(kind, deployment("", "", &[]).with(json!({"spec": spec, "status": {"availableReplicas": 3}})).1)
                .workload(),
        )
    };
    let in_order = [
        of(Kind::Deployment, json!({"replicas": 3, "template": probe})),
        of(Kind::Deployment, json!({"replicas": 1, "template": probe})),
        of(Kind::Deployment, json!({"replicas": 3})),
        of(Kind::StatefulSet, json!({"replicas": 3, "template": probe})),
        of(Kind::DaemonSet, json!({})),
        of(Kind::Deployment, json!({"replicas": 3, "strategy": {"type": "Recreate"}})),
    ];
    assert!(in_order.is_sorted_by(|a, b| a < b), "{in_order:?}");
    let alone_with = |update| of(Kind::Deployment, json!({"strategy": {"rollingUpdate": update}})).goes_down();
    assert!(
        alone_with(json!({"maxSurge": 0}))
            && alone_with(json!({"maxUnavailable": 1}))
            && !alone_with(json!({"maxUnavailable": "25%"}))
    );
    assert!(of(Kind::Rollout, json!({})).goes_down() && of(Kind::StatefulSet, json!({})).goes_down());
}
