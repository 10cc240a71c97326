//! Who may still hold old data once the rollouts are over. A workload can be ready and fresh while a pod of it drains,
//! and some pods belong to nothing that we restart.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::wait::proof::{Blocker, BlockerState};
use super::wait::{WaitResult, containers, working};
use crate::model::credential::failures::Failures;
use crate::model::findings::fix::{Fix, NoUseRestarting};
use crate::model::index::Index;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::object::Object;
use crate::model::resource::pod_spec::KeysRead;
use crate::model::restart::selection::Criteria;
use crate::model::restart::state::Outcome;
use crate::model::staleness::history::History;
use crate::model::staleness::pods::staleness_by_secret;
use crate::model::staleness::trial::Trial;
use crate::model::staleness::{Freshness, stamp};

#[derive(Clone, Default)]
pub struct Leftovers {
    pub blockers: Vec<Blocker>,
    /// What could not be judged, in words.
    pub unseen: BTreeSet<String>,
    /// Nothing in sight refers to the Secrets that were rotated.
    pub has_no_reader: bool,
}

/// What a run of `restart` answers for.
pub struct RestartScope<'a> {
    pub criteria: &'a Criteria,
    /// The workloads that it set out to restart.
    pub planned: &'a [Id],
    /// The cluster as it was when the plan was made.
    pub before: &'a Index,
}

impl Leftovers {
    /// Among the pods of these subjects. A doubt counts whatever the threshold if it concerns a workload that was
    /// planned, or a Secret that has changed since the plan.
    pub fn of_restart<'a>(
        index: &Index,
        subjects: impl IntoIterator<Item = &'a Object>,
        scope: &RestartScope,
        now: Timestamp,
    ) -> Self {
        let (mut leftovers, found) = (Self::default(), Failures::find(index, now));
        let failures = Failures::new(index, &found, now);
        for subject in subjects {
            let cx = index.context_for_report(&subject.id().namespace, now);
            let namespace = index.namespace(cx.namespace);
            let Some(group) = namespace.pod_group(subject) else { continue };
            let is_planned = scope.planned.contains(group.id);
            let all = staleness_by_secret(&group, namespace, &cx);
            for whole in all.iter().filter(|whole| whole.exemption.is_none()) {
                let Some(keys) = scope.criteria.keys_of(cx.namespace, &whole.secret.name) else { continue };
                let staleness = &whole.only(&group, keys, &cx);
                let last_change = |index: &Index| {
                    let stored = index.namespace(cx.namespace).secret(&staleness.secret.name).stored?;
                    stamp::last_change(&stored, now)
                };
                let doubt_counts = is_planned
                    || scope.criteria.threshold < Freshness::Stale
                    || last_change(scope.before) != last_change(index);
                let failing = failures.against_restart(cx.namespace, staleness, &all);
                let blockers = containers::blockers(&group, staleness, failing, &cx).into_iter();
                leftovers
                    .blockers
                    .extend(blockers.filter(|found| doubt_counts || found.state != BlockerState::PossiblyStale));
                let trial = Trial::of(&group, staleness, now).filter(|trial| trial.blames_rotation);
                leftovers
                    .blockers
                    .extend(trial.and_then(|trial| working::failure(&group, &trial, &staleness.secret.name)));
                if is_planned && staleness.change.is_some() {
                    leftovers.unseen.extend(containers::unjudged(staleness));
                }
            }
        }
        leftovers.blockers.sort_by(|a, b| a.id.cmp(&b.id));
        leftovers
    }

    /// What `wait` would answer. `seen` has the changes that `rotate` saw for itself.
    pub fn of_rotation(result: WaitResult, seen: &BTreeMap<Id, History>, index: &Index, now: Timestamp) -> Self {
        let mut blockers = result.gaps.blockers;
        for Blocker { id, secret, keys, fix, .. } in &mut blockers {
            let Fix::Restart { possibly_stale, .. } = fix.last_step() else { continue };
            let Some(as_seen) = seen.get(&Id::new(Kind::Secret, &id.namespace, secret)) else { continue };
            // A later `restart` knows only what the Secret itself tells, which without a stamp proves nothing.
            let stored = index.namespace(&id.namespace).secret(secret).stored;
            let keys = KeysRead::named(keys.iter().map(|key| &**key));
            let as_told = stored.and_then(|stored| History::of(&stored, now)?.last_change_of(&keys));
            *possibly_stale |= as_told.is_none() || as_told != as_seen.last_change_of(&keys);
        }
        let unseen = result.gaps.unseen.into_iter().map(|unseen| unseen.cause).collect();
        Self { blockers, unseen, has_no_reader: result.has_no_reader }
    }

    /// Another restart would be undone too.
    pub fn note_undone(&mut self, outcomes: &[(Id, Outcome)]) {
        for blocker in self.blockers.iter_mut().filter(|blocker| matches!(blocker.fix, Fix::Restart { .. })) {
            if outcomes.iter().any(|(id, outcome)| *id == blocker.id && *outcome == Outcome::Reverted) {
                blocker.fix = Fix::DeletePods {
                    workload: blocker.id.clone(),
                    pods: blocker.pods.clone(),
                    cause: NoUseRestarting::Undone,
                };
            }
        }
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
