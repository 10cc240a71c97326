//! `no-reloader`: the annotations are beside the point, as no Reloader would act on them.

use super::case::Case;
use super::code::Code;
use super::finding::Finding;
use super::fix::Fix;
use crate::model::pairing::{Pair, Pairing};
use crate::model::policy::{Context, ReloaderSearch};
use crate::model::reloader::installation::Installation;
use crate::model::resource::annotations::Annotation;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::secret::SecretWithWriters;
use crate::model::resource::workload::Workload;

pub fn check(case: &Case) -> Vec<Finding> {
    let Some(wired) = &case.wired else { return Vec::new() };
    if case.cx.visibility.reloader != ReloaderSearch::Complete {
        return Vec::new();
    }
    let mut findings = Vec::new();
    for (secret, pairing) in &wired.pairings {
        if wired.workload.consumes(&secret.name) && !matches!(pairing, Pairing::OptedOut(_)) {
            findings.extend(no_reloader(wired.workload, secret, case.cx));
        }
    }
    findings
}

/// Its subject is the widest thing that no Reloader covers, so that one cause gives one finding.
pub fn no_reloader(workload: &Workload, secret: &SecretWithWriters, cx: &Context) -> Option<Finding> {
    let mut installations: Vec<_> = cx.reloader.covering(cx.namespace, cx.labels).collect();
    if !cx.keys().others.is_empty() {
        keep_those_that_pair(&mut installations, &Pair::new(workload, secret), cx);
    }
    if !installations.iter().any(|installation| installation.has_ready_pod) {
        let namespace = Id::new(Kind::Namespace, cx.namespace, cx.namespace);
        let (message, fix) = match installations.first() {
            Some(Installation { id, .. }) => {
                (format!("Reloader's {id} has no ready pod"), Fix::StartReloader(id.clone()))
            }
            None => ("no running Reloader restarts workloads in this namespace".to_owned(), Fix::InstallReloader),
        };
        return Some(Finding::new(&namespace, Code::NoReloader, message, fix));
    }
    installations.retain(|installation| installation.has_ready_pod);
    if let Some(stored) = &secret.stored {
        installations.retain(|installation| installation.may_select(&stored.labels));
        if installations.is_empty() {
            let message = "Reloader's --resource-label-selector leaves it out".to_owned();
            return Some(
                Finding::new(&stored.id, Code::NoReloader, message, Fix::LabelForReloader).about(&secret.name),
            );
        }
    }
    let kind = workload.id.kind;
    let flag = kind.workload_info()?.reloader_flag?;
    if installations.iter().any(|installation| installation.kinds.contains(&kind)) {
        return None;
    }
    let message = format!("Reloader does not look at {kind}s");
    Some(Finding::new(&workload.id, Code::NoReloader, message, Fix::SetReloaderFlag(flag)))
}

/// A Reloader is of no use to a pair that is made under keys that it does not read.
fn keep_those_that_pair(installations: &mut Vec<&Installation>, pair: &Pair, cx: &Context) {
    let pairs = |installation: &&Installation| pair.rule_under(&installation.keys, cx).is_some();
    if installations.iter().any(pairs) {
        installations.retain(pairs);
    } else {
        let pair_keys = [Annotation::Search, Annotation::Match];
        installations.retain(|installation| {
            pair_keys.iter().all(|&pair_key| installation.keys.of(pair_key) == cx.key(pair_key))
        });
    }
}
