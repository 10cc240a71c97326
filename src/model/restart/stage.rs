//! How far one workload is on its way to fresh pods. It is judged by the pods, never by a patch having been accepted.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::attempt::Attempt;
use super::observation::Observed;
use super::schedule::Hold;
use crate::model::resource::pod::Pod;
use crate::model::resource::pod_health::Health;
use crate::model::resource::progress::Progress;
use crate::model::staleness::stamp::whole_second;
use crate::model::staleness::trial::Trial;
use crate::model::staleness::{self, CLOSE_CALL, NoRestart};

/// How long a write may take to show in what we read.
pub const WRITE_LAG: SignedDuration = SignedDuration::from_secs(5);
/// Whatever its pods do, a rollout holds its slot no longer than this.
pub const MAX_ROLLOUT: SignedDuration = SignedDuration::from_mins(10);
/// A rollout has stalled when no pod has been made or is starting for healing's grace, kept within these bounds.
const MIN_QUIET: SignedDuration = SignedDuration::from_secs(20);
pub const MAX_QUIET: SignedDuration = SignedDuration::from_mins(2);

#[derive(Clone, Debug, PartialEq)]
pub enum Stage {
    /// Its pods have the new data, and no rollout is under way.
    Fresh,
    /// Its pods are being replaced, by us or by someone else, or the new ones are not ready yet.
    Rolling,
    /// Some pod has old data, and nothing is replacing it.
    Needs(Step),
    /// It gets no further by itself.
    Stopped(Outcome),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Patch,
    Evict(Arc<Pod>),
}

/// What became of a workload.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Restarted,
    /// Its pods are fresh with no help from us.
    Fresh,
    Deleted,
    LeftAlone(NoRestart),
    /// Our patch was refused or undone.
    Reverted,
    NotReady,
    /// Pods that started on the new data keep exiting, or are not ready.
    FailsOnNewData,
    /// It was not ready before either, which says nothing about the new data.
    StillNotReady,
    /// Its rollout could not be read, with this cause. It may not be ready.
    Unobserved(String),
    /// The data changed again after its new pods had started.
    ChangedAgain,
    /// It was restarted, and a kubelet may have given the new pods its copy of an earlier, immutable Secret.
    MayHaveCachedCopy,
    NotReplaced,
    /// Its turn did not come.
    Held(Hold),
    OverBudget,
    /// A request failed, with this cause.
    Failed(String),
}

impl Outcome {
    pub fn is_fresh(&self) -> bool {
        matches!(self, Self::Restarted | Self::Fresh)
    }
}

impl Observed {
    /// `attempt` is our last one.
    pub fn stage(&self, attempt: Option<&Attempt>, now: Timestamp) -> Stage {
        let (group, workload) = (self.group(), self.workload());
        let reason = staleness::reason_not_to_restart(&group, &self.pending, now).filter(|_| !self.is_fresh());
        let is_complete = attempt.is_none_or(|attempt| Some(group.staying().count()) >= attempt.pods_before);
        let step = self.next_step(now).filter(|step| is_complete || *step == Step::Patch);
        let fails =
            |change| Trial::of(&group, change, now).is_some_and(|trial| trial.is_blamed && !trial.failing().is_empty());
        match (reason, step) {
            (Some(NoRestart::Blocked(blocked)), _) if blocked.ends_by_itself => Stage::Rolling,
            (Some(reason @ NoRestart::Blocked(_)), _) | (Some(reason), Some(_)) => {
                Stage::Stopped(Outcome::LeftAlone(reason))
            }
            (None, Some(step)) => Stage::Needs(step),
            _ if group.has_failing_pod(now) && self.changes.iter().any(fails) => {
                Stage::Stopped(Outcome::FailsOnNewData)
            }
            _ if self.is_fresh() && is_complete && self.is_settled(now) => Stage::Fresh,
            _ if workload.is_some_and(|workload| workload.progress == Progress::Failed) => {
                Stage::Stopped(Outcome::NotReady)
            }
            _ => Stage::Rolling,
        }
    }

    fn health(&self, pod: &Pod, now: Timestamp) -> Health {
        pod.health.judge(&self.pods, Timestamp::MIN, now)
    }

    fn is_settled(&self, now: Timestamp) -> bool {
        match self.workload() {
            Some(workload) if workload.rollout_block.is_none() => workload.progress == Progress::Settled,
            _ => self.new_pods().all(|pod| pod.health.is_ready() || self.health(pod, now) == Health::Finished),
        }
    }

    /// `None` when nothing is lacking, or we must wait for the pods that are being replaced.
    fn next_step(&self, now: Timestamp) -> Option<Step> {
        let (group, changed_at) = (self.group(), self.last_change()?);
        let stuck = Vec::from_iter(self.pending.iter().flat_map(|change| change.stuck_pods(&group, now)));
        let by_eviction = group.restart_options().by_eviction;
        if !by_eviction && stuck.is_empty() {
            return (!self.is_being_replaced(changed_at, now)).then_some(Step::Patch);
        }
        let is_last_one_back =
            self.pods.iter().all(|pod| !pod.draining) && self.new_pods().all(|pod| pod.health.is_ready());
        // A pod that was made after the change is never evicted for it, so no fault of ours can start a loop.
        let may_evict = |pod: &&Arc<Pod>| {
            pod.created.is_none_or(|created| created.duration_since(changed_at) <= CLOSE_CALL)
                && (by_eviction || stuck.iter().any(|stuck| stuck.id == pod.id))
        };
        // A StatefulSet makes its pods again in the order of their numbers.
        let next = self
            .old_pods
            .iter()
            .filter(may_evict)
            .min_by_key(|pod| (pod.health.is_ready(), pod.id.name.len(), &pod.id.name))?;
        is_last_one_back.then(|| Step::Evict(next.clone()))
    }

    /// Whether a rollout is under way that may bring the new data.
    fn is_being_replaced(&self, changed_at: Timestamp, now: Timestamp) -> bool {
        let Some(workload) = self.workload().filter(|workload| workload.progress.is_rolling()) else { return false };
        let restarted_at = workload.restarted_at;
        let is_only_planned = restarted_at.is_some_and(|time| time.duration_since(now) > MAX_QUIET);
        let is_unanswered = restarted_at.max(workload.reloaded_at) < Some(changed_at);
        let is_from_before_restart = |pod: &Arc<Pod>| pod.created < restarted_at;
        // The data changed in the middle of our rollout, whose own pods have the old data.
        let is_overtaken =
            self.pods.iter().any(is_from_before_restart) && !self.old_pods.iter().all(is_from_before_restart);
        let is_stuck = self.group().has_failing_pod(now) && self.pods.iter().all(|pod| pod.created < Some(changed_at));
        !is_only_planned && !(is_unanswered && (is_overtaken || is_stuck))
    }

    /// Whether our attempt needs its slot no longer. Only a live read can tell.
    pub fn has_finished(&self, attempt: &Attempt, quiet: SignedDuration, now: Timestamp) -> bool {
        let (age, began) = (now.duration_since(attempt.made_at), whole_second(attempt.made_at) - CLOSE_CALL);
        let is_patch = attempt.pods_before.is_none();
        if is_patch && self.workload().is_some_and(|workload| workload.generation <= attempt.generation_before) {
            return age >= WRITE_LAG;
        }
        let made_since = Vec::from_iter(self.pods.iter().filter(|pod| !pod.draining && pod.created >= Some(began)));
        let has = |is_it: fn(&Health) -> bool| made_since.iter().any(|pod| is_it(&self.health(pod, now)));
        let last_step = made_since.iter().filter_map(|pod| pod.created).fold(attempt.made_at, Ord::max);
        let cannot_start = has(|health| matches!(health, Health::CannotStart(_)));
        let quiet = if cannot_start { MIN_QUIET } else { quiet.clamp(MIN_QUIET, MAX_QUIET) };
        match self.stage(Some(attempt), now) {
            Stage::Fresh | Stage::Stopped(_) => true,
            Stage::Needs(Step::Evict(_)) => is_patch || self.last_change() > Some(attempt.changed_at),
            Stage::Needs(Step::Patch) if !is_patch || self.is_settled(now) || self.group().is_down(now) => true,
            _ if has(|health| *health == Health::Starting) => false,
            _ => has(Health::is_failing) || now.duration_since(last_step) > quiet,
        }
    }

    /// Why pods are still old after this patch.
    pub fn why_not_fresh(&self, attempt: &Attempt) -> Outcome {
        if self.last_change() > Some(attempt.changed_at) {
            Outcome::ChangedAgain
        } else if self.workload().is_some_and(|workload| workload.restarted_at >= Some(whole_second(attempt.made_at))) {
            Outcome::NotReplaced
        } else {
            Outcome::Reverted
        }
    }
}
