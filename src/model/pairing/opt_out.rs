//! The annotations by which a workload or a Secret asks for no restarts.

use crate::model::resource::annotations::{Annotation, Annotations};
use crate::model::resource::workload::Workload;

/// Who opts out, and by which annotation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum OptOut {
    Workload(Annotation),
    PodTemplate(Annotation),
    Secret(Annotation),
}

/// We never wire such a workload. Reloader may restart it all the same, by another of its annotations.
pub fn workload_opt_out(workload: &Workload) -> Option<OptOut> {
    let on_metadata = workload.annotations.all_views().find_map(refusal).map(OptOut::Workload);
    on_metadata.or_else(|| workload.template_annotations.all_views().find_map(refusal).map(OptOut::PodTemplate))
}

fn refusal(annotations: &Annotations) -> Option<Annotation> {
    if annotations.is_ignored() {
        return Some(Annotation::OptOut);
    }
    let switches = [Annotation::Search, Annotation::Auto, Annotation::SecretAuto];
    switches.into_iter().find(|&switch| annotations.flag(switch) == Some(false))
}

/// An exclude list says what its author wants, whether or not this Reloader reads it where it stands.
pub fn excluded_by(workload: &Workload, secret: &str) -> Option<OptOut> {
    let list = Annotation::SecretExclude;
    if workload.annotations.lists(list, secret) {
        Some(OptOut::Workload(list))
    } else {
        workload.template_annotations.lists(list, secret).then_some(OptOut::PodTemplate(list))
    }
}

/// The program rereads its files, and has this Secret only as files that the kubelet keeps up to date.
pub fn rereads_files(workload: &Workload, secret: &str) -> Option<OptOut> {
    if !workload.reloads_files() || !workload.reference(secret)?.only_refreshed_files {
        None
    } else if workload.annotations.reloads_files() {
        Some(OptOut::Workload(Annotation::ReloadsFiles))
    } else {
        Some(OptOut::PodTemplate(Annotation::ReloadsFiles))
    }
}

/// We never wire such a Secret, nor a workload for its sake.
pub fn secret_opt_out(annotations: &Annotations) -> Option<OptOut> {
    annotations.all_views().find_map(secret_refusal)
}

fn secret_refusal(annotations: &Annotations) -> Option<OptOut> {
    if annotations.is_set(Annotation::Ignore) {
        Some(OptOut::Secret(Annotation::Ignore))
    } else if annotations.is_ignored() {
        Some(OptOut::Secret(Annotation::OptOut))
    } else if annotations.get(Annotation::Match).is_some_and(|value| value != "true") {
        Some(OptOut::Secret(Annotation::Match))
    } else {
        None
    }
}
