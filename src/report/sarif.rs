//! `-o sarif`: SARIF 2.1.0, for code scanning.

mod rules;

use std::collections::BTreeSet;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::{Details, Report, ReportedFinding};
use crate::model::findings::code::Code;

const SCHEMA: &str = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";

pub(super) fn render(report: &Report) -> String {
    let codes: BTreeSet<_> = report.findings().map(|finding| finding.code).collect();
    let rules: Vec<_> = codes.into_iter().map(rule).collect();
    let results: Vec<_> = report.findings.iter().map(result).collect();
    let run = json!({
        "tool": {"driver": {"name": "secretwire", "version": env!("CARGO_PKG_VERSION"), "rules": rules}},
        "invocations": [{
            "executionSuccessful": report.failures.is_empty(),
            "toolExecutionNotifications": notifications(report),
        }],
        "results": results,
    });
    super::json::pretty(&json!({"$schema": SCHEMA, "version": "2.1.0", "runs": [run]}))
}

fn rule(code: Code) -> Value {
    let rules::Description { summary, details, help } = rules::describe(code);
    json!({
        "id": code.name(),
        "name": code.event_reason(),
        "shortDescription": {"text": summary},
        "fullDescription": {"text": details},
        "help": {"text": help, "markdown": help},
        "defaultConfiguration": {"level": code.severity()},
    })
}

fn result(reported: &ReportedFinding) -> Value {
    let ReportedFinding { finding, location } = reported;
    let locations: Vec<_> = location.iter().map(|location| place(&location.file, location.line)).collect();
    json!({
        "ruleId": finding.code.name(),
        "level": finding.severity(),
        "message": message(&reported.sentence()),
        "locations": locations,
    })
}

fn notifications(report: &Report) -> Vec<Value> {
    let mut notifications = Vec::new();
    for failure in &report.failures {
        let place = place(&failure.file, failure.line);
        notifications.push(json!({"level": "error", "message": message(&failure.message), "locations": [place]}));
    }
    // These are no results, since GitHub raises an alert even for one that is marked as suppressed.
    for accepted in &report.accepted {
        let (text, place) = (format!("accepted: {}", accepted.sentence()), place(&accepted.file, accepted.line));
        notifications.push(json!({"level": "note", "message": message(&text), "locations": [place]}));
    }
    if let Details::Check(check) = &report.details {
        for group in &check.unchecked_groups {
            let text = format!("not checked: {}\n{}", group.headline(), check.summed_up(&group.items).join("\n"));
            let places: BTreeSet<_> = group.items.iter().map(|item| (&item.file, item.line.max(1))).collect();
            let locations: Vec<_> = places.into_iter().map(|(file, line)| place(file, line)).collect();
            notifications.push(json!({"level": "note", "message": message(&text), "locations": locations}));
        }
        notifications.push(json!({"level": "note", "message": message(&check.scope(report))}));
    }
    notifications
}

/// In SARIF, brackets make links and braces make placeholders.
fn message(text: &str) -> Value {
    let text = text.replace('\\', "\\\\").replace('[', "\\[").replace(']', "\\]").replace('{', "{{").replace('}', "}}");
    json!({"text": text})
}

fn place(file: &str, line: usize) -> Value {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~').remove(b'/');
    let uri = format!("{}{}", if file.starts_with('/') { "file://" } else { "" }, utf8_percent_encode(file, ESCAPED));
    json!({"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": line.max(1)}}})
}
