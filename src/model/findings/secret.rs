//! Findings about the wiring of a Secret, and of the ExternalSecret that writes it.

use crate::model::findings::finding::{Code, Finding};
use crate::model::findings::mislabelled;
use crate::model::policy::Context;
use crate::model::reloader::{AnnotationMaps, Trigger};
use crate::model::resource::annotations::{Annotation, Annotations, looks_true};
use crate::model::resource::external_secret::ExternalSecret;
use crate::model::resource::id::Id;
use crate::model::resource::secret::{Secret, SecretWithWriters};
use crate::model::resource::workload::Workload;
use crate::model::text::quote;
use crate::model::wiring::{self, Plan};

/// Its subject is the first ExternalSecret that writes the Secret, else the Secret.
pub fn missing_match<'a>(
    sources: &SecretWithWriters,
    consumers: impl IntoIterator<Item = &'a Workload>,
    cx: &Context,
) -> Option<Finding> {
    let will_be_wired = match &sources.secret {
        Some(secret) => matches!(wiring::plan_secret(secret, sources, cx), Some(Plan::Wire { .. })),
        None => cx.inject,
    };
    if will_be_wired
        || !cx.rotates(sources)
        || sources.annotations().is_set(Annotation::Match)
        || sources.has_unknown_annotations()
    {
        return None;
    }
    let dependent = consumers.into_iter().find(|workload| depends_on_match(workload, sources, cx))?;
    let (subject, path) = match sources.writers.first() {
        Some(writer) => (&writer.id, writer.annotations_path()),
        None => (&sources.secret.as_ref()?.id, "metadata.annotations"),
    };
    let (name, key) = (&sources.name, cx.key(Annotation::Match));
    let message = format!("Secret {name} lacks match, which {} {} depends on", dependent.id.kind, dependent.id.name);
    let fix = match sources.writers.first() {
        Some(_) if path != "metadata.annotations" => format!("add {key}: \"true\" to {path}"),
        _ => format!("annotate {} {} with {key}: \"true\"", subject.kind, subject.name),
    };
    Some(Finding::new(subject, Code::MissingMatch, message, fix).about(name))
}

/// Whether the workload is paired through `match`, or will be once it has the `search` that it lacks.
pub fn depends_on_match(workload: &Workload, sources: &SecretWithWriters, cx: &Context) -> bool {
    let trigger = cx.trigger(workload, sources);
    if !trigger.referenced || workload.excludes(&sources.name) || workload.opts_out() || workload.deleting {
        return false;
    }
    let maps = AnnotationMaps { metadata: &workload.annotations, template: &workload.template_annotations };
    cx.policy.covers(workload)
        && maps.rule(Trigger { has_match: false, ..trigger }).is_none()
        && (maps.rule(trigger).is_some() || wiring::obstacle(workload).is_none())
}

pub fn secret_findings(secret: &Secret, sources: &SecretWithWriters, cx: &Context) -> Vec<Finding> {
    if secret.deleting || secret.annotations.flag(Annotation::OptOut) == Some(true) {
        return Vec::new();
    }
    let mut annotations = wiring::after(&secret.annotations, wiring::plan_secret(secret, sources, cx).as_ref());
    let mut labels = secret.mislabelled.clone();
    let annotated = annotations.clone();
    // What ESO copied is reported on the ExternalSecret, where it can be fixed.
    for writer in &sources.writers {
        writer.copied.iter().for_each(|(annotation, _)| annotations.put(annotation, None));
        writer.mislabelled.iter().for_each(|(annotation, _)| labels.put(annotation, None));
    }
    let mut findings = mark_findings(&secret.id, &annotations, cx);
    findings.extend(mislabelled(&secret.id, &labels, &[&annotated], cx));
    findings.into_iter().map(|finding| finding.about(&sources.name)).collect()
}

pub fn external_secret_findings(writer: &ExternalSecret, cx: &Context) -> Vec<Finding> {
    let Some(target) = &writer.target else { return Vec::new() };
    if writer.deleting || writer.copied.flag(Annotation::OptOut) == Some(true) || !cx.policy.producers.covers_eso() {
        return Vec::new();
    }
    let mut annotations = writer.copied.clone();
    if cx.inject
        && !annotations.has(Annotation::Match)
        && writer.annotations.get(Annotation::Match).is_none_or(looks_true)
    {
        annotations.put(Annotation::Match, Some("true"));
    }
    let mut findings = mark_findings(&writer.id, &annotations, cx);
    findings.extend(mislabelled(&writer.id, &writer.mislabelled, &[&annotations], cx));
    for annotation in [Annotation::Match, Annotation::Ignore, Annotation::OptOut] {
        if writer.annotations.has(annotation) && !annotations.has(annotation) && !writer.computes_annotations {
            let key = cx.key(annotation);
            let message = format!("with a template, ESO does not copy {key} to Secret {target}");
            let fix = format!("move {key} to {}", writer.annotations_path());
            findings.push(Finding::new(&writer.id, Code::Misplaced, message, fix).at(annotation));
        }
    }
    findings.into_iter().map(|finding| finding.about(target)).collect()
}

/// Faults in annotations that are on a Secret, or are bound for one.
fn mark_findings(subject: &Id, annotations: &Annotations, cx: &Context) -> Vec<Finding> {
    let check = |(annotation, value): (Annotation, &str)| {
        let key = cx.key(annotation);
        match annotation {
            Annotation::Match | Annotation::Ignore if value != "true" && looks_true(value) => {
                let value = quote(value);
                let message = format!("Reloader reads {key}: {value} as false");
                Some(Finding::new(subject, Code::BadValue, message, format!("change {key} from {value} to \"true\"")))
            }
            Annotation::Search | Annotation::Auto | Annotation::SecretAuto | Annotation::SecretReload => {
                let message = format!("{key} does nothing on a Secret");
                Some(Finding::new(subject, Code::Misplaced, message, format!("move {key} to the workload")))
            }
            _ => None,
        }
    };
    annotations.iter().filter_map(|entry| Some(check(entry)?.at(entry.0))).collect()
}
