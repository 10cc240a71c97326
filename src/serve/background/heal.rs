//! Restarts workloads whose staleness is proven and that Reloader has left so. `model::restart::healing` decides.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::watch;

use super::lease::HealLease;
use super::queue::Queue;
use crate::cluster::api;
use crate::cluster::cache::Cache;
use crate::cluster::event::Event;
use crate::cluster::rollout::Restarter;
use crate::model::resource::id::Id;
use crate::model::resource::object::Object;
use crate::model::restart::attempt::{Attempt, Attempts};
use crate::model::restart::healing::{self, HealPolicy, MAX_ATTEMPTS, Notice, Round, Trouble};
use crate::model::restart::observation::{ObservedWorkload, Target};
use crate::model::restart::state::PatchResult;
use crate::serve::metrics::Metrics;

const TICK: Duration = Duration::from_secs(1);
const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(10);

pub struct Healer {
    pub restarter: Restarter,
    pub policy: HealPolicy,
    pub cache: Arc<Cache>,
    pub queue: Arc<Queue>,
    pub metrics: Arc<Metrics>,
    /// The workloads that the reconciler has found stale.
    pub stale: watch::Receiver<BTreeSet<Id>>,
    /// Where the Lease is.
    pub namespace: String,
    pub identity: String,
}

/// What one replica carries from round to round. Losing it does no harm.
#[derive(Default)]
struct Memory {
    reported: HashSet<Event>,
    /// The namespace of the last restart.
    last_served: Arc<str>,
}

impl Healer {
    pub async fn run(mut self) {
        let mut may_have_attempts = true;
        let mut memory = Memory::default();
        loop {
            tokio::time::sleep(TICK).await;
            self.cache.current().await;
            self.restarter.decode_options = self.cache.decode_options.borrow().clone();
            // With nothing to do, the Lease is not even read.
            if !may_have_attempts {
                let round = self.round(&Attempts::new(), &memory);
                if round.to_restart.is_empty() && round.notices.is_empty() {
                    self.metrics.heal_held_up.set(0);
                    continue;
                }
            }
            match self.heal(&mut memory).await {
                Ok(has_attempts) => may_have_attempts = has_attempts,
                // Another replica has taken the Lease.
                Err(error) if error.is(409) => {}
                Err(error) => {
                    tracing::warn!(%error, "cannot heal; trying again");
                    self.metrics.heal_held_up.set(1);
                    tokio::time::sleep(PAUSE_AFTER_ERROR).await;
                }
            }
        }
    }

    fn round(&self, attempts: &Attempts, memory: &Memory) -> Round {
        let stale = self.stale.borrow().clone();
        self.policy.round(&self.cache.read(), &stale, attempts, &memory.last_served, Timestamp::now())
    }

    /// Says whether the Lease may have attempts left to follow.
    async fn heal(&self, memory: &mut Memory) -> api::Result<bool> {
        let api = &self.restarter.api;
        let mut lease = HealLease::read(api, &self.namespace).await?;
        let round = self.round(&lease.attempts, memory);
        let is_held_up = round.is_held_up();
        if !lease.is_held_by_another(&self.identity, Timestamp::now()) {
            self.carry_out(round, &mut lease, memory).await?;
        }
        self.metrics.heal_held_up.set(is_held_up.into());
        Ok(!lease.attempts.is_empty())
    }

    async fn carry_out(&self, round: Round, lease: &mut HealLease, memory: &mut Memory) -> api::Result<()> {
        let events: HashSet<_> = round.notices.iter().map(event_for).collect();
        for event in events.difference(&memory.reported) {
            self.queue.report(event.clone());
        }
        memory.reported = events;
        self.store(round.attempts, lease).await?;
        for target in &round.to_restart {
            memory.last_served = target.id.namespace.clone();
            self.attempt(target, lease).await?;
        }
        Ok(())
    }

    async fn store(&self, attempts: Attempts, lease: &mut HealLease) -> api::Result<()> {
        if attempts == lease.attempts {
            return Ok(());
        }
        lease.attempts = attempts;
        lease.write(&self.restarter.api, &self.identity, Timestamp::now()).await
    }

    /// The attempt is stored before it is made, so that a crash in between costs one and never adds one.
    async fn attempt(&self, target: &Target, lease: &mut HealLease) -> api::Result<()> {
        let namespace = self.restarter.read_one(target).await?;
        let now = Timestamp::now();
        let Some(live) = target.observe(&namespace, now) else { return Ok(()) };
        let Some(attempt) = self.policy.next_attempt(&live, &lease.attempts, now) else { return Ok(()) };
        let mut attempts = lease.attempts.clone();
        let previous = attempts.insert(target.id.clone(), attempt.clone());
        self.store(attempts.clone(), lease).await?;

        let result = self.restarter.patch(&live.workload, &attempt.restart(Timestamp::MAX)).await;
        self.report(&live, &attempt, &result);
        match healing::after_patch(&attempt, previous, &result) {
            Some(kept) => attempts.insert(target.id.clone(), kept),
            None => attempts.remove(&target.id),
        };
        self.store(attempts, lease).await
    }

    fn report(&self, live: &ObservedWorkload, attempt: &Attempt, result: &PatchResult) {
        let Attempt { workload, changed_at, number, .. } = attempt;
        let (object, distinguisher) = (Object::Workload(live.workload.clone()), format!("{changed_at} {number}"));
        match result {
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
    }
}

fn event_for(notice: &Notice) -> Event {
    let gave_up = |cause: &str| ("HealGaveUp", format!("still stale after {MAX_ATTEMPTS} attempts: {cause}"));
    let (reason, message) = match (&notice.trouble, &notice.workload.owner) {
        (Trouble::Stalled, _) => {
            let message = "its restart has not become ready, so the other consumers of its Secrets are not restarted";
            ("HealStuck", message.to_owned())
        }
        (Trouble::HaltedBy(Id { kind, name, .. }), _) => {
            let cause = format!("{kind} {name} reads the same Secret, and has not become ready since its restart");
            ("HealHalted", format!("stale, and not restarted: {cause}. The Secret's new data may be bad"))
        }
        (Trouble::TooManyFailures, _) => {
            ("HealHalted", "stale, and not restarted: too many restarts in this namespace have failed".to_owned())
        }
        (Trouble::PodsNotReplaced, _) => gave_up("its pods were not replaced"),
        (Trouble::RestartUndone, Some(owner)) => {
            gave_up(&format!("the restart was refused, or reverted, probably by {owner}"))
        }
        (Trouble::RestartUndone, None) => {
            gave_up("the restart was refused, or reverted by an operator or a GitOps tool")
        }
    };
    Event::warning(&Object::Workload(notice.workload.clone()), reason, &message, &notice.changed_at.to_string())
}
