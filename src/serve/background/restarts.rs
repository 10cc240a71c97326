//! Makes the restarts of delivery and of healing. `model::restart::round` decides.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use tokio::sync::watch;

use super::lease::HealLease;
use super::queue::Queue;
use crate::cluster::api;
use crate::cluster::cache::Cache;
use crate::cluster::event::Event;
use crate::cluster::feed::FeedStatus;
use crate::cluster::rollout::Restarter;
use crate::model::policy::pace::Pace;
use crate::model::resource::id::Id;
use crate::model::resource::object::Object;
use crate::model::restart::attempt::{self, Attempt, Attempts, MAX_ATTEMPTS};
use crate::model::restart::delivery_periods::Periods;
use crate::model::restart::observation::{Observation, ObservedWorkload};
use crate::model::restart::round::{MAX_READS, Memory, Notice, Round, Situation, Trouble};
use crate::model::restart::schedule::Turn;
use crate::model::restart::state::PatchResult;
use crate::model::staleness::stamp::whole_second;
use crate::serve::metrics::Metrics;

const TICK: Duration = Duration::from_secs(1);
const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(10);

const CONCURRENT_PATCHES: usize = 8;

pub struct RestartLoop {
    pub restarter: Restarter,
    pub pace: Pace,
    pub cache: Arc<Cache>,
    pub queue: Arc<Queue>,
    pub metrics: Arc<Metrics>,
    pub behind: watch::Receiver<BTreeSet<Id>>,
    /// Where the Lease is.
    pub namespace: String,
    pub identity: String,
}

/// What this replica last knew.
#[derive(Default)]
struct Carried {
    reported: HashSet<Event>,
    memory: Memory,
    periods: Periods,
    /// The Lease had no attempts.
    is_idle: bool,
}

impl RestartLoop {
    pub async fn run(mut self) {
        let mut carried = Carried::default();
        loop {
            tokio::time::sleep(TICK).await;
            self.cache.current().await;
            self.restarter.decode_options = self.cache.decode_options.borrow().clone();
            let periods = self.updated(&carried.periods);
            let has_mandate = self.pace.heal_grace.is_some() || !periods.is_empty();
            // With nothing to do, the Lease is not even read.
            if carried.is_idle && periods == carried.periods {
                let round = if has_mandate {
                    self.round(&Attempts::new(), &periods, &BTreeMap::new(), &carried.memory)
                } else {
                    Round::default()
                };
                if round.to_read.is_empty() && round.notices.is_empty() {
                    self.measure(&round);
                    carried.memory = round.memory;
                    continue;
                }
            }
            match self.act(&mut carried).await {
                Ok(()) => {}
                // Another replica has taken the Lease.
                Err(error) if error.is(409) => {}
                // An installation that may not read the Lease has left nothing in it.
                Err(error) if error.is(403) && !has_mandate => carried.is_idle = true,
                Err(error) => {
                    tracing::warn!(%error, "cannot restart workloads; trying again");
                    self.metrics.heal_held_up.set(has_mandate.into());
                    tokio::time::sleep(PAUSE_AFTER_ERROR).await;
                }
            }
        }
    }

    fn updated(&self, periods: &Periods) -> Periods {
        let now = whole_second(Timestamp::now());
        periods.updated(&self.cache.read(), now, now)
    }

    fn round(
        &self,
        attempts: &Attempts,
        periods: &Periods,
        live: &BTreeMap<Id, Observation>,
        memory: &Memory,
    ) -> Round {
        let (behind, index) = (&self.behind.borrow().clone(), &self.cache.read());
        Situation { index, pace: &self.pace, behind, attempts, periods, live, memory, now: Timestamp::now() }.round()
    }

    fn measure(&self, round: &Round) {
        self.metrics.heal_held_up.set(round.is_held_up().into());
        self.metrics.set_restarts_waiting(round.turns.iter().filter_map(|(_, turn)| match turn {
            Turn::Wait(hold) => Some(hold.name()),
            Turn::Go { .. } => None,
        }));
    }

    async fn act(&self, carried: &mut Carried) -> api::Result<()> {
        let mut lease = HealLease::read(&self.restarter.api, &self.namespace).await?;
        let (periods, mut live) = (self.updated(&lease.periods), BTreeMap::new());
        let mut round = self.round(&lease.attempts, &periods, &live, &carried.memory);
        if !lease.is_held_by_another(&self.identity, Timestamp::now()) {
            for _ in 0..MAX_READS {
                if !round.to_read.is_empty() {
                    live.extend(self.restarter.observe(&round.to_read).await);
                    round = self.round(&lease.attempts, &periods, &live, &carried.memory);
                }
            }
            self.measure_lag(&lease.attempts, &live);
            let events: HashSet<_> = round.notices.iter().map(event_for).collect();
            for event in events.difference(&carried.reported) {
                self.queue.report(event.clone());
            }
            carried.reported = events;
            self.carry_out(&round, periods, &mut lease).await?;
        }
        self.measure(&round);
        (carried.memory, carried.is_idle, carried.periods) = (round.memory, lease.attempts.is_empty(), lease.periods);
        Ok(())
    }

    /// A watch that brings nothing at all shows only by a patch of ours that does not arrive.
    fn measure_lag(&self, attempts: &Attempts, live: &BTreeMap<Id, Observation>) {
        for (id, attempt) in attempts {
            if let (Some(Observation::Present(live)), Some(Object::Workload(cached))) =
                (live.get(id), self.cache.read().get(id))
                && live.workload.generation > attempt.generation_before
                && cached.generation <= attempt.generation_before
            {
                self.metrics.feed_status(id.kind, FeedStatus::Behind(Timestamp::now().duration_since(attempt.made_at)));
            }
        }
    }

    /// The attempts are stored before they are made, so that they hold their slots through a crash in between.
    async fn carry_out(&self, round: &Round, periods: Periods, lease: &mut HealLease) -> api::Result<()> {
        let before = lease.attempts.clone();
        if round.attempts != before || periods != lease.periods {
            (lease.attempts, lease.periods) = (round.attempts.clone(), periods);
            lease.write(&self.restarter.api, &self.identity, Timestamp::now()).await?;
        }
        let patches =
            Vec::from_iter(round.to_restart.iter().map(|live| self.patch(live, &round.attempts[&live.workload.id])));
        let results: Vec<_> = futures::stream::iter(patches).buffered(CONCURRENT_PATCHES).collect().await;
        for (live, result) in round.to_restart.iter().zip(&results) {
            attempt::note_answer(&mut lease.attempts, &before, &live.workload.id, result);
        }
        if lease.attempts != round.attempts {
            lease.write(&self.restarter.api, &self.identity, Timestamp::now()).await?;
        }
        Ok(())
    }

    async fn patch(&self, live: &ObservedWorkload, attempt: &Attempt) -> PatchResult {
        let result = self.restarter.patch(&live.workload, &attempt.restart(Timestamp::MAX)).await;
        let (workload, number) = (&attempt.workload, attempt.number + 1);
        let (object, distinguisher) =
            (Object::Workload(live.workload.clone()), format!("{} {number}", attempt.changed_at));
        match &result {
            PatchResult::Accepted => {
                let secrets = live.pending.secrets().join(", ");
                tracing::info!(%workload, secrets, attempt = number, "restarted a stale workload");
                self.metrics.healed("restarted");
                let message = format!("restarted, as its pods started before a change of Secret {secrets}");
                self.queue.report(Event::normal(&object, "Restarted", &message, &distinguisher));
            }
            PatchResult::Conflict => tracing::debug!(%workload, "it changed before its restart; looking again"),
            PatchResult::Failed(failure) => {
                tracing::warn!(%workload, error = failure.cause, attempt = number, "cannot restart a stale workload");
                self.metrics.healed("failed");
                self.queue.report(Event::warning(&object, "RestartFailed", &failure.cause, &distinguisher));
            }
        }
        result
    }
}

fn event_for(notice: &Notice) -> Event {
    let gave_up = |cause: &str| ("HealGaveUp", format!("still stale after {MAX_ATTEMPTS} attempts: {cause}"));
    let undone = |by: &str| {
        gave_up(&format!(
            "the restart was refused, or reverted{by}. Restart it through that, or delete its pods one by one"
        ))
    };
    let (reason, message) = match (&notice.trouble, &notice.workload.owner) {
        (Trouble::Stalled, _) => {
            let message = "its restart has not become ready, so the other consumers of its Secrets are not restarted";
            ("HealStuck", message.to_owned())
        }
        (Trouble::HaltedBy(Id { kind, namespace, name }), _) => {
            let who = if *namespace == notice.workload.id.namespace {
                format!("{kind} {name}")
            } else {
                format!("{kind} {namespace}/{name}")
            };
            let cause = format!("{who} reads the same credential, and has not become ready on its new value");
            ("HealHalted", format!("stale, and not restarted: {cause}. The Secret's new data may be bad"))
        }
        (Trouble::TooManyFailures, _) => {
            ("HealHalted", "stale, and not restarted: too many restarts in this namespace have failed".to_owned())
        }
        (Trouble::PodsNotReplaced, _) => gave_up("its pods were not replaced"),
        (Trouble::RestartUndone, Some(owner)) => undone(&format!(", probably by {owner}")),
        (Trouble::RestartUndone, None) => undone(" by an operator or a GitOps tool"),
    };
    Event::warning(&Object::Workload(notice.workload.clone()), reason, &message, &notice.changed_at.to_string())
}
