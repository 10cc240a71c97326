//! `missing-search`, `cannot-wire` and `unseen-reference`: the ways in which a workload is not paired with a Secret.

use super::case::{Case, WiredWorkload};
use super::code::Code;
use super::finding::Finding;
use super::fix::Fix;
use crate::model::pairing::{Gap, Obstacle, Pair, Pairing};
use crate::model::reloader::rules::{AnnotationMap, WatchedType};
use crate::model::resource::annotations::Annotation;
use crate::model::resource::secret::SecretWithWriters;

pub fn missing_search(case: &Case) -> Vec<Finding> {
    let Some(wired) = &case.wired else { return Vec::new() };
    let mut findings = Vec::new();
    for (secret, pairing) in &wired.pairings {
        if *pairing == Pairing::Unpaired(Gap::NoSearch) {
            let message = format!("nothing restarts it when Secret {} rotates", secret.name);
            let fix = Fix::plain(format!("add {}: \"true\" to metadata.annotations", case.key(Annotation::Search)));
            findings.push(Finding::new(&wired.workload.id, Code::MissingSearch, message, fix).about(&secret.name));
        }
    }
    findings
}

pub fn cannot_wire(case: &Case) -> Vec<Finding> {
    let Some(wired) = &case.wired else { return Vec::new() };
    let mut findings = Vec::new();
    for (secret, pairing) in &wired.pairings {
        let harm = match *pairing {
            Pairing::Unpaired(Gap::CannotAddSearch(Obstacle::Hides(other))) => {
                format!("hide the pod template's {}", case.key(other))
            }
            Pairing::Unpaired(Gap::CannotAddSearch(Obstacle::Overrides(other))) => {
                format!("override {}", case.key(other))
            }
            _ => continue,
        };
        let message = format!("nothing restarts it when Secret {} rotates, and search would {harm}", secret.name);
        let fix = list_secrets(case, wired);
        findings.push(Finding::new(&wired.workload.id, Code::CannotWire, message, fix).about(&secret.name));
    }
    findings
}

pub fn unseen_reference(case: &Case) -> Vec<Finding> {
    let Some(wired) = &case.wired else { return Vec::new() };
    let mut findings = Vec::new();
    for &(secret, pairing) in &wired.pairings {
        if is_unseen(case, wired, secret, pairing) {
            let message = format!("Reloader does not see this kind of reference to Secret {}", secret.name);
            let fix = list_secrets(case, wired);
            findings.push(Finding::new(&wired.workload.id, Code::UnseenReference, message, fix).about(&secret.name));
        }
    }
    findings
}

/// An unseen reference is a fault only where the annotations promise a restart.
fn is_unseen(case: &Case, wired: &WiredWorkload, secret: &SecretWithWriters, pairing: Pairing) -> bool {
    let pair = || Pair { on_workload: &wired.metadata, ..Pair::new(wired.workload, secret) };
    pairing == Pairing::Unpaired(Gap::UnseenReference) && pair().given_match(case.cx).is_paired_on_paper(case.cx)
}

/// A workload has one reload list, so each finding gives the same line, with every Secret that belongs in it.
fn list_secrets(case: &Case, wired: &WiredWorkload) -> Fix {
    let belongs = |&&(secret, pairing): &&(&SecretWithWriters, Pairing)| {
        matches!(pairing, Pairing::Unpaired(Gap::CannotAddSearch(_))) || is_unseen(case, wired, secret, pairing)
    };
    let (place, annotations) = wired.maps().read_for(WatchedType::Secret);
    let names = Vec::from_iter(wired.pairings.iter().filter(belongs).map(|(secret, _)| &*secret.name)).join(",");
    let map = if place == AnnotationMap::Template { "the pod template" } else { place.path() };
    let key = case.key(Annotation::SecretReload);
    if annotations.has(Annotation::SecretReload) {
        Fix::plain(format!("add {names} to {key} in {map}"))
    } else {
        Fix::plain(format!("add {key}: \"{names}\" to {map}"))
    }
}
