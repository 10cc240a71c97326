//! Every name in `names.txt` still works, or is still there. New names need no entry.

use std::collections::BTreeSet;

use crate::harness::process::run;
use crate::harness::*;
use crate::snapshots::estate::ESTATE;
use crate::snapshots::{MANIFESTS, events};

/// Fails with the lines under `[section]` that do not hold.
#[track_caller]
fn assert_each(section: &str, holds: impl Fn(&str) -> bool) {
    let heading = format!("[{section}]");
    let lines = include_str!("names.txt").lines().skip_while(|line| *line != heading).skip(1);
    let names: Vec<_> = lines.take_while(|line| !line.is_empty()).filter(|line| !line.starts_with('#')).collect();
    assert!(!names.is_empty(), "names.txt has no {heading}");
    let lost: Vec<_> = names.into_iter().filter(|name| !holds(name)).collect();
    assert!(lost.is_empty(), "these released {section} are lost: {lost:#?}");
}

fn offline(args: &str) -> Output {
    let args = args.split_whitespace().map(|word| word.replace('_', " "));
    run(secretwire().current_dir(MANIFESTS).args(args), "")
}

/// Adds the path of every field, such as `summary.patches[].name`.
fn add_paths(value: &Value, path: &str, paths: &mut BTreeSet<String>) {
    paths.insert(path.trim_start_matches('.').to_owned());
    match value {
        Value::Object(map) => map.iter().for_each(|(key, value)| add_paths(value, &format!("{path}.{key}"), paths)),
        Value::Array(items) => items.iter().for_each(|item| add_paths(item, &format!("{path}[]"), paths)),
        _ => {}
    }
}

fn paths_in(values: &[Value]) -> BTreeSet<String> {
    let mut paths = BTreeSet::new();
    values.iter().for_each(|value| add_paths(value, "", &mut paths));
    paths
}

/// The text of the files under a folder of the repository.
fn text_under(folder: &str) -> String {
    let entries = ignore::Walk::new(format!("{ROOT}/{folder}")).map(Result::unwrap);
    entries.filter(|entry| entry.path().is_file()).map(|file| std::fs::read_to_string(file.path()).unwrap()).collect()
}

#[test]
fn commands_flags_and_their_values_are_accepted() {
    let is_accepted = |args: &str| offline(&format!("{args} --help")).success;
    assert!(["absent", "audit --absent", "audit --inject absent"].iter().all(|args| !is_accepted(args)));
    assert_each("commands", is_accepted);
    assert_each("flags", |line| {
        let (commands, flag) = line.split_once(": ").unwrap();
        commands.split(' ').all(|command| is_accepted(&format!("{command} {flag}")))
    });
}

#[test]
fn variables_are_read() {
    assert_each("variables", |line| {
        let (commands, name) = line.split_once(": ").unwrap();
        let reads_it = |command| {
            let help = run(secretwire().env(name, "probe").args([command, "--help"]), "").ok().out;
            help.contains(&format!("{name}=probe]"))
        };
        commands.split(' ').all(reads_it)
    });
}

#[test]
fn exit_codes_keep_their_meaning() {
    assert_each("exit codes", |line| {
        let (code, args) = line.split_once(": ").unwrap();
        let output = if args.starts_with("check ") { offline(args) } else { ESTATE.cluster.run(args) };
        output.code == Some(code.parse().unwrap())
    });
}

#[test]
fn routes_answer() {
    let body = review(&deployment("default", "probe", &[])).to_string();
    assert_each("routes", |line| match line.split_once(' ').unwrap() {
        ("POST", path) => ESTATE.serve.post(path, "application/json", body.as_bytes()).0 == 200,
        (_, path) => ESTATE.serve.ops(path).0 == 200,
    });
}

#[test]
fn the_names_that_no_test_here_brings_about_are_still_in_the_source() {
    let source = text_under("src");
    for section in [
        "annotations",
        "labels",
        "audit annotations",
        "Event reasons of actions",
        "metrics of rare events",
        "rare findings",
    ] {
        assert_each(section, |name| source.contains(&format!("\"{name}\"")));
    }
}

#[test]
fn alerts_exist() {
    let rules = std::fs::read_to_string(format!("{ROOT}/manifests/chart/files/alerts.yaml")).unwrap();
    assert_each("alerts", |name| rules.contains(&format!("- alert: {name}\n")));
}

#[test]
fn chart_values_exist() {
    let values = std::fs::read_to_string(format!("{ROOT}/manifests/chart/values.yaml")).unwrap();
    let paths = paths_in(&[serde_saphyr::from_str(&values).unwrap()]);
    assert_each("chart values", |path| paths.contains(path));
}

#[test]
fn finding_codes_are_reported_with_their_severity_and_recorded_with_their_reason() {
    let report = ESTATE.cluster.run("audit -A -o json").json();
    assert_each("finding codes", |line| {
        let (code, severity) = line.split_once(' ').unwrap();
        report["findings"]
            .as_array()
            .unwrap()
            .iter()
            .any(|found| found["code"] == code && found["severity"] == severity)
    });
    let events = events::recorded();
    assert_each("Event reasons of findings", |reason| events.iter().any(|event| event["reason"] == reason));
}

#[test]
fn json_fields_are_printed() {
    let online = |args: &str| ESTATE.cluster.run(&format!("{args} -o json")).json();
    let check = |args: &str| offline(&format!("check {args} -o json")).json();
    let audit = paths_in(&[online("audit -n wiring --inject on")]);
    assert_each("JSON fields of audit", |path| audit.contains(path));
    let explain = paths_in(&[online("explain secret/db -n staleness")]);
    assert_each("JSON fields of explain", |path| explain.contains(path));
    // What is assumed of a pinned version names its ExternalSecret.
    let site = crate::site::Site::with_db();
    let pinned = json!([{"secretKey": "password", "remoteRef": {"key": "db", "version": "3"}}]);
    site.create(
        &external_secret(&site.ns, "db")
            .with(json!({"spec": {"data": pinned}, "status": {"refreshTime": kubelet::now()}})),
    );
    let wait =
        [online("wait secret/unstamped -n staleness --timeout 0s"), site.run("wait db --timeout 0s -o json").json()];
    let wait = paths_in(&wait);
    assert_each("JSON fields of wait", |path| wait.contains(path));
    let inventory = paths_in(&[online("inventory -n staleness")]);
    assert_each("JSON fields of inventory", |path| inventory.contains(path));
    let check = paths_in(&[check("catalogue broken --inject on"), check("offline -n shop --fix --dry-run")]);
    assert_each("JSON fields of check", |path| check.contains(path));
}

#[test]
fn metrics_are_served_with_their_types_and_labels() {
    events::recorded();
    // A metric with labels is served once it has a series. These cause a live read, a skip and a detection.
    let db = managed_secret("wiring", "db");
    let new_data = db.with(json!({"data": {"password": base64("second")}}));
    let rotation = review(&new_data).with(json!({"request": {"operation": "UPDATE", "oldObject": db}}));
    let denial = review(&deployment("reload-all", "app", &[]).annotated(RELOAD, "("));
    ESTATE.serve.review("/validate", &denial);
    ESTATE.serve.review("/mutate", &review(&db.annotated(IGNORE, "true")));
    ESTATE.serve.review("/mutate", &rotation);
    let text = ESTATE.serve.ops("/metrics").1;
    assert_each("metrics", |line| {
        let [name, kind, labels @ ..] = &line.split(' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
        let has_label =
            |label| text.lines().any(|series| series.starts_with(name) && series.contains(&format!("{label}=\"")));
        text.contains(&format!("# TYPE {name} {kind}\n")) && labels.iter().all(has_label)
    });
}
