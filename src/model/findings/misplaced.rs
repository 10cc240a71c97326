//! `misplaced`: an annotation that does nothing where it stands.

use super::case::{Case, SecretSource, WiredWorkload};
use super::code::Code;
use super::finding::Finding;
use super::fix::{Destination, Fix};
use crate::model::reloader::rules::{AnnotationMaps, Place, WatchedType};
use crate::model::resource::annotations::{Annotation, Annotations};

pub fn check(case: &Case) -> Vec<Finding> {
    match (&case.wired, &case.secret_source) {
        (Some(wired), _) if !wired.opts_out => on_workload(case, wired),
        (_, Some(source)) => {
            on_secret(case, source).into_iter().map(|found| found.about(&source.secret.name)).collect()
        }
        _ => Vec::new(),
    }
}

fn on_workload(case: &Case, wired: &WiredWorkload) -> Vec<Finding> {
    let AnnotationMaps { metadata, template } = wired.maps();
    let mut findings = as_labels(case, &wired.workload.mislabelled.without(metadata).without(template));
    for (annotation, to) in
        [(Annotation::Match, Destination::Secret), (Annotation::Ignore, Destination::SecretOrOurIgnore)]
    {
        if metadata.has(annotation) || template.has(annotation) {
            findings.push(does_nothing(case, annotation, "on a workload", to));
        }
    }
    for (annotation, _) in template.without(metadata).iter() {
        if annotation == Annotation::SecretExclude {
            findings.push(does_nothing(
                case,
                annotation,
                "on a pod template",
                Destination::Path(Place::Metadata.path()),
            ));
        }
    }
    findings
}

fn on_secret(case: &Case, source: &SecretSource) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (annotation, _) in source.own.iter() {
        if WatchedType::Secret.annotations().contains(&annotation) {
            findings.push(does_nothing(case, annotation, "on a Secret", Destination::Workload));
        }
    }
    findings.extend(as_labels(case, &source.mislabelled));
    if let Some((writer, target)) = case.writer()
        && !writer.computes_annotations
    {
        for annotation in [Annotation::Match, Annotation::Ignore, Annotation::OptOut] {
            if writer.annotations.has(annotation) && !source.own.has(annotation) {
                let key = case.key(annotation);
                let message = format!("with a template, ESO does not copy {key} to Secret {}", target.name);
                let fix = Fix::Move { key, to: Destination::Path(writer.annotations_path()) };
                findings.push(Finding::new(&writer.id, Code::Misplaced, message, fix).at(annotation));
            }
        }
    }
    findings
}

fn as_labels(case: &Case, labels: &Annotations) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (annotation, _) in labels.iter() {
        // A Reloader may well select Secrets by a label that is named after one of its annotations.
        let is_selected = case.cx.reloader.decode_options.secret_labels.contains(case.cx.key(annotation));
        if annotation != Annotation::Wired && !is_selected {
            findings.push(does_nothing(case, annotation, "as a label", Destination::FromLabelsToAnnotations));
        }
    }
    findings
}

fn does_nothing(case: &Case, annotation: Annotation, place: &str, to: Destination) -> Finding {
    let key = case.key(annotation);
    let message = format!("{key} does nothing {place}");
    Finding::new(case.object.id(), Code::Misplaced, message, Fix::Move { key, to }).at(annotation)
}
