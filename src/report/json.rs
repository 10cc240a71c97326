//! `-o json`

use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use super::clusters::ClusterReport;
use super::wait::in_context;
use super::{Details, Origin, Report, ReportedAcceptance};
use crate::model::findings::code::Severity;
use crate::model::findings::finding::Finding;
use crate::model::findings::fix::Fix;
use crate::model::resource::kind::Kind;
use crate::model::staleness::stamp::whole_second;
use crate::model::text::steers_terminal;
use crate::yaml::location::Location;

#[derive(Serialize)]
struct Document<'a> {
    findings: Vec<JsonFinding<'a>>,
    summary: Value,
}

/// A field that does not apply is empty, or zero.
#[derive(Serialize)]
struct JsonFinding<'a> {
    code: &'a str,
    severity: Severity,
    kind: Kind,
    namespace: &'a str,
    name: &'a str,
    secret: &'a str,
    message: &'a str,
    #[serde(flatten)]
    fix: &'a Fix,
    file: &'a str,
    line: usize,
    pods: &'a [Arc<str>],
    keys: &'a [Box<str>],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    rendered_by: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    expires_at: Option<Timestamp>,
}

pub(super) fn render(report: &Report) -> String {
    match &report.details {
        Details::Clusters(clusters) => pretty(&combined(report, clusters)),
        _ => pretty(&document(report)),
    }
}

fn document(report: &Report) -> Document<'_> {
    let findings = report.findings.iter().map(|each| finding(&each.finding, each.location.as_ref())).collect();
    Document { findings, summary: summary(report) }
}

/// The same shape as for one cluster. Counts are added up, lists are joined, and each item names its context.
fn combined(whole: &Report, clusters: &[ClusterReport]) -> Value {
    let (mut all, mut described) = (json!(document(whole)), Vec::new());
    for ClusterReport { context, report } in clusters {
        let Ok(report) = report else {
            described.push(json!({"context": context, "error": report.as_ref().err()}));
            continue;
        };
        let mut one = json!(document(report));
        let mut take = |field| one["summary"].as_object_mut().and_then(|summary| summary.remove(field));
        all["summary"]["generated_at"] = take("generated_at").unwrap_or_default();
        described.push(json!({"context": context, "cluster": take("cluster"), "scope": take("scope")}));
        add(&mut all, one, context);
    }
    all["summary"]["clusters"] = described.into();
    all
}

fn add(sum: &mut Value, more: Value, context: &str) {
    match more {
        Value::Number(number) => *sum = (sum.as_u64().unwrap_or(0) + number.as_u64().unwrap_or(0)).into(),
        Value::Object(fields) => fields.into_iter().for_each(|(name, value)| add(&mut sum[name], value, context)),
        Value::Array(items) => {
            let named = items.into_iter().map(|mut item| match &item {
                Value::String(text) => in_context(context, text).into(),
                _ => {
                    item["context"] = context.into();
                    item
                }
            });
            *sum = sum.as_array_mut().map(std::mem::take).unwrap_or_default().into_iter().chain(named).collect();
        }
        other => *sum = other,
    }
}

#[derive(Serialize)]
struct JsonAcceptance<'a> {
    #[serde(flatten)]
    finding: JsonFinding<'a>,
    reason: &'a str,
    until: Option<Timestamp>,
}

fn acceptance(ReportedAcceptance { accepted, file, line }: &ReportedAcceptance) -> JsonAcceptance<'_> {
    let finding = JsonFinding { file, line: *line, ..finding(&accepted.finding, None) };
    JsonAcceptance { finding, reason: &accepted.reason, until: accepted.until }
}

fn finding<'a>(finding: &'a Finding, location: Option<&'a Location>) -> JsonFinding<'a> {
    JsonFinding {
        code: finding.code.name(),
        severity: finding.severity(),
        kind: finding.subject.kind,
        namespace: &finding.subject.namespace,
        name: &finding.subject.name,
        secret: finding.secret.as_deref().unwrap_or_default(),
        message: &finding.message,
        fix: &finding.fix,
        file: location.map_or("", |location| &location.file),
        line: location.map_or(0, |location| location.line),
        pods: &finding.pods,
        keys: &finding.keys,
        expires_at: finding.expires_at,
        rendered_by: location.map_or(&[], |location| &location.rendered_by),
    }
}

fn summary(report: &Report) -> Value {
    let mut summary = json!({
        "errors": report.count_of(Severity::Error),
        "warnings": report.count_of(Severity::Warning),
        "notes": report.count_of(Severity::Note),
        "patches": report.patches,
        "unchecked": report.unchecked,
        "draining": report.draining,
        "accepted": report.accepted.iter().map(acceptance).collect::<Vec<_>>(),
    });
    if let Some(Origin { generated_at, cluster, scope, .. }) = &report.origin {
        let generated_at = whole_second(*generated_at);
        json_patch::merge(&mut summary, &json!({"generated_at": generated_at, "cluster": cluster, "scope": scope}));
    }
    let details = match &report.details {
        Details::Audit(audit) => json!({"restarts": audit.impact}),
        Details::Rotate(rotation) => {
            let mut details = rotation.ending.as_ref().map_or(json!({}), |verdict| json!(verdict));
            details["steps"] = json!(rotation.steps());
            details
        }
        Details::Restart(_) | Details::Clusters(_) => json!({}),
        Details::Explain(explain) => json!({"secrets": explain.secrets}),
        Details::Check(check) => json!({
            "files": check.files,
            "objects": check.objects,
            "skipped": check.skipped,
            "failures": report.failures,
            "undefined_secrets": check.undefined_secrets,
            "fixed": check.fixed,
            "not_fixed": check.not_fixed,
            "diff": check.diff,
            "unchecked_groups": check.unchecked_groups,
            "consumers_judged": report.counts.total(),
            "managed_secrets": check.managed_secrets,
            "secrets_without_consumer": check.without_consumer().count(),
        }),
        Details::Inventory(inventory) => {
            let describe = |Origin { context, cluster, scope, .. }: &Origin| json!({"context": context, "cluster": cluster, "scope": scope});
            let clusters = Vec::from_iter(inventory.origins.iter().map(describe));
            json!({"inventory": inventory.rows, "clusters": clusters, "generated_at": whole_second(inventory.now)})
        }
        Details::Wait(wait) => json!(wait),
        Details::Unwire(unwire) => json!(unwire),
        Details::Verify(verify) => json!(verify),
    };
    json_patch::merge(&mut summary, &json!(report.counts));
    json_patch::merge(&mut summary, &details);
    summary
}

/// JSON lets some characters that steer a terminal stand as they are. They can be only in its strings, and are escaped.
pub(super) fn pretty(document: &impl Serialize) -> String {
    let json = serde_json::to_string_pretty(document).expect("the keys of a report are strings");
    let mut text = String::with_capacity(json.len() + 1);
    for c in json.chars() {
        if c != '\n' && steers_terminal(c) {
            text += &format!("\\u{:04x}", u32::from(c));
        } else {
            text.push(c);
        }
    }
    text + "\n"
}
