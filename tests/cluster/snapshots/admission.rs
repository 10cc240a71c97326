//! The whole answer of both webhooks to each object of the catalogue, in each mode.

use base64::Engine;

use super::estate::{ESTATE, catalogue, long_ago};
use super::pods::{HOUR, written_at};
use super::transcript::assert_snapshot;
use crate::harness::*;

/// On a busy machine a live read can miss its deadline. The answer then says so, and is asked for again.
fn ask(serve: &Serve, path: &str, review: &Value) -> Value {
    let mut response = Value::Null;
    eventually("an answer that had all its live reads", || {
        response = serve.review(path, review);
        !cluster::lacks_a_live_read(&response.to_string())
    });
    response
}

/// One line for each field of the responses, but for the UID and an `allowed` that is true.
fn answers(serve: &Serve, title: &str, review: &Value) -> String {
    let mut text = format!("{title}\n");
    for path in ["/mutate", "/validate"] {
        let response = ask(serve, path, review);
        assert_eq!(response["uid"], "the-uid");
        assert!(response["allowed"].is_boolean());
        for (field, value) in response.as_object().unwrap() {
            let lines = match (field.as_str(), value) {
                ("uid", _) | ("allowed", Value::Bool(true)) => Vec::new(),
                ("patch", Value::String(patch)) => {
                    vec![String::from_utf8(base64::engine::general_purpose::STANDARD.decode(patch).unwrap()).unwrap()]
                }
                (_, Value::Array(items)) => items.iter().map(plain).collect(),
                (_, Value::Object(map)) => map.iter().map(|(key, value)| format!("{key}: {}", plain(value))).collect(),
                _ => vec![plain(value)],
            };
            text.extend(lines.iter().map(|line| format!("  {path} {field}: {}\n", line.replace('\n', "\n      "))));
        }
    }
    text
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn update(old: &Value, new: &Value) -> Value {
    review(new).with(json!({"request": {"operation": "UPDATE", "oldObject": old}}))
}

fn creation_of_each_object(serve: &Serve) -> String {
    let title = |object: &Value| format!("{} {}", plain(&object["kind"]), plain(&object["metadata"]["name"]));
    catalogue().iter().map(|object| answers(serve, &title(object), &review(object))).collect()
}

fn replica(modes: &str) -> Serve {
    Serve::second(&ESTATE.cluster, &ESTATE.install, &format!("--backfill off {modes}"))
}

#[test]
fn with_injection() {
    assert_snapshot("admission-inject", &creation_of_each_object(&ESTATE.serve));
}

#[test]
fn warnings() {
    assert_snapshot("admission-warn", &creation_of_each_object(&replica("--inject off")));
}

#[test]
fn denials() {
    let serve = replica("--inject off --validate deny");
    assert_snapshot("admission-deny", &creation_of_each_object(&serve));

    let app = deployment("wiring", "app", &["db"]);
    let many = ["db", "cache", "created-once", "wired", "unmatched", "no-match", "failing", "generated", "ignore-yes"];
    let writer = external_secret("wiring", "unmatched");
    let cases = [
        ("an update that keeps its fault", update(&app, &app.annotated("team", "shop"))),
        ("an update that adds a fault", update(&app, &deployment("wiring", "app", &["db", "cache"]))),
        ("an update that drops search", update(&app.annotated(SEARCH, "true"), &app)),
        ("an ExternalSecret that drops match", update(&writer.annotated(MATCH, "true"), &writer)),
        ("more findings than fit", review(&deployment("wiring", "app", &many))),
    ];
    let transcript = cases.map(|(title, review)| answers(&serve, title, &review));
    assert_snapshot("admission-deny-updates", &transcript.concat());
}

#[test]
fn updates_and_stamps() {
    let app = deployment("wiring", "app", &["db"]);
    let wired = app.annotated(SEARCH, "true").annotated(WIRED, "true");
    let db = managed_secret("wiring", "db").annotated(MATCH, "true").with(written_at(long_ago()));
    let stamped = db.annotated(STAMP, r#"{"changedAt":"2020-01-01T00:00:00Z","bound":"2020-01-01T00:00:00Z"}"#);
    let rewritten = stamped.with(written_at(long_ago() + HOUR));
    let cases = [
        ("a wired workload", update(&wired, &wired.annotated("team", "shop"))),
        ("a replace that drops our annotations", update(&wired, &app)),
        ("a new Secret", review(&db)),
        ("a new Secret with a copied stamp", review(&rewritten)),
        ("new data", update(&stamped, &rewritten.with(json!({"data": {"password": base64("second")}})))),
        ("new metadata", update(&stamped, &rewritten.annotated("team", "shop"))),
        ("no change", update(&stamped, &rewritten)),
        ("an update after a missed write", update(&rewritten, &rewritten.annotated("team", "shop"))),
    ];
    let transcript = cases.map(|(title, review)| answers(&ESTATE.serve, title, &review));
    assert_snapshot("admission-updates", &transcript.concat());
}

#[test]
fn namespace_labels_and_reviews_that_are_not_judged() {
    let faulty = |ns| deployment(ns, "app", &["db"]).annotated(RELOAD, "(");
    let probe = |ns| review(&deployment(ns, "probe", &[]).annotated("secretwire.dev/verify", "true"));
    let dry_run = json!({"request": {"dryRun": true}});
    let cases = [
        ("the namespace's labels say deny", review(&faulty("reload-all"))),
        ("the namespace's label is no mode", review(&faulty("selective"))),
        ("the namespace is out of scope", review(&faulty("kube-system"))),
        ("a probe", probe("wiring").with(dry_run.clone())),
        ("a probe out of scope", probe("kube-system").with(dry_run)),
        ("a deletion", review(&faulty("wiring")).with(json!({"request": {"operation": "DELETE"}}))),
        ("another kind", review(&object("v1", "ConfigMap", "wiring", "settings"))),
        ("no object", review(&faulty("wiring")).with(json!({"request": {"object": null}}))),
        ("an unreadable object", review(&faulty("wiring").with(json!({"spec": {"paused": "sometimes"}})))),
    ];
    let transcript = cases.map(|(title, review)| answers(&ESTATE.serve, title, &review));
    assert_snapshot("admission-other", &transcript.concat());
}
