//! A namespace's findings, as the standard report objects that Policy Reporter reads.
//!
//! The same findings always make the same objects, with no time in them, so that replicas agree and settle.

use serde_json::{Value, json};

use super::ObjectState;
use crate::model::findings::acceptance::Accepted;
use crate::model::findings::code::Severity;
use crate::model::findings::finding::Finding;
use crate::model::resource::id::Id;
use crate::model::text::{printable, shorten, some_of};

/// A third of what etcd takes by default.
const REPORT_BYTES: usize = 512 << 10;
const TEXT_BYTES: usize = 1024;

/// The `results` and `summary` of each report. There is none for a namespace with no findings.
pub fn bodies<'a>(states: impl IntoIterator<Item = (&'a Id, &'a ObjectState)>) -> Vec<Value> {
    let mut pages = Vec::<Vec<Value>>::new();
    let mut room = 0;
    for (_, state) in states {
        let findings = state.evaluation.findings.iter().map(|finding| result(finding, &state.uid));
        for result in findings.chain(state.evaluation.accepted.iter().map(|accepted| skipped(accepted, &state.uid))) {
            let size = result.to_string().len() + 1;
            if size > room {
                pages.push(Vec::new());
                room = REPORT_BYTES;
            }
            room = room.saturating_sub(size);
            if let Some(page) = pages.last_mut() {
                page.push(result);
            }
        }
    }
    pages.into_iter().map(|results| json!({"summary": summary(&results), "results": results})).collect()
}

/// The name of the report at this place among its namespace's.
pub fn name(place: usize) -> String {
    if place == 0 { "secretwire".to_owned() } else { format!("secretwire-{}", place + 1) }
}

fn summary(results: &[Value]) -> Value {
    let count = |outcome: &str| results.iter().filter(|result| result["result"] == outcome).count();
    ["pass", "fail", "warn", "error", "skip"].into_iter().map(|outcome| (outcome, count(outcome))).collect()
}

fn text(text: &str) -> String {
    shorten(&printable(text), TEXT_BYTES)
}

fn result(finding: &Finding, uid: &str) -> Value {
    let (outcome, severity) = match finding.severity() {
        Severity::Error => ("fail", "high"),
        Severity::Warning => ("warn", "medium"),
        Severity::Note => ("warn", "info"),
    };
    let properties = [
        ("secret", finding.secret.as_deref().unwrap_or_default().to_owned()),
        ("fix", finding.fix.to_string()),
        ("pods", some_of(&finding.pods)),
        ("keys", some_of(&finding.keys)),
    ];
    let properties = properties.into_iter().filter(|(_, value)| !value.is_empty());
    let Id { kind, namespace, name } = &finding.subject;
    json!({
        "source": "secretwire",
        "category": "Secret rotation",
        "policy": finding.code.name(),
        "rule": text(finding.secret.as_deref().unwrap_or(finding.code.name())),
        "result": outcome,
        "severity": severity,
        "scored": true,
        "message": text(&finding.message),
        "resources": [{
            "apiVersion": text(&kind.api_version()), "kind": text(kind.name()),
            "namespace": namespace, "name": text(name), "uid": text(uid),
        }],
        "properties": properties.map(|(key, value)| (key, text(&value))).collect::<Value>(),
    })
}

fn skipped(Accepted { finding, reason, until }: &Accepted, uid: &str) -> Value {
    let mut result = result(finding, uid);
    let acceptance = json!({"result": "skip", "properties": {"accept-reason": text(reason), "accept-until": until}});
    json_patch::merge(&mut result, &acceptance);
    result
}
