//! Restarts workloads whose staleness is proven and that Reloader has left so.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use tokio::sync::watch;

use super::lease::{Attempt, HealLease};
use super::queue::Queue;
use crate::cluster::api;
use crate::cluster::cache::Cache;
use crate::cluster::event::Event;
use crate::cluster::rollout::{Roller, Target};
use crate::model::index::Index;
use crate::model::resource::id::Id;
use crate::model::resource::object::Object;
use crate::model::resource::progress::Progress;
use crate::model::resource::workload::Workload;
use crate::model::restart::window::Window;
use crate::model::staleness::{self, CLOSE_CALL, Freshness};
use crate::serve::metrics::Metrics;

const TICK: Duration = Duration::from_secs(1);
const MAX_ATTEMPTS: u32 = 3;
/// How long a recorded attempt may take to show in the index.
const LAG: SignedDuration = SignedDuration::from_secs(5);
/// How long one of our rollouts may take before it is reported as holding up the rest.
const STUCK: SignedDuration = SignedDuration::from_mins(10);

pub struct Healer {
    pub roller: Roller,
    pub cache: Arc<Cache>,
    pub queue: Arc<Queue>,
    pub metrics: Arc<Metrics>,
    /// The workloads that the reconciler has found stale.
    pub stale: watch::Receiver<BTreeSet<Id>>,
    pub namespace: String,
    pub identity: String,
    pub grace: SignedDuration,
    pub at_once: usize,
    pub windows: Vec<Window>,
}

/// What one look at the index and the ledger calls for.
#[derive(Default)]
struct Round {
    due: Vec<Target>,
    /// Rollouts of ours that have not become ready.
    busy: usize,
    events: Vec<Event>,
}

impl Healer {
    pub async fn run(mut self) {
        let (mut has_attempts, mut reported) = (true, HashSet::new());
        loop {
            tokio::time::sleep(TICK).await;
            self.cache.current().await;
            self.roller.decode_options = self.cache.decode_options.borrow().clone();
            if !has_attempts && self.due(&self.cache.read(), Timestamp::now()).is_empty() {
                continue;
            }
            match self.heal(&mut reported).await {
                Ok(remaining) => has_attempts = remaining,
                Err(error) if error.is(409) => {}
                Err(error) => {
                    tracing::warn!(%error, "cannot heal; trying again");
                    tokio::time::sleep(10 * TICK).await;
                }
            }
        }
    }

    /// Says whether the ledger has attempts left to follow.
    async fn heal(&self, reported: &mut HashSet<Event>) -> api::Result<bool> {
        let api = &self.roller.api;
        let mut lease = HealLease::read(api, &self.namespace).await?;
        let (now, before) = (Timestamp::now(), lease.attempts.len());
        if lease.is_held_by_another(&self.identity, now) {
            return Ok(true);
        }
        let Round { due, busy, events } = self.review(&self.cache.read(), &mut lease, now);
        let events: HashSet<_> = events.into_iter().collect();
        events.difference(reported).for_each(|event| self.queue.report(event.clone()));
        *reported = events;
        if lease.attempts.len() < before {
            lease.write(api, &self.identity, now).await?;
        }
        let is_open = self.windows.is_empty() || self.windows.iter().any(|window| window.contains(now));
        for target in due.iter().take(if is_open { self.at_once.saturating_sub(busy) } else { 0 }) {
            self.attempt(target, &mut lease).await?;
        }
        Ok(!lease.attempts.is_empty())
    }

    fn target(index: &Index, id: &Id, now: Timestamp) -> Option<(Arc<Workload>, Target)> {
        let Object::Workload(workload) = index.get(id)? else { return None };
        // The warn-only phase changes nobody's objects.
        let cx = index.context(&id.namespace, now).filter(|cx| cx.inject)?;
        let mut changes = staleness::behind(workload, index.namespace(&id.namespace), Freshness::Stale, &cx);
        changes.retain(|exposure| !exposure.opted_out);
        Some((workload.clone(), Target { id: id.clone(), changes }))
    }

    /// With no rollout in progress every pod has the current template, so a restart is never a second rollout.
    fn due(&self, index: &Index, now: Timestamp) -> Vec<Target> {
        let is_due = |(workload, target): &(Arc<Workload>, Target)| {
            let waited = last_change(target).is_some_and(|time| now.duration_since(time) > self.grace.max(CLOSE_CALL));
            waited && !workload.progress.is_rolling() && workload.rollout_block.is_none()
        };
        let stale = self.stale.borrow().clone();
        stale.iter().filter_map(|id| Self::target(index, id, now)).filter(is_due).map(|(_, target)| target).collect()
    }

    /// Drops the attempts that have succeeded, and works out what to do next.
    fn review(&self, index: &Index, lease: &mut HealLease, now: Timestamp) -> Round {
        let mut round = Round { due: self.due(index, now), ..Round::default() };
        lease.attempts.retain(|id, attempt| {
            let Some((workload, target)) = Self::target(index, id, now) else { return false };
            let age = now.duration_since(attempt.at);
            let is_ours = workload.restarted_at >= Some(attempt.at - SignedDuration::from_secs(1));
            let is_busy = if workload.generation > attempt.generation {
                // One that was broken before says nothing about the new data, and must not hold up the rest for long.
                is_ours && workload.progress != Progress::Settled && (attempt.healthy || age < self.grace)
            } else {
                age < LAG
            };
            let is_spent = attempt.count >= MAX_ATTEMPTS && last_change(&target) == Some(attempt.change);
            if is_busy || is_spent || age < self.grace.max(LAG) {
                round.due.retain(|due| due.id != *id);
            }
            round.busy += usize::from(is_busy);
            let mut warn = |reason, message: &str| {
                round.events.push(Event::warning(
                    &Object::Workload(workload.clone()),
                    reason,
                    message,
                    &attempt.change.to_string(),
                ));
            };
            if is_busy && age > STUCK {
                warn("HealStuck", "its restart has not become ready, and holds up the healing of other workloads");
            } else if is_spent && !is_busy && age > LAG {
                let cause = match &workload.owner {
                    _ if is_ours => "its pods were not replaced".to_owned(),
                    Some(owner) => format!("the restart was refused, or reverted, probably by {owner}"),
                    None => "the restart was refused, or reverted by an operator or a GitOps tool".to_owned(),
                };
                warn("HealGaveUp", &format!("still stale after {MAX_ATTEMPTS} attempts: {cause}"));
            }
            is_busy || !target.changes.is_empty()
        });
        round
    }

    /// The attempt is recorded before it is made, so that a crash in between costs one and never adds one.
    async fn attempt(&self, target: &Target, lease: &mut HealLease) -> api::Result<()> {
        let (Some(observed), Some(change)) = (self.roller.observe(target).await?, last_change(target)) else {
            return Ok(());
        };
        let workload = &observed.workload;
        let now = Timestamp::now();
        let is_restrained = staleness::restraint(workload, &observed.behind, now).is_some() || workload.is_ignored();
        if is_restrained || workload.progress.is_rolling() {
            return Ok(());
        }
        let count = 1 + lease.attempts.get(&target.id).filter(|old| old.change == change).map_or(0, |old| old.count);
        let healthy = workload.progress == Progress::Settled;
        let attempt =
            Attempt { id: target.id.clone(), change, count, at: now, generation: workload.generation, healthy };
        lease.attempts.insert(target.id.clone(), attempt);
        lease.write(&self.roller.api, &self.identity, now).await?;

        let secrets = observed.behind.iter().map(|exposure| &*exposure.secret).collect::<Vec<_>>().join(", ");
        let (object, occasion) = (Object::Workload(workload.clone()), format!("{change} {count}"));
        match self.roller.patch(&observed).await {
            Ok(_) => {
                tracing::info!(workload = %target.id, secrets, attempt = count, "restarted a stale workload");
                self.metrics.healed("restarted");
                let message = format!("restarted, as its pods started before a change of Secret {secrets}");
                self.queue.report(Event::normal(&object, "Restarted", &message, &occasion));
            }
            Err(error) => {
                tracing::warn!(workload = %target.id, %error, attempt = count, "cannot restart a stale workload");
                self.metrics.healed("failed");
                self.queue.report(Event::warning(&object, "RestartFailed", &error.to_string(), &occasion));
            }
        }
        Ok(())
    }
}

fn last_change(target: &Target) -> Option<Timestamp> {
    target.changes.iter().map(|exposure| exposure.change.time()).max()
}
