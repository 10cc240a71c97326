//! Who holds what: whether running containers started before the keys that they read last changed.
//!
//! ```text
//! stamp ─> history (when each key changed) ─> container (one verdict) ─> pods (a workload's pods and one Secret)
//! ```

pub mod certificate;
pub mod container;

pub mod pods;
pub mod stamp;
pub mod trial;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;

use self::container::JudgedPod;
use self::stamp::Change;
use crate::model::effect;
use crate::model::index::namespace::Namespace;
use crate::model::index::pods::PodGroup;
use crate::model::pairing::restart_loop::looping_keys;
use crate::model::pairing::{OptOut, Pair, secret_opt_out};
use crate::model::policy::Context;
use crate::model::resource::annotations::Annotation;
use crate::model::resource::external_secret::writes::Key;
use crate::model::resource::history::History;
use crate::model::resource::pod::Pod;
use crate::model::resource::pod_spec::KeysRead;
use crate::model::resource::secret::{Secret, SecretWithWriters};
use crate::model::resource::stamp::KubeletCache;
use crate::model::resource::workload::{Blocked, Workload};

pub use self::container::Freshness;
pub use crate::model::resource::history::CLOSE_CALL;

/// The changes of one Secret, as one of its consumers meets them.
#[derive(Clone, Debug)]
pub struct SecretChange {
    pub secret: Arc<str>,
    history: History,
    /// The keys to judge by.
    keys: KeysRead,
    secret_created: Option<Timestamp>,
    looping_keys: Vec<Key>,
    /// A kubelet may give new pods its copy of an earlier, immutable Secret of this name.
    pub may_be_cached: bool,
    now: Timestamp,
    /// Reloader or delivery restarts the workload for this Secret.
    pub paired: bool,
    /// Present when the Secret, or the workload for this Secret, asks us for no restarts.
    pub opt_out: Option<OptOut>,
}

impl SecretChange {
    /// For any Secret, managed or not. `None` when it does not exist, or nothing tells when it changed.
    pub fn of(workload: Option<&Workload>, secret: &SecretWithWriters, cx: &Context) -> Option<Self> {
        Self::with_history(workload, secret, History::of(secret.stored.as_ref()?, cx.now)?, cx)
    }

    /// For a Secret that is about to be rotated. `None` when it does not exist, or the check is disabled.
    pub fn planned(workload: &Workload, secret: &SecretWithWriters, cx: &Context) -> Option<Self> {
        let stored = secret.stored.as_ref()?;
        let maps = [&workload.annotations, &workload.template_annotations, &stored.annotations];
        if maps.iter().any(|annotations| annotations.disables_rotation_check()) {
            return None;
        }
        let history = History::of(stored, cx.now).unwrap_or(History::of_every_key(Change::NoLaterThan(cx.now)));
        Self::with_history(Some(workload), secret, history, cx)
    }

    pub fn with_history(
        workload: Option<&Workload>,
        secret: &SecretWithWriters,
        history: History,
        cx: &Context,
    ) -> Option<Self> {
        let stored = secret.stored.as_ref()?;

        Some(Self {
            secret: secret.name.clone(),
            keys: KeysRead::All,
            secret_created: stored.created,
            looping_keys: looping_keys(secret),
            may_be_cached: history.kubelet_cache.map_or(secret.is_immutable(), |cache| cache == KubeletCache::Held),
            history,
            now: cx.now,
            paired: workload.is_some_and(|workload| Pair::new(workload, secret).pairing(cx).restarts()),
            opt_out: match workload {
                Some(workload) => effect::opt_out(workload, secret, cx),
                None => secret_opt_out(&secret.annotations()),
            },
        })
    }

    /// For what pods read as they would a Secret, such as a ConfigMap, and for a Secret that is gone.
    pub fn of_other(name: Arc<str>, change: Change, created: Option<Timestamp>, now: Timestamp) -> Self {
        Self {
            secret: name,
            history: History::of_every_key(change),
            keys: KeysRead::All,
            secret_created: created,
            looping_keys: Vec::new(),
            may_be_cached: false,
            now,
            // A reload straight after the change is taken to be for it.
            paired: true,
            opt_out: None,
        }
    }

    /// The last change of any key.
    pub fn latest(&self) -> Change {
        self.history.latest()
    }

    /// Whether its stamp shows that the Secret was written while the webhook was down.
    pub fn has_missed_write(&self) -> bool {
        self.history.has_missed_write
    }

    /// Leaves the other keys of the Secret out of every verdict.
    pub fn only(self, keys: KeysRead) -> Self {
        Self { keys, ..self }
    }

    /// The last change of these keys, among those that it judges by.
    pub fn last_change_of(&self, read: &KeysRead) -> Option<Change> {
        self.history.last_change_of(&read.among(&self.keys)?)
    }

    /// The last change of each of these keys, among those that it judges by. The empty name stands for the unnamed keys.
    pub fn changes_of(&self, read: &KeysRead) -> BTreeMap<Box<str>, Change> {
        let Some(read) = read.among(&self.keys) else { return BTreeMap::new() };
        let mut changes = self.history.changes(&read);
        changes.sort_by_key(|(_, change)| change.time());
        changes.into_iter().map(|(key, change)| (key.unwrap_or_default().into(), change)).collect()
    }

    /// Whether the webhook saw data change at this time, or was down for a write then.
    pub fn is_seen_or_missed(&self, time: Timestamp) -> bool {
        let History { keys, other_keys, has_missed_write, .. } = &self.history;
        keys.values().any(|&seen| seen == time)
            || *other_keys == Change::At(time)
            || (*has_missed_write && other_keys.time() == time)
    }

    /// Whether the Secret has been as it is since it was made, as far as this change goes.
    pub fn is_creation(&self, change: Change) -> bool {
        self.secret_created.is_some_and(|created| change == Change::NoLaterThan(created))
    }

    /// For a change that we made or saw ourselves.
    pub fn replace_history(&mut self, history: History) {
        self.history = history;
    }

    /// Takes the Secret as it is now, and says whether it has changed again.
    pub fn catch_up(&mut self, secret: &Secret, now: Timestamp) -> bool {
        self.now = now;
        match History::of(secret, now) {
            Some(history) if history.latest().time() > self.latest().time() => {
                self.may_be_cached |= history.kubelet_cache == Some(KubeletCache::Held);
                (self.history, self.secret_created) = (history, secret.created);
                true
            }
            _ => false,
        }
    }

    /// Each pod that holds data of the Secret, and is not on its way out.
    pub fn pods<'a>(&self, group: &PodGroup<'a>) -> Vec<JudgedPod<'a>> {
        group.pods.iter().filter(|pod| !pod.draining).filter_map(|pod| self.judge(group.workload, pod)).collect()
    }

    /// The pods on older data that fail. A StatefulSet's controller replaces no pod until they are ready.
    pub fn stuck_pods<'a>(&self, group: &PodGroup<'a>, now: Timestamp) -> Vec<&'a Pod> {
        let is_stuck = |judged: &JudgedPod| {
            judged.freshness() >= Freshness::PossiblyStale
                && judged.pod.is_failing(group.pods, now)
                && !judged.pod.health.is_ready()
        };
        let waits = group.workload.is_some_and(|workload| workload.waits_for_ready_pods);
        self.pods(group).into_iter().filter(|judged| waits && is_stuck(judged)).map(|judged| judged.pod).collect()
    }
}

/// The managed Secrets for which some pod of a covered group is at least this stale.
pub fn behind(group: &PodGroup, namespace: &Namespace, at_least: Freshness, cx: &Context) -> Vec<SecretChange> {
    if group.workload.is_some_and(|workload| !cx.policy.covers(workload)) || !group.is_restartable() {
        return Vec::new();
    }
    let all = pods::staleness_by_secret(group, namespace, cx).into_iter();
    all.filter(|held| held.exemption.is_none() && held.worst() >= at_least).filter_map(|held| held.change).collect()
}

/// Why we must not restart a workload.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum NoRestart {
    OptedOut(OptOut),
    Blocked(Blocked),
    CachedByKubelet,
    BeingDeleted,
}

impl fmt::Display for NoRestart {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::OptedOut(OptOut::Workload(_)) => f.write_str("the workload opts out of restarts"),
            Self::OptedOut(OptOut::PodTemplate(_)) => f.write_str("its pod template opts out of restarts"),
            Self::OptedOut(OptOut::Secret(_)) => f.write_str("the Secret opts out of restarts"),
            Self::Blocked(blocked) => blocked.fmt(f),
            Self::CachedByKubelet => f.write_str(
                "a kubelet would give the new pods its copy of the old, immutable Secret; give the Secret a new name, \
                 or stop every pod that uses this one before you start any again",
            ),
            Self::BeingDeleted => f.write_str("it is being deleted"),
        }
    }
}

pub fn reason_not_to_restart(group: &PodGroup, changes: &[SecretChange], now: Timestamp) -> Option<NoRestart> {
    if changes.iter().all(|change| change.opt_out.is_some()) {
        let opt_out = changes.first().and_then(|change| change.opt_out);
        Some(NoRestart::OptedOut(opt_out.unwrap_or(OptOut::Workload(Annotation::OptOut))))
    } else if changes.iter().all(|change| change.opt_out.is_some() || change.may_be_cached) {
        Some(NoRestart::CachedByKubelet)
    } else if group.workload?.deleting {
        Some(NoRestart::BeingDeleted)
    } else {
        group.workload?.blocked(now).filter(|_| !group.restart_options().by_eviction).map(NoRestart::Blocked)
    }
}

#[cfg(test)]
mod tests;
