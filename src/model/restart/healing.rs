//! What `serve --heal` does next. Each round resumes the state machine from the stored attempts, so any replica can
//! carry on where another stopped.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::attempt::{Attempt, Attempts};
use super::observation::{Observation, ObservedWorkload, Target};
use super::state::{self, Outcome, PATCH_LAG, Restart, State};
use super::window::Window;
use crate::model::index::Index;
use crate::model::resource::id::Id;
use crate::model::resource::object::Object;
use crate::model::resource::workload::Workload;
use crate::model::staleness::Freshness;

pub const MAX_ATTEMPTS: u32 = 3;
/// How long one of our rollouts may take before it is reported as holding up the rest.
const STUCK_AFTER: SignedDuration = SignedDuration::from_mins(10);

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
    /// Our rollout has not become ready.
    Stuck,
    /// The attempts are spent. The last restart stands, and did not replace the pods.
    PodsNotReplaced,
    /// The attempts are spent. The last restart was refused or reverted.
    RestartUndone,
}

impl HealPolicy {
    /// `stale` has the workloads that are known to be stale.
    pub fn round(&self, index: &Index, stale: &BTreeSet<Id>, attempts: &Attempts, now: Timestamp) -> Round {
        let mut round = Round::default();
        let mut rolling = 0;
        for id in BTreeSet::from_iter(stale.iter().chain(attempts.keys())) {
            let Some(observed) = observe(index, id, now) else { continue };
            if let Some(attempt) = attempts.get(id) {
                let is_rolling = self.is_rolling(attempt, &observed, now);
                rolling += usize::from(is_rolling);
                round.notices.extend(notice(attempt, &observed, is_rolling, now));
                if is_rolling || !observed.is_fresh() {
                    round.attempts.insert(id.clone(), attempt.clone());
                }
                if is_rolling || !self.may_try_again(attempt, &observed, now) {
                    continue;
                }
            }
            if stale.contains(id) && self.due(&observed, now).is_some() {
                round.to_restart.push(observed.pending);
            }
        }
        let is_open = self.windows.is_empty() || self.windows.iter().any(|window| window.contains(now));
        round.to_restart.truncate(if is_open { self.cap.saturating_sub(rolling) } else { 0 });
        round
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

    /// Whether the attempt counts against the cap.
    fn is_rolling(&self, attempt: &Attempt, observed: &ObservedWorkload, now: Timestamp) -> bool {
        let state = state::step(State::Sent(self.restart_of(attempt)), &Observation::Present(observed.clone()), now);
        matches!(state, State::Sent(_) | State::Rolling(_) | State::Done(Outcome::NotReady))
    }

    /// A workload that was not ready before says nothing about the new data, so it holds its slot only this long.
    fn restart_of(&self, attempt: &Attempt) -> Restart {
        Restart {
            at: attempt.made_at,
            generation: attempt.generation_before,
            was_ready: attempt.was_ready,
            deadline: attempt.made_at.checked_add(self.grace).unwrap_or(Timestamp::MAX),
        }
    }

    fn may_try_again(&self, attempt: &Attempt, observed: &ObservedWorkload, now: Timestamp) -> bool {
        !is_last(attempt, observed) && now.duration_since(attempt.made_at) >= self.grace.max(PATCH_LAG)
    }
}

/// `None` for a workload that is gone, or that healing must not touch.
fn observe(index: &Index, id: &Id, now: Timestamp) -> Option<ObservedWorkload> {
    let Object::Workload(workload) = index.get(id)? else { return None };
    // The warn-only phase changes nobody's objects.
    let cx = index.context(&id.namespace, now).filter(|cx| cx.inject)?;
    let namespace = index.namespace(&id.namespace);
    let target = Target::of_stale(workload, namespace, Freshness::Stale, &cx).without_opt_outs();
    Some(target.observe(workload, namespace.pods_of(workload)))
}

fn is_last(attempt: &Attempt, observed: &ObservedWorkload) -> bool {
    attempt.number >= MAX_ATTEMPTS && observed.last_change() == Some(attempt.changed_at)
}

fn notice(attempt: &Attempt, observed: &ObservedWorkload, is_rolling: bool, now: Timestamp) -> Option<Notice> {
    let age = now.duration_since(attempt.made_at);
    let trouble = if is_rolling && age > STUCK_AFTER {
        Trouble::Stuck
    } else if is_rolling || !is_last(attempt, observed) || age <= PATCH_LAG {
        return None;
    } else if state::shows_restart(&observed.workload, attempt.made_at) {
        Trouble::PodsNotReplaced
    } else {
        Trouble::RestartUndone
    };
    Some(Notice { workload: observed.workload.clone(), trouble, changed_at: attempt.changed_at })
}

#[cfg(test)]
mod tests;
