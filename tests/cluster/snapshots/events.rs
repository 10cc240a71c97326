//! The Events that `serve` records for findings.

use super::estate::ESTATE;
use super::transcript::assert_snapshot;
use crate::harness::*;

/// Waits until every finding has its Event. Staleness is reported some seconds after the change.
pub fn recorded() -> Vec<Value> {
    let summary = ESTATE.cluster.run("audit -A -o json").json()["summary"].take();
    let stale = summary["stale"].as_f64().unwrap() + summary["possibly_stale"].as_f64().unwrap();
    let mut events = Vec::new();
    eventually("an Event for each finding", || {
        events = ESTATE.cluster.list("/api/v1/events?fieldSelector=source=secretwire");
        ESTATE.serve.metric("stale_workloads") == stale && events.len() as f64 >= ESTATE.serve.metric("findings{")
    });
    events
}

/// An Event's name is a digest of its subject's UID, its reason, and either the Secret's name or the fix. A release
/// that names one differently records it a second time. This finds the third part by trying each.
fn named_after(event: &Value, secrets: &[&str]) -> String {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let (uid, reason, message) =
        (text(&event["involvedObject"]["uid"]), text(&event["reason"]), text(&event["message"]));
    let gives_the_name = |part: &str| {
        let digest = ring::digest::digest(&ring::digest::SHA256, format!("{uid}\n{reason}\n{part}").as_bytes());
        let hex: String = digest.as_ref()[..12].iter().map(|byte| format!("{byte:02x}")).collect();
        event["metadata"]["name"] == format!("secretwire.{hex}")
    };
    if gives_the_name(message.rsplit("; ").next().unwrap()) {
        return "the fix".to_owned();
    }
    let secret = secrets.iter().find(|name| gives_the_name(name));
    format!("Secret {}", secret.unwrap_or_else(|| panic!("this Event is named in a new way: {event}")))
}

#[test]
fn each_finding_has_its_reason_message_and_name() {
    let report = ESTATE.cluster.run("audit -A -o json").json();
    let secrets: Vec<_> = report["findings"].as_array().unwrap().iter().filter_map(|f| f["secret"].as_str()).collect();
    let describe = |event: &Value| {
        let fields = ["apiVersion", "kind", "namespace", "name"];
        let subject = fields.map(|field| event["involvedObject"][field].as_str().unwrap()).join(" ");
        let [kind, reason, message] = ["type", "reason", "message"].map(|field| event[field].as_str().unwrap());
        format!("{subject}: {kind} {reason}, named after {}\n  {message}\n", named_after(event, &secrets))
    };
    let mut lines: Vec<_> = recorded().iter().map(describe).collect();
    lines.sort();
    assert_snapshot("events", &lines.concat());
}
