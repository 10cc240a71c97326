//! `shadowed`: a pod-template annotation that Reloader never reads, because the metadata has annotations of its own.

use super::case::Case;
use super::code::Code;
use super::finding::Finding;
use super::fix::Fix;
use crate::model::reloader::rules::{AnnotationMap, AnnotationMaps, WatchedType};
use crate::model::reloader::version::Version;
use crate::model::resource::annotations::Annotation;

pub fn check(case: &Case) -> Vec<Finding> {
    let Some(wired) = case.wired.as_ref().filter(|wired| !wired.opts_out) else { return Vec::new() };
    let maps = wired.maps();
    let mut findings = Vec::new();
    for (annotation, _) in maps.template.iter() {
        if WatchedType::ALL.into_iter().any(|watched| is_lost(maps, annotation, watched, case.cx.reloader_version())) {
            let key = case.key(annotation);
            let message = format!("Reloader ignores the pod template's {key}, as the metadata has its own annotations");
            let fix = Fix::plain(format!("move {key} from the pod template to the metadata"));
            findings.push(Finding::new(&wired.workload.id, Code::Shadowed, message, fix).at(annotation));
        }
    }
    findings
}

/// Whether objects of this type would be treated otherwise, were the pod template's annotation read.
fn is_lost(maps: AnnotationMaps, annotation: Annotation, watched: WatchedType, version: Version) -> bool {
    // A provider class reads the shared keys too, but few workloads have one.
    if watched == WatchedType::SecretProviderClass && matches!(annotation, Annotation::Search | Annotation::Auto) {
        return false;
    }
    let (place, _) = maps.read_for(watched);
    let is_repeated = maps.metadata.get(annotation) == maps.template.get(annotation);
    let is_implied = maps.template.flag(annotation) == Some(true) && maps.has_auto_for(watched, version);
    place == AnnotationMap::Metadata && watched.annotations().contains(&annotation) && !is_repeated && !is_implied
}
