//! The plan of `restart`: which of the chosen workloads it restarts, and which it must leave.

use jiff::Timestamp;

use super::observation::{Target, last_change};
use crate::model::index::Index;
use crate::model::resource::id::Id;
use crate::model::resource::workload::Workload;
use crate::model::staleness::{Freshness, Restraint};

#[derive(Clone)]
pub struct StaleWorkload {
    pub target: Target,
    /// Why we must not restart it.
    pub reason_to_leave: Option<Restraint>,
}

/// The workloads that are at least as stale as `threshold`, in the order of their names.
pub fn stale_workloads<'a>(
    index: &Index,
    workloads: impl IntoIterator<Item = &'a Workload>,
    threshold: Freshness,
    now: Timestamp,
) -> Vec<StaleWorkload> {
    let mut stale = Vec::new();
    for workload in workloads {
        let cx = index.context_for_report(&workload.id.namespace, now);
        let target = Target::of_stale(workload, index.namespace(cx.namespace), threshold, &cx);
        if target.has_changes() {
            stale.push(StaleWorkload { reason_to_leave: target.reason_to_leave(workload, now), target });
        }
    }
    stale.sort_by(|a, b| a.target.id.cmp(&b.target.id));
    stale
}

/// The workloads of `after` that may lack a change of data which `before` did not have yet.
pub fn stale_again<'a>(
    before: &Index,
    after: &Index,
    workloads: impl IntoIterator<Item = &'a Workload>,
    now: Timestamp,
) -> Vec<Id> {
    let has_changed = |target: &Target| {
        let (before, after) = (before.namespace(&target.id.namespace), after.namespace(&target.id.namespace));
        target.secrets().iter().any(|secret| last_change(before, secret, now) != last_change(after, secret, now))
    };
    let stale = stale_workloads(after, workloads, Freshness::PossiblyStale, now);
    stale.into_iter().map(|stale| stale.target).filter(has_changed).map(|target| target.id).collect()
}
