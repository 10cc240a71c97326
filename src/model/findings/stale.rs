//! `stale` and `possibly-stale`: running containers that started before a Secret last changed.

use std::collections::BTreeSet;

use jiff::SignedDuration;

use super::case::Case;
use super::code::Code;
use super::finding::Finding;
use super::fix::{Fix, NoUseRestarting};
use crate::model::effect::risk::Risk;
use crate::model::index::pods::PodGroup;
use crate::model::pairing::{Pair, Pairing};
use crate::model::policy::Context;
use crate::model::resource::id::Id;
use crate::model::resource::kind::RestartMethod;
use crate::model::resource::producer::{Producer, Producers};
use crate::model::resource::workload::Workload;
use crate::model::staleness::pods::{Exemption, PodStaleness};
use crate::model::staleness::{self, Freshness};

pub fn stale(case: &Case) -> Vec<Finding> {
    with_worst(case, Freshness::Stale, Code::Stale)
}

pub fn possibly_stale(case: &Case) -> Vec<Finding> {
    with_worst(case, Freshness::PossiblyStale, Code::PossiblyStale)
}

/// One finding for each Secret of which the least fresh pod is this fresh. A draining pod is no finding.
fn with_worst(case: &Case, freshness: Freshness, code: Code) -> Vec<Finding> {
    let Some(group) = &case.pod_group else { return Vec::new() };
    let mut findings = Vec::new();
    for staleness in case
        .staleness_by_secret
        .iter()
        .filter(|staleness| staleness.exemption.is_none() && staleness.worst() == freshness)
    {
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
        let failing = case.failing_against_restart(staleness);
        findings.push(Finding {
            pods: behind.iter().map(|judged| judged.pod.id.name.clone()).collect(),
            keys: keys.into_iter().collect(),
            ..Finding::new(group.id, code, message, remedy(group, staleness, failing, case.cx))
                .about(&staleness.secret.name)
        });
    }
    findings
}

/// What would bring these pods the Secret's data. `failing` is a workload that the same credential has broken.
pub fn remedy(group: &PodGroup, staleness: &PodStaleness, failing: Option<&Id>, cx: &Context) -> Fix {
    match failing {
        Some(failing) if failing == group.id => return Fix::CheckValue(staleness.secret.name.clone()),
        Some(failing) => return Fix::HoldRestart(failing.clone()),
        None => {}
    }
    if staleness.change.as_ref().is_some_and(|change| change.may_be_cached) {
        return Fix::EvadeCache;
    }
    let Some(workload) = group.workload.filter(|workload| workload.id.kind.is_wirable()) else {
        return Fix::LeaveToOwner(group.id.clone());
    };
    let mut opt_out = None;
    if let Some(change) = &staleness.change {
        let pods = change.stuck_pods(workload, group.pods, cx.now);
        if !pods.is_empty() {
            return Fix::DeletePods { workload: workload.id.clone(), pods, cause: NoUseRestarting::StuckPod };
        }
        let mut overruled = change.clone();
        opt_out = overruled.opt_out.take();
        if let Some(reason) = staleness::reason_not_to_restart(workload, group.pods, &[overruled], cx.now) {
            return Fix::ReplacePods(reason);
        }
    }
    if opt_out.is_none() && awaits_delivery(workload, staleness, cx) {
        return Fix::AwaitDelivery;
    }
    let mut fix = restart(workload, staleness, opt_out.is_some(), cx);
    if workload.id.kind.restarts_by(RestartMethod::RestartAt) && Risk::of(workload).goes_down() {
        fix = Fix::WithDowntime(Box::new(fix));
    }
    match opt_out {
        Some(opt_out) => Fix::Overrule(opt_out, Box::new(fix)),
        None => fix,
    }
}

/// A restart by hand would try the new value on this workload, ahead of one with less to lose.
fn awaits_delivery(workload: &Workload, staleness: &PodStaleness, cx: &Context) -> bool {
    const PATIENCE: SignedDuration = SignedDuration::from_mins(10);
    let changed_at = staleness.staying().filter_map(|judged| judged.evidence.change_time()).max();
    changed_at.is_some_and(|time| cx.now.duration_since(time) < PATIENCE)
        && Pair::new(workload, &staleness.secret).pairing(cx) == Pairing::Delivered
}

/// With only the flags that this workload and this Secret need.
fn restart(workload: &Workload, staleness: &PodStaleness, overrules: bool, cx: &Context) -> Fix {
    let is_passed_over =
        matches!(staleness.exemption, Some(Exemption::CheckDisabledOnSecret | Exemption::CheckDisabledOnWorkload));
    if is_passed_over || staleness.worst() == Freshness::Unchecked || (workload.owner.is_some() && cx.policy.skip_owned)
    {
        return Fix::RestartByHand(workload.id.clone());
    }
    let mut flags = cx.policy.flags_by_name.clone();
    if !staleness.secret.is_managed(Producers::from_iter([Producer::Eso])) {
        let producer = staleness.secret.stored.as_ref().and_then(|stored| stored.producers.iter().next());
        flags += &format!(" --secrets {}", producer.map_or("all", Producer::name));
    }
    if overrules {
        flags += " --force";
    }
    Fix::Restart { workload: workload.id.clone(), flags, possibly_stale: staleness.worst() != Freshness::Stale }
}
