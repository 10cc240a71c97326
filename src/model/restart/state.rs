//! One workload's way to fresh pods, as a pure state machine. Success is judged by the pods, never by a patch having
//! been accepted.
//!
//! ```text
//! Waiting <─> Following        someone else's rollout
//!    │
//!   Due ─> Sent ─> Rolling ─> Checking      ours
//! ```
//!
//! Any state can lead to `Done`.

use jiff::{SignedDuration, Timestamp};

use super::observation::{Failure, Observation, ObservedWorkload};
use crate::model::resource::id::Id;
use crate::model::resource::progress::Progress;
use crate::model::resource::workload::Workload;
use crate::model::staleness::stamp::whole_second;
use crate::model::staleness::{CLOSE_CALL, NoRestart};

/// How long a patch may take to show in what we read.
pub const PATCH_LAG: SignedDuration = SignedDuration::from_secs(5);

#[derive(Clone, Debug, PartialEq)]
pub enum State {
    /// No rollout has been seen yet.
    Waiting(Wait),
    /// Someone else, or an earlier run, has begun a rollout. We let it end, because it may bring the new data.
    Following(Wait),
    /// The caller must patch the workload now, and pass the result to [`after_patch`].
    Due(Restart),
    /// Our patch was sent, and does not show on the workload yet. It may have been lost.
    Sent(Restart),
    /// Our rollout is under way, or its pods are not ready.
    Rolling(Restart),
    /// Our rollout is over or was undone, and some pod still has old data.
    Checking(Restart),
    /// Nothing more will be done.
    Done(Outcome),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Wait {
    pub when_idle: WhenIdle,
    /// Whether a rollout that fails from here on speaks against the new data.
    pub was_ready: bool,
    pub deadline: Timestamp,
}

/// What to do while pods have old data and nothing is replacing them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WhenIdle {
    /// As soon as its new pods could be told from stale ones.
    Restart,
    /// The caller sees to the timing.
    RestartAtOnce,
    /// Leave it to others until this time.
    GiveUpAt(Timestamp),
}

/// One restart of ours.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Restart {
    pub at: Timestamp,
    /// The workload's generation before the patch.
    pub generation: i64,
    /// Whether the workload was ready before the patch.
    pub was_ready: bool,
    pub deadline: Timestamp,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Restarted,
    /// Its pods are fresh with no help from us.
    Fresh,
    Deleted,
    LeftAlone(NoRestart),
    Reverted,
    /// It was ready before its rollout, and is not now. The new data may be bad.
    NotReady,
    /// Pods that started on the new data keep exiting, or have stopped being ready.
    FailsOnNewData,
    /// It was not ready before either, which says nothing about the new data.
    StillNotReady,
    /// Its rollout could not be read, with this cause. It may not be ready.
    Unobserved(String),
    /// The data changed again after its new pods had started.
    ChangedAgain,
    /// It was restarted, and a kubelet may have given the new pods its copy of an earlier, immutable Secret.
    MayHaveCachedCopy,
    /// Nothing began to replace the pods.
    NotReplaced,
    /// It was not tried, because this other workload fails. With none, the slots are held by rollouts that cannot be read.
    Halted(Option<Id>),
    /// A request failed, with this cause.
    Failed(String),
}

pub enum PatchResult {
    Accepted,
    /// The workload changed after it was observed.
    Conflict,
    Failed(Failure),
}

impl State {
    /// The first state of a workload that we are to restart.
    pub fn to_restart(deadline: Timestamp) -> Self {
        Self::Waiting(Wait { when_idle: WhenIdle::Restart, was_ready: false, deadline })
    }
}

impl Outcome {
    pub fn is_fresh(&self) -> bool {
        matches!(self, Self::Restarted | Self::Fresh)
    }

    /// Whether restarting more workloads could break them too.
    pub fn speaks_against_new_data(&self) -> bool {
        matches!(self, Self::NotReady | Self::FailsOnNewData | Self::Unobserved(_))
    }

    fn not_ready(was_ready: bool) -> Self {
        if was_ready { Self::NotReady } else { Self::StillNotReady }
    }
}

pub fn step(state: State, observation: &Observation, now: Timestamp) -> State {
    match (state, observation) {
        (done @ State::Done(_), _) => done,
        (_, Observation::Deleted) => State::Done(Outcome::Deleted),
        (state, Observation::Unreadable(failure)) => unreadable(state, failure, now),
        (State::Waiting(wait), Observation::Present(observed)) => waiting(wait, observed, now),
        (State::Following(wait), Observation::Present(observed)) => following(wait, observed, now),
        (State::Due(restart), Observation::Present(_)) => step(State::to_restart(restart.deadline), observation, now),
        (State::Sent(restart) | State::Rolling(restart) | State::Checking(restart), Observation::Present(observed)) => {
            restarted(restart, observed, now)
        }
    }
}

pub fn after_patch(restart: Restart, result: PatchResult) -> State {
    match result {
        PatchResult::Accepted => State::Sent(restart),
        PatchResult::Conflict => State::to_restart(restart.deadline),
        PatchResult::Failed(failure) if failure.may_pass => State::Sent(restart),
        PatchResult::Failed(failure) => State::Done(Outcome::Failed(failure.cause)),
    }
}

/// Whether the workload carries our restart of that time, or a later one.
pub fn shows_restart(workload: &Workload, at: Timestamp) -> bool {
    workload.restarted_at >= Some(whole_second(at))
}

/// Whether something that will not end by itself keeps new pods from coming.
fn is_blocked(workload: &Workload, now: Timestamp) -> bool {
    workload.rollout_block.is_some_and(|block| !block.ends_by_itself(now))
}

/// A read that failed tells nothing, so the state stays as it is for as long as the next read may succeed.
fn unreadable(state: State, failure: &Failure, now: Timestamp) -> State {
    let cause = failure.cause.clone();
    let (deadline, outcome) = match &state {
        State::Waiting(wait) => (wait.deadline, Outcome::Failed(cause)),
        State::Following(wait) => (wait.deadline, Outcome::Unobserved(cause)),
        State::Due(restart) | State::Sent(restart) | State::Rolling(restart) | State::Checking(restart) => {
            (restart.deadline, Outcome::Unobserved(cause))
        }
        State::Done(_) => return state,
    };
    if failure.may_pass && now <= deadline { state } else { State::Done(outcome) }
}

fn waiting(wait: Wait, observed: &ObservedWorkload, now: Timestamp) -> State {
    if observed.is_being_replaced() || observed.is_unready_from_our_restart {
        following(wait, observed, now)
    } else if observed.is_fresh() {
        State::Done(Outcome::Fresh)
    } else if let Some(reason) = reason_to_leave(wait, observed, now) {
        State::Done(Outcome::LeftAlone(reason))
    } else {
        idle(wait, observed, now)
    }
}

/// Some pod has old data, and nothing is replacing it.
fn idle(wait: Wait, observed: &ObservedWorkload, now: Timestamp) -> State {
    let workload = &observed.workload;
    if workload.rollout_block.is_some() {
        // Reloader has paused it, and will resume it.
        return State::Waiting(wait);
    }
    match wait.when_idle {
        _ if now > wait.deadline => State::Done(Outcome::NotReplaced),
        WhenIdle::GiveUpAt(time) if now >= time => State::Done(Outcome::NotReplaced),
        WhenIdle::Restart if observed.is_too_soon(now) => State::Waiting(wait),
        WhenIdle::Restart | WhenIdle::RestartAtOnce => State::Due(Restart {
            at: now,
            generation: workload.generation,
            was_ready: workload.progress == Progress::Settled || observed.is_unready_from_our_restart,
            deadline: wait.deadline,
        }),
        WhenIdle::GiveUpAt(_) => State::Waiting(wait),
    }
}

fn following(wait: Wait, observed: &ObservedWorkload, now: Timestamp) -> State {
    let workload = &observed.workload;
    let is_ours = observed.is_unready_from_our_restart;
    if observed.is_fresh() {
        if workload.progress == Progress::Settled || (is_blocked(workload, now) && !is_ours) {
            return State::Done(Outcome::Fresh);
        }
    } else if let Some(reason) = reason_to_leave(wait, observed, now) {
        return State::Done(Outcome::LeftAlone(reason));
    } else if !observed.is_being_replaced() {
        return idle(wait, observed, now);
    }
    if workload.progress == Progress::Failed || now > wait.deadline {
        return State::Done(Outcome::not_ready(wait.was_ready || is_ours));
    }
    State::Following(wait)
}

/// An opt-out holds only us back, so a workload that is left to Reloader is followed unless it is blocked. Reloader's own
/// pause is waited out for as long as there is time, and says nothing against the new data.
fn reason_to_leave(wait: Wait, observed: &ObservedWorkload, now: Timestamp) -> Option<NoRestart> {
    match wait.when_idle {
        WhenIdle::Restart | WhenIdle::RestartAtOnce => {
            observed.pending.reason_to_leave(&observed.workload, &observed.pods, now)
        }
        WhenIdle::GiveUpAt(_) => {
            let blocked = observed.workload.blocked(now)?;
            (!blocked.ends_by_itself || now > wait.deadline).then_some(NoRestart::Blocked(blocked))
        }
    }
}

fn restarted(restart: Restart, observed: &ObservedWorkload, now: Timestamp) -> State {
    let workload = &observed.workload;
    if workload.generation <= restart.generation {
        let may_yet_show = now.duration_since(restart.at) < PATCH_LAG;
        return if may_yet_show { State::Sent(restart) } else { State::to_restart(restart.deadline) };
    }
    let is_late = workload.progress == Progress::Failed || now > restart.deadline;
    if shows_restart(workload, restart.at) && workload.progress != Progress::Settled {
        return if is_late { State::Done(Outcome::not_ready(restart.was_ready)) } else { State::Rolling(restart) };
    }
    if observed.is_fresh() {
        if workload.progress == Progress::Settled {
            return State::Done(Outcome::Restarted);
        }
    } else if let Some(reason) = observed.pending.reason_to_leave(workload, &observed.pods, now) {
        let is_cached = reason == NoRestart::CachedByKubelet;
        return State::Done(if is_cached { Outcome::MayHaveCachedCopy } else { Outcome::LeftAlone(reason) });
    } else if observed.last_change() >= Some(restart.at - CLOSE_CALL) && !workload.progress.is_rolling() {
        return State::Done(Outcome::ChangedAgain);
    }
    if shows_restart(workload, restart.at) {
        if is_late { State::Done(Outcome::NotReplaced) } else { State::Checking(restart) }
    } else if is_late || (!observed.is_fresh() && !workload.progress.is_rolling()) {
        State::Done(Outcome::Reverted)
    } else {
        // Undoing our patch is a rollout too, and may still replace the pods.
        State::Checking(restart)
    }
}

#[cfg(test)]
mod tests;
