//! The workloads of one `restart` or `rotate`: which may begin, and when to stop.
//!
//! Reloader's rollouts go first, because new data that breaks them would break ours. Then ours begin in order, never
//! more at a time than the cap, and none begins once a workload that was ready has failed to become ready again.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::consumers::Consumer;
use super::observation::{Observation, Target};
use super::state::{self, Outcome, PatchResult, Restart, State, Wait, WhenIdle};
use crate::model::resource::id::Id;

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
}

pub struct Fleet {
    limits: Limits,
    members: BTreeMap<Id, Member>,
    /// Those that have finished since the caller last asked.
    untold: Vec<Id>,
}

impl Limits {
    fn deadline(&self, now: Timestamp) -> Timestamp {
        now.checked_add(self.timeout).unwrap_or(Timestamp::MAX)
    }
}

impl Fleet {
    pub fn to_restart(targets: Vec<Target>, limits: Limits) -> Self {
        Self::new(targets.into_iter().map(|target| Member { target, stage: Stage::Queued }), limits)
    }

    /// For the consumers of a Secret that has just changed.
    pub fn to_follow(consumers: Vec<Consumer>, limits: Limits, now: Timestamp) -> Self {
        let member = |consumer: Consumer| {
            let when_idle = WhenIdle::GiveUpAt(now + consumer.head_start);
            let wait = Wait { when_idle, was_ready: consumer.was_ready, deadline: limits.deadline(now) };
            let stage = Stage::LeftToReloader { state: State::Waiting(wait), may_restart: consumer.may_restart };
            Member { target: consumer.target, stage }
        };
        Self::new(consumers.into_iter().map(member), limits)
    }

    fn new(members: impl Iterator<Item = Member>, limits: Limits) -> Self {
        Self { limits, members: members.map(|member| (member.target.id.clone(), member)).collect(), untold: Vec::new() }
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

    fn give_out_slots(&mut self, now: Timestamp) {
        let is_halted = self.count(|stage| matches!(stage, Stage::Finished(Outcome::NotReady))) > 0;
        let mut taken = self.count(|stage| matches!(stage, Stage::Ours(_)));
        for (id, member) in &mut self.members {
            if !matches!(member.stage, Stage::Queued) {
                continue;
            }
            if is_halted {
                member.stage = Stage::Finished(Outcome::Halted);
                self.untold.push(id.clone());
            } else if taken < self.limits.cap {
                member.stage = Stage::Ours(State::to_restart(self.limits.deadline(now)));
                taken += 1;
            }
        }
    }

    /// Gives a restart if the workload is to be patched now. Its result goes to [`Self::patched`].
    pub fn observed(&mut self, id: &Id, observation: &Observation, now: Timestamp) -> Option<Restart> {
        let state = match &self.members.get(id)?.stage {
            Stage::LeftToReloader { state, .. } | Stage::Ours(state) => state::step(state.clone(), observation, now),
            Stage::Queued | Stage::Finished(_) => return None,
        };
        let due = if let State::Due(restart) = state { Some(restart) } else { None };
        self.enter(id, state);
        due
    }

    pub fn patched(&mut self, id: &Id, restart: Restart, result: PatchResult) {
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

    /// The workloads that have not been shown to be fresh.
    pub fn left(&self) -> Vec<&Id> {
        self.members.keys().filter(|id| !self.outcome(id).is_some_and(Outcome::is_fresh)).collect()
    }

    pub fn has_failed_requests(&self) -> bool {
        self.count(|stage| matches!(stage, Stage::Finished(Outcome::Failed(_)))) > 0
    }
}

#[cfg(test)]
mod tests;
