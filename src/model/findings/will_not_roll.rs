//! `will-not-roll`: Reloader changes the pod template, and the workload's controller keeps the old pods all the same.

use super::case::Case;
use super::code::Code;
use super::finding::Finding;
use super::fix::Fix;
use crate::model::effect::{KeptBy, kept_by_own_rollout};
use crate::model::pairing::rereads_files;
use crate::model::resource::annotations::Annotation;
use crate::model::resource::workload::{Blocked, RolloutBlock, Workload};

pub fn check(case: &Case) -> Vec<Finding> {
    let Some(wired) = &case.wired else { return Vec::new() };
    let Some((cause, fix)) = cause_and_fix(wired.workload, case) else { return Vec::new() };
    let mut findings = Vec::new();
    for (secret, _) in wired.pairings.iter().filter(|(_, pairing)| pairing.restarts()) {
        let serve_restarts = case.cx.delivers_secret(secret) || case.cx.policy.pace_of_serve().heal_grace.is_some();
        // Manifests do not tell the mode, so there the annotation is taken at its word.
        let is_evicted = wired.workload.restart_options().by_eviction && (serve_restarts || !case.cx.visibility.pods);
        if is_evicted || rereads_files(wired.workload, &secret.name).is_some() {
            continue;
        }
        let message = format!("{cause} keeps old pods when Secret {} rotates", secret.name);
        findings.push(Finding::new(&wired.workload.id, Code::WillNotRoll, message, fix.clone()).about(&secret.name));
    }
    findings
}

fn cause_and_fix(workload: &Workload, case: &Case) -> Option<(String, Fix)> {
    if let KeptBy::Blocked(Blocked { block, .. }) = kept_by_own_rollout(workload, case.cx.now)? {
        let (cause, fix) = match block {
            RolloutBlock::OnDelete => ("OnDelete", "use RollingUpdate in place of OnDelete, or delete the pods"),
            RolloutBlock::Partition(n) => {
                (&*format!("partition {n}"), "set the partition to 0, or delete the pods below it")
            }
            RolloutBlock::Paused => ("a pause", "end the pause with kubectl rollout resume"),
            RolloutBlock::PausedUntil(_) => {
                ("an expired Reloader pause", "end Reloader's expired pause with kubectl rollout resume")
            }
        };
        return Some((cause.to_owned(), Fix::plain(fix)));
    }
    let fix = Fix::plain(format!("add {}: restart to metadata.annotations", case.key(Annotation::RolloutStrategy)));
    Some(("waiting for a manual promotion".to_owned(), fix))
}
