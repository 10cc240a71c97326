//! What the state machine is told about a workload. All that it knows of staleness comes through here.

use std::sync::Arc;

use jiff::Timestamp;

use crate::model::index::namespace::Namespace;
use crate::model::policy::Context;
use crate::model::resource::id::Id;
use crate::model::resource::pod::Pod;
use crate::model::resource::secret::SecretWithWriters;
use crate::model::resource::workload::Workload;
use crate::model::staleness::stamp::Change;
use crate::model::staleness::{self, CLOSE_CALL, Freshness, Restraint, SecretChange};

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

    /// For a Secret that is about to change. `None` when the workload's rotation check is disabled.
    pub fn of_rotation(workload: &Workload, secret: &SecretWithWriters, cx: &Context) -> Option<Self> {
        let change = SecretChange::at(workload, secret, Change::At(cx.now), cx)?;
        Some(Self { id: workload.id.clone(), changes: vec![change], threshold: Freshness::PossiblyStale })
    }

    /// Puts in the time at which the planned rotation took place.
    pub fn rotated_at(&mut self, time: Timestamp) {
        for change in &mut self.changes {
            change.change = Change::At(time);
        }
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

    /// Whether Reloader's rules restart the workload for these Secrets.
    pub fn is_paired(&self) -> bool {
        self.changes.iter().all(|change| change.paired)
    }

    /// Why we must not restart the workload.
    pub fn reason_to_leave(&self, workload: &Workload, now: Timestamp) -> Option<Restraint> {
        staleness::restraint(workload, &self.changes, now)
    }

    pub fn observe(&self, workload: &Arc<Workload>, pods: &[Arc<Pod>]) -> ObservedWorkload {
        let mut pending = self.clone();
        pending.changes.retain(|change| change.worst(workload, pods) >= self.threshold);
        ObservedWorkload { workload: workload.clone(), pending }
    }
}

pub enum Observation {
    Present(ObservedWorkload),
    Deleted,
    /// With the cause.
    Unreadable(String),
}

#[derive(Clone)]
pub struct ObservedWorkload {
    pub workload: Arc<Workload>,
    /// The part of the target that some pod still lacks.
    pub pending: Target,
}

impl ObservedWorkload {
    pub fn is_fresh(&self) -> bool {
        !self.pending.has_changes()
    }

    /// The latest change that some pod lacks.
    pub fn last_change(&self) -> Option<Timestamp> {
        self.pending.changes.iter().map(|change| change.change.time()).max()
    }

    /// Whether pods that started now could not be told from stale ones.
    pub fn is_too_soon(&self, now: Timestamp) -> bool {
        self.pending.changes.iter().any(|change| now.duration_since(change.change.time()).abs() <= CLOSE_CALL)
    }
}
