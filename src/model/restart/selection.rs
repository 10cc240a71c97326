//! The plan of `restart`: which of the chosen workloads it restarts, and which it must leave.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::observation::Target;
use crate::model::effect::risk::Risk;
use crate::model::index::Index;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::pod_spec::KeysRead;
use crate::model::resource::workload::Workload;
use crate::model::staleness::{Freshness, NoRestart};

#[derive(Clone)]
pub struct StaleWorkload {
    pub target: Target,
    /// Why we must not restart it.
    pub reason_to_leave: Option<NoRestart>,
    /// It has no pod left for a while when it is restarted.
    pub goes_down: bool,
}

/// Which staleness calls for a restart.
pub struct Criteria {
    pub threshold: Freshness,
    /// By Secret, the only keys that count. `None` for every key of every managed Secret.
    pub credential: Option<BTreeMap<Id, KeysRead>>,
    pub overrules_opt_outs: bool,
}

impl Criteria {
    /// `None` for a Secret that does not count.
    pub fn keys_of(&self, namespace: &str, secret: &str) -> Option<KeysRead> {
        match &self.credential {
            Some(keys) => keys.get(&Id::new(Kind::Secret, namespace, secret)).cloned(),
            None => Some(KeysRead::All),
        }
    }
}

/// In the order of their names.
pub fn stale_workloads<'a>(
    index: &Index,
    workloads: impl IntoIterator<Item = &'a Workload>,
    criteria: &Criteria,
    now: Timestamp,
) -> Vec<StaleWorkload> {
    let mut stale = Vec::new();
    for workload in workloads {
        let cx = index.context_for_report(&workload.id.namespace, now);
        let namespace = index.namespace(cx.namespace);
        let mut target = Target::of_stale(workload, namespace, criteria.threshold, &cx);
        if criteria.credential.is_some() {
            target.narrow(|secret| criteria.keys_of(cx.namespace, secret), namespace, now);
        }
        if criteria.overrules_opt_outs {
            target.overrule_opt_outs();
        }
        if target.has_changes() {
            let reason_to_leave = target.reason_to_leave(workload, namespace.pods_of(workload), now);
            target.add_cached(workload, namespace, &cx);
            stale.push(StaleWorkload { target, reason_to_leave, goes_down: Risk::of(workload).goes_down() });
        }
    }
    stale.sort_by(|a, b| a.target.id.cmp(&b.target.id));
    stale
}
