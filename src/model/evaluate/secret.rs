//! Findings about the wiring of a Secret, and of the ExternalSecret that writes it.

use super::{mislabelled, quote};
use crate::model::external_secret::ExternalSecret;
use crate::model::finding::{Code, Finding};
use crate::model::marks::{Mark, Marks, looks_true};
use crate::model::object::Id;
use crate::model::policy::Context;
use crate::model::reloader::{Maps, Trigger};
use crate::model::secret::{Secret, Sources};
use crate::model::wiring::{self, Plan};
use crate::model::workload::Workload;

/// Its subject is the first ExternalSecret that writes the Secret, else the Secret.
pub fn missing_match<'a>(
    sources: &Sources,
    consumers: impl IntoIterator<Item = &'a Workload>,
    cx: &Context,
) -> Option<Finding> {
    let will_be_wired = match &sources.secret {
        Some(secret) => matches!(wiring::plan_secret(secret, sources, cx), Some(Plan::Wire { .. })),
        None => cx.inject,
    };
    if will_be_wired || !cx.rotates(sources) || sources.marks().is_set(Mark::Match) || sources.has_unknown_marks() {
        return None;
    }
    let dependent = consumers.into_iter().find(|workload| depends_on_match(workload, sources, cx))?;
    let (subject, path) = match sources.writers.first() {
        Some(writer) => (&writer.id, writer.annotations_path()),
        None => (&sources.secret.as_ref()?.id, "metadata.annotations"),
    };
    let (name, key) = (&sources.name, cx.key(Mark::Match));
    let message = format!("Secret {name} lacks match, which {} {} depends on", dependent.id.kind, dependent.id.name);
    let fix = match sources.writers.first() {
        Some(_) if path != "metadata.annotations" => format!("add {key}: \"true\" to {path}"),
        _ => format!("annotate {} {} with {key}: \"true\"", subject.kind, subject.name),
    };
    Some(Finding::new(subject, Code::MissingMatch, message, fix).about(name))
}

/// Whether the workload is paired through `match`, or will be once it has the `search` that it lacks.
pub fn depends_on_match(workload: &Workload, sources: &Sources, cx: &Context) -> bool {
    let trigger = cx.trigger(workload, sources);
    if !trigger.referenced || workload.excludes(&sources.name) || workload.opts_out() || workload.deleting {
        return false;
    }
    let maps = Maps { metadata: &workload.marks, template: &workload.template };
    cx.policy.covers(workload)
        && maps.rule(Trigger { has_match: false, ..trigger }).is_none()
        && (maps.rule(trigger).is_some() || wiring::obstacle(workload).is_none())
}

pub fn secret_findings(secret: &Secret, sources: &Sources, cx: &Context) -> Vec<Finding> {
    if secret.deleting || secret.marks.flag(Mark::OptOut) == Some(true) {
        return Vec::new();
    }
    let mut marks = wiring::after(&secret.marks, wiring::plan_secret(secret, sources, cx).as_ref());
    let mut labels = secret.mislabelled.clone();
    let annotated = marks.clone();
    // What ESO copied is reported on the ExternalSecret, where it can be fixed.
    for writer in &sources.writers {
        writer.copied.iter().for_each(|(mark, _)| marks.put(mark, None));
        writer.mislabelled.iter().for_each(|(mark, _)| labels.put(mark, None));
    }
    let mut findings = mark_findings(&secret.id, &marks, cx);
    findings.extend(mislabelled(&secret.id, &labels, &[&annotated], cx));
    findings.into_iter().map(|finding| finding.about(&sources.name)).collect()
}

pub fn external_secret_findings(writer: &ExternalSecret, cx: &Context) -> Vec<Finding> {
    let Some(target) = &writer.target else { return Vec::new() };
    if writer.deleting || writer.copied.flag(Mark::OptOut) == Some(true) || !cx.policy.producers.covers_eso() {
        return Vec::new();
    }
    let mut marks = writer.copied.clone();
    if cx.inject && !marks.has(Mark::Match) && writer.marks.get(Mark::Match).is_none_or(looks_true) {
        marks.put(Mark::Match, Some("true"));
    }
    let mut findings = mark_findings(&writer.id, &marks, cx);
    findings.extend(mislabelled(&writer.id, &writer.mislabelled, &[&marks], cx));
    for mark in [Mark::Match, Mark::Ignore, Mark::OptOut] {
        if writer.marks.has(mark) && !marks.has(mark) && !writer.computes_annotations {
            let key = cx.key(mark);
            let message = format!("with a template, ESO does not copy {key} to Secret {target}");
            let fix = format!("move {key} to {}", writer.annotations_path());
            findings.push(Finding::new(&writer.id, Code::Misplaced, message, fix).at(mark));
        }
    }
    findings.into_iter().map(|finding| finding.about(target)).collect()
}

/// Faults in annotations that are on a Secret, or are bound for one.
fn mark_findings(subject: &Id, marks: &Marks, cx: &Context) -> Vec<Finding> {
    let check = |(mark, value): (Mark, &str)| {
        let key = cx.key(mark);
        match mark {
            Mark::Match | Mark::Ignore if value != "true" && looks_true(value) => {
                let value = quote(value);
                let message = format!("Reloader reads {key}: {value} as false");
                Some(Finding::new(subject, Code::BadValue, message, format!("change {key} from {value} to \"true\"")))
            }
            Mark::Search | Mark::Auto | Mark::SecretAuto | Mark::SecretReload => {
                let message = format!("{key} does nothing on a Secret");
                Some(Finding::new(subject, Code::Misplaced, message, format!("move {key} to the workload")))
            }
            _ => None,
        }
    };
    marks.iter().filter_map(|entry| Some(check(entry)?.at(entry.0))).collect()
}
