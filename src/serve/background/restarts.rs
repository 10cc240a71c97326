//! Plays the rounds of delivery and of healing. `model::restart` decides.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::watch;

use super::lease::HealLease;
use super::queue::Queue;
use super::restart_events;
use crate::cluster::cache::Cache;
use crate::cluster::driver::{self, Driver};
use crate::cluster::event::Event;
use crate::cluster::feed::FeedStatus;
use crate::cluster::rollout::Rollouts;
use crate::cluster::{api, write};
use crate::model::credential::lag::Lag;
use crate::model::credential::status::Status;
use crate::model::policy::pace::Pace;
use crate::model::resource::id::Id;
use crate::model::resource::object::Object;
use crate::model::restart::attempt::{Answer, Attempts};
use crate::model::restart::delivery_periods::Periods;
use crate::model::restart::owed::Duties;
use crate::model::restart::round::{Live, Memory, Round};
use crate::model::restart::schedule::{Hold, Turn};
use crate::model::staleness::stamp::whole_second;
use crate::serve::metrics::Metrics;

const TICK: Duration = Duration::from_secs(1);
/// While an outage waits for the next round.
const SHORT_TICK: Duration = Duration::from_millis(100);
const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(10);

pub struct RestartLoop {
    pub rollouts: Rollouts,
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
    is_in_a_hurry: bool,
}

/// One round, under the Lease as it was read for it.
struct UnderLease<'a> {
    restarts: &'a RestartLoop,
    lease: HealLease,
    periods: Periods,
    memory: &'a Memory,
}

impl RestartLoop {
    pub async fn run(mut self) {
        let mut carried = Carried::default();
        loop {
            tokio::time::sleep(SHORT_TICK).await;
            if !carried.is_in_a_hurry {
                // The first Secret to lag, or workload to fall behind, is seen to without waiting for the tick.
                let _ = tokio::time::timeout(TICK - SHORT_TICK, self.behind.changed()).await;
            }
            self.cache.current().await;
            self.rollouts.decode_options = self.cache.decode_options.borrow().clone();
            let periods = self.updated(&carried.periods);
            let has_mandate = self.pace.heal_grace.is_some() || !periods.is_empty();
            // With nothing to do, the Lease is not even read.
            if carried.is_idle && periods == carried.periods {
                let round = if has_mandate {
                    self.round(&Attempts::new(), &periods, &Live::new(), &carried.memory)
                } else {
                    Round::default()
                };
                if round.to_read.is_empty() && round.to_force.is_empty() && restart_events::notices(&round).is_empty() {
                    self.conclude(round, &mut carried);
                    continue;
                }
            }
            match self.act(&mut carried).await {
                Ok(()) => {}
                // Another replica has taken the Lease, or someone has deleted it.
                Err(error) if error.is(409) || error.is(404) => {}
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

    fn round(&self, attempts: &Attempts, periods: &Periods, live: &Live, memory: &Memory) -> Round {
        let (behind, index) = (&self.behind.borrow().clone(), &self.cache.read());
        Duties { pace: &self.pace, periods, behind, memory }.round(&Status::of(index, Timestamp::now()), attempts, live)
    }

    async fn act(&self, carried: &mut Carried) -> api::Result<()> {
        let lease = HealLease::read(&self.rollouts.api, &self.namespace).await?;
        let (attempts, periods) = (lease.attempts.clone(), self.updated(&lease.periods));
        let mut turn = UnderLease { restarts: self, lease, periods, memory: &carried.memory };
        let round = if turn.lease.is_held_by_another(&self.identity, Timestamp::now()) {
            let mut round = turn.decide(&attempts, &Live::new());
            (round.memory.forced_at, round.to_force) = Default::default();
            round
        } else {
            let played = driver::play(&mut turn, &attempts).await?;
            if turn.periods != turn.lease.periods {
                turn.store(&played.round.attempts).await?;
            }
            self.measure_lag(&attempts, &played.round);
            let events = restart_events::notices(&played.round);
            events.difference(&carried.reported).for_each(|event| self.queue.report(event.clone()));
            carried.reported = events;
            played.round
        };
        (carried.is_idle, carried.periods) = (turn.lease.attempts.is_empty(), turn.lease.periods);
        self.conclude(round, carried);
        Ok(())
    }

    fn conclude(&self, round: Round, carried: &mut Carried) {
        let holds = round.standings.values().filter_map(|standing| match &standing.turn {
            Some(Turn::Wait(hold)) => Some(hold),
            _ => None,
        });
        let is_held_up = holds.clone().any(|hold| matches!(hold, Hold::Halted(_)))
            || round.standings.values().any(|standing| standing.is_overdue);
        self.metrics.heal_held_up.set(is_held_up.into());
        self.metrics.set_restarts_waiting(holds.map(Into::into));
        (carried.is_in_a_hurry, carried.memory) = (round.is_in_a_hurry(Timestamp::now()), round.memory);
    }

    /// A watch that brings nothing at all shows only by a patch of ours that does not arrive.
    fn measure_lag(&self, attempts: &Attempts, round: &Round) {
        for (id, attempt) in attempts {
            let live = round.standings.get(id).and_then(|standing| standing.observed.workload());
            // One whose new pods have failed is no longer read.
            let has_failed_patch = attempt.has_failed && attempt.pods_before.is_none();
            if let Some(Object::Workload(cached)) = self.cache.read().get(id)
                && (has_failed_patch || live.is_some_and(|live| live.generation > attempt.generation_before))
                && cached.generation <= attempt.generation_before
            {
                self.metrics.feed_status(id.kind, FeedStatus::Behind(Timestamp::now().duration_since(attempt.made_at)));
            }
        }
    }

    async fn force(&self, lag: &Lag) {
        let Some(forcing) = lag.writer.as_ref().map(|writer| writer.forcing()) else { return };
        let (Rollouts { api, field_manager, .. }, writer) = (&self.rollouts, &forcing.id);
        match write::force_sync(api, &forcing, field_manager).await {
            Ok(_) => {
                tracing::info!(%writer, ahead = %lag.ahead.secret, "forced the sync of a lagging Secret");
                self.metrics.forced_sync("forced");
                restart_events::of_forced_sync(lag).into_iter().for_each(|event| self.queue.report(event));
            }
            Err(error) => {
                tracing::warn!(%writer, %error, "cannot force the sync of a lagging Secret");
                self.metrics.forced_sync("failed");
            }
        }
    }
}

impl Driver for UnderLease<'_> {
    type Error = api::Error;

    fn decide(&self, attempts: &Attempts, live: &Live) -> Round {
        self.restarts.round(attempts, &self.periods, live, self.memory)
    }

    async fn read(&mut self, wanted: &BTreeMap<Id, Vec<Arc<str>>>) -> Live {
        self.restarts.rollouts.read(wanted).await
    }

    async fn store(&mut self, attempts: &Attempts) -> api::Result<()> {
        (self.lease.attempts, self.lease.periods) = (attempts.clone(), self.periods.clone());
        self.lease.write(&self.restarts.rollouts.api, &self.restarts.identity, Timestamp::now()).await
    }

    async fn carry_out(&mut self, round: &Round) -> Vec<Answer> {
        let RestartLoop { rollouts, queue, metrics, .. } = self.restarts;
        let syncs = futures::future::join_all(round.to_force.iter().map(|lag| self.restarts.force(lag)));
        let (_, answers) = futures::join!(syncs, rollouts.restart(round));
        for ((observed, step), answer) in round.to_restart.iter().zip(&answers) {
            let attempt = &round.attempts[observed.subject.id()];
            let (workload, number) = (&attempt.workload, attempt.number + 1);
            match answer {
                Answer::Accepted => {
                    tracing::info!(%workload, secrets = restart_events::secrets(observed), attempt = number, "restarted a stale workload");
                    metrics.healed("restarted");
                }
                Answer::Conflict => tracing::debug!(%workload, "it changed before its restart; looking again"),
                Answer::OverBudget => tracing::info!(%workload, "a disruption budget refuses the eviction of its pod"),
                Answer::Failed(failure) => {
                    tracing::warn!(%workload, error = failure.cause, attempt = number, "cannot restart a stale workload");
                    metrics.healed("failed");
                }
            }
            restart_events::of_answer(observed, step, attempt, answer)
                .into_iter()
                .for_each(|event| queue.report(event));
        }
        answers
    }
}
