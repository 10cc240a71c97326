//! `bad-value`: an annotation that is meant to be on, with a value that Reloader reads as false, or one of ours
//! with a value that we cannot read.

use super::case::{Case, SecretSource, WiredWorkload};
use super::code::Code;
use super::finding::Finding;
use super::fix::Fix;
use crate::model::pairing::{Gap, Pairing, misread_value};
use crate::model::reloader::rules::WatchedType;
use crate::model::resource::annotations::{Annotation, looks_true};
use crate::model::resource::id::Id;
use crate::model::text::quote;

pub fn check(case: &Case) -> Vec<Finding> {
    let mut findings = match (&case.wired, &case.secret_source) {
        (Some(wired), _) => on_workload(case, wired),
        (_, Some(source)) => on_secret(case, source),
        _ => Vec::new(),
    };
    for (annotation, cause) in case.pod_group.iter().flat_map(|group| group.restart_options().faults) {
        let key = case.key(annotation);
        let message = format!("secretwire cannot read {key}: {cause}");
        let fix = Fix::plain(format!("correct the value of {key}"));
        findings.push(Finding::new(case.object.id(), Code::BadValue, message, fix).at(annotation));
    }
    findings
}

/// There is one for each Secret that the value leaves unpaired, or else one for the workload as a whole.
fn on_workload(case: &Case, wired: &WiredWorkload) -> Vec<Finding> {
    let misread = |annotation, watched| {
        let (_, annotations) = wired.maps().read_for(watched);
        finding(case, &wired.workload.id, annotation, annotations.get(annotation).unwrap_or_default())
    };
    let mut findings = Vec::new();
    for (secret, pairing) in &wired.pairings {
        if let Pairing::Unpaired(Gap::MisreadOnWorkload(annotation)) = *pairing {
            findings.push(misread(annotation, WatchedType::Secret).about(&secret.name));
        }
    }
    if findings.is_empty() && !wired.opts_out {
        let version = case.cx.reloader_version();
        let for_type =
            |watched| misread_value(wired.maps(), watched, version).map(|annotation| misread(annotation, watched));
        findings.extend(WatchedType::ALL.into_iter().find_map(for_type));
    }
    findings
}

fn on_secret(case: &Case, source: &SecretSource) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (annotation, value) in source.own.iter() {
        if matches!(annotation, Annotation::Match | Annotation::Ignore) && value != "true" && looks_true(value) {
            findings.push(finding(case, source.id, annotation, value).about(&source.secret.name));
        }
    }
    findings
}

fn finding(case: &Case, subject: &Id, annotation: Annotation, value: &str) -> Finding {
    let key = case.key(annotation);
    let message = format!("Reloader reads {key}: {} as false", quote(value));
    let fix = Fix::plain(format!("change {key} from {} to \"true\"", quote(value)));
    Finding::new(subject, Code::BadValue, message, fix).at(annotation)
}
