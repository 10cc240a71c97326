//! The workloads of one `restart` or `rotate`: which may begin, and when to stop.
//!
//! Reloader's rollouts go first, and then those that an earlier run left unready, because new data that breaks them
//! would break the rest. Then ours begin in order, never more at a time than the cap. None begins once a workload
//! that was ready has not been seen to become ready again.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use super::consumers::FollowedConsumer;
use super::observation::{Observation, Target};
use super::state::{self, Outcome, PatchResult, Restart, State, Wait, WhenIdle};
use crate::model::index::Index;
use crate::model::resource::id::Id;

/// How often a patch is sent that fails in a way that may pass.
const MAX_FAILED_PATCHES: usize = 3;

#[derive(Clone, Copy)]
pub struct Limits {
    /// The most rollouts of ours at one time.
    pub cap: usize,
    /// For each workload.
    pub timeout: SignedDuration,
}

enum Stage {
    /// Reloader has its head start.
    LeftToReloader {
        state: State,
        may_restart: bool,
    },
    /// It waits for a slot under the cap.
    Queued,
    /// It holds a slot.
    Ours(State),
    Finished(Outcome),
}

struct Member {
    target: Target,
    stage: Stage,
    /// The causes, oldest first.
    failed_patches: Vec<String>,
}

pub struct Fleet {
    limits: Limits,
    members: BTreeMap<Id, Member>,
    /// Those that were unready from a restart of ours before this run began.
    left_unready: BTreeSet<Id>,
    /// Those that have finished since the caller last asked.
    untold: Vec<Id>,
}

impl Member {
    fn new(target: Target, stage: Stage) -> Self {
        Self { target, stage, failed_patches: Vec::new() }
    }
}

impl Limits {
    fn deadline(&self, now: Timestamp) -> Timestamp {
        now.checked_add(self.timeout).unwrap_or(Timestamp::MAX)
    }
}

impl Fleet {
    pub fn to_restart(targets: Vec<Target>, limits: Limits) -> Self {
        Self::new(targets.into_iter().map(|target| Member::new(target, Stage::Queued)), limits)
    }

    /// For the consumers of a Secret that has just changed.
    pub fn to_follow(consumers: Vec<FollowedConsumer>, limits: Limits, now: Timestamp) -> Self {
        let member = |consumer: FollowedConsumer| {
            let when_idle = WhenIdle::GiveUpAt(now + consumer.head_start);
            let wait = Wait { when_idle, was_ready: consumer.was_ready, deadline: limits.deadline(now) };
            let stage = Stage::LeftToReloader { state: State::Waiting(wait), may_restart: consumer.may_restart };
            Member::new(consumer.target, stage)
        };
        Self::new(consumers.into_iter().map(member), limits)
    }

    fn new(members: impl Iterator<Item = Member>, limits: Limits) -> Self {
        let members = members.map(|member| (member.target.id.clone(), member)).collect();
        Self { limits, members, left_unready: BTreeSet::new(), untold: Vec::new() }
    }

    /// Takes in the consumers of the same Secrets that a restart of ours has left unready, and gives their names.
    pub fn adopt_unready_restarts(&mut self, index: &Index, now: Timestamp) -> &BTreeSet<Id> {
        // The consumers of one Secret share the answer.
        let mut asked = BTreeSet::new();
        for Member { target, .. } in self.members.values() {
            if asked.insert((target.id.namespace.clone(), target.secrets())) {
                let unready = target.unready_restarts(index.namespace(&target.id.namespace), now);
                self.left_unready.extend(unready.into_iter().map(|workload| workload.id.clone()));
            }
        }
        for id in &self.left_unready {
            self.members.entry(id.clone()).or_insert_with(|| Member::new(Target::of_readiness(id), Stage::Queued));
        }
        &self.left_unready
    }

    fn count(&self, is_counted: impl Fn(&Stage) -> bool) -> usize {
        self.members.values().filter(|member| is_counted(&member.stage)).count()
    }

    fn waits_for_reloader(&self) -> bool {
        self.count(|stage| matches!(stage, Stage::LeftToReloader { .. })) > 0
    }

    /// Gives out the free slots, and then names the workloads to observe. There are none once all have finished.
    pub fn begin_round(&mut self, now: Timestamp) -> Vec<Target> {
        if !self.waits_for_reloader() {
            self.give_out_slots(now);
        }
        let is_active = |member: &&Member| matches!(member.stage, Stage::LeftToReloader { .. } | Stage::Ours(_));
        self.members.values().filter(is_active).map(|member| member.target.clone()).collect()
    }

    fn is_halted(&self) -> bool {
        let is_still_unready = |id| self.outcome(id).is_some_and(|end| !end.is_fresh() && *end != Outcome::Deleted);
        self.count(|stage| matches!(stage, Stage::Finished(outcome) if outcome.halts_the_rest())) > 0
            || self.left_unready.iter().any(is_still_unready)
    }

    fn give_out_slots(&mut self, now: Timestamp) {
        let is_halted = self.is_halted();
        let waits_for_earlier_run = self.left_unready.iter().any(|id| self.outcome(id).is_none());
        let mut taken = self.count(|stage| matches!(stage, Stage::Ours(_)));
        for (id, member) in &mut self.members {
            if !matches!(member.stage, Stage::Queued) {
                continue;
            }
            if is_halted {
                member.stage = Stage::Finished(Outcome::Halted);
                self.untold.push(id.clone());
            } else if taken < self.limits.cap && (!waits_for_earlier_run || self.left_unready.contains(id)) {
                member.stage = Stage::Ours(State::to_restart(self.limits.deadline(now)));
                taken += 1;
            }
        }
    }

    /// Gives a restart if the workload is to be patched now. Its result goes to [`Self::patched`].
    pub fn observed(&mut self, id: &Id, observation: &Observation, now: Timestamp) -> Option<Restart> {
        let member = self.members.get(id)?;
        let (Stage::LeftToReloader { state, .. } | Stage::Ours(state)) = &member.stage else { return None };
        let next = match (state::step(state.clone(), observation, now), member.failed_patches.last()) {
            // By now it is plain that none of the patches was applied.
            (State::Due(_), Some(cause)) if member.failed_patches.len() >= MAX_FAILED_PATCHES => {
                State::Done(Outcome::Failed(cause.clone()))
            }
            (State::Done(Outcome::NotReplaced), Some(cause)) => State::Done(Outcome::Failed(cause.clone())),
            (next, _) => next,
        };
        let due = if let State::Due(restart) = next { Some(restart) } else { None };
        self.enter(id, next);
        due
    }

    pub fn patched(&mut self, id: &Id, restart: Restart, result: PatchResult) {
        if let (Some(member), PatchResult::Failed(failure)) = (self.members.get_mut(id), &result) {
            member.failed_patches.push(failure.cause.clone());
        }
        self.enter(id, state::after_patch(restart, result));
    }

    fn enter(&mut self, id: &Id, next: State) {
        let Some(Member { stage, .. }) = self.members.get_mut(id) else { return };
        match (&mut *stage, next) {
            (Stage::LeftToReloader { may_restart: true, .. }, State::Done(Outcome::NotReplaced)) => {
                *stage = Stage::Queued;
            }
            (_, State::Done(outcome)) => {
                *stage = Stage::Finished(outcome);
                self.untold.push(id.clone());
            }
            (Stage::LeftToReloader { state, .. } | Stage::Ours(state), next) => *state = next,
            (Stage::Queued | Stage::Finished(_), _) => {}
        }
    }

    /// The outcomes since the last call. Those of Reloader's rollouts come together, in the order of their names.
    pub fn take_news(&mut self) -> Vec<(Id, Outcome)> {
        if self.waits_for_reloader() {
            return Vec::new();
        }
        let mut ids = std::mem::take(&mut self.untold);
        ids.sort();
        ids.into_iter().filter_map(|id| Some((id.clone(), self.outcome(&id)?.clone()))).collect()
    }

    fn outcome(&self, id: &Id) -> Option<&Outcome> {
        match &self.members.get(id)?.stage {
            Stage::Finished(outcome) => Some(outcome),
            _ => None,
        }
    }

    /// The workloads with old data that have not been shown to be fresh.
    pub fn left(&self) -> Vec<&Id> {
        let is_left =
            |target: &&Target| target.has_changes() && !self.outcome(&target.id).is_some_and(Outcome::is_fresh);
        self.members.values().map(|member| &member.target).filter(is_left).map(|target| &target.id).collect()
    }

    pub fn has_failed_requests(&self) -> bool {
        self.count(|stage| matches!(stage, Stage::Finished(Outcome::Failed(_) | Outcome::Unobserved(_)))) > 0
    }
}

#[cfg(test)]
mod tests;
