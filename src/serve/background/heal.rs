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
use crate::model::restart::attempt::Attempts;
use crate::model::restart::healing::{HealPolicy, MAX_ATTEMPTS, Notice, Round, Trouble};
use crate::model::restart::observation::Target;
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

impl Healer {
    pub async fn run(mut self) {
        let mut may_have_attempts = true;
        let mut reported = HashSet::new();
        loop {
            tokio::time::sleep(TICK).await;
            self.cache.current().await;
            self.restarter.decode_options = self.cache.decode_options.borrow().clone();
            // With nothing to do, the Lease is not even read.
            if !may_have_attempts && self.round(&Attempts::new()).to_restart.is_empty() {
                continue;
            }
            match self.heal(&mut reported).await {
                Ok(has_attempts) => may_have_attempts = has_attempts,
                // Another replica has taken the Lease.
                Err(error) if error.is(409) => {}
                Err(error) => {
                    tracing::warn!(%error, "cannot heal; trying again");
                    tokio::time::sleep(PAUSE_AFTER_ERROR).await;
                }
            }
        }
    }

    fn round(&self, attempts: &Attempts) -> Round {
        let stale = self.stale.borrow().clone();
        self.policy.round(&self.cache.read(), &stale, attempts, Timestamp::now())
    }

    /// Says whether the Lease may have attempts left to follow.
    async fn heal(&self, reported: &mut HashSet<Event>) -> api::Result<bool> {
        let api = &self.restarter.api;
        let mut lease = HealLease::read(api, &self.namespace).await?;
        if lease.is_held_by_another(&self.identity, Timestamp::now()) {
            return Ok(true);
        }
        let round = self.round(&lease.attempts);
        let events: HashSet<_> = round.notices.iter().map(event_for).collect();
        for event in events.difference(reported) {
            self.queue.report(event.clone());
        }
        *reported = events;
        if round.attempts != lease.attempts {
            lease.attempts = round.attempts;
            lease.write(api, &self.identity, Timestamp::now()).await?;
        }
        for target in &round.to_restart {
            self.attempt(target, &mut lease).await?;
        }
        Ok(!lease.attempts.is_empty())
    }

    /// The attempt is stored before it is made, so that a crash in between costs one and never adds one.
    async fn attempt(&self, target: &Target, lease: &mut HealLease) -> api::Result<()> {
        let Some(live) = self.restarter.read(target).await? else { return Ok(()) };
        let now = Timestamp::now();
        let Some(attempt) = self.policy.next_attempt(&live.observed, &lease.attempts, now) else { return Ok(()) };
        lease.attempts.insert(target.id.clone(), attempt.clone());
        lease.write(&self.restarter.api, &self.identity, now).await?;

        let secrets = live.observed.pending.secrets().join(", ");
        let object = Object::Workload(live.observed.workload.clone());
        let occasion = format!("{} {}", attempt.changed_at, attempt.number);
        match self.restarter.patch(&live, attempt.made_at).await {
            Ok(()) => {
                tracing::info!(workload = %target.id, secrets, attempt = attempt.number, "restarted a stale workload");
                self.metrics.healed("restarted");
                let message = format!("restarted, as its pods started before a change of Secret {secrets}");
                self.queue.report(Event::normal(&object, "Restarted", &message, &occasion));
            }
            Err(error) => {
                tracing::warn!(workload = %target.id, %error, attempt = attempt.number, "cannot restart a stale workload");
                self.metrics.healed("failed");
                self.queue.report(Event::warning(&object, "RestartFailed", &error.to_string(), &occasion));
            }
        }
        Ok(())
    }
}

fn event_for(notice: &Notice) -> Event {
    let gave_up = |cause: &str| ("HealGaveUp", format!("still stale after {MAX_ATTEMPTS} attempts: {cause}"));
    let (reason, message) = match (&notice.trouble, &notice.workload.owner) {
        (Trouble::Stuck, _) => {
            ("HealStuck", "its restart has not become ready, and holds up the healing of other workloads".to_owned())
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
