//! The plan of `restart`: which of the chosen workloads it restarts, and which it must leave.

use jiff::Timestamp;

use super::observation::Target;
use crate::model::index::Index;
use crate::model::resource::workload::Workload;
use crate::model::staleness::{Freshness, NoRestart};

#[derive(Clone)]
pub struct StaleWorkload {
    pub target: Target,
    /// Why we must not restart it.
    pub reason_to_leave: Option<NoRestart>,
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
        let mut target = Target::of_stale(workload, index.namespace(cx.namespace), threshold, &cx);
        if target.has_changes() {
            let reason_to_leave = target.reason_to_leave(workload, now);
            target.add_cached(workload, index.namespace(cx.namespace), &cx);
            stale.push(StaleWorkload { target, reason_to_leave });
        }
    }
    stale.sort_by(|a, b| a.target.id.cmp(&b.target.id));
    stale
}
