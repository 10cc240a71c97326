//! The workloads of one `restart` or `rotate`, each with its state machine. The scheduler says which begins when.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use super::consumers::FollowedConsumer;
use super::observation::{Observation, ObservedWorkload, Target};
use super::schedule::{self, Consumer, Hold, Need, Rules, Turn};
use super::state::{self, Outcome, PatchResult, Restart, State, Wait, WhenIdle};
use super::trial_status::{Judge, OurRollout, TrialStatus};
use crate::model::index::Index;
use crate::model::resource::id::Id;

/// How often a patch is sent that fails in a way that may pass.
const MAX_FAILED_PATCHES: usize = 3;

#[derive(Clone, Copy)]
pub struct Limits {
    /// The most rollouts of ours at one time.
    pub cap: usize,
    pub soak: SignedDuration,
    /// For each workload, from when it begins.
    pub timeout: SignedDuration,
    pub passes_halts: bool,
}

enum Stage {
    /// Reloader or `serve` has its head start.
    LeftToOthers {
        state: State,
        may_restart: bool,
    },
    /// It waits for its turn.
    Queued,
    /// It holds a slot.
    Ours(State),
    Finished(Outcome),
    /// It is only read, for what it shows of a new value.
    Bystander,
}

struct Member {
    target: Target,
    stage: Stage,
    /// As it was last seen.
    consumer: Option<Consumer>,
    /// The causes, oldest first.
    failed_patches: Vec<String>,
}

pub struct Run<'a> {
    /// As it was when the plan was made. It tells which Secrets hold one credential.
    index: &'a Index,
    limits: Limits,
    members: BTreeMap<Id, Member>,
    /// Those that were unready from a restart of ours before this run began.
    left_unready: BTreeSet<Id>,
    /// The outcomes since the caller last asked.
    untold: Vec<(Id, Outcome)>,
}

impl Member {
    fn new(target: Target, stage: Stage) -> Self {
        Self { target, stage, consumer: None, failed_patches: Vec::new() }
    }

    fn is_rolling(&self) -> bool {
        matches!(self.stage, Stage::LeftToOthers { .. } | Stage::Ours(_))
    }

    fn is_soaking(&self) -> bool {
        let may_soak = matches!(self.stage, Stage::Bystander | Stage::Finished(Outcome::Restarted | Outcome::Fresh));
        may_soak && self.consumer.as_ref().is_some_and(|consumer| consumer.has_status(TrialStatus::OnTrial))
    }
}

impl Limits {
    fn rules(&self) -> Rules<'static> {
        let Self { cap, soak, passes_halts, .. } = *self;
        Rules { cap, has_soak: !soak.is_zero(), is_window_open: true, passes_halts, last_served: "" }
    }

    fn deadline(&self, now: Timestamp) -> Timestamp {
        now.checked_add(self.timeout).unwrap_or(Timestamp::MAX)
    }
}

impl<'a> Run<'a> {
    pub fn to_restart(index: &'a Index, targets: Vec<Target>, limits: Limits, now: Timestamp) -> Self {
        let mut run =
            Self::new(index, targets.into_iter().map(|target| Member::new(target, Stage::Queued)), limits, now);
        for (consumer, target) in run.judge(now).bystanders(&run.consumers()) {
            let member = Member::new(target.unwrap_or(Target::to_watch(&consumer.id, Vec::new())), Stage::Bystander);
            run.members.insert(consumer.id.clone(), Member { consumer: Some(consumer), ..member });
        }
        run
    }

    /// For the consumers of a Secret that has just changed.
    pub fn to_follow(index: &'a Index, consumers: Vec<FollowedConsumer>, limits: Limits, now: Timestamp) -> Self {
        let member = |consumer: FollowedConsumer| {
            let (give_up_at, deadline) = match consumer.serve_delay.filter(|&delay| delay <= limits.timeout) {
                Some(delay) => (Timestamp::MAX, limits.deadline(now + delay)),
                None => (now + consumer.head_start, limits.deadline(now)),
            };
            let wait = Wait { when_idle: WhenIdle::GiveUpAt(give_up_at), was_ready: consumer.was_ready, deadline };
            Member::new(
                consumer.target,
                Stage::LeftToOthers { state: State::Waiting(wait), may_restart: consumer.may_restart },
            )
        };
        Self::new(index, consumers.into_iter().map(member), limits, now)
    }

    /// It also takes in the consumers of the same Secrets that a restart of ours has left unready.
    fn new(index: &'a Index, members: impl Iterator<Item = Member>, limits: Limits, now: Timestamp) -> Self {
        let members = members.map(|member| (member.target.id.clone(), member)).collect();
        let mut run = Self { index, limits, members, left_unready: BTreeSet::new(), untold: Vec::new() };
        // The consumers of one Secret share the answer.
        let (mut asked, mut unready) = (BTreeSet::new(), Vec::new());
        for Member { target, .. } in run.members.values() {
            if asked.insert((&target.id.namespace, target.secrets())) {
                unready.extend(target.unready_restarts(index.namespace(&target.id.namespace), now));
            }
        }
        for target in unready {
            run.left_unready.insert(target.id.clone());
            run.members.entry(target.id.clone()).or_insert_with(|| Member::new(target, Stage::Queued));
        }
        let judge = run.judge(now);
        for member in run.members.values_mut().filter(|member| matches!(member.stage, Stage::Queued)) {
            let Some(observed) = member.target.observe(index.namespace(&member.target.id.namespace), now) else {
                continue;
            };
            member.consumer = Some(judge.consumer(&observed, OurRollout::None));
            // Its rollout has had its turn, and has only to be followed.
            if observed.is_unready_from_our_restart && (observed.is_fresh() || observed.is_being_replaced()) {
                member.stage = Stage::Ours(State::to_restart(limits.deadline(now)));
            }
        }
        run
    }

    pub fn left_unready(&self) -> &BTreeSet<Id> {
        &self.left_unready
    }

    /// The workloads that would not begin now, each with the consumer that fails on its new value.
    pub fn halted(&self) -> BTreeMap<Id, Id> {
        let consumers = self.consumers();
        let halted_by = |(id, turn): (&Id, Turn)| match turn {
            Turn::Wait(Hold::Halted(failing)) => Some((id.clone(), failing)),
            _ => None,
        };
        schedule::turns(&consumers, &self.limits.rules()).into_iter().filter_map(halted_by).collect()
    }

    fn judge(&self, now: Timestamp) -> Judge<'a> {
        Judge { index: self.index, soak: self.limits.soak, now }
    }

    fn consumers(&self) -> Vec<Consumer> {
        let as_consumer = |member: &Member| {
            let is_waiting =
                matches!(member.stage, Stage::Queued | Stage::LeftToOthers { state: State::Waiting(_), .. });
            let is_unfinished = is_waiting || member.is_rolling();
            let mut consumer = member.consumer.clone()?;
            if matches!(member.stage, Stage::Ours(_)) {
                let untried = consumer.uses.iter_mut().filter(|used| used.status == TrialStatus::Untried);
                untried.for_each(|used| used.status = TrialStatus::OnTrial);
            }
            Some(Consumer {
                need: if is_waiting { Need::Now } else { Need::Nothing },
                holds_slot: matches!(member.stage, Stage::Ours(_) | Stage::Finished(Outcome::Unobserved(_))),
                is_broken: is_unfinished && self.left_unready.contains(&member.target.id),
                ..consumer
            })
        };
        self.members.values().filter_map(as_consumer).collect()
    }

    fn waits_for_others(&self) -> bool {
        self.members.values().any(|member| matches!(member.stage, Stage::LeftToOthers { .. }))
    }

    /// Gives out the turns, and then names the workloads to observe. There are none once all have finished.
    pub fn begin_round(&mut self, now: Timestamp) -> Vec<Target> {
        self.give_out_turns(now);
        let is_queued = |member: &Member| matches!(member.stage, Stage::Queued);
        let is_anyone_waiting = self.members.values().any(is_queued);
        let to_observe =
            self.members.values().filter(|member| member.is_rolling() || (is_anyone_waiting && member.is_soaking()));
        let targets = Vec::from_iter(to_observe.map(|member| member.target.clone()));
        if targets.is_empty() {
            // Nothing is left that could make way for them.
            for id in Vec::from_iter(
                self.members.values().filter(|member| is_queued(member)).map(|member| member.target.id.clone()),
            ) {
                self.finish(&id, Outcome::Halted(None));
            }
        }
        targets
    }

    fn give_out_turns(&mut self, now: Timestamp) {
        // New data that breaks the rollouts of others would break ours too, so those go first.
        let (consumers, may_begin) = (self.consumers(), !self.waits_for_others());
        for (id, turn) in schedule::turns(&consumers, &self.limits.rules()) {
            // A failure is final once its rollout has had its time.
            let is_final = |failing: &Id| self.members.get(failing).is_some_and(|member| !member.is_rolling());
            let halted_by = match &turn {
                Turn::Wait(Hold::Halted(failing)) => Some(failing.clone()).filter(is_final),
                _ => None,
            };
            let Some(Member { stage, .. }) = self.members.get_mut(id) else { continue };
            match (&*stage, turn) {
                (Stage::Queued, Turn::Go { .. }) if may_begin => {
                    *stage = Stage::Ours(State::to_restart(self.limits.deadline(now)))
                }
                // Reloader goes on, whatever fails.
                (Stage::LeftToOthers { state, .. }, _) if !is_left_to_serve(state) => {}
                _ if halted_by.is_some() => self.finish(id, Outcome::Halted(halted_by)),
                _ => {}
            }
        }
    }

    /// Gives a restart if the workload is to be patched now. Its result goes to [`Self::patched`].
    pub fn observed(&mut self, id: &Id, observation: &Observation, now: Timestamp) -> Option<Restart> {
        let (judge, passes_halts) = (self.judge(now), self.limits.passes_halts);
        let member = self.members.get_mut(id)?;
        let observed = match observation {
            Observation::Present(observed) => Some(observed),
            Observation::Deleted | Observation::Unreadable(_) => None,
        };
        let before = member.consumer.take();
        member.consumer = observed.map(|observed| judge.consumer(observed, OurRollout::None)).or(before.clone());
        let is_failing = member.consumer.as_ref().is_some_and(|consumer| consumer.has_status(TrialStatus::Failing));
        let (Stage::LeftToOthers { state, .. } | Stage::Ours(state)) = &member.stage else {
            match observation {
                Observation::Deleted => member.consumer = None,
                Observation::Unreadable(failure) if !failure.may_pass => {
                    self.finish(id, Outcome::Unobserved(failure.cause.clone()))
                }
                _ if is_failing && matches!(member.stage, Stage::Finished(_)) => {
                    self.finish(id, Outcome::FailsOnNewData)
                }
                _ => {}
            }
            return None;
        };
        let has_crashed = is_failing && !passes_halts && observed.is_some_and(ObservedWorkload::has_crashing_pod);
        let next = match (state::step(state.clone(), observation, now), member.failed_patches.last()) {
            _ if has_crashed => State::Done(Outcome::FailsOnNewData),
            // Its turn was for another value.
            (State::Due(_), _) if !has_same_values(before.as_ref(), member.consumer.as_ref()) => {
                member.stage = Stage::Queued;
                return None;
            }
            // By now it is plain that none of the patches was applied.
            (State::Due(_), Some(cause)) if member.failed_patches.len() >= MAX_FAILED_PATCHES => {
                State::Done(Outcome::Failed(cause.clone()))
            }
            (State::Done(Outcome::NotReplaced), Some(cause)) => State::Done(Outcome::Failed(cause.clone())),
            (next, _) => next,
        };
        let due = if let State::Due(restart) = next { Some(restart) } else { None };
        if matches!(&next, State::Done(outcome) if outcome.is_fresh()) {
            self.renew_patience(now);
        }
        self.enter(id, next);
        due
    }

    /// `serve` restarts a few at a time, so the others' time counts from when it last got further.
    fn renew_patience(&mut self, now: Timestamp) {
        let deadline = self.limits.deadline(now).checked_add(self.limits.soak).unwrap_or(Timestamp::MAX);
        for member in self.members.values_mut() {
            if let Stage::LeftToOthers { state, .. } = &mut member.stage
                && is_left_to_serve(state)
                && let State::Waiting(wait) | State::Following(wait) = state
            {
                wait.deadline = deadline;
            }
        }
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
            (Stage::LeftToOthers { may_restart: true, .. }, State::Done(Outcome::NotReplaced)) => {
                *stage = Stage::Queued
            }
            (_, State::Done(outcome)) => self.finish(id, outcome),
            (Stage::LeftToOthers { state, .. } | Stage::Ours(state), next) => *state = next,
            (Stage::Queued | Stage::Finished(_) | Stage::Bystander, _) => {}
        }
    }

    fn finish(&mut self, id: &Id, outcome: Outcome) {
        let Some(member) = self.members.get_mut(id) else { return };
        for used in member.consumer.iter_mut().flat_map(|consumer| &mut consumer.uses) {
            if outcome.speaks_against_new_data() {
                used.status = TrialStatus::Failing;
            } else if !outcome.is_fresh() && used.status == TrialStatus::OnTrial {
                used.status = TrialStatus::Untried;
            }
        }
        member.stage = Stage::Finished(outcome.clone());
        self.untold.push((id.clone(), outcome));
    }

    /// The outcomes since the last call. Those of others' rollouts come together, in the order of their names.
    pub fn take_news(&mut self) -> Vec<(Id, Outcome)> {
        let is_reloaders =
            |member: &Member| matches!(&member.stage, Stage::LeftToOthers { state, .. } if !is_left_to_serve(state));
        if self.members.values().any(is_reloaders) {
            return Vec::new();
        }
        self.untold.sort_by(|a, b| a.0.cmp(&b.0));
        std::mem::take(&mut self.untold)
    }

    /// The workloads with old data that have not been shown to be fresh.
    pub fn left(&self) -> Vec<&Id> {
        let is_left = |member: &&Member| {
            member.target.has_changes() && !matches!(&member.stage, Stage::Finished(outcome) if outcome.is_fresh())
        };
        self.members.values().filter(is_left).map(|member| &member.target.id).collect()
    }

    pub fn has_failed_requests(&self) -> bool {
        self.members
            .values()
            .any(|member| matches!(member.stage, Stage::Finished(Outcome::Failed(_) | Outcome::Unobserved(_))))
    }
}

/// Unlike Reloader, `serve` is given all the time that there is.
fn is_left_to_serve(state: &State) -> bool {
    matches!(state, State::Waiting(wait) | State::Following(wait) if wait.when_idle == WhenIdle::GiveUpAt(Timestamp::MAX))
}

fn has_same_values(before: Option<&Consumer>, after: Option<&Consumer>) -> bool {
    let (Some(before), Some(after)) = (before, after) else { return true };
    let was_known =
        |share| before.uses.iter().any(|old| old.share.is_same_credential(share) && old.share.is_same_value(share));
    after.uses.iter().filter(|used| used.is_behind).all(|used| was_known(&used.share))
}

#[cfg(test)]
mod tests;
