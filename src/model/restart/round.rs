//! One round of restarts. It takes up each workload from the record of attempts, so any replica can carry on where
//! another stopped, and asks the schedule who is next.
//!
//! The index may lag, so it only proposes. A slot is freed, a soak is believed and a pod is replaced on a live read alone.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::attempt::{Answer, Attempt, Attempts, Failure, MAX_ATTEMPTS};
use super::observation::{Observed, Target, Threshold};
use super::owed::OwedRestart;
use super::schedule::{self, Consumer, Hold, Need, Rules, Turn};
use super::stage::{MAX_QUIET, MAX_ROLLOUT, Outcome, Stage, Step, WRITE_LAG};
use crate::model::credential::lag::Lag;
use crate::model::credential::status::Status;
use crate::model::credential::trials::KeyVersion;
use crate::model::effect::risk::Risk;
use crate::model::index::namespace::Namespace;
use crate::model::policy::pace::Pace;
use crate::model::resource::id::Id;
use crate::model::staleness::CLOSE_CALL;
use crate::model::staleness::trial::TrialStatus;

/// Between two patches for one change, where healing sets no grace.
const PAUSE: SignedDuration = SignedDuration::from_secs(30);
/// Secrets that never stand still are delivered after this many times `--settle`.
const MAX_SETTLES: i32 = 10;
/// What the Lease has room for. One namespace must not fill it.
const MAX_KEPT: usize = 1000;
const MAX_KEPT_PER_NAMESPACE: usize = 100;

/// For each workload that was read in this round, a namespace with it, its pods and its Secrets.
pub type Live = BTreeMap<Id, Result<Arc<Namespace>, Failure>>;

pub struct RestartQueue<'a> {
    pub status: &'a Status<'a>,
    pub pace: &'a Pace,
    /// One for each workload that may need a restart, or has an attempt.
    pub owed: &'a [OwedRestart],
    pub attempts: &'a Attempts,
    pub live: &'a Live,
    pub memory: &'a Memory,
    /// A person has said to go past halts, lags and windows.
    pub is_forced: bool,
}

/// What one process carries from round to round. Losing it does no harm.
#[derive(Clone, Default)]
pub struct Memory {
    /// Since when each namespace has had a workload that is due, and no restart.
    waiting_since: BTreeMap<Arc<str>, Timestamp>,
    /// Since when each workload's Secrets have not been still.
    unsettled_since: BTreeMap<Id, Timestamp>,
    /// When each ExternalSecret was last forced.
    pub forced_at: BTreeMap<Id, Timestamp>,
}

#[derive(Default)]
pub struct Round {
    /// Each workload with its Secrets. Once these have been read, the round may get further.
    pub to_read: BTreeMap<Id, Vec<Arc<str>>>,
    /// To be stored before any restart is made. It has those of `to_restart`.
    pub attempts: Attempts,
    pub to_restart: Vec<(Observed, Step)>,
    pub to_force: Vec<Lag>,
    /// For each of the owed that still exists.
    pub standings: BTreeMap<Id, Standing>,
    pub memory: Memory,
}

/// A round that has been carried out. Its attempts take in the answers.
pub struct Played {
    pub round: Round,
    pub live: Live,
    pub answers: BTreeMap<Id, Answer>,
}

pub struct Standing {
    pub observed: Observed,
    pub stage: Stage,
    /// Present when it needs a restart.
    pub turn: Option<Turn>,
    /// It waits, and no restart has begun in its namespace for longer than a trial can take.
    pub is_overdue: bool,
}

impl Round {
    /// Whether the next round should come at once, as a workload that is down is about to be due.
    pub fn is_in_a_hurry(&self, now: Timestamp) -> bool {
        let is_down =
            |standing: &Standing| standing.observed.group().is_down(now) && is_too_soon(&standing.observed, now);
        !self.to_force.is_empty()
            || self.standings.values().any(|standing| standing.turn.is_some() && is_down(standing))
    }
}

/// Whether pods that were made now could not be told from old ones.
fn is_too_soon(observed: &Observed, now: Timestamp) -> bool {
    let margin = if observed.group().is_down(now) { SignedDuration::from_secs(1) } else { CLOSE_CALL };
    observed.last_change().is_some_and(|time| now.duration_since(time).abs() <= margin)
}

impl RestartQueue<'_> {
    pub fn round(&self) -> Round {
        let mut round = Round::default();
        round.memory.forced_at = self.memory.forced_at.clone();
        let mut consumers = Vec::from_iter(self.owed.iter().filter_map(|owed| self.take_up(owed, &mut round)));
        self.keep_attempts_without_pods(&mut round);
        let due =
            consumers.iter().filter(|consumer| consumer.need != Need::Nothing).flat_map(|consumer| &consumer.brings);
        let mut bystanders = BTreeMap::new();
        for (_, group, _) in
            self.status.consumers_near(due).iter().filter(|(_, group, _)| !round.standings.contains_key(group.id))
        {
            let target = Target { id: group.id.clone(), changes: Vec::new(), threshold: Threshold::Proven };
            bystanders.extend(self.observe(&target).map(|observed| (target.id, observed)));
        }
        consumers.extend(bystanders.values().map(|observed| self.consumer(observed, None)));

        let rules = Rules { cap: self.pace.cap, has_soak: !self.pace.soak.is_zero(), passes_halts: self.is_forced };
        let by_id = BTreeMap::from_iter(consumers.iter().map(|consumer| (&consumer.id, consumer)));
        let mut served = BTreeSet::new();
        for (id, mut turn) in schedule::turns(&consumers, &rules) {
            let consumer = by_id[id];
            if matches!(turn, Turn::Go { .. }) && !has_room(&round.attempts, id) {
                turn = Turn::Wait(Hold::Cap);
            }
            if let Turn::Go { witnesses } = &turn {
                // An earlier attempt may still be on trial, or have failed, although the index does not show it.
                let is_related =
                    |other: &&Id| by_id.get(other).is_some_and(|other| shares_a_credential(other, consumer));
                let others = witnesses.iter().chain(self.attempts.keys().filter(is_related));
                let mut is_confirmed = true;
                for other in others.filter(|_| consumer.need != Need::AtOnce).chain([id]) {
                    let observed =
                        round.standings.get(other).map(|standing| &standing.observed).or(bystanders.get(other));
                    round.to_read.extend(observed.and_then(|observed| self.read_of(observed)));
                    // If another's Secret has changed again, this one may be about to get a value that has been replaced.
                    let is_overtaken = other != id && observed.is_some_and(|observed| observed.is_ahead_of_index);
                    is_confirmed &= self.is_live(other) && !is_overtaken;
                }
                if is_confirmed {
                    self.begin(id, consumer.need == Need::AtOnce, &mut round);
                    served.extend((consumer.need != Need::AtOnce).then_some(&id.namespace));
                }
            }
            let is_waiting = !matches!(turn, Turn::Wait(Hold::Halted(_) | Hold::NotDue | Hold::Window));
            round.memory.waiting_since.extend(is_waiting.then(|| (id.namespace.clone(), consumer.waiting_since)));
            if let Some(standing) = round.standings.get_mut(id) {
                (standing.turn, standing.is_overdue) = (Some(turn), is_waiting && consumer.is_overdue);
            }
        }
        round.memory.waiting_since.extend(served.into_iter().map(|namespace| (namespace.clone(), self.now())));
        round
    }

    fn now(&self) -> Timestamp {
        self.status.graph.now
    }

    fn is_live(&self, id: &Id) -> bool {
        matches!(self.live.get(id), Some(Ok(_)))
    }

    /// `None` when it has been read, or tried, in this round.
    fn read_of(&self, observed: &Observed) -> Option<(Id, Vec<Arc<str>>)> {
        let (id, secrets) = (observed.subject.id(), observed.changes.iter().map(|change| change.secret.clone()));
        (!self.live.contains_key(id)).then(|| (id.clone(), secrets.collect()))
    }

    fn observe(&self, target: &Target) -> Option<Observed> {
        match self.live.get(&target.id) {
            Some(Ok(namespace)) => target.observe(self.status, namespace),
            _ => target.observe(self.status, self.status.graph.clusters[0].index.namespace(&target.id.namespace)),
        }
    }

    /// An owner whose kind we do not read is out of sight between the eviction of its only pod and the next pod.
    fn keep_attempts_without_pods(&self, round: &mut Round) {
        for (id, attempt) in
            self.attempts.iter().filter(|(id, _)| !round.standings.contains_key(id) && !id.kind.is_wirable())
        {
            if self.now().duration_since(attempt.made_at) < MAX_QUIET {
                round.attempts.insert(id.clone(), attempt.clone());
            }
        }
    }

    /// `None` for a workload that is gone.
    fn take_up(&self, owed: &OwedRestart, round: &mut Round) -> Option<Consumer> {
        let (id, now) = (&owed.target.id, self.now());
        let (observed, is_live) = (self.observe(&owed.target)?, self.is_live(id));
        let mut attempt = self.attempts.get(id).cloned();
        if let Some(attempt) = &mut attempt {
            let quiet = self.pace.heal_grace.unwrap_or(MAX_QUIET);
            attempt.has_ended |= now.duration_since(attempt.made_at).abs() > MAX_ROLLOUT
                || (is_live && observed.has_finished(attempt, quiet, now));
        }
        let mut consumer = self.consumer(&observed, attempt.as_ref());
        let mut stage = observed.stage(attempt.as_ref(), now);
        let for_this_change = attempt.as_ref().filter(|attempt| observed.last_change() <= Some(attempt.changed_at));
        match (&stage, &attempt, for_this_change) {
            (Stage::Needs(step), Some(attempt), _) if !attempt.has_ended => {
                // The evictions of one workload share one slot.
                let goes_on = is_live && *step != Step::Patch && now.duration_since(attempt.made_at) >= CLOSE_CALL;
                round.to_restart.extend(goes_on.then(|| (observed.clone(), step.clone())));
                stage = Stage::Rolling;
            }
            (Stage::Fresh, Some(attempt), _) if !attempt.has_ended => stage = Stage::Rolling,
            (Stage::Needs(Step::Patch), _, Some(spent))
                if spent.pods_before.is_none() && spent.number >= MAX_ATTEMPTS =>
            {
                stage = Stage::Stopped(observed.why_not_fresh(spent));
            }
            (Stage::Needs(_), ..) => self.set_need(&mut consumer, owed, &observed, for_this_change, &mut round.memory),
            (Stage::Rolling, _, Some(attempt)) if attempt.has_ended => stage = Stage::Stopped(Outcome::NotReady),
            _ => {}
        }
        if let Some(mut attempt) = attempt {
            let fails = |(status, version): &(TrialStatus, KeyVersion)| {
                *status == TrialStatus::Fails && version.key.changed_by() == attempt.changed_at
            };
            attempt.has_failed = consumer.shows.iter().any(fails) || (attempt.has_failed && stage != Stage::Fresh);
            let is_open = |status: TrialStatus| matches!(status, TrialStatus::OnTrial | TrialStatus::Fails);
            let is_done = stage == Stage::Fresh && !consumer.shows.iter().any(|&(status, _)| is_open(status));
            if is_done || !attempt.has_ended {
                round.to_read.extend(self.read_of(&observed));
            }
            if !(is_done && is_live) {
                round.attempts.insert(id.clone(), attempt);
            }
        }
        round.standings.insert(id.clone(), Standing { observed, stage, turn: None, is_overdue: false });
        Some(consumer)
    }

    /// As one that needs nothing.
    fn consumer(&self, observed: &Observed, attempt: Option<&Attempt>) -> Consumer {
        let (status, group, now) = (self.status, observed.group(), self.now());
        let (options, brings) = (group.restart_options(), status.brought_by_restart(0, &group, &observed.changes));
        let is_under_way = attempt.is_some_and(|attempt| !attempt.has_ended);
        let mut shows = Vec::new();
        for change in &observed.changes {
            let (shown, versions) = status.showing(0, &group, change);
            // Our restart is a trial from its first moment, whatever the pods or a lagging index show yet.
            let is_ours = attempt.is_some_and(|attempt| change.latest().time() <= attempt.made_at);
            let is_unproven = matches!(shown, TrialStatus::Untried | TrialStatus::CannotStart);
            // A rollback takes the failing pods away, and leaves the value as bad as it was.
            let has_failed =
                attempt.is_some_and(|attempt| attempt.has_failed && attempt.changed_at == change.latest().time());
            let shown = match shown {
                TrialStatus::Untried if has_failed && observed.stage(attempt, now) != Stage::Fresh => {
                    TrialStatus::Fails
                }
                _ if is_under_way && is_ours && is_unproven => TrialStatus::OnTrial,
                _ => shown,
            };
            shows.extend(versions.into_iter().map(|version| (shown, version)));
        }
        let lags = || observed.changes.iter().any(|change| status.old_key_for(0, &group, &change.secret).is_some());
        let longest_trial = MAX_ROLLOUT.saturating_add(self.pace.soak);
        let waiting_since = self.memory.waiting_since.get(&group.id.namespace).copied().unwrap_or(now);
        Consumer {
            id: group.id.clone(),
            risk: Risk::of_group(&group),
            need: Need::Nothing,
            holds_slot: is_under_way && attempt.is_some_and(|attempt| !attempt.is_urgent),
            is_server: options.is_first,
            is_broken: group.has_failing_pod(now),
            is_in_outage: group.is_in_outage(now),
            is_awaited: options.is_first && (!observed.is_fresh() || lags()),
            has_had_turn: attempt
                .is_some_and(|attempt| !attempt.is_urgent && now.duration_since(attempt.made_at) <= longest_trial),
            skips_soak: false,
            is_overdue: now.duration_since(waiting_since) > longest_trial,
            waiting_since,
            brings,
            shows,
        }
    }

    /// `earlier` is an attempt for the same change, which did not bring it to every pod.
    fn set_need(
        &self,
        consumer: &mut Consumer,
        owed: &OwedRestart,
        observed: &Observed,
        earlier: Option<&Attempt>,
        next: &mut Memory,
    ) {
        let (id, group, now) = (&consumer.id, observed.group(), self.now());
        let is_unsettled = owed.still_at.is_some_and(|time| now < time);
        if is_unsettled {
            let since = self.memory.unsettled_since.get(id).copied().unwrap_or(now);
            next.unsettled_since.insert(id.clone(), since);
            consumer.skips_soak = now.duration_since(since) >= self.pace.settle.saturating_mul(MAX_SETTLES);
        }
        let is_resting = earlier.is_some_and(|attempt| {
            let pause = match (attempt.pods_before, attempt.number) {
                (None, 1..) => self
                    .pace
                    .heal_grace
                    .unwrap_or(PAUSE)
                    .clamp(WRITE_LAG, if group.is_down(now) { PAUSE } else { SignedDuration::MAX }),
                // A patch that did not count may never have been made. A refused eviction is tried less and less often.
                (_, refusals) => WRITE_LAG.saturating_mul(refusals.clamp(1, 12) as i32),
            };
            now.duration_since(attempt.made_at) < pause
        });
        // A restart would bring a value that has been replaced, perhaps for being bad. But it may never stop being so.
        let old_keys = observed.pending.iter().filter_map(|change| self.status.old_key_for(0, &group, &change.secret));
        let is_restless = |lag: &Lag| {
            consumer.skips_soak || (consumer.is_overdue && now.duration_since(lag.ahead.changed_by()) < MAX_QUIET)
        };
        let lag = old_keys.map(|old| old.lag).find(|lag| !is_restless(lag));
        let is_early = is_unsettled || observed.is_ahead_of_index || is_too_soon(observed, now);
        consumer.need = match (owed.due_at, lag) {
            (None, _) => Need::Held(Hold::NotDue),
            _ if is_resting => Need::Held(Hold::NotDue),
            _ if group.is_down(now) && !is_too_soon(observed, now) => Need::AtOnce,
            _ if group.is_down(now) => Need::Soon,
            _ if !self.is_forced && !group.restart_options().is_window_open(&self.pace.windows, now) => {
                Need::Held(Hold::Window)
            }
            (_, Some(lag)) if !self.is_forced => Need::Held(Hold::Lagging(lag.key.secret.clone())),
            (Some(due_at), _) if (now <= due_at || is_early) && !consumer.skips_soak => Need::Soon,
            _ => Need::Now,
        };
    }

    /// The attempt does not count until it has been answered, so a crash in between costs none.
    fn begin(&self, id: &Id, is_urgent: bool, round: &mut Round) {
        let Some(Standing { observed, stage: Stage::Needs(step), .. }) = round.standings.get(id) else { return };
        let (group, changed_at) = (observed.group(), observed.last_change().unwrap_or_default());
        let is_eviction = *step != Step::Patch;
        let earlier = self
            .attempts
            .get(id)
            .filter(|earlier| earlier.changed_at == changed_at && earlier.pods_before.is_some() == is_eviction);
        let attempt = Attempt {
            workload: id.clone(),
            changed_at,
            number: earlier.map_or(0, |earlier| earlier.number),
            made_at: self.now(),
            generation_before: observed.workload().map_or(0, |workload| workload.generation),
            was_ready: group.has_ready_pod(),
            has_ended: false,
            has_failed: false,
            is_urgent,
            pods_before: is_eviction.then(|| group.staying().count()),
        };
        round.attempts.insert(id.clone(), attempt);
        round.to_restart.push((observed.clone(), step.clone()));
        round.memory.unsettled_since.remove(id);
    }
}

fn has_room(attempts: &Attempts, id: &Id) -> bool {
    let in_namespace = attempts.keys().filter(|other| other.namespace == id.namespace).count();
    attempts.contains_key(id) || (attempts.len() < MAX_KEPT && in_namespace < MAX_KEPT_PER_NAMESPACE)
}

fn shares_a_credential(earlier: &Consumer, next: &Consumer) -> bool {
    earlier.shows.iter().any(|(_, shown)| next.brings.iter().any(|brought| shown.bears_on(brought)))
}

#[cfg(test)]
mod tests;
