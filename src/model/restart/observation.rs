//! What the state machine is told about a workload. All that it knows of staleness comes through here.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use crate::model::index::namespace::Namespace;
use crate::model::policy::Context;
use crate::model::resource::annotations::Annotation;
use crate::model::resource::id::Id;
use crate::model::resource::object::Object;
use crate::model::resource::pod::Pod;
use crate::model::resource::progress::Progress;
use crate::model::resource::secret::SecretWithWriters;
use crate::model::resource::workload::Workload;
use crate::model::staleness::history::History;
use crate::model::staleness::{self, CLOSE_CALL, Freshness, NoRestart, SecretChange};

/// For this long, a workload that is not ready is put down to our last restart even if the data has changed since.
const BLAMED_FOR: SignedDuration = SignedDuration::from_hours(24);

/// A workload, and the changes of data that its pods must get.
#[derive(Clone, Debug)]
pub struct Target {
    pub id: Id,
    changes: Vec<SecretChange>,
    /// The least staleness that calls for a restart.
    threshold: Freshness,
}

impl Target {
    /// For the managed Secrets of which some pod has old data. There may be none.
    pub fn of_stale(workload: &Workload, namespace: &Namespace, threshold: Freshness, cx: &Context) -> Self {
        Self { id: workload.id.clone(), changes: staleness::behind(workload, namespace, threshold, cx), threshold }
    }

    /// For Secrets that are about to change. Those for which the rotation check is disabled are left out.
    pub fn of_rotation(workload: &Workload, secrets: &[SecretWithWriters], cx: &Context) -> Self {
        let changes = secrets.iter().filter_map(|secret| SecretChange::planned(workload, secret, cx));
        Self { id: workload.id.clone(), changes: changes.collect(), threshold: Freshness::PossiblyStale }
    }

    /// For a workload that is only to be followed until it is ready.
    pub fn of_readiness(id: &Id) -> Self {
        Self { id: id.clone(), changes: Vec::new(), threshold: Freshness::Stale }
    }

    /// Adds the immutable Secrets of which its pods may have a cached copy, so that a restart for the sake of another
    /// Secret does not end with those pods being called fresh.
    pub fn add_cached(&mut self, workload: &Workload, namespace: &Namespace, cx: &Context) {
        for change in staleness::behind(workload, namespace, Freshness::PossiblyStale, cx) {
            if change.may_be_cached && !self.secrets().contains(&change.secret) {
                self.changes.push(change);
            }
        }
    }

    /// Puts in what became of a planned rotation.
    pub fn rotated(&mut self, secret: &str, history: &History) {
        for change in self.changes.iter_mut().filter(|planned| *planned.secret == *secret) {
            change.replace_history(history.clone());
        }
    }

    /// For a planned rotation that gave the workload nothing new.
    pub fn forget(&mut self, secret: &str) {
        self.changes.retain(|planned| *planned.secret != *secret);
    }

    pub fn without_opt_outs(mut self) -> Self {
        self.changes.retain(|change| !change.opted_out);
        self
    }

    pub fn has_changes(&self) -> bool {
        !self.changes.is_empty()
    }

    pub fn secrets(&self) -> Vec<Arc<str>> {
        self.changes.iter().map(|change| change.secret.clone()).collect()
    }

    /// Why we must not restart the workload.
    pub fn reason_to_leave(&self, workload: &Workload, now: Timestamp) -> Option<NoRestart> {
        staleness::reason_not_to_restart(workload, &self.changes, now)
    }

    /// The consumers of the same Secrets that a restart of ours has left unready. It may be one of them itself.
    pub fn unready_restarts<'a>(&self, namespace: &'a Namespace, now: Timestamp) -> Vec<&'a Workload> {
        let mut found = Vec::new();
        for change in &self.changes {
            let is_unready = |workload: &&Workload| is_unready_from_our_restart(workload, change.latest().time(), now);
            found.extend(namespace.consumers(&change.secret).filter(is_unready));
        }
        found
    }

    /// Judges the workload's pods against its Secrets as `namespace` has them, which may be newer than the plan.
    pub fn observe(&self, namespace: &Namespace, now: Timestamp) -> Option<ObservedWorkload> {
        let Object::Workload(workload) = namespace.get(self.id.kind, &self.id.name)? else { return None };
        let pods = namespace.pods_of(workload);
        let mut pending = Self { changes: Vec::new(), ..self.clone() };
        for planned in &self.changes {
            let (mut change, mut threshold) = (planned.clone(), self.threshold);
            let has_changed_again =
                namespace.secret(&planned.secret).stored.is_some_and(|stored| change.catch_up(&stored, now));
            if has_changed_again || change.may_be_cached {
                // A pod that may lack the newer data is not to be called fresh.
                threshold = Freshness::PossiblyStale;
            }
            if change.worst(workload, pods) >= threshold {
                pending.changes.push(change);
            }
        }
        let changed_at = self.changes.iter().map(|change| change.latest().time()).min().unwrap_or(Timestamp::MIN);
        Some(ObservedWorkload {
            workload: workload.clone(),
            is_unready_from_our_restart: is_unready_from_our_restart(workload, changed_at, now),
            is_overtaken: pending.has_overtaken_our_rollout(workload, pods),
            pending,
        })
    }

    fn has_overtaken_our_rollout(&self, workload: &Workload, pods: &[Arc<Pod>]) -> bool {
        let Some(restarted_at) = workload.restarted_at else { return false };
        let is_from_before = |pod: &Pod| pod.created < Some(restarted_at);
        let has_overtaken = |change: &SecretChange| {
            let judged = change.pods(workload, pods);
            let is_unanswered = restarted_at.max(workload.reloaded_at.unwrap_or(restarted_at)) < change.latest().time();
            is_unanswered
                && judged
                    .iter()
                    .any(|judged| judged.freshness() >= Freshness::PossiblyStale && !is_from_before(judged.pod))
        };
        pods.iter().any(|pod| is_from_before(pod)) && self.changes.iter().any(has_overtaken)
    }
}

/// Only the workload itself is asked, so the answer is the same for a later run, or another replica.
fn is_unready_from_our_restart(workload: &Workload, data_changed_at: Timestamp, now: Timestamp) -> bool {
    let Some(restarted_at) = workload.restarted_at else { return false };
    let restarted_unready_at = workload.annotations.get(Annotation::RestartedUnreadyAt).and_then(|t| t.parse().ok());
    let was_ready = restarted_unready_at != Some(restarted_at);
    let is_relevant = restarted_at >= data_changed_at || now.duration_since(restarted_at) < BLAMED_FOR;
    workload.progress != Progress::Settled && was_ready && is_relevant
}

pub enum Observation {
    Present(ObservedWorkload),
    Deleted,
    Unreadable(Failure),
}

/// A request that failed.
#[derive(Clone, Debug)]
pub struct Failure {
    pub cause: String,
    /// As with a timeout, a 429 or a 500. A write that fails so may still have been applied.
    pub may_pass: bool,
}

#[derive(Clone)]
pub struct ObservedWorkload {
    pub workload: Arc<Workload>,
    /// The part of the target that some pod still lacks.
    pub pending: Target,
    /// It was ready before our last restart, and is not now.
    pub is_unready_from_our_restart: bool,
    /// The data changed in the middle of our last rollout, whose own pods have the old data. Waiting will not help.
    pub is_overtaken: bool,
}

impl ObservedWorkload {
    pub fn is_fresh(&self) -> bool {
        !self.pending.has_changes()
    }

    /// Whether a rollout is under way that may bring the new data.
    pub fn is_being_replaced(&self) -> bool {
        self.workload.progress.is_rolling() && !self.is_overtaken
    }

    /// The latest change that some pod lacks.
    pub fn last_change(&self) -> Option<Timestamp> {
        self.pending.changes.iter().map(|change| change.latest().time()).max()
    }

    /// Whether pods that started now could not be told from stale ones.
    pub fn is_too_soon(&self, now: Timestamp) -> bool {
        self.pending.changes.iter().any(|change| now.duration_since(change.latest().time()).abs() <= CLOSE_CALL)
    }
}
