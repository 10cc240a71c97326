//! Who may still hold old data once the rollouts are over. A workload can be ready and fresh while a pod of it drains,
//! and some pods belong to nothing that we restart.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use super::wait::containers;
use super::wait::proof::{Blocker, BlockerState};
use crate::model::credential::status::Status;
use crate::model::findings::command::{Action, Command};
use crate::model::findings::fix::{Fix, NoUseRestarting};
use crate::model::index::Index;
use crate::model::policy::Policy;
use crate::model::resource::history::History;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::object::Object;
use crate::model::resource::pod_spec::KeysRead;
use crate::model::restart::selection::Criteria;
use crate::model::restart::stage::Outcome;
use crate::model::staleness::Freshness;
use crate::model::staleness::trial::keys_read;

#[derive(Clone, Default)]
pub struct Leftovers {
    pub blockers: Vec<Blocker>,
    /// What could not be judged, in words.
    pub unseen: BTreeSet<String>,
}

/// What a run of `restart` answers for.
pub struct RestartScope<'a> {
    pub criteria: &'a Criteria,
    /// The workloads that it set out to restart.
    pub planned: &'a [Id],
    /// The latest change of data that the plan can have known of.
    pub planned_at: Timestamp,
}

impl Leftovers {
    /// Among the pods of these subjects. A doubt counts whatever the threshold if it concerns a workload that was
    /// planned, or a Secret that has changed since the plan.
    pub fn of_restart<'a>(
        status: &Status<'a>,
        subjects: impl IntoIterator<Item = &'a Object>,
        scope: &RestartScope,
    ) -> Self {
        let (mut leftovers, index, now) = (Self::default(), status.graph.clusters[0].index, status.graph.now);
        for subject in subjects {
            let cx = status.context(0, &subject.id().namespace);
            let namespace = index.namespace(cx.namespace);
            let Some(group) = namespace.pod_group(subject) else { continue };
            let is_planned = scope.planned.contains(group.id);
            for name in namespace.secrets_read_by(&group) {
                let Some(keys) = scope.criteria.keys_of(cx.namespace, name) else { continue };
                let id = Id::new(Kind::Secret, cx.namespace, name);
                let staleness = &status.holdings(0, &group, &id, &keys);
                if staleness.exemption.is_some() {
                    continue;
                }
                let has_changed =
                    status.graph.history(0, &id).is_some_and(|history| history.latest().time() > scope.planned_at);
                let doubt_counts =
                    is_planned || scope.criteria.threshold < Freshness::Stale || has_changed || group.is_down(now);
                let counts = |found: &Blocker| match found.state {
                    BlockerState::PossiblyStale => doubt_counts,
                    BlockerState::Starting | BlockerState::NotReady => is_planned,
                    _ => true,
                };
                leftovers.blockers.extend(
                    containers::blockers(status, 0, &group, staleness, SignedDuration::ZERO).into_iter().filter(counts),
                );
                let lag = keys_read(&group, name).among(&keys).and_then(|read| status.old_key(0, &id, &read));
                leftovers
                    .blockers
                    .extend(lag.filter(|_| !staleness.pods.is_empty()).map(|old| Blocker::of_lag(status, &old.lag)));
                if is_planned && staleness.change.is_some() {
                    leftovers.unseen.extend(containers::unjudged(staleness));
                }
            }
        }
        leftovers.blockers.sort_by(|a, b| a.id.cmp(&b.id));
        leftovers.blockers.dedup_by(|a, b| a.id == b.id && a.message == b.message);
        leftovers
    }

    pub fn is_empty(&self) -> bool {
        self.blockers.is_empty() && self.unseen.is_empty()
    }

    pub fn holders(&self) -> impl Iterator<Item = &Id> {
        self.blockers.iter().map(|blocker| &blocker.id)
    }

    /// Whether waiting would change nothing.
    pub fn is_final(&self) -> bool {
        self.passing().next().is_none()
    }

    /// Those that clear by themselves, such as terminating pods.
    pub fn passing(&self) -> impl Iterator<Item = &Blocker> {
        self.blockers.iter().filter(|blocker| blocker.fix == Fix::Wait)
    }
}

/// `seen` has the changes that `rotate` saw for itself. A later `restart` knows only what the Secret tells, which
/// without a stamp proves nothing, so it needs `--possibly-stale`.
pub fn widen_restarts(blockers: &mut [Blocker], seen: &BTreeMap<Id, History>, index: &Index, now: Timestamp) {
    for Blocker { id, secret, keys, fix, .. } in blockers {
        let Some(Action::Restart { possibly_stale, .. }) = fix.restart_mut() else { continue };
        let Some(as_seen) = seen.get(&Id::new(Kind::Secret, &id.namespace, secret)) else { continue };
        let stored = index.namespace(&id.namespace).secret(secret).stored;
        let keys = KeysRead::named(keys.iter().map(|key| &**key));
        let as_told = stored.and_then(|stored| History::of(&stored, now)?.last_change_of(&keys));
        *possibly_stale |= as_told.is_none() || as_told != as_seen.last_change_of(&keys);
    }
}

/// Where a restart was undone, another would be too.
pub fn note_undone(blockers: &mut [Blocker], outcomes: &[(Id, Outcome)], policy: &Policy) {
    for blocker in blockers.iter_mut().filter(|blocker| outcomes.contains(&(blocker.id.clone(), Outcome::Reverted))) {
        if let (Some(_), Some(pod)) = (blocker.fix.restart_mut(), blocker.pods.first()) {
            let first = Command::new(Action::DeletePod(Id::new(Kind::Pod, &blocker.id.namespace, pod)), policy);
            blocker.fix = Fix::DeletePods { cause: NoUseRestarting::Undone, first, more: blocker.pods.len() - 1 };
        }
    }
}
