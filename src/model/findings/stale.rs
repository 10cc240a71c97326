//! `stale` and `possibly-stale`: running containers that started before a Secret last changed.

use std::collections::BTreeSet;

use super::advice;
use super::case::Case;
use super::code::Code;
use super::finding::Finding;
use crate::model::staleness::Freshness;

pub fn stale(case: &Case) -> Vec<Finding> {
    with_worst(case, Freshness::Stale, Code::Stale)
}

pub fn possibly_stale(case: &Case) -> Vec<Finding> {
    with_worst(case, Freshness::PossiblyStale, Code::PossiblyStale)
}

/// One finding for each Secret of which the least fresh pod is this fresh. A draining pod is no finding.
fn with_worst(case: &Case, freshness: Freshness, code: Code) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (status, group, staleness) in case.checked_secrets().filter(|(.., staleness)| staleness.worst() == freshness) {
        let worst: Vec<_> = staleness.staying().filter(|judged| judged.freshness() == freshness).collect();
        let Some(example) = worst.iter().max_by_key(|judged| (judged.evidence.change_time(), judged.started)) else {
            continue;
        };
        let who = match staleness.staying().count() {
            1 => format!("pod {}", example.pod.id.name),
            all => format!("{} of {all} pods", worst.len()),
        };
        let message = format!("{who} {}", example.describe(&staleness.secret.name));
        let behind: Vec<_> =
            staleness.staying().filter(|judged| judged.freshness() >= Freshness::PossiblyStale).collect();
        let keys: BTreeSet<_> = behind.iter().flat_map(|judged| &judged.keys).cloned().collect();
        let is_urgent = group.is_down(case.cx.now) || (code == Code::PossiblyStale && !group.has_ready_pod());
        let message = if is_urgent { message + ", and no pod is ready" } else { message };
        let fix = advice::for_old_pods(status, 0, group, staleness);
        findings.push(Finding {
            pods: behind.iter().map(|judged| judged.pod.id.name.clone()).collect(),
            keys: keys.into_iter().collect(),
            is_urgent,
            ..Finding::new(group.id, code, message, fix).about(&staleness.secret.name)
        });
    }
    findings
}
