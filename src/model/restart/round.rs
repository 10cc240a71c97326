//! One round of `serve`'s restarts. It resumes each workload's state machine from the stored attempts, so any replica
//! can carry on where another stopped, and asks the scheduler who is next.
//!
//! The index may lag, so it only proposes. A slot is freed, a soak is believed and a patch is made on a live read alone.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::attempt::{Attempt, Attempts, MAX_ATTEMPTS};
use super::delivery_periods::Periods;
use super::observation::{Observation, ObservedWorkload, Target};
use super::owed::OwedRestart;
use super::schedule::{self, Consumer, Hold, Need, Rules, Turn};
use super::state::{self, Outcome, PATCH_LAG, Restart, State, Wait, WhenIdle};
use super::trial_status::{Judge, OurRollout, TrialStatus};
use crate::model::index::Index;
use crate::model::policy::pace::Pace;
use crate::model::resource::id::Id;
use crate::model::resource::progress::Progress;
use crate::model::resource::workload::Workload;

/// What one read shows may call for another: first the rollouts, then who is next. So many settle a round.
pub const MAX_READS: usize = 4;
/// A rollout has stalled when it has made no new pod for healing's grace, kept within these bounds.
const MIN_QUIET: SignedDuration = SignedDuration::from_secs(20);
const MAX_QUIET: SignedDuration = SignedDuration::from_mins(2);
/// However many pods it makes, a rollout holds its slot no longer than this.
const MAX_ROLLOUT: SignedDuration = SignedDuration::from_mins(10);
/// Between two attempts for one change, where healing sets no grace.
const PAUSE: SignedDuration = SignedDuration::from_secs(30);
/// Secrets that never stand still are delivered after this many times `--settle`.
const MAX_SETTLES: i32 = 10;
/// What the Lease has room for. One namespace's failures must not fill it.
const MAX_KEPT: usize = 1000;
const MAX_FAILED_PER_NAMESPACE: usize = 100;

/// What a round goes by.
pub struct Situation<'a> {
    pub index: &'a Index,
    pub pace: &'a Pace,
    /// The workloads that may be owed a restart.
    pub behind: &'a BTreeSet<Id>,
    pub attempts: &'a Attempts,
    pub periods: &'a Periods,
    /// What has been read for this round.
    pub live: &'a BTreeMap<Id, Observation>,
    pub memory: &'a Memory,
    pub now: Timestamp,
}

/// What one replica carries from round to round. Losing it does no harm.
#[derive(Clone, Default)]
pub struct Memory {
    /// The namespace of the last restart.
    last_served: Arc<str>,
    /// Since when each workload's Secrets have not been still.
    unsettled_since: BTreeMap<Id, Timestamp>,
}

#[derive(Default)]
pub struct Round {
    /// Once these have been read, another round may get further.
    pub to_read: Vec<Target>,
    /// To be stored before any restart is made. It has those of `to_restart`.
    pub attempts: Attempts,
    pub to_restart: Vec<ObservedWorkload>,
    /// For each workload that is owed a restart.
    pub turns: Vec<(Id, Turn)>,
    pub notices: Vec<Notice>,
    pub memory: Memory,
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
    /// It is not restarted, because this other consumer fails on the new value.
    HaltedBy(Id),
    /// It is not restarted, because too many restarts in its namespace have not succeeded.
    TooManyFailures,
    /// The attempts are spent. The last restart stands, and did not replace the pods.
    PodsNotReplaced,
    /// The attempts are spent. The last restart was refused or reverted.
    RestartUndone,
}

/// One workload that is owed a restart or has had one.
struct Subject {
    target: Target,
    observed: ObservedWorkload,
    /// The restart that it would get.
    restart: Option<Restart>,
}

impl Round {
    /// Whether some workload needs a restart, and gets none until a person has acted.
    pub fn is_held_up(&self) -> bool {
        self.notices.iter().any(|notice| matches!(notice.trouble, Trouble::HaltedBy(_) | Trouble::TooManyFailures))
    }

    fn notice(&mut self, observed: &ObservedWorkload, trouble: Trouble, changed_at: Timestamp) {
        self.notices.push(Notice { workload: observed.workload.clone(), trouble, changed_at });
    }
}

impl Situation<'_> {
    pub fn round(&self) -> Round {
        let mut round = Round::default();
        round.memory.last_served = self.memory.last_served.clone();
        let (mut subjects, mut consumers) = (BTreeMap::new(), Vec::new());
        for id in BTreeSet::from_iter(self.behind.iter().chain(self.attempts.keys())) {
            if let Some((subject, consumer)) = self.resume(id, &mut round) {
                subjects.insert(id, subject);
                consumers.push(consumer);
            }
        }
        self.stop_failing_namespaces(&mut consumers, &subjects, &mut round);
        let mut targets =
            BTreeMap::from_iter(subjects.iter().map(|(&id, subject)| (id.clone(), subject.target.clone())));
        for (consumer, target) in self.judge().bystanders(&consumers) {
            targets.extend(target.map(|target| (consumer.id.clone(), target)));
            consumers.extend(match self.live.get(&consumer.id) {
                Some(Observation::Present(live)) => Some(self.judge().consumer(live, OurRollout::None)),
                Some(Observation::Deleted) => None,
                _ => Some(consumer),
            });
        }

        let rules = Rules {
            cap: self.pace.cap,
            has_soak: !self.pace.soak.is_zero(),
            is_window_open: self.pace.is_window_open(self.now),
            passes_halts: false,
            last_served: &self.memory.last_served,
        };
        let by_id = BTreeMap::from_iter(consumers.iter().map(|consumer| (&consumer.id, consumer)));
        let mut to_confirm = BTreeSet::new();
        for (id, turn) in schedule::turns(&consumers, &rules) {
            let Some(subject) = subjects.get(id) else { continue };
            match &turn {
                Turn::Wait(Hold::Halted(failing)) if failing != id => {
                    let changed_at = subject.observed.last_change().unwrap_or_default();
                    round.notice(&subject.observed, Trouble::HaltedBy(failing.clone()), changed_at);
                }
                Turn::Go { witnesses } => {
                    // With no witness it goes first, which it may only if no earlier attempt is still on trial.
                    let is_related = |other: &&Id| by_id.get(other).is_some_and(|other| other.shares_with(by_id[id]));
                    let earlier =
                        self.attempts.keys().filter(|_| witnesses.is_empty() && rules.has_soak).filter(is_related);
                    let grounds = BTreeSet::from_iter(witnesses.iter().chain(earlier).chain([id]));
                    if grounds.iter().all(|&id| matches!(self.live.get(id), Some(Observation::Present(_)))) {
                        self.begin(subject, &mut round);
                    }
                    to_confirm.extend(grounds.into_iter().filter(|&id| !self.live.contains_key(id)).cloned());
                }
                Turn::Wait(_) => {}
            }
            round.turns.push((id.clone(), turn));
        }
        round.to_read.extend(to_confirm.iter().filter_map(|id| targets.remove(id)));
        round.to_read.sort_by(|a, b| a.id.cmp(&b.id));
        round.to_read.dedup_by(|a, b| a.id == b.id);
        round
    }

    fn judge(&self) -> Judge<'_> {
        Judge { index: self.index, soak: self.pace.soak, now: self.now }
    }

    /// `None` for a workload that is gone, or not ours.
    fn resume(&self, id: &Id, round: &mut Round) -> Option<(Subject, Consumer)> {
        let owed = OwedRestart::of(self.index, id, self.pace, self.periods, self.now)?;
        let (observed, is_live) = match self.live.get(id) {
            Some(Observation::Present(live)) => (live.clone(), true),
            Some(Observation::Deleted) => return None,
            _ => (owed.target.observe(self.index.namespace(&id.namespace), self.now)?, false),
        };
        let has_stalled = observed.is_unready_from_our_restart && self.has_stalled(&observed);
        let mut attempt = self.attempts.get(id).cloned();
        if let Some(attempt) = attempt.as_mut().filter(|_| is_live) {
            attempt.has_ended |= self.has_ended(attempt, &observed, has_stalled);
        }
        let holds_slot = attempt.as_ref().is_some_and(|attempt| !attempt.has_ended);
        // The first release noted only in the attempt that a workload was not ready before.
        let is_stuck = has_stalled && attempt.as_ref().is_none_or(|attempt| attempt.was_ready);
        let ours = match (&attempt, observed.workload.restarted_at) {
            (Some(attempt), _) if holds_slot && (attempt.was_ready || observed.workload.has_ready_pods) => {
                OurRollout::UnderWay(attempt.made_at)
            }
            (_, Some(at)) if is_stuck => OurRollout::Stuck(at),
            _ => OurRollout::None,
        };
        let mut consumer = self.judge().consumer(&observed, ours);
        consumer.holds_slot = holds_slot;
        consumer.is_broken = is_stuck || (observed.is_unready_from_our_restart && observed.has_failing_pod(self.now));

        let restart = self
            .restart_for(&observed)
            .filter(|_| attempt.as_ref().is_none_or(|attempt| self.may_try_again(attempt, &observed)));
        if restart.is_some() {
            consumer.need = self.need(&owed, &observed, &mut round.memory);
        }
        if let Some(attempt) = attempt {
            if let Some(trouble) = self.trouble(&attempt, &observed, is_stuck) {
                round.notice(&observed, trouble, attempt.changed_at);
            }
            let is_done = !holds_slot
                && !is_stuck
                && observed.is_fresh()
                && !consumer.has_status(TrialStatus::OnTrial)
                && !consumer.has_status(TrialStatus::Failing);
            if (holds_slot || is_done) && !self.live.contains_key(id) {
                round.to_read.push(owed.target.clone());
            }
            if !(is_done && is_live) {
                round.attempts.insert(id.clone(), attempt);
            }
        }
        Some((Subject { target: owed.target, observed, restart }, consumer))
    }

    /// On a live read. A rollout that has stalled gives its slot back, so that other credentials go on.
    fn has_ended(&self, attempt: &Attempt, live: &ObservedWorkload, has_stalled: bool) -> bool {
        // A workload that was not ready before says nothing about the new data, so it holds its slot only this long.
        let patience = self.pace.heal_grace.unwrap_or(MAX_QUIET).min(MAX_ROLLOUT);
        let restart = attempt.restart(attempt.made_at.checked_add(patience).unwrap_or(Timestamp::MAX));
        match state::step(State::Sent(restart), &Observation::Present(live.clone()), self.now) {
            State::Sent(_) => false,
            State::Rolling(_) | State::Done(Outcome::NotReady) => attempt.was_ready && has_stalled,
            _ => true,
        }
    }

    /// For a workload that is not ready since our restart.
    fn has_stalled(&self, observed: &ObservedWorkload) -> bool {
        let Some(restarted_at) = observed.workload.restarted_at else { return false };
        let last_step = observed.pods.iter().filter_map(|pod| pod.created).fold(restarted_at, Ord::max);
        let quiet = if observed.has_crashing_pod() { MIN_QUIET } else { self.pace.heal_grace.unwrap_or(MAX_QUIET) };
        observed.workload.progress == Progress::Failed
            || self.now.duration_since(last_step) > quiet.clamp(MIN_QUIET, MAX_QUIET)
            || self.now.duration_since(restarted_at) > MAX_ROLLOUT
    }

    fn restart_for(&self, observed: &ObservedWorkload) -> Option<Restart> {
        let wait = Wait { when_idle: WhenIdle::RestartAtOnce, was_ready: false, deadline: Timestamp::MAX };
        match state::step(State::Waiting(wait), &Observation::Present(observed.clone()), self.now) {
            State::Due(restart) if !observed.workload.is_ignored() => Some(restart),
            _ => None,
        }
    }

    fn may_try_again(&self, attempt: &Attempt, observed: &ObservedWorkload) -> bool {
        let age = self.now.duration_since(attempt.made_at);
        if observed.last_change() > Some(attempt.changed_at) {
            return attempt.has_ended || observed.workload.generation > attempt.generation_before;
        }
        // One that did not count may never have been made.
        let pause = if attempt.number == 0 { PATCH_LAG } else { self.pace.heal_grace.unwrap_or(PAUSE).max(PATCH_LAG) };
        let is_stuck =
            observed.is_unready_from_our_restart && state::shows_restart(&observed.workload, attempt.made_at);
        attempt.has_ended && !is_stuck && age >= pause && attempt.number < MAX_ATTEMPTS
    }

    fn need(&self, owed: &OwedRestart, observed: &ObservedWorkload, next: &mut Memory) -> Need {
        let id = &owed.target.id;
        let mut is_overdue = false;
        if owed.still_at.is_some_and(|time| self.now < time) {
            let since = self.memory.unsettled_since.get(id).copied().unwrap_or(self.now);
            next.unsettled_since.insert(id.clone(), since);
            is_overdue = self.now.duration_since(since) >= self.pace.settle.saturating_mul(MAX_SETTLES);
            if !is_overdue {
                return Need::Later;
            }
        }
        let is_early = owed.due_at.is_none_or(|time| self.now <= time) || observed.is_too_soon(self.now);
        if (is_early && !is_overdue) || observed.has_changed_again { Need::Later } else { Need::Now }
    }

    fn trouble(&self, attempt: &Attempt, observed: &ObservedWorkload, is_stuck: bool) -> Option<Trouble> {
        let is_spent = attempt.number >= MAX_ATTEMPTS && observed.last_change() == Some(attempt.changed_at);
        match state::shows_restart(&observed.workload, attempt.made_at) {
            _ if !attempt.has_ended => None,
            true if is_stuck => Some(Trouble::Stalled),
            _ if !is_spent || self.now.duration_since(attempt.made_at) <= PATCH_LAG => None,
            true => Some(Trouble::PodsNotReplaced),
            false => Some(Trouble::RestartUndone),
        }
    }

    fn stop_failing_namespaces(
        &self,
        consumers: &mut [Consumer],
        subjects: &BTreeMap<&Id, Subject>,
        round: &mut Round,
    ) {
        let mut failed = BTreeMap::<Arc<str>, usize>::new();
        for (id, _) in
            round.attempts.iter().filter(|(id, attempt)| attempt.has_ended && !subjects[id].observed.is_fresh())
        {
            *failed.entry(id.namespace.clone()).or_default() += 1;
        }
        for consumer in consumers.iter_mut().filter(|consumer| consumer.need != Need::Nothing) {
            let is_new = !round.attempts.contains_key(&consumer.id);
            if is_new && failed.get(&consumer.id.namespace) >= Some(&MAX_FAILED_PER_NAMESPACE) {
                let observed = &subjects[&consumer.id].observed;
                round.notice(observed, Trouble::TooManyFailures, observed.last_change().unwrap_or_default());
                consumer.need = Need::Nothing;
            }
        }
    }

    /// The attempt does not count until its patch has been answered, so a crash in between costs none.
    fn begin(&self, Subject { observed, restart, .. }: &Subject, round: &mut Round) {
        let id = &observed.workload.id;
        let (Some(restart), Some(changed_at)) = (restart, observed.last_change()) else { return };
        if round.attempts.len() >= MAX_KEPT && !round.attempts.contains_key(id) {
            return;
        }
        let earlier = self.attempts.get(id).filter(|attempt| attempt.changed_at == changed_at);
        let attempt = Attempt {
            workload: id.clone(),
            changed_at,
            number: earlier.map_or(0, |attempt| attempt.number),
            made_at: restart.at,
            generation_before: restart.generation,
            was_ready: restart.was_ready,
            has_ended: false,
        };
        round.attempts.insert(id.clone(), attempt);
        round.to_restart.push(observed.clone());
        round.memory.last_served = id.namespace.clone();
        round.memory.unsettled_since.remove(id);
    }
}

#[cfg(test)]
mod tests;
