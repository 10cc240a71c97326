//! The plan of `restart`: which of the chosen workloads it restarts, and which it must leave.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::observation::{Target, Threshold};
use crate::model::effect::risk::Risk;
use crate::model::index::Index;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::object::Object;
use crate::model::resource::pod_spec::KeysRead;
use crate::model::staleness::{self, Freshness, NoRestart};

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
    index: &'a Index,
    subjects: impl IntoIterator<Item = &'a Object>,
    criteria: &Criteria,
    now: Timestamp,
) -> Vec<StaleWorkload> {
    let threshold = if criteria.threshold == Freshness::Stale { Threshold::Proven } else { Threshold::Possible };
    let mut stale = Vec::new();
    for subject in subjects {
        let cx = index.context_for_report(&subject.id().namespace, now);
        let namespace = index.namespace(cx.namespace);
        let Some(group) = namespace.pod_group(subject) else { continue };
        let behind = staleness::behind(&group, namespace, Freshness::PossiblyStale, &cx);
        let narrowed = behind
            .iter()
            .filter_map(|change| Some(change.clone().only(criteria.keys_of(cx.namespace, &change.secret)?)));
        // A workload that is down loses nothing by a restart that turns out to be needless.
        let threshold = if group.is_down(now) { Threshold::Possible } else { threshold };
        let mut changes = Vec::from_iter(narrowed.filter(|change| threshold.is_met(change, &group)));
        if changes.is_empty() {
            continue;
        }
        changes.iter_mut().filter(|_| criteria.overrules_opt_outs).for_each(|change| change.opt_out = None);
        let reason_to_leave = staleness::reason_not_to_restart(&group, &changes, now);
        // Pods that may have a cached copy of an immutable Secret must not end up being called fresh.
        let is_planned = |secret: &str| changes.iter().any(|change| *change.secret == *secret);
        let cached =
            Vec::from_iter(behind.iter().filter(|change| change.may_be_cached && !is_planned(&change.secret)).cloned());
        changes.extend(cached);
        let goes_down = group.workload.is_some_and(|workload| Risk::of(workload).goes_down());
        stale.push(StaleWorkload {
            target: Target { id: group.id.clone(), changes, threshold },
            reason_to_leave,
            goes_down,
        });
    }
    stale.sort_by(|a, b| a.target.id.cmp(&b.target.id));
    stale
}
