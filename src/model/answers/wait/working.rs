//! The last link: the new value works. If it does not, revoking would end the only value that does.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::WaitResult;
use super::containers::{each_of, for_each_reader};
use super::proof::{Blocker, BlockerState};
use crate::model::credential::Credential;
use crate::model::findings::fix::Fix;
use crate::model::index::pods::PodGroup;
use crate::model::resource::id::Id;
use crate::model::resource::progress::Progress;
use crate::model::staleness::trial::Trial;
use crate::model::text::span;

/// Gives a workload that fails on the new value, if there is one.
pub(super) fn prove(
    credential: &Credential,
    soak: SignedDuration,
    now: Timestamp,
    result: &mut WaitResult,
) -> Option<Id> {
    let mut failing = None;
    for_each_reader(credential, now, |member, group, staleness, _| {
        let Some(trial) = Trial::of(group, staleness, now) else { return };
        let name = &member.id.name;
        let mut hold = |state, pods, message, fix| {
            result
                .gaps
                .blockers
                .push(Blocker { pods, ..Blocker::new(member.cluster, group.id, state, name, message, fix) });
        };
        if trial.was_failing_before {
            result.failing_before.insert(group.id.clone());
        } else if let Some(Blocker { state, pods, message, fix, .. }) = failure(group, &trial, name) {
            failing = Some(group.id.clone());
            hold(state, pods, message, fix);
        } else if !trial.starting.is_empty() {
            let pods: Vec<_> = trial.starting.iter().map(|pod| pod.id.name.clone()).collect();
            let message = format!("{} is not ready yet on the new data of Secret {name}", each_of(&pods));
            hold(BlockerState::Starting, pods, message, Fix::Wait);
        } else if trial.soaking(soak, now).next().is_some() {
            let pods: Vec<_> = trial.soaking(soak, now).map(|pod| pod.id.name.clone()).collect();
            let message = format!("{} has not been ready for {} yet", each_of(&pods), span(soak));
            hold(BlockerState::Starting, pods, message, Fix::Wait);
        } else if is_between_pods(group) {
            hold(
                BlockerState::Starting,
                Vec::new(),
                format!("no pod has started on the new data of Secret {name} yet"),
                Fix::Wait,
            );
        }
    });
    failing
}

pub fn failure(group: &PodGroup, trial: &Trial, secret: &Arc<str>) -> Option<Blocker> {
    let (message, fix) = (trial.describe_failure(secret)?, Fix::CheckValue(secret.clone()));
    let pods = trial.failing.iter().map(|(pod, _)| pod.id.name.clone()).collect();
    Some(Blocker { pods, ..Blocker::new(0, group.id, BlockerState::Failing, secret, message, fix) })
}

/// As with `Recreate`, when the old pods are gone and the new ones are not there yet.
fn is_between_pods(group: &PodGroup) -> bool {
    let wants_pods = group.workload.is_some_and(|workload| {
        workload.id.kind.is_wirable()
            && workload.replicas != Some(0)
            && !workload.deleting
            && (workload.progress == Progress::Unready || (workload.progress.is_rolling() && workload.generation > 1))
    });
    wants_pods && group.pods.is_empty()
}
