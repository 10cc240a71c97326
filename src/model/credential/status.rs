//! The status of a credential: which keys are old, what each container holds, and whether the new value works.
//!
//! Findings, reports, `wait` and the scheduler all ask here, so they cannot disagree.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::graph::Graph;
use super::key::Key;
use super::lag::{Lag, LagCause, push_lag};
use super::source::{Sameness, Source};
use super::trials::{KeyVersion, Trials};
use super::{ClusterView, SecretIn};
use crate::model::index::Index;
use crate::model::index::pods::PodGroup;
use crate::model::policy::Context;
use crate::model::resource::external_secret::ExternalSecret;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::pod_spec::KeysRead;
use crate::model::staleness::container::Evidence;
use crate::model::staleness::pods::PodStaleness;
use crate::model::staleness::trial::{Trial, TrialStatus, has_long_been_failing, keys_read};
use crate::model::staleness::{CLOSE_CALL, Freshness, SecretChange};

/// What has been worked out so far, by Secret and key.
type ByKey<T> = RefCell<BTreeMap<(SecretIn, Box<str>), T>>;

pub struct Status<'a> {
    pub graph: Graph<'a>,
    /// How long a container must have been ready on a value for that to work.
    pub soak: SignedDuration,
    lags: ByKey<Option<OldKey>>,
    works: ByKey<bool>,
    /// Only of the credentials on which something fails.
    trials: OnceCell<Trials>,
}

/// A lag that is certain, or that would explain why consumers fail.
#[derive(Clone, Debug)]
pub struct OldKey {
    pub lag: Lag,
    /// The consumers that have a failing pod, and were well before the rotation.
    pub failing: Vec<Id>,
}

impl<'a> Status<'a> {
    /// With the soak of the installed `serve`.
    pub fn new(graph: Graph<'a>) -> Self {
        let soak = graph.clusters[0].index.policy.pace_of_serve().soak;
        Self::with_soak(graph, soak)
    }

    pub fn with_soak(graph: Graph<'a>, soak: SignedDuration) -> Self {
        Self { soak, graph, lags: RefCell::default(), works: RefCell::default(), trials: OnceCell::new() }
    }

    /// Of one cluster whose values have not been read.
    pub fn of(index: &'a Index, now: Timestamp) -> Self {
        Self::new(Graph::new(vec![ClusterView::of(index)], now))
    }

    pub fn context<'s>(&'s self, cluster: usize, namespace: &'s str) -> Context<'s> {
        self.graph.clusters[cluster].index.context_for_report(namespace, self.graph.now)
    }

    /// The pods that read a Secret, and the workloads that would.
    pub fn consumers(&self, cluster: usize, secret: &Id) -> Vec<PodGroup<'a>> {
        let namespace = self.graph.clusters[cluster].index.namespace(&secret.namespace);
        namespace.users(&secret.name).into_iter().filter_map(|subject| namespace.pod_group(subject)).collect()
    }

    /// Why one of these keys is old. The cause may lie further up, in a Secret that this one copies.
    pub fn old_key(&self, cluster: usize, secret: &Id, keys: &KeysRead) -> Option<OldKey> {
        let found = self.graph.keys(cluster, secret, keys).into_iter().filter_map(|key| self.judge_key(&key));
        found.min_by_key(|old| (old.failing.is_empty(), old.lag.key.secret != *secret))
    }

    pub fn judge_key(&self, key: &Arc<Key>) -> Option<OldKey> {
        let place = ((key.cluster, key.secret.clone()), key.name.clone());
        if let Some(known) = self.lags.borrow().get(&place) {
            return known.clone();
        }
        // Copies may form a circle.
        self.lags.borrow_mut().insert(place.clone(), None);
        let lags = self.graph.lags(key, &key.origins).into_iter().filter(|lag| !self.is_better_explained(lag));
        let own = lags.min_by_key(|lag| !lag.is_certain);
        let old = own.and_then(|lag| self.with_failing(lag)).or_else(|| {
            let above = self.graph.ancestors(key, &key.origins).into_iter().skip(1);
            let copied = above.filter(|above| !above.is_pinned && above.source.store.is_none());
            copied.flat_map(|above| self.graph.keys_in(&above.source)).find_map(|above| self.judge_key(&above))
        });
        self.lags.borrow_mut().insert(place, old.clone());
        old
    }

    /// The two keys may have the same value, and pods fail on that. To call it a lag would spread the value.
    fn is_better_explained(&self, Lag { key, ahead, cause, .. }: &Lag) -> bool {
        let fails_too = || {
            let mut consumers = self.consumers(ahead.cluster, &ahead.secret).into_iter();
            ahead.is_as_created && consumers.any(|group| group.has_failing_pod(self.graph.now))
        };
        *cause == LagCause::NotSynced
            && key.may_have_value_of(ahead)
            && (self.fails_on_last_change(key) || fails_too())
            && !self.works(ahead)
    }

    /// Whether some consumer that was well fails since this key last changed.
    pub fn fails_on_last_change(&self, key: &Arc<Key>) -> bool {
        let version = self.version_of(key);
        self.trials().those(&version, TrialStatus::Fails).any(|showing| showing.version.key.is(key))
    }

    /// Why a remote key that this PushSecret writes is old.
    pub fn unpushed(&self, cluster: usize, pusher: &Arc<ExternalSecret>) -> Option<OldKey> {
        self.graph.pushes(cluster, pusher).iter().filter_map(push_lag).find_map(|lag| self.with_failing(lag))
    }

    fn with_failing(&self, lag: Lag) -> Option<OldKey> {
        let now = self.graph.now;
        let (mut keys, sources) = match &lag.writer {
            Some(pusher) if lag.cause == LagCause::NotPushed => {
                (Vec::new(), self.graph.pushes(lag.key.cluster, pusher).into_iter().map(|push| push.to).collect())
            }
            _ => (vec![lag.key.clone()], vec![lag.key.as_source()]),
        };
        let below = self.graph.downstream(sources.into_iter().map(|source| (source, lag.key.secret.clone())));
        keys.extend(below.into_iter().filter(|below| below.sameness == Sameness::Same).map(|below| below.key));
        let mut failing = BTreeSet::new();
        for key in &keys {
            let fails_for_it = |group: &PodGroup| {
                group.has_failing_pod(now)
                    && (key.name.is_empty() || keys_read(group, &key.secret.name).includes(&key.name))
                    && !has_long_been_failing(group, lag.ahead.changed_by(), now)
            };
            failing.extend(
                self.consumers(key.cluster, &key.secret).into_iter().filter(fails_for_it).map(|group| group.id.clone()),
            );
        }
        (lag.is_certain || !failing.is_empty()).then(|| OldKey { lag, failing: failing.into_iter().collect() })
    }

    /// Why a key that these pods read of a Secret is old.
    pub fn old_key_for(&self, cluster: usize, group: &PodGroup, secret: &str) -> Option<OldKey> {
        self.old_key(cluster, &Id::new(Kind::Secret, &group.id.namespace, secret), &keys_read(group, secret))
    }

    /// What these pods hold of these keys. A container that started late on an old key is old too.
    pub fn holdings<'g>(&self, cluster: usize, group: &PodGroup<'g>, secret: &Id, keys: &KeysRead) -> PodStaleness<'g> {
        let (stored, history) = (self.graph.secret(cluster, secret), self.graph.history(cluster, secret));
        let cx = self.context(cluster, &secret.namespace);
        let mut staleness = PodStaleness::of_keys(group, stored, history.as_ref(), keys, &cx);
        if keys_read(group, &secret.name).among(keys).is_some_and(|read| self.old_key(cluster, secret, &read).is_some())
        {
            let up_to_date = staleness.pods.iter_mut().filter(|judged| judged.freshness() < Freshness::Lagging);
            up_to_date.for_each(|judged| judged.evidence = Evidence::SecretLags);
        }
        staleness
    }

    /// Present when these pods fail, and the Secret's new data is the likely cause. On a Secret that lags, the lag is.
    pub fn failure<'g>(&self, cluster: usize, group: &PodGroup<'g>, staleness: &PodStaleness<'g>) -> Option<Trial<'g>> {
        if !group.has_failing_pod(self.graph.now) {
            return None;
        }
        let trial =
            staleness.trial(group, self.graph.now).filter(|trial| trial.is_blamed && !trial.failing().is_empty())?;
        self.old_key_for(cluster, group, &staleness.secret.name).is_none().then_some(trial)
    }

    /// The versions of the keys that these pods read. With `only_new`, it leaves out those that all of them had
    /// before the last change. `change` may be from a later read than the graph is.
    pub fn versions(&self, cluster: usize, group: &PodGroup, change: &SecretChange, only_new: bool) -> Vec<KeyVersion> {
        let secret = Id::new(Kind::Secret, &group.id.namespace, &change.secret);
        let changes = change.changes_of(&keys_read(group, &change.secret));
        let last = changes.values().map(|change| change.time()).max();
        let oldest_start = group.staying().filter_map(|pod| pod.health.first_start).min();
        let is_new = |time: Timestamp| {
            Some(time) == last || oldest_start.is_some_and(|start| start.duration_since(time) <= CLOSE_CALL)
        };
        let mut versions = Vec::new();
        for (name, &last_change) in changes.iter().filter(|(_, change)| !only_new || is_new(change.time())) {
            // The empty name stands for every key that the stamp does not list.
            let wanted = if name.is_empty() { KeysRead::All } else { KeysRead::named([&**name]) };
            for key in self.graph.keys(cluster, &secret, &wanted) {
                if key.name != *name && changes.contains_key(&key.name) {
                    continue;
                }
                let is_later = last_change.time() > key.changed_by();
                let previous = if is_later { key.has_rotated().then(|| key.changed_by()) } else { key.previous };
                let key = Key {
                    change: Some(last_change),
                    is_as_created: change.is_creation(last_change),
                    previous,
                    ..Key::clone(&key)
                };
                let mut ancestors = self.graph.ancestors(&key, &key.origins);
                ancestors.retain(|ancestor| !ancestor.is_pinned);
                versions.push(KeyVersion { key: Arc::new(key), ancestors });
            }
        }
        versions
    }

    /// What these pods show of the keys that they read. Pods that work prove each of them, and nothing else says
    /// anything of the keys that they had before.
    pub fn showing(&self, cluster: usize, group: &PodGroup, change: &SecretChange) -> (TrialStatus, Vec<KeyVersion>) {
        let status =
            Trial::of(group, change, self.graph.now).map_or(TrialStatus::Untried, |trial| trial.status(self.soak));
        // A Job or a bare pod can fail on a value, but nobody waits for it, and its being ready proves little.
        let is_workload = group.workload.is_some() && group.id.kind.is_wirable();
        let status = if is_workload || status == TrialStatus::Fails { status } else { TrialStatus::Untried };
        (status, self.versions(cluster, group, change, status != TrialStatus::Works))
    }

    /// The consumers of every key that shares a credential with one of these versions, or may, each with its Secrets.
    pub fn consumers_near<'v>(
        &self,
        versions: impl IntoIterator<Item = &'v KeyVersion>,
    ) -> Vec<(usize, PodGroup<'a>, Vec<SecretChange>)> {
        let mut sources = Vec::<(Source, Id)>::new();
        for version in versions {
            for ancestor in &version.ancestors {
                let is_known = |(known, _): &(Source, Id)| {
                    known.part == ancestor.source.part && known.compare(&ancestor.source) == Sameness::Same
                };
                if !sources.iter().any(is_known) {
                    sources.push((ancestor.source.clone(), version.key.secret.clone()));
                }
            }
        }
        let mut secrets =
            BTreeSet::from_iter(sources.iter().filter_map(|(source, _)| Some((source.cluster, source.as_secret()?))));
        secrets.extend(
            self.graph.downstream(sources).into_iter().map(|below| (below.key.cluster, below.key.secret.clone())),
        );
        let mut near = BTreeMap::new();
        for (cluster, secret) in &secrets {
            for group in self.consumers(*cluster, secret) {
                let change = self.change_for(*cluster, &group, secret);
                near.entry((*cluster, group.id)).or_insert((*cluster, group, Vec::new())).2.extend(change);
            }
        }
        near.into_values().collect()
    }

    fn change_for(&self, cluster: usize, group: &PodGroup, secret: &Id) -> Option<SecretChange> {
        let (stored, history) = (self.graph.secret(cluster, secret), self.graph.history(cluster, secret)?);
        SecretChange::with_history(group.workload, &stored, history, &self.context(cluster, &secret.namespace))
    }

    /// The changes of every Secret that these pods read. Between one pod and the next, the pod template stands in.
    pub fn changes_for(&self, cluster: usize, group: &PodGroup) -> Vec<SecretChange> {
        let mut names = self.graph.clusters[cluster].index.namespace(&group.id.namespace).secrets_read_by(group);
        let template = group.workload.filter(|_| group.pods.is_empty());
        names.extend(template.iter().flat_map(|workload| &workload.references).map(|reference| &reference.secret));
        names
            .into_iter()
            .filter_map(|name| self.change_for(cluster, group, &Id::new(Kind::Secret, &group.id.namespace, name)))
            .collect()
    }

    /// The versions that a restart would bring these pods, from each of these Secrets that they may be behind on.
    pub fn brought_by_restart(&self, cluster: usize, group: &PodGroup, changes: &[SecretChange]) -> Vec<KeyVersion> {
        let is_behind = |change: &&SecretChange| {
            change.pods(group).iter().any(|judged| judged.freshness() >= Freshness::PossiblyStale)
        };
        changes.iter().filter(is_behind).flat_map(|change| self.versions(cluster, group, change, true)).collect()
    }

    /// Each workload that has a failing pod, with its cluster.
    pub fn failing_groups(&self) -> Vec<(usize, PodGroup<'a>)> {
        let mut failing = Vec::new();
        for (cluster, view) in self.graph.clusters.iter().enumerate() {
            let groups = view
                .index
                .troubled()
                .into_iter()
                .filter_map(|subject| view.index.namespace(&subject.id().namespace).pod_group(subject));
            failing.extend(groups.filter(|group| group.has_failing_pod(self.graph.now)).map(|group| (cluster, group)));
        }
        failing
    }

    fn trials(&self) -> &Trials {
        self.trials.get_or_init(|| {
            let mut suspects = Vec::new();
            for (cluster, group) in self.failing_groups() {
                for change in self.changes_for(cluster, &group) {
                    if Trial::of(&group, &change, self.graph.now).is_some_and(|trial| !trial.failing().is_empty()) {
                        suspects.extend(self.versions(cluster, &group, &change, true));
                    }
                }
            }
            self.trials_near(&suspects)
        })
    }

    fn trials_near(&self, versions: &[KeyVersion]) -> Trials {
        let mut trials = Trials::default();
        for (cluster, group, changes) in self.consumers_near(versions) {
            let is_server = group.restart_options().is_first;
            for (status, versions) in changes.iter().map(|change| self.showing(cluster, &group, change)) {
                versions.iter().for_each(|version| trials.note(group.id, is_server, version, status));
            }
        }
        trials
    }

    fn version_of(&self, key: &Arc<Key>) -> KeyVersion {
        KeyVersion { key: key.clone(), ancestors: self.graph.ancestors(key, &key.origins) }
    }

    /// The failing workload that forbids a sync of this old key, as the newer value works nowhere. It forbids nothing to
    /// consumers that are in an outage themselves, or that fail on what the key has now.
    pub fn sync_halted_by(&self, lag: &Lag) -> Option<Id> {
        let version = self.version_of(&lag.ahead);
        let is_halted = |_: &&Id| !self.works(&lag.ahead) && !self.fails_on_last_change(&lag.key);
        let failing = self.trials().halt(&version, false).filter(is_halted)?;
        let consumers = self.consumers(lag.key.cluster, &lag.key.secret);
        let cannot_wait = |group: &PodGroup| group.is_in_outage(self.graph.now) || group.restart_options().is_first;
        (!consumers.iter().any(cannot_wait)).then(|| failing.clone())
    }

    /// Whether some consumer has stayed ready on the value that this key has.
    pub fn works(&self, key: &Arc<Key>) -> bool {
        let version = self.version_of(key);
        let place = ((key.cluster, key.secret.clone()), key.name.clone());
        *self
            .works
            .borrow_mut()
            .entry(place)
            .or_insert_with(|| self.trials_near(std::slice::from_ref(&version)).witness(&version).is_some())
    }

    /// The failing workload that forbids a restart of these pods. One that is in an outage has nothing to lose.
    pub fn halted_by(&self, cluster: usize, group: &PodGroup) -> Option<Id> {
        if self.trials().is_empty() || group.is_in_outage(self.graph.now) {
            return None;
        }
        let (brought, is_server) = (
            self.brought_by_restart(cluster, group, &self.changes_for(cluster, group)),
            group.restart_options().is_first,
        );
        brought.iter().filter_map(|version| self.trials().halt(version, is_server)).min().cloned()
    }

    /// For pods that fail on a Secret's new data: another workload on which that data works.
    pub fn works_in(&self, cluster: usize, group: &PodGroup, change: &SecretChange) -> Option<Id> {
        let versions = self.versions(cluster, group, change, true);
        let witnesses: Option<Vec<_>> = versions.iter().map(|version| self.trials().witness(version)).collect();
        witnesses?.first().map(|&id| id.clone())
    }
}
