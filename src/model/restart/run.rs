//! One `restart` or `rotate`: what it has seen of each workload from round to round, and when it is over.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::attempt::{Answer, Attempts, MAX_ATTEMPTS};
use super::observation::Target;
use super::owed::OwedRestart;
use super::round::Played;
use super::round::{Live, Memory, RestartQueue, Round, Standing};
use super::schedule::{Hold, Turn};
use super::stage::{Outcome, Stage};
use crate::model::credential::status::Status;
use crate::model::policy::pace::Pace;
use crate::model::resource::id::Id;
use crate::model::resource::progress::Progress;
use crate::model::staleness::NoRestart;

/// Who is to restart a workload.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Restarter {
    Us,
    /// If it has not begun by this time, we give up, or else restart the workload ourselves.
    Reloader {
        until: Timestamp,
        then_us: bool,
    },
    /// By delivery or healing.
    Serve,
}

pub struct Run {
    pub pace: Pace,
    /// It goes past halts, lags and windows.
    pub is_forced: bool,
    pub attempts: Attempts,
    memory: Memory,
    members: BTreeMap<Id, Member>,
    /// It gives up when nothing has got any further for this long.
    timeout: SignedDuration,
    last_progress: Timestamp,
    has_ended: bool,
}

struct Member {
    target: Target,
    restarter: Restarter,
    /// `None` until it has been seen.
    was_ready: Option<bool>,
    was_restarted: bool,
    failed_requests: u32,
    /// What the user has been told. It is final, but for a disruption budget's refusal.
    outcome: Option<Outcome>,
}

impl Member {
    fn is_open(&self) -> bool {
        self.outcome.as_ref().is_none_or(|outcome| *outcome == Outcome::OverBudget)
    }
}

impl Run {
    /// The timeout counts from `start`.
    pub fn new(
        targets: impl IntoIterator<Item = (Target, Restarter)>,
        pace: Pace,
        timeout: SignedDuration,
        start: Timestamp,
    ) -> Self {
        let member = |(target, restarter): (Target, Restarter)| {
            (
                target.id.clone(),
                Member { target, restarter, was_ready: None, was_restarted: false, failed_requests: 0, outcome: None },
            )
        };
        let (members, (attempts, memory)) = (targets.into_iter().map(member).collect(), Default::default());
        Self { pace, is_forced: false, attempts, memory, members, timeout, last_progress: start, has_ended: false }
    }

    /// For a run that has waited for consent.
    pub fn start_at(&mut self, now: Timestamp) {
        self.last_progress = now;
    }

    pub fn round(&self, status: &Status, attempts: &Attempts, live: &Live) -> Round {
        // New data that breaks the rollouts of others would break ours too, so those go first.
        let waits_for_others =
            self.members.values().any(|member| member.is_open() && member.restarter != Restarter::Us);
        let owed = |member: &Member| {
            let is_patched = attempts
                .get(&member.target.id)
                .is_some_and(|attempt| attempt.pods_before.is_none() && attempt.number > 0);
            let due_at = match member.restarter {
                _ if !member.is_open() || is_patched => None,
                Restarter::Us if !waits_for_others => Some(Timestamp::MIN),
                // What is down goes before its time.
                Restarter::Us | Restarter::Reloader { then_us: true, .. } => Some(Timestamp::MAX),
                Restarter::Reloader { then_us: false, .. } | Restarter::Serve => None,
            };
            OwedRestart { target: member.target.clone(), due_at, still_at: None }
        };
        let (owed, pace, memory) = (&Vec::from_iter(self.members.values().map(owed)), &self.pace, &self.memory);
        RestartQueue { status, pace, owed, attempts, live, memory, is_forced: self.is_forced }.round()
    }

    /// Gives the outcomes that are new.
    pub fn note(&mut self, played: &Played, now: Timestamp) -> Vec<(Id, Outcome)> {
        (self.attempts, self.memory) = (played.round.attempts.clone(), played.round.memory.clone());
        let mut news = Vec::new();
        for (id, member) in &mut self.members {
            let outcome =
                judge(member, played, self.is_forced, now).filter(|outcome| member.outcome.as_ref() != Some(outcome));
            // A workload may still fail in its soak.
            let outcome = outcome.filter(|outcome| {
                member.is_open()
                    || (*outcome == Outcome::FailsOnNewData && member.outcome.as_ref().is_some_and(Outcome::is_fresh))
            });
            if played.answers.get(id) == Some(&Answer::Accepted) || outcome.as_ref().is_some_and(Outcome::is_fresh) {
                self.last_progress = self.last_progress.max(now);
            }
            news.extend(outcome.clone().map(|outcome| (id.clone(), outcome)));
            member.outcome = outcome.or(member.outcome.take());
        }
        let open = Vec::from_iter(self.members.iter().filter(|(_, member)| member.is_open()).map(|(id, _)| id.clone()));
        let holds = Vec::from_iter(open.iter().map(|id| self.hold_of(id, &played.round)));
        let is_soaking = |hold: &&Hold| matches!(hold, Hold::First(first) | Hold::Mending(first) if played.round.standings.get(first).is_none_or(|first| first.stage == Stage::Fresh));
        let is_overdue = played.round.standings.values().any(|standing| standing.is_overdue);
        if holds.iter().flatten().any(is_soaking) && !is_overdue {
            self.last_progress = self.last_progress.max(now);
        }
        // `serve` restarts a few at a time, with a soak in between.
        let follows_serve = open.iter().any(|id| self.members[id].restarter == Restarter::Serve);
        let patience = if follows_serve { self.timeout.saturating_add(self.pace.soak) } else { self.timeout };
        let can_go_on = holds.iter().any(|hold| hold.is_none_or(|hold| self.may_end(hold)));
        if !can_go_on || now.duration_since(self.last_progress) > patience {
            for (id, hold) in open.into_iter().zip(holds) {
                let Some(member) = self.members.get_mut(&id).filter(|member| member.outcome.is_none()) else {
                    continue;
                };
                let outcome = last_word(member, hold, played, now);
                member.outcome = Some(outcome.clone());
                news.push((id, outcome));
            }
            self.has_ended = true;
        }
        news
    }

    /// Reloader goes on, whatever holds us.
    fn hold_of<'a>(&self, id: &Id, round: &'a Round) -> Option<&'a Hold> {
        match (&round.standings.get(id)?.turn, self.members[id].restarter) {
            (Some(Turn::Wait(hold)), Restarter::Us | Restarter::Serve) if *hold != Hold::NotDue => Some(hold),
            _ => None,
        }
    }

    /// Whether it can end with no help from a person. A slot that a workload holds is given up with that workload.
    fn may_end(&self, hold: &Hold) -> bool {
        match hold {
            Hold::Halted(other) => self.members.get(other).is_some_and(|other| other.is_open() && other.was_restarted),
            Hold::First(other) | Hold::Mending(other) => {
                self.members.get(other).is_none_or(|other| other.outcome.as_ref().is_none_or(Outcome::is_fresh))
            }
            Hold::Cap => self.members.values().all(|member| !matches!(member.outcome, Some(Outcome::Unobserved(_)))),
            Hold::NotDue => true,
            Hold::Lagging(_) | Hold::Window => false,
        }
    }

    pub fn is_over(&self) -> bool {
        self.has_ended || !self.members.values().any(Member::is_open)
    }

    /// The workloads that have not been shown to be fresh.
    pub fn left(&self) -> Vec<&Id> {
        self.members
            .iter()
            .filter(|(_, member)| !member.outcome.as_ref().is_some_and(Outcome::is_fresh))
            .map(|(id, _)| id)
            .collect()
    }

    pub fn has_failed_requests(&self) -> bool {
        self.members.values().any(|member| matches!(member.outcome, Some(Outcome::Failed(_) | Outcome::Unobserved(_))))
    }
}

/// `None` while there is more to wait for.
fn judge(
    member: &mut Member,
    Played { round, live, answers }: &Played,
    is_forced: bool,
    now: Timestamp,
) -> Option<Outcome> {
    let id = &member.target.id;
    let attempt = round.attempts.get(id);
    match (answers.get(id), live.get(id)) {
        (Some(Answer::Accepted), _) => (member.was_restarted, member.restarter) = (true, Restarter::Us),
        (Some(Answer::OverBudget), _) => return Some(Outcome::OverBudget),
        (Some(Answer::Failed(failure)), _) => {
            member.failed_requests += 1;
            let is_final = !failure.may_pass || member.failed_requests >= MAX_ATTEMPTS;
            return is_final.then(|| Outcome::Failed(failure.cause.clone()));
        }
        (_, Some(Err(failure))) if !failure.may_pass && attempt.is_some() => {
            return Some(Outcome::Unobserved(failure.cause.clone()));
        }
        (_, Some(Err(failure))) if !failure.may_pass => return Some(Outcome::Failed(failure.cause.clone())),
        _ => {}
    }
    let Some(Standing { observed, stage, .. }) = round.standings.get(id) else {
        return attempt.is_none().then_some(Outcome::Deleted);
    };
    let were_ready = observed.old_pods.iter().all(|pod| pod.health.is_ready());
    member.was_ready.get_or_insert(were_ready && !observed.group().is_down(now));
    member.was_restarted |= *stage == Stage::Rolling && member.restarter != Restarter::Us;
    let has_crashed = observed.new_pods().any(|pod| {
        pod.health.trouble.as_ref().is_some_and(|trouble| trouble.last_exit.is_some() || trouble.reason.is_some())
    });
    let has_given_up = observed.workload().is_some_and(|workload| workload.progress == Progress::Failed);
    match (stage, member.restarter) {
        _ if answers.contains_key(id) => None,
        (Stage::Fresh, Restarter::Us) if member.was_restarted || member.failed_requests > 0 => Some(Outcome::Restarted),
        (Stage::Fresh, _) => Some(Outcome::Fresh),
        // A pod that is only slow to become ready has until the timeout.
        (Stage::Stopped(Outcome::FailsOnNewData), _) => {
            let has_had_its_time = has_crashed || !member.was_restarted;
            ((has_had_its_time && !is_forced) || has_given_up).then_some(Outcome::FailsOnNewData)
        }
        (Stage::Stopped(Outcome::NotReady), _) => has_given_up.then(|| not_ready(member)),
        (Stage::Stopped(Outcome::LeftAlone(NoRestart::CachedByKubelet)), _) if member.was_restarted => {
            Some(Outcome::MayHaveCachedCopy)
        }
        (Stage::Stopped(outcome @ Outcome::LeftAlone(NoRestart::Blocked(_))), _)
        | (Stage::Stopped(outcome), Restarter::Us) => Some(outcome.clone()),
        (Stage::Needs(_), Restarter::Us) => attempt
            .filter(|attempt| attempt.pods_before.is_none() && attempt.number > 0)
            .map(|attempt| observed.why_not_fresh(attempt)),
        (Stage::Needs(_) | Stage::Stopped(_), Restarter::Reloader { until, then_us }) if now >= until => {
            member.restarter = if then_us { Restarter::Us } else { member.restarter };
            (!then_us).then_some(Outcome::NotReplaced)
        }
        _ => None,
    }
}

fn not_ready(member: &Member) -> Outcome {
    if member.was_ready == Some(false) { Outcome::StillNotReady } else { Outcome::NotReady }
}

/// For a workload that is still open when the run ends.
fn last_word(member: &Member, hold: Option<&Hold>, Played { round, live, .. }: &Played, now: Timestamp) -> Outcome {
    let id = &member.target.id;
    let blocked = round
        .standings
        .get(id)
        .and_then(|standing| standing.observed.workload()?.blocked(now).filter(|blocked| blocked.ends_by_itself));
    match (live.get(id), hold, round.standings.get(id).map(|standing| &standing.stage)) {
        (Some(Err(failure)), ..) => Outcome::Unobserved(failure.cause.clone()),
        (_, Some(hold), _) => Outcome::Held(hold.clone()),
        _ if let Some(blocked) = blocked => Outcome::LeftAlone(NoRestart::Blocked(blocked)),
        (.., Some(Stage::Rolling | Stage::Stopped(Outcome::NotReady | Outcome::FailsOnNewData))) => not_ready(member),
        _ => Outcome::NotReplaced,
    }
}

#[cfg(test)]
mod tests;
