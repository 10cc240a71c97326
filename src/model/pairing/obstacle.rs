//! What in a workload's own annotations stands in the way of pairing it.

use crate::model::reloader::rules::{AnnotationMap, AnnotationMaps, WatchedType};
use crate::model::reloader::version::Version;
use crate::model::resource::annotations::{Annotation, Annotations, looks_true};
use crate::model::resource::workload::Workload;

/// Why `search` cannot go on a workload's metadata.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Obstacle {
    /// Reloader already reads a `search`, and does not accept its value.
    BadSearch,
    /// Reloader would stop reading this pod-template annotation.
    Hides(Annotation),
    /// Objects of a type whose `auto` is false would begin to restart it.
    Overrides(Annotation),
}

/// Judged on the workload's own annotations, without ours.
pub fn obstacle(workload: &Workload) -> Option<Obstacle> {
    obstacle_in(&workload.annotations, &workload.template_annotations)
        .or_else(|| hidden_exclude_list(workload))
        .or_else(|| obstacle_to_others(workload))
}

/// With `search` on the metadata, no Reloader reads the pod template's exclude lists, so what they name would begin to
/// restart the workload.
fn hidden_exclude_list(workload: &Workload) -> Option<Obstacle> {
    if workload.annotations.has(Annotation::Search) && !workload.annotations.is_ours(Annotation::Search) {
        return None;
    }
    let is_lost = |watched: &WatchedType| {
        let list = watched.exclude();
        // We do not keep the references to the other types.
        let may_restart = |name| *watched != WatchedType::Secret || workload.reference(name).is_some();
        workload
            .template_annotations
            .names(list)
            .any(|name| may_restart(name) && !workload.annotations.lists(list, name))
    };
    WatchedType::ALL.into_iter().find(is_lost).map(|watched| Obstacle::Hides(watched.exclude()))
}

/// For the Reloaders with other keys that see our `search`, or would.
pub fn obstacle_to_others(workload: &Workload) -> Option<Obstacle> {
    let maps = [&workload.annotations, &workload.template_annotations];
    let views = maps.into_iter().flat_map(|map| map.other_views().iter().enumerate());
    views
        .filter(|(_, view)| view.shares_search || view.annotations.is_ours(Annotation::Search))
        .find_map(|(place, _)| obstacle_in(maps[0].read_by_other(place), maps[1].read_by_other(place)))
}

fn obstacle_in(metadata: &Annotations, template: &Annotations) -> Option<Obstacle> {
    let own = metadata.without_ours(Annotation::Search);
    let maps = AnnotationMaps { metadata: &own, template };
    let (secret_place, read) = maps.read_for(WatchedType::Secret);
    if read.get(Annotation::Search).is_some_and(|value| value != "true") {
        return Some(Obstacle::BadSearch);
    }
    if own.has(Annotation::Search) {
        return None;
    }
    WatchedType::ALL.into_iter().find_map(|watched| match maps.read_for(watched) {
        (AnnotationMap::Template, template) => {
            // Where only other types read it, the template's `search` is replaced by ours and nothing is lost.
            let replaced = |annotation| {
                annotation == Annotation::Search
                    && template.is_set(annotation)
                    && secret_place == AnnotationMap::Metadata
            };
            watched
                .annotations()
                .into_iter()
                .find(|&annotation| template.has(annotation) && !replaced(annotation))
                .map(Obstacle::Hides)
        }
        (AnnotationMap::Metadata, metadata) => {
            (metadata.flag(watched.auto()) == Some(false)).then_some(Obstacle::Overrides(watched.auto()))
        }
    })
}

/// An annotation that is meant to switch restarts on for this type, and whose value Reloader reads as false.
pub fn misread_value(maps: AnnotationMaps, watched: WatchedType, version: Version) -> Option<Annotation> {
    if maps.has_auto_for(watched, version) {
        return None;
    }
    let (_, annotations) = maps.read_for(watched);
    let is_misread = |&(annotation, value): &(Annotation, &str)| {
        if annotation == Annotation::Search {
            value != "true" && annotations.flag(annotation) != Some(false)
        } else {
            (annotation == Annotation::Auto || annotation == watched.auto()) && looks_true(value)
        }
    };
    annotations.iter().find(is_misread).map(|(annotation, _)| annotation)
}
