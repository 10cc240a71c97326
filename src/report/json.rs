//! `-o json`

use serde::Serialize;
use serde_json::{Value, json};

use crate::model::assessment::Assessment;
use crate::model::findings::code::Severity;
use crate::model::findings::finding::Finding;
use crate::model::resource::kind::Kind;
use crate::model::text::steers_terminal;

#[derive(Serialize)]
pub struct Entry<'a> {
    code: &'a str,
    severity: Severity,
    kind: Kind,
    namespace: &'a str,
    name: &'a str,
    secret: &'a str,
    message: &'a str,
    fix: String,
    file: &'a str,
    line: usize,
}

impl<'a> Entry<'a> {
    pub fn of(finding: &'a Finding) -> Self {
        let Finding { subject, code, secret, message, fix, .. } = finding;
        Self {
            code: code.name(),
            severity: code.severity(),
            kind: subject.kind,
            namespace: &subject.namespace,
            name: &subject.name,
            secret: secret.as_deref().unwrap_or_default(),
            message,
            fix: fix.to_string(),
            file: "",
            line: 0,
        }
    }

    pub fn at(self, file: &'a str, line: usize) -> Self {
        Self { file, line, ..self }
    }
}

pub fn summary<'a>(assessment: &Assessment, findings: impl IntoIterator<Item = &'a Finding>) -> Value {
    let [errors, warnings, notes] = super::tally(findings);
    let mut summary = json!({
        "errors": errors, "warnings": warnings, "notes": notes,
        "patches": assessment.patches, "unchecked": assessment.unchecked,
    });
    json_patch::merge(&mut summary, &json!(assessment.counts));
    summary
}

pub fn print<'a>(findings: impl IntoIterator<Item = Entry<'a>>, summary: Value) -> serde_json::Result<()> {
    #[derive(Serialize)]
    struct Report<'a> {
        findings: Vec<Entry<'a>>,
        summary: Value,
    }
    emit(&Report { findings: findings.into_iter().collect(), summary })
}

/// JSON lets some characters that steer a terminal stand as they are, and they can be only in its strings.
pub fn emit(report: &impl Serialize) -> serde_json::Result<()> {
    let mut text = String::new();
    for c in serde_json::to_string_pretty(report)?.chars().chain(['\n']) {
        if c != '\n' && steers_terminal(c) { text += &format!("\\u{:04x}", u32::from(c)) } else { text.push(c) }
    }
    super::terminal::emit(&text);
    Ok(())
}
