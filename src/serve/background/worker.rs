//! Carries out queued jobs, paced, and retries those that fail. Any number of replicas may do so at once: a patch
//! holds a resource version, and an Event has a name that each replica arrives at.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::backfill::{PatchFailure, backfill};
use super::queue::{Lane, Queue, QueuedWork};
use crate::cluster::api::Api;
use crate::cluster::cache::Cache;
use crate::cluster::event::Event;
use crate::model::wiring::contest::Contests;
use crate::serve::bucket::Bucket;
use crate::serve::metrics::Metrics;

const CONCURRENCY: usize = 4;
const FIRST_RETRY: Duration = Duration::from_millis(100);
const MAX_RETRY: Duration = Duration::from_secs(20);
/// After this many failures, about three seconds' worth, a job is no longer taken for a passing race.
const PATIENCE: u32 = 5;
/// While such jobs keep failing, all of them together are tried only this often.
const PROBE_INTERVAL: Duration = Duration::from_millis(500);

/// An Event that the API server has not taken for this long is no news any more.
const EVENT_LIFE: Duration = Duration::from_mins(10);

pub struct Worker {
    pub api: Api,
    pub cache: Arc<Cache>,
    pub queue: Arc<Queue>,
    pub metrics: Arc<Metrics>,
    pub per_second: u32,
    pub contests: Mutex<Contests>,
}

/// The jobs that have failed.
#[derive(Default)]
struct Retries {
    failures: HashMap<QueuedWork, Streak>,
    waiting: HashSet<QueuedWork>,
    /// Those past our patience, oldest first.
    parked: std::collections::VecDeque<(Instant, QueuedWork)>,
}

/// The failures of one job since it last got through.
struct Streak {
    count: u32,
    /// The grace that the latest failures have, and when the first of those came.
    grace: Duration,
    since: Instant,
    reported: bool,
}

impl Streak {
    fn new(now: Instant) -> Self {
        Self { count: 0, grace: Duration::ZERO, since: now, reported: false }
    }

    /// Whether this is the failure to tell of. One with another grace has another cause, and starts the time afresh.
    fn add(&mut self, failure: &PatchFailure, now: Instant) -> bool {
        self.count = self.count.saturating_add(1);
        if failure.grace() != self.grace {
            (self.grace, self.since) = (failure.grace(), now);
        }
        let is_due = !self.reported && self.count >= PATIENCE && now - self.since >= self.grace;
        self.reported |= is_due;
        is_due
    }
}

impl Worker {
    pub async fn run(self) {
        let mut bucket = Bucket::new(self.per_second, self.per_second.saturating_mul(4));
        let mut running = FuturesUnordered::new();
        let mut resting = FuturesUnordered::new();
        let mut retries = Retries::default();
        let mut probe = tokio::time::interval(PROBE_INTERVAL);
        probe.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                job = self.queue.pop(), if running.len() < CONCURRENCY => running.push(self.attempt(job, bucket.take())),
                Some((job, outcome)) = running.next() => match outcome {
                    Ok(()) => self.succeeded(&job, &mut retries),
                    Err(failure) => resting.extend(self.failed(&job, &failure, &mut retries).map(|delay| rest(job, delay))),
                },
                Some(job) = resting.next() => self.resume(job, Lane::Fresh, &mut retries),
                _ = probe.tick(), if !retries.parked.is_empty() => {
                    if let Some((_, job)) = retries.parked.pop_front_if(|(due, _)| *due <= Instant::now()) {
                        self.resume(job, Lane::Backlog, &mut retries);
                    }
                }
            }
        }
    }

    async fn attempt(&self, job: QueuedWork, delay: Duration) -> (QueuedWork, Result<(), PatchFailure>) {
        if !delay.is_zero() {
            tokio::time::sleep(delay).await;
        }
        let outcome = match &job {
            QueuedWork::Backfill(id) => backfill(&self.api, &self.cache, &self.contests, id).await.map(|changed| {
                self.metrics.backfilled(if changed.is_some() { "changed" } else { "unchanged" });
                if changed.as_ref().is_some_and(|done| done.missed_write) {
                    self.metrics.rotation_detected("afterwards");
                }
                changed.and_then(|done| done.event).into_iter().for_each(|event| self.queue.report(event));
            }),
            // A namespace that is going away takes no Events, and needs none.
            QueuedWork::Record { event, .. } if self.cache.read().subject(&event.subject).is_none() => Ok(()),
            QueuedWork::Record { event, recurs } => event.record(&self.api, *recurs).await.map_err(PatchFailure::Api),
        };
        (job, outcome)
    }

    fn resume(&self, job: QueuedWork, lane: Lane, retries: &mut Retries) {
        retries.waiting.remove(&job);
        self.queue.push(lane, job);
    }

    /// When a parked job gets through, what held it up has probably ended for the others too.
    fn succeeded(&self, job: &QueuedWork, retries: &mut Retries) {
        if retries.failures.remove(job).is_some_and(|streak| streak.count >= PATIENCE) {
            for (_, job) in std::mem::take(&mut retries.parked) {
                self.resume(job, Lane::Backlog, retries);
            }
        }
    }

    /// Gives the time to rest before the next attempt, unless the job is parked or already waiting.
    fn failed(&self, job: &QueuedWork, failure: &PatchFailure, retries: &mut Retries) -> Option<Duration> {
        let now = Instant::now();
        let streak = retries.failures.entry(job.clone()).or_insert_with(|| Streak::new(now));
        let is_news = streak.add(failure, now);
        let (failures, streak_start) = (streak.count, streak.since);
        match job {
            QueuedWork::Backfill(id) => {
                self.metrics.backfilled(failure.label());
                if is_news {
                    tracing::warn!(object = %id, cause = %failure, "cannot change its annotations; still trying");
                    self.queue.held_back.lock().insert(id.clone());
                    self.cache.touch([id.clone()]);
                    let object = self.cache.read().get(id).cloned();
                    let message = format!("cannot change its annotations: {failure}");
                    object.inspect(|object| {
                        self.queue.report(Event::warning(object, "WiringFailed", &message, failure.label()))
                    });
                }
            }
            // A quota or a policy may refuse a namespace's Events for good, and new ones keep coming.
            QueuedWork::Record { event, .. } if failure.is_refusal() || now - streak_start >= EVENT_LIFE => {
                tracing::warn!(object = %event.subject, cause = %failure, "cannot record an Event; giving it up");
                self.metrics.events_dropped.inc();
                retries.failures.remove(job);
                return None;
            }
            QueuedWork::Record { event, .. } if is_news => {
                tracing::warn!(object = %event.subject, cause = %failure, "cannot record an Event; still trying");
            }
            QueuedWork::Record { .. } => {}
        }
        if !retries.waiting.insert(job.clone()) {
            return None;
        }
        let delay = FIRST_RETRY.saturating_mul(2u32.saturating_pow(failures - 1)).min(MAX_RETRY);
        if failures >= PATIENCE {
            retries.parked.push_back((now + delay, job.clone()));
        }
        (failures < PATIENCE).then_some(delay)
    }
}

async fn rest(job: QueuedWork, delay: Duration) -> QueuedWork {
    tokio::time::sleep(delay).await;
    job
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds at which a job is reported that fails once a second for an hour.
    fn reported(failure_at: impl Fn(u64) -> PatchFailure) -> Vec<u64> {
        let start = Instant::now();
        let mut streak = Streak::new(start);
        (0..3600).filter(|&second| streak.add(&failure_at(second), start + Duration::from_secs(second))).collect()
    }

    #[test]
    fn a_failure_is_reported_once_and_only_when_it_has_outlasted_its_grace() {
        assert_eq!(reported(|_| PatchFailure::WouldChangeContent), [4]);
        assert_eq!(reported(|_| PatchFailure::NotAdmitted), [10]);
        assert_eq!(reported(|_| PatchFailure::OtherSettings), [600]);
    }

    #[test]
    fn a_call_that_is_lost_during_a_rolling_update_is_not_reported() {
        assert_eq!(
            reported(|second| if second == 30 { PatchFailure::NotAdmitted } else { PatchFailure::OtherSettings }),
            [631]
        );
    }
}
