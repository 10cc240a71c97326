//! `-o sarif`: SARIF 2.1.0, for code scanning.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::check::Remark;
use crate::check::locate::Located;

pub fn print(located: &[Located], failures: &[Remark], unchecked: &BTreeSet<String>) -> serde_json::Result<()> {
    let codes: BTreeSet<_> = located.iter().map(|each| each.finding.code).collect();
    let rules = codes.iter().map(|code| json!({"id": code.name(), "defaultConfiguration": {"level": code.severity()}}));
    let results = located.iter().map(|Located { finding, file, line, .. }| {
        json!({
            "ruleId": finding.code.name(),
            "level": finding.code.severity(),
            "message": message(&format!("{}; {}", super::headline(finding), finding.fix)),
            "locations": [location(file, *line)],
        })
    });
    let failed = failures
        .iter()
        .map(|f| json!({"level": "error", "message": message(&f.message), "locations": [location(&f.file, f.line)]}));
    let notifications = failed.chain(
        unchecked.iter().map(|line| json!({"level": "note", "message": message(&format!("not checked: {line}"))})),
    );
    let run = json!({
        "tool": {"driver": {"name": "secretwire", "version": env!("CARGO_PKG_VERSION"), "rules": Value::from_iter(rules)}},
        "invocations": [{"executionSuccessful": failures.is_empty(), "toolExecutionNotifications": Value::from_iter(notifications)}],
        "results": Value::from_iter(results),
    });
    super::json::emit(&json!({"version": "2.1.0", "runs": [run]}))
}

/// In SARIF, brackets make links and braces make placeholders.
fn message(text: &str) -> Value {
    let text = text.replace('\\', "\\\\").replace('[', "\\[").replace(']', "\\]").replace('{', "{{").replace('}', "}}");
    json!({"text": text})
}

fn location(file: &str, line: usize) -> Value {
    let encode = |byte: u8| {
        if byte.is_ascii_alphanumeric() || b"-._~/".contains(&byte) {
            char::from(byte).to_string()
        } else {
            format!("%{byte:02X}")
        }
    };
    let uri = format!(
        "{}{}",
        if file.starts_with('/') { "file://" } else { "" },
        file.bytes().map(encode).collect::<String>()
    );
    json!({"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": line.max(1)}}})
}
