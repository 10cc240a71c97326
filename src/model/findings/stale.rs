//! `stale` and `possibly-stale`: running containers that started before a Secret last changed.

use super::case::Case;
use super::code::Code;
use super::finding::Finding;
use super::fix::Fix;
use crate::model::staleness::stamp::Change;
use crate::model::staleness::{self, Freshness};

pub fn stale(case: &Case) -> Vec<Finding> {
    with_worst(case, Freshness::Stale, Code::Stale)
}

pub fn possibly_stale(case: &Case) -> Vec<Finding> {
    with_worst(case, Freshness::PossiblyStale, Code::PossiblyStale)
}

/// One finding for each Secret of which the workload's least fresh pod is this fresh.
fn with_worst(case: &Case, freshness: Freshness, code: Code) -> Vec<Finding> {
    let Some(workload) = case.workload() else { return Vec::new() };
    let mut findings = Vec::new();
    for change in staleness::changes(workload, case.secrets, case.cx) {
        let pods = change.pods(workload, case.namespace.pods_of(workload));
        let Some(&(worst, pod, secret_use)) = pods.iter().max_by_key(|(freshness, ..)| *freshness) else { continue };
        if worst != freshness {
            continue;
        }
        let count = pods.iter().filter(|(freshness, ..)| *freshness == worst).count();
        let (name, time) = (&change.secret, change.change.time());
        let who =
            if pods.len() == 1 { format!("pod {}", pod.id.name) } else { format!("{count} of {} pods", pods.len()) };
        let message = match change.change {
            Change::NoLaterThan(_) if secret_use.started < time => {
                format!("{who} started before Secret {name} was last written, at {time}")
            }
            Change::At(_) if worst == Freshness::Stale => {
                format!("{who} started before Secret {name} changed, at {time}")
            }
            Change::At(_) if secret_use.is_refreshed_file && secret_use.started < time => {
                format!("{who} may not have read the files of Secret {name} again since {time}")
            }
            _ => format!("{who} started too close to the last write of Secret {name}, at {time}, to tell"),
        };
        let fix = match staleness::restraint(workload, std::slice::from_ref(&change), case.cx.now) {
            Some(restraint) => Fix::ReplacePods(restraint),
            None => Fix::Restart {
                workload: workload.id.clone(),
                flags: case.cx.policy.flags.clone(),
                possibly_stale: worst != Freshness::Stale,
            },
        };
        findings.push(Finding::new(&workload.id, code, message, fix).about(name));
    }
    findings
}
