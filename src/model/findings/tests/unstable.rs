//! Secrets whose data changes although no credential does: their findings, their wiring and their pairing.

use serde_json::{Value, json};

use super::codes;
use crate::model::fixture::{Fixture, World, annotations, at, deployment, external_secret, pod, secret};
use crate::model::pairing::{Gap, Pair, Pairing};
use crate::model::policy::Inject;
use crate::model::wiring::Plan;

fn templated(template: Value) -> Fixture {
    external_secret("db", "").with(json!({"spec": {"target": {"template": template}}}))
}

fn hashing() -> Fixture {
    templated(json!({"data": {"hash": "{{ bcrypt .password }}"}}))
}

fn with_spec(fixture: Fixture, spec: Value) -> Fixture {
    fixture.with(json!({"spec": spec}))
}

/// It fetches each `key=remote` into the Secret `db`.
fn writer(name: &str, policy: &str, data: &str) -> Fixture {
    let entry = |(key, remote)| json!({"secretKey": key, "remoteRef": {"key": remote}});
    let data: Vec<_> = data.split_whitespace().filter_map(|pair| pair.split_once('=')).map(entry).collect();
    with_spec(external_secret(name, ""), json!({"data": data, "target": {"name": "db", "creationPolicy": policy}}))
}

/// The codes with injection on, and whether the Secret gets `match`. What else follows from that is asserted here.
fn outcome(writers: &[Fixture]) -> (String, bool) {
    let (db, app) = (secret("db", "eso"), deployment("search", "", &["db"]));
    let objects = || writers.iter().cloned().chain([db.clone(), app.clone()]);
    let world = World::new(objects());
    let is_wired = matches!(world.plan(&db), Some(Plan::Wire { .. }));

    let pairing =
        Pair::new(&app.workload(), &world.index.namespace("shop").secret(&"db".into())).pairing(&world.context());
    assert_eq!(pairing, Pairing::Unpaired(if is_wired { Gap::NoMatch } else { Gap::UnstableData }));
    assert_eq!(codes(Inject::Off, objects()).contains("missing-match"), is_wired);
    let is_withdrawn =
        matches!(world.plan(&secret("db", "eso match wired")), Some(Plan::Withdraw { pair_key: Some(_), .. }));
    assert_eq!(is_withdrawn, !is_wired);
    // `search` alone restarts nothing, and whether a workload has it must not depend on which object came first.
    assert!(matches!(world.plan(&deployment("", "", &["db"])), Some(Plan::Wire { .. })));
    (codes(Inject::On, objects()), is_wired)
}

#[test]
fn a_template_keeps_match_off_only_where_it_would_restart_more_often_than_daily() {
    let call = "a: {{ randAlphaNum 8 }}";
    let generator = json!({"dataFrom": [{"sourceRef": {"generatorRef": {"kind": "Password", "name": "db"}}}]});
    let table = [
        (hashing(), "unstable-data", false),
        (with_spec(hashing(), json!({"refreshInterval": "10s"})), "unstable-data", false),
        (with_spec(hashing(), json!({"refreshInterval": "23h59m0s"})), "unstable-data", false),
        (with_spec(hashing(), json!({"refreshInterval": "${INTERVAL}"})), "unstable-data", false),
        (with_spec(hashing(), json!({"refreshInterval": "24h"})), "unstable-data", true),
        (with_spec(hashing(), json!({"refreshInterval": "0s"})), "", true),
        (with_spec(hashing(), json!({"refreshInterval": 0})), "", true),
        (with_spec(hashing(), json!({"refreshPolicy": "OnChange"})), "", true),
        (with_spec(hashing(), json!({"refreshPolicy": "CreatedOnce"})), "", true),
        (with_spec(hashing(), generator), "restarts-often", true),
        (templated(json!({"data": {"day": "{{ now | date \"2006-01-02\" }}"}})), "unstable-data", true),
        (templated(json!({"data": {"bcrypt": "bcrypt {{ .bcrypt }}", "port": 5432}})), "", true),
        (templated(json!({"templateFrom": [{"literal": call}]})), "unstable-data", false),
        (templated(json!({"templateFrom": [{"literal": call, "target": "Data"}]})), "unstable-data", false),
        (templated(json!({"templateFrom": [{"literal": call, "target": "Labels"}]})), "", true),
        (templated(json!({"metadata": {"annotations": {"synced": "{{ now }}"}}})), "", true),
    ];
    for (writer, codes, is_wired) in table {
        assert_eq!(outcome(std::slice::from_ref(&writer)), (codes.to_owned(), is_wired), "{}", writer.1);
    }
    let immutable = with_spec(hashing(), json!({"target": {"immutable": true}}));
    assert!(!outcome(&[immutable]).0.contains("unstable-data"));
}

#[test]
fn writers_conflict_where_one_undoes_the_other_whichever_comes_first() {
    let extracting = |policy, key| with_spec(writer("", policy, ""), json!({"dataFrom": [{"extract": {"key": key}}]}));
    let slow = |interval| with_spec(writer("", "Orphan", "b=y"), json!({"refreshInterval": interval}));
    let of = |policy, data| writer("", policy, data);
    let rendering = |data, text| {
        let template = json!({"mergePolicy": "Merge", "data": {"url": text}});
        with_spec(of("Merge", data), json!({"target": {"template": template}}))
    };
    let fetching = |mut reference: Value| {
        reference["key"] = json!("x");
        with_spec(of("Merge", ""), json!({"data": [{"secretKey": "a", "remoteRef": reference}]}))
    };
    let finding = |entry: Value| with_spec(of("Orphan", ""), json!({"dataFrom": [entry]}));
    let from_store = |kind| with_spec(of("Merge", "a=x"), json!({"secretStoreRef": {"name": "vault", "kind": kind}}));
    let conflict = "conflicting-writers";
    let table = [
        (fetching(json!({"property": "user"})), fetching(json!({"property": "password"})), conflict, false),
        (fetching(json!({})), fetching(json!({"version": 3})), conflict, false),
        (fetching(json!({})), fetching(json!({"decodingStrategy": "Base64"})), conflict, false),
        (fetching(json!({})), fetching(json!({"metadataPolicy": "Fetch"})), conflict, false),
        (fetching(json!({})), fetching(json!({"decodingStrategy": "None", "version": "latest"})), "", true),
        (from_store("SecretStore"), from_store("ClusterSecretStore"), conflict, false),
        (from_store("SecretStore"), from_store(""), "", true),
        (
            finding(json!({"find": {"tags": {"a": "1"}}})),
            finding(json!({"find": {"tags": {"a": "2"}}})),
            conflict,
            false,
        ),
        (finding(json!({"find": {}})), finding(json!({"find": {}, "rewrite": [{"regexp": {}}]})), conflict, false),
        (of("Orphan", "a=x"), of("Orphan", "b=y"), conflict, false),
        (of("Orphan", "a=x"), of("Merge", "b=y"), conflict, false),
        (of("Orphan", "a=x"), of("Orphan", "a=x b=y"), conflict, false),
        (of("Merge", "a=x"), of("CreateOrMerge", "a=y"), conflict, false),
        (
            of("Merge", "a=x"),
            with_spec(of("Merge", "a=x"), json!({"secretStoreRef": {"name": "aws"}})),
            conflict,
            false,
        ),
        (extracting("Orphan", "x"), extracting("Orphan", "y"), conflict, false),
        (rendering("host=x", "{{ .host }}"), rendering("host=x", "{{ .host }}/"), conflict, false),
        (rendering("a=x", "{{ toJson . }}"), rendering("b=y", "{{ toJson . }}"), conflict, false),
        (rendering("a=x", "postgres"), rendering("b=y", "postgres"), "", true),
        (rendering("host=x a=y", "{{ .host }}"), rendering("b=z host=x", "{{ .host }}"), "", true),
        (of("Orphan", "a=x"), slow("24h"), conflict, false),
        (of("Orphan", "a=x"), slow("48h"), conflict, true),
        (of("Orphan", "a=x"), slow("0"), conflict, true),
        (of("Owner", "a=x"), of("Owner", "b=y"), conflict, true),
        (of("Owner", "a=x"), of("Merge", "b=y"), conflict, true),
        (of("Merge", "a=x"), of("Merge", "b=y"), "", true),
        (of("Merge", "a=x c=z"), of("CreateOrMerge", "b=y c=z"), "", true),
        (of("Orphan", "a=x b=y"), of("Orphan", "b=y a=x"), "", true),
        (of("Orphan", "a=x"), of("None", "b=y"), "", true),
        (extracting("Merge", "x"), extracting("Merge", "y"), "", true),
    ];
    for (first, second, codes, is_wired) in table {
        for [one, other] in [["one", "two"], ["two", "one"]] {
            let writers = [first.clone().named(one), second.clone().named(other)];
            assert_eq!(outcome(&writers), (codes.to_owned(), is_wired), "{} {}", first.1, second.1);
        }
    }
    let findings = World::new([writer("one", "Orphan", "a=x"), writer("two", "Orphan", "b=y")]).findings();
    assert!(findings[0].warning().contains("one and two") && findings[0].message.contains("one and two"));
}

#[test]
fn a_match_that_was_added_on_purpose_stays() {
    let copied =
        with_spec(hashing(), json!({"target": {"template": {"metadata": {"annotations": annotations("match")}}}}));
    assert_eq!(World::new([hashing()]).plan(&secret("db", "eso match")), None);
    let plan = World::new([copied.clone()]).plan(&secret("db", "eso match wired"));
    assert!(matches!(plan, Some(Plan::Withdraw { pair_key: None, .. })), "{plan:?}");

    let advice = |writer| World::new([writer]).findings()[0].warning();
    assert!(
        advice(hashing())
            .ends_with("add reloader.stakater.com/match: \"true\" to spec.target.template.metadata.annotations")
    );
    assert!(advice(copied).ends_with("replace bcrypt with a value kept at the provider"));
}

#[test]
fn a_secret_that_opts_out_is_reported_only_while_reloader_restarts_someone_anyway() {
    for (on_secret, on_workload, expected) in
        [("match=false", "search", ""), ("match=false", "auto", "unstable-data"), ("ignore", "auto", "")]
    {
        let objects = [hashing(), secret("db", &format!("eso {on_secret}")), deployment(on_workload, "", &["db"])];
        assert_eq!(codes(Inject::On, objects), expected, "{on_secret} | {on_workload}");
    }
}

#[test]
fn a_paired_secret_that_is_seen_to_change_again_and_again_restarts_often() {
    let changed = |second| {
        let stamp = json!({"changedAt": at(second), "bound": at(second)});
        secret("db", "eso match").written(second).stamped(Some(&stamp.to_string()))
    };
    let relabelled = |second| {
        let stamp = json!({"changedAt": at(-500), "bound": at(second)});
        secret("db", "eso match").written(second).stamped(Some(&stamp.to_string()))
    };
    let unstamped = |second| secret("db", "eso match").written(second);
    let notes = |on_workload: &str, versions: Vec<Fixture>| {
        let world = World::new([deployment(on_workload, "", &["db"])].into_iter().chain(versions));
        world.findings().into_iter().map(|finding| finding.message).collect::<String>()
    };
    let seconds = [-500, -400, -300, -200, -100];
    assert!(notes("search", seconds.map(changed).into()).contains("Secret db changed 4 times"));
    assert!(notes("search", seconds.map(unstamped).into()).contains("Secret db was written 4 times"));
    assert_eq!(notes("search", seconds.map(changed)[1..].into()), "");
    assert_eq!(notes("search", seconds.map(relabelled).into()), "");
    assert_eq!(notes("search", seconds.map(|second| changed(second * 300)).into()), "");
    assert_eq!(notes("search=false", seconds.map(changed).into()), "");
}

#[test]
fn a_change_that_each_refresh_makes_proves_nobody_stale() {
    let verdict = |writers: Vec<Fixture>, key: &str| {
        let stamp = json!({"changedAt": at(-5), "bound": at(-5), "keys": {key: at(-5)}, "otherKeys": {"noLaterThan": at(-900)}});
        let db = secret("db", "eso").written(-5).stamped(Some(&stamp.to_string()));
        let world = World::new([db, deployment("search", "", &["db"]), pod(-100, -100)].into_iter().chain(writers));
        let old_data = world.findings().into_iter().filter(|finding| finding.code.is_about_old_data());
        old_data.map(|finding| finding.code.name()).collect::<String>()
    };
    assert_eq!(verdict(vec![hashing()], "hash"), "possibly-stale");
    assert_eq!(verdict(vec![hashing()], "user"), "stale");
    assert_eq!(verdict(vec![with_spec(hashing(), json!({"refreshInterval": "48h"}))], "hash"), "stale");
    assert_eq!(verdict(vec![writer("one", "Orphan", "a=a"), writer("two", "Orphan", "b=b")], "a"), "possibly-stale");
}
