//! What `serve --heal` does next. Each round resumes the state machine from the stored attempts, so any replica can
//! carry on where another stopped.
//!
//! A rollout of ours holds a slot under the cap until it is ready or has *stalled*. One that has stalled gives its slot
//! back, so that the rest of the cluster goes on, and halts the other consumers of its Secrets, whose data may be bad.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::attempt::{Attempt, Attempts};
use super::observation::{Observation, ObservedWorkload, Target};
use super::state::{self, Outcome, PATCH_LAG, PatchResult, Restart, State};
use super::window::Window;
use crate::model::index::Index;
use crate::model::index::namespace::Namespace;
use crate::model::resource::id::Id;
use crate::model::resource::object::Object;
use crate::model::resource::progress::Progress;
use crate::model::resource::workload::Workload;
use crate::model::staleness::Freshness;

pub const MAX_ATTEMPTS: u32 = 3;
/// A rollout has stalled when it has made no new pod for the grace period, kept within these bounds.
const MIN_QUIET: SignedDuration = SignedDuration::from_secs(20);
const MAX_QUIET: SignedDuration = SignedDuration::from_mins(2);
/// However many pods it makes, a rollout holds its slot no longer than this.
const MAX_ROLLOUT: SignedDuration = SignedDuration::from_mins(10);
/// The Lease has room for about 1,400 attempts, and one namespace's failures must not fill it.
const MAX_KEPT_PER_NAMESPACE: usize = 100;

pub struct HealPolicy {
    /// Reloader's head start, and the pause between attempts.
    pub grace: SignedDuration,
    /// The most rollouts of ours at one time.
    pub cap: usize,
    /// When a restart may begin. With none, at any time.
    pub windows: Vec<Window>,
}

/// What one look at the index calls for.
#[derive(Default)]
pub struct Round {
    /// The attempts that are still worth keeping.
    pub attempts: Attempts,
    pub to_restart: Vec<Target>,
    pub notices: Vec<Notice>,
}

/// Something that the workload's owners should hear of.
pub struct Notice {
    pub workload: Arc<Workload>,
    pub trouble: Trouble,
    /// The change of data that it is about.
    pub changed_at: Timestamp,
}

#[derive(Debug, PartialEq)]
pub enum Trouble {
    /// Our rollout has stalled.
    Stalled,
    /// It is not restarted, because our rollout of this other consumer has stalled.
    HaltedBy(Id),
    /// It is not restarted, because too many restarts in its namespace have not succeeded.
    TooManyFailures,
    /// The attempts are spent. The last restart stands, and did not replace the pods.
    PodsNotReplaced,
    /// The attempts are spent. The last restart was refused or reverted.
    RestartUndone,
}

/// How far a stored attempt has come.
#[derive(Clone, Copy, PartialEq)]
enum AttemptStatus {
    HoldsSlot,
    Stalled,
    Over,
}

/// Whether a workload that needs a restart may have one, once there is a slot.
enum MayRestart {
    Go,
    /// For a rollout of ours that no attempt accounts for, as one of `secretwire restart`.
    Wait,
    Stop(Trouble),
}

impl Round {
    /// Whether some workload needs a restart, and gets none until a person has acted.
    pub fn is_held_up(&self) -> bool {
        self.notices.iter().any(|notice| matches!(notice.trouble, Trouble::HaltedBy(_) | Trouble::TooManyFailures))
    }
}

impl HealPolicy {
    /// `stale` has the workloads that are known to be stale. Namespaces take turns, from the one after `last_served`.
    pub fn round(
        &self,
        index: &Index,
        stale: &BTreeSet<Id>,
        attempts: &Attempts,
        last_served: &str,
        now: Timestamp,
    ) -> Round {
        let mut round = Round::default();
        let mut slots_held = Vec::new();
        let mut due = Vec::new();
        for id in BTreeSet::from_iter(stale.iter().chain(attempts.keys())) {
            let Some(observed) = observe(index, id, now) else { continue };
            if let Some(attempt) = attempts.get(id) {
                let status = self.status(attempt, &observed, index.namespace(&id.namespace), now);
                round.notices.extend(notice(attempt, &observed, status, now));
                if status != AttemptStatus::Over || !observed.is_fresh() {
                    round.attempts.insert(id.clone(), attempt.clone());
                }
                if status == AttemptStatus::HoldsSlot {
                    slots_held.push(id);
                }
                if !self.may_try_again(attempt, &observed, status, now) {
                    continue;
                }
            }
            if stale.contains(id) && self.due(&observed, now).is_some() {
                due.push(observed);
            }
        }
        for observed in due {
            match self.may_restart(&observed, index, &round.attempts, now) {
                MayRestart::Go => round.to_restart.push(observed.pending),
                MayRestart::Wait => {}
                MayRestart::Stop(trouble) => {
                    let changed_at = observed.last_change().unwrap_or_default();
                    round.notices.push(Notice { workload: observed.workload, trouble, changed_at });
                }
            }
        }
        let is_open = self.windows.is_empty() || self.windows.iter().any(|window| window.contains(now));
        let free_slots = if is_open { self.cap.saturating_sub(slots_held.len()) } else { 0 };
        round.to_restart = in_turns(round.to_restart, &slots_held, last_served).take(free_slots).collect();
        round
    }

    fn may_restart(&self, due: &ObservedWorkload, index: &Index, attempts: &Attempts, now: Timestamp) -> MayRestart {
        // It is broken already, and the data has changed since. This may be what mends it.
        if due.is_unready_from_our_restart {
            return MayRestart::Go;
        }
        let id = &due.workload.id;
        let namespace = index.namespace(&id.namespace);
        let mut unready = due.pending.unready_restarts(namespace, now);
        // The first release noted only in the attempt that a workload was not ready before.
        unready.retain(|other| attempts.get(&other.id).is_none_or(|attempt| attempt.was_ready));
        let kept = attempts.keys().filter(|other| other.namespace == id.namespace && *other != id).count();
        if let Some(stalled) = unready.iter().find(|other| self.has_stalled(other, namespace, now)) {
            MayRestart::Stop(Trouble::HaltedBy(stalled.id.clone()))
        } else if kept >= MAX_KEPT_PER_NAMESPACE.max(self.cap) {
            MayRestart::Stop(Trouble::TooManyFailures)
        } else if unready.iter().any(|other| !attempts.contains_key(&other.id)) {
            MayRestart::Wait
        } else {
            MayRestart::Go
        }
    }

    /// For a workload that is not ready since our restart.
    fn has_stalled(&self, workload: &Workload, namespace: &Namespace, now: Timestamp) -> bool {
        let Some(restarted_at) = workload.restarted_at else { return false };
        let last_step = namespace.pods_of(workload).iter().filter_map(|pod| pod.created).fold(restarted_at, Ord::max);
        workload.progress == Progress::Failed
            || now.duration_since(last_step) > self.grace.clamp(MIN_QUIET, MAX_QUIET)
            || now.duration_since(restarted_at) > MAX_ROLLOUT
    }

    /// The attempt to store and then make, if a live read confirms that the workload needs it.
    pub fn next_attempt(&self, live: &ObservedWorkload, attempts: &Attempts, now: Timestamp) -> Option<Attempt> {
        let (restart, changed_at) = (self.due(live, now)?, live.last_change()?);
        let id = &live.workload.id;
        let earlier = match attempts.get(id) {
            Some(attempt) if attempt.changed_at == changed_at => attempt.number,
            _ => 0,
        };
        Some(Attempt {
            workload: id.clone(),
            changed_at,
            number: earlier + 1,
            made_at: restart.at,
            generation_before: restart.generation,
            was_ready: restart.was_ready,
        })
    }

    fn due(&self, observed: &ObservedWorkload, now: Timestamp) -> Option<Restart> {
        if now.duration_since(observed.last_change()?) <= self.grace || observed.workload.is_ignored() {
            return None;
        }
        match state::step(State::to_restart(Timestamp::MAX), &Observation::Present(observed.clone()), now) {
            State::Due(restart) => Some(restart),
            _ => None,
        }
    }

    fn status(
        &self,
        attempt: &Attempt,
        observed: &ObservedWorkload,
        namespace: &Namespace,
        now: Timestamp,
    ) -> AttemptStatus {
        match state::step(State::Sent(self.restart_of(attempt)), &Observation::Present(observed.clone()), now) {
            State::Sent(_) => AttemptStatus::HoldsSlot,
            State::Rolling(_) | State::Done(Outcome::NotReady) => {
                let has_stalled = attempt.was_ready && self.has_stalled(&observed.workload, namespace, now);
                if has_stalled { AttemptStatus::Stalled } else { AttemptStatus::HoldsSlot }
            }
            _ => AttemptStatus::Over,
        }
    }

    /// A workload that was not ready before says nothing about the new data, so it holds its slot only this long.
    fn restart_of(&self, attempt: &Attempt) -> Restart {
        attempt.restart(attempt.made_at.checked_add(self.grace.min(MAX_ROLLOUT)).unwrap_or(Timestamp::MAX))
    }

    fn may_try_again(
        &self,
        attempt: &Attempt,
        observed: &ObservedWorkload,
        status: AttemptStatus,
        now: Timestamp,
    ) -> bool {
        let has_paused = now.duration_since(attempt.made_at) >= self.grace.max(PATCH_LAG);
        match status {
            AttemptStatus::HoldsSlot => false,
            AttemptStatus::Stalled => has_paused && observed.last_change() > Some(attempt.changed_at),
            AttemptStatus::Over => has_paused && !is_last(attempt, observed),
        }
    }
}

/// What to store once the patch has been answered. Only a restart that was made or refused counts as an attempt.
pub fn after_patch(attempt: &Attempt, previous: Option<Attempt>, result: &PatchResult) -> Option<Attempt> {
    match result {
        PatchResult::Conflict => previous,
        // It may have been applied, so it is kept, and holds its slot.
        PatchResult::Failed(failure) if failure.may_pass => {
            Some(Attempt { number: attempt.number.saturating_sub(1), ..attempt.clone() })
        }
        PatchResult::Accepted | PatchResult::Failed(_) => Some(attempt.clone()),
    }
}

/// Orders workloads so that no namespace gets another slot while one with fewer is waiting.
fn in_turns(targets: Vec<Target>, slots_held: &[&Id], last_served: &str) -> impl Iterator<Item = Target> + use<> {
    let mut slots: BTreeMap<Arc<str>, usize> = BTreeMap::new();
    for id in slots_held {
        *slots.entry(id.namespace.clone()).or_default() += 1;
    }
    let mut by_turn = BTreeMap::new();
    for target in targets {
        let nth_slot = slots.entry(target.id.namespace.clone()).or_default();
        *nth_slot += 1;
        let has_had_its_turn = *target.id.namespace <= *last_served;
        by_turn.insert((*nth_slot, has_had_its_turn, target.id.clone()), target);
    }
    by_turn.into_values()
}

/// `None` for a workload that is gone, or that healing must not touch.
fn observe(index: &Index, id: &Id, now: Timestamp) -> Option<ObservedWorkload> {
    let Object::Workload(workload) = index.get(id)? else { return None };
    // The warn-only phase changes nobody's objects.
    let cx = index.context(&id.namespace, now).filter(|cx| cx.inject)?;
    let namespace = index.namespace(&id.namespace);
    let target = Target::of_stale(workload, namespace, Freshness::Stale, &cx).without_opt_outs();
    target.observe(namespace, now)
}

fn is_last(attempt: &Attempt, observed: &ObservedWorkload) -> bool {
    attempt.number >= MAX_ATTEMPTS && observed.last_change() == Some(attempt.changed_at)
}

fn notice(attempt: &Attempt, observed: &ObservedWorkload, status: AttemptStatus, now: Timestamp) -> Option<Notice> {
    let trouble = match status {
        AttemptStatus::Stalled => Trouble::Stalled,
        AttemptStatus::HoldsSlot => return None,
        AttemptStatus::Over if !is_last(attempt, observed) || now.duration_since(attempt.made_at) <= PATCH_LAG => {
            return None;
        }
        AttemptStatus::Over if state::shows_restart(&observed.workload, attempt.made_at) => Trouble::PodsNotReplaced,
        AttemptStatus::Over => Trouble::RestartUndone,
    };
    Some(Notice { workload: observed.workload.clone(), trouble, changed_at: attempt.changed_at })
}

#[cfg(test)]
mod tests;
