//! `misplaced`: an annotation that does nothing where it stands.

use super::case::{Case, SecretSource, WiredWorkload};
use super::code::Code;
use super::finding::Finding;
use super::fix::Fix;
use crate::model::reloader::rules::{AnnotationMap, AnnotationMaps, WatchedType};
use crate::model::resource::annotations::{Annotation, Annotations};
use crate::model::resource::kind::Kind;

/// Where Reloader reads an annotation.
#[derive(Clone, Copy, PartialEq)]
enum ReadFrom {
    Secret,
    /// The metadata of a workload, or else its pod template.
    Workload,
    /// One of the two, by Reloader's version and by the workload's other annotations.
    ExcludeList(WatchedType),
    MetadataOf(Kind),
}

/// `None` for our own annotations.
fn read_from(annotation: Annotation) -> Option<ReadFrom> {
    match annotation {
        Annotation::Match | Annotation::Ignore => Some(ReadFrom::Secret),
        Annotation::SecretExclude => Some(ReadFrom::ExcludeList(WatchedType::Secret)),
        Annotation::ConfigMapExclude => Some(ReadFrom::ExcludeList(WatchedType::ConfigMap)),
        Annotation::ProviderExclude => Some(ReadFrom::ExcludeList(WatchedType::SecretProviderClass)),
        Annotation::PausePeriod | Annotation::PausedAt => Some(ReadFrom::MetadataOf(Kind::Deployment)),
        Annotation::RolloutStrategy => Some(ReadFrom::MetadataOf(Kind::Rollout)),
        _ if WatchedType::ALL.iter().any(|watched| watched.annotations().contains(&annotation)) => {
            Some(ReadFrom::Workload)
        }
        _ => None,
    }
}

fn belongs_on_workload(annotation: Annotation) -> bool {
    read_from(annotation).is_some_and(|place| place != ReadFrom::Secret)
}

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
    let kind = wired.workload.id.kind;
    for (annotation, _) in metadata.iter().chain(template.without(metadata).iter()) {
        // A chart often repeats the metadata's annotations on the pod template, and that loses nothing.
        let is_lost_on_template = template.has(annotation) && template.get(annotation) != metadata.get(annotation);
        match read_from(annotation) {
            Some(ReadFrom::Secret) => {
                let to = if annotation == Annotation::Ignore {
                    "to the Secret, or use secretwire.dev/ignore"
                } else {
                    "to the Secret"
                };
                findings.push(does_nothing(case, annotation, "on a workload", to));
            }
            Some(ReadFrom::MetadataOf(only)) if only != kind => {
                let key = case.key(annotation);
                let message = format!("{key} does nothing on a {kind}, as Reloader reads it only on a {only}");
                let fix = Fix::plain(format!("remove {key}"));
                findings.push(Finding::new(case.object.id(), Code::Misplaced, message, fix).at(annotation));
            }
            Some(ReadFrom::ExcludeList(watched)) => {
                let (place, heeded) = wired.maps().exclude_list_in(watched, case.cx.reloader_version());
                let (unread, words) = match place {
                    AnnotationMap::Metadata => (template, "on a pod template"),
                    AnnotationMap::Template => (metadata, "in the metadata"),
                };
                if unread.names(annotation).any(|name| !heeded.lists(annotation, name)) {
                    findings.push(does_nothing(case, annotation, words, &format!("to {}", place.path())));
                }
            }
            Some(ReadFrom::MetadataOf(_)) if is_lost_on_template => {
                findings.push(does_nothing(case, annotation, "on a pod template", "to metadata.annotations"));
            }
            _ => {}
        }
    }
    findings
}

fn on_secret(case: &Case, source: &SecretSource) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (annotation, _) in source.own.iter() {
        if belongs_on_workload(annotation) {
            findings.push(does_nothing(case, annotation, "on a Secret", "to the workload"));
        }
    }
    findings.extend(as_labels(case, &source.mislabelled));
    let Some((writer, target)) = case.writer() else { return findings };
    for (annotation, _) in writer.annotations.without(&source.own).iter() {
        let is_for_secret = read_from(annotation) == Some(ReadFrom::Secret) || annotation == Annotation::OptOut;
        if belongs_on_workload(annotation) {
            findings.push(does_nothing(case, annotation, "on an ExternalSecret", "to the workload"));
        } else if is_for_secret && !writer.computes_annotations {
            let key = case.key(annotation);
            let message = format!("with a template, ESO does not copy {key} to Secret {}", target.name);
            let to =
                writer.annotation_source().map_or(writer.annotations_path().to_owned(), |source| source.to_string());
            let fix = Fix::plain(format!("move {key} to {to}"));
            findings.push(Finding::new(&writer.id, Code::Misplaced, message, fix).at(annotation));
        }
    }
    findings
}

fn as_labels(case: &Case, labels: &Annotations) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (annotation, _) in labels.iter() {
        // A Reloader may well select Secrets by a label that is named after one of its annotations.
        let is_selected = case
            .cx
            .reloader
            .decode_options
            .in_namespace(case.cx.namespace)
            .secret_labels
            .contains(case.cx.key(annotation));
        if annotation != Annotation::Wired && !is_selected {
            findings.push(does_nothing(case, annotation, "as a label", "from labels to annotations"));
        }
    }
    findings
}

fn does_nothing(case: &Case, annotation: Annotation, place: &str, to: &str) -> Finding {
    let key = case.key(annotation);
    let message = format!("{key} does nothing {place}");
    Finding::new(case.object.id(), Code::Misplaced, message, Fix::plain(format!("move {key} {to}"))).at(annotation)
}
