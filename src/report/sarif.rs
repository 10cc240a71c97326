//! `-o sarif`: SARIF 2.1.0, for code scanning.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{Report, ReportedFinding, headline};
use crate::model::findings::code::Code;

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
    super::json::pretty(&json!({"version": "2.1.0", "runs": [run]}))
}

fn rule(code: Code) -> Value {
    json!({"id": code.name(), "defaultConfiguration": {"level": code.severity()}})
}

fn result(ReportedFinding { finding, location }: &ReportedFinding) -> Value {
    let locations: Vec<_> = location.iter().map(|location| place(&location.file, location.line)).collect();
    json!({
        "ruleId": finding.code.name(),
        "level": finding.code.severity(),
        "message": message(&format!("{}; {}", headline(finding), finding.fix)),
        "locations": locations,
    })
}

fn notifications(report: &Report) -> Vec<Value> {
    let mut notifications = Vec::new();
    for failure in &report.failures {
        let place = place(&failure.file, failure.line);
        notifications.push(json!({"level": "error", "message": message(&failure.message), "locations": [place]}));
    }
    for line in &report.unchecked {
        notifications.push(json!({"level": "note", "message": message(&format!("not checked: {line}"))}));
    }
    notifications
}

/// In SARIF, brackets make links and braces make placeholders.
fn message(text: &str) -> Value {
    let text = text.replace('\\', "\\\\").replace('[', "\\[").replace(']', "\\]").replace('{', "{{").replace('}', "}}");
    json!({"text": text})
}

fn place(file: &str, line: usize) -> Value {
    let mut uri = String::from(if file.starts_with('/') { "file://" } else { "" });
    for byte in file.bytes() {
        if byte.is_ascii_alphanumeric() || b"-._~/".contains(&byte) {
            uri.push(char::from(byte));
        } else {
            uri += &format!("%{byte:02X}");
        }
    }
    json!({"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": line.max(1)}}})
}
