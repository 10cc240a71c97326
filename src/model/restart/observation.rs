//! What the state machine is told about a workload. All that it knows of staleness comes through here.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;

use crate::model::index::namespace::Namespace;
use crate::model::policy::Context;
use crate::model::resource::id::Id;
use crate::model::resource::object::Object;
use crate::model::resource::pod::Pod;
use crate::model::resource::pod_spec::KeysRead;
use crate::model::resource::progress::Progress;
use crate::model::resource::secret::SecretWithWriters;
use crate::model::resource::workload::Workload;
use crate::model::staleness::container::{Evidence, JudgedPod};
use crate::model::staleness::history::History;
use crate::model::staleness::stamp::Change;
use crate::model::staleness::trial::BLAMED_FOR;
use crate::model::staleness::{self, CLOSE_CALL, Freshness, NoRestart, SecretChange};

/// How sure it must be that a pod lacks a change.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Threshold {
    Proven,
    /// Or a key that it reads was seen to change, or was written while the webhook was down, and it may lack that.
    Delivery,
    Possible,
}

impl Threshold {
    fn of(freshness: Freshness) -> Self {
        if freshness == Freshness::Stale { Self::Proven } else { Self::Possible }
    }

    pub fn is_met(self, change: &SecretChange, workload: &Workload, pods: &[Arc<Pod>]) -> bool {
        let lacks_it = |judged: &JudgedPod| match (self, judged.evidence) {
            (_, Evidence::StartedBeforeChange(_)) | (Self::Delivery, Evidence::MayNotRereadFiles(_)) => true,
            (
                Self::Delivery,
                Evidence::StartedTooClose(time)
                | Evidence::StartedOnOldFiles(time)
                | Evidence::StartedBeforeWrite(time),
            ) => change.is_seen_or_missed(time),
            _ => self == Self::Possible && judged.freshness() == Freshness::PossiblyStale,
        };
        change.pods(workload, pods).iter().any(|judged| !judged.pod.draining && lacks_it(judged))
            || pods.iter().any(|pod| backs_off_on_older_data(pod, change, workload))
    }
}

/// A container that our restart left crashing gets the corrected data by itself, but only after minutes of back-off.
fn backs_off_on_older_data(pod: &Pod, change: &SecretChange, workload: &Workload) -> bool {
    let Some((last_start, _)) = pod.health.trouble.as_ref().and_then(|trouble| trouble.last_exit) else { return false };
    let is_ours = workload.restarted_at.is_some_and(|at| pod.created >= Some(at)) && !workload.was_unready_at_restart();
    let mut waiting = pod.waiting.iter().filter(|waiting| waiting.secret == change.secret);
    is_ours
        && !pod.draining
        && waiting
            .any(|waiting| matches!(change.last_change_of(&waiting.keys), Some(Change::At(time)) if time > last_start))
}

/// A workload, and the changes of data that its pods must get.
#[derive(Clone, Debug)]
pub struct Target {
    pub id: Id,
    changes: Vec<SecretChange>,
    /// Those for which it is not restarted, and of which it may show whether they work.
    watched: Vec<SecretChange>,
    threshold: Threshold,
}

impl Target {
    pub fn new(id: &Id, changes: Vec<SecretChange>, watched: Vec<SecretChange>, threshold: Threshold) -> Self {
        Self { id: id.clone(), changes, watched, threshold }
    }

    /// For the managed Secrets of which some pod has old data. There may be none.
    pub fn of_stale(workload: &Workload, namespace: &Namespace, threshold: Freshness, cx: &Context) -> Self {
        Self::new(
            &workload.id,
            staleness::behind(workload, namespace, threshold, cx),
            Vec::new(),
            Threshold::of(threshold),
        )
    }

    /// For Secrets that are about to change. Those for which the rotation check is disabled are left out.
    pub fn of_rotation(workload: &Workload, secrets: &[SecretWithWriters], cx: &Context) -> Self {
        let changes = secrets.iter().filter_map(|secret| SecretChange::planned(workload, secret, cx));
        Self::new(&workload.id, changes.collect(), Vec::new(), Threshold::Possible)
    }

    /// For a workload that is only to be followed.
    pub fn to_watch(id: &Id, watched: Vec<SecretChange>) -> Self {
        Self::new(id, Vec::new(), watched, Threshold::Proven)
    }

    /// Restarts for no change but those of these keys, by the Secret's name. The others are still watched.
    pub fn narrow(&mut self, keys_of: impl Fn(&str) -> Option<KeysRead>, namespace: &Namespace, now: Timestamp) {
        self.watched.extend(self.changes.iter().cloned());
        let changes = std::mem::take(&mut self.changes).into_iter();
        self.changes = changes.filter_map(|change| Some(change.clone().only(keys_of(&change.secret)?))).collect();
        self.changes = self.observe(namespace, now).map(|observed| observed.pending.changes).unwrap_or_default();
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

    pub fn overrule_opt_outs(&mut self) {
        self.changes.iter_mut().for_each(|change| change.opt_out = None);
    }

    pub fn has_changes(&self) -> bool {
        !self.changes.is_empty()
    }

    pub fn secrets(&self) -> Vec<Arc<str>> {
        self.changes.iter().map(|change| change.secret.clone()).collect()
    }

    /// Every Secret that `observe` looks at.
    pub fn secrets_to_read(&self) -> BTreeSet<&Arc<str>> {
        self.changes.iter().chain(&self.watched).map(|change| &change.secret).collect()
    }

    /// Why we must not restart the workload.
    pub fn reason_to_leave(&self, workload: &Workload, pods: &[Arc<Pod>], now: Timestamp) -> Option<NoRestart> {
        staleness::reason_not_to_restart(workload, pods, &self.changes, now)
    }

    /// The consumers of the same Secrets that a restart of ours has left unready. It may be one of them itself.
    pub fn unready_restarts(&self, namespace: &Namespace, now: Timestamp) -> Vec<Self> {
        let mut found = Vec::new();
        for change in &self.changes {
            let is_unready = |workload: &&Workload| is_unready_from_our_restart(workload, change.latest().time(), now);
            let unready = namespace.consumers(&change.secret).filter(is_unready);
            found.extend(unready.map(|workload| Self::to_watch(&workload.id, vec![change.clone()])));
        }
        found
    }

    /// Judges the workload's pods against its Secrets as `namespace` has them, which may be newer than the plan.
    pub fn observe(&self, namespace: &Namespace, now: Timestamp) -> Option<ObservedWorkload> {
        let Object::Workload(workload) = namespace.get(self.id.kind, &self.id.name)? else { return None };
        let pods = namespace.pods_of(workload);
        let mut pending = Self::new(&self.id, Vec::new(), Vec::new(), self.threshold);
        let (mut changes, mut has_changed_again) = (Vec::new(), false);
        for (place, planned) in self.changes.iter().chain(&self.watched).enumerate() {
            let mut change = planned.clone();
            let is_newer = namespace.secret(&planned.secret).stored.is_some_and(|stored| change.catch_up(&stored, now));
            // A pod that may lack the newer data is not to be called fresh.
            let threshold = if is_newer || change.may_be_cached { Threshold::Possible } else { self.threshold };
            if threshold.is_met(&change, workload, pods) {
                let lacking = if place < self.changes.len() { &mut pending.changes } else { &mut pending.watched };
                lacking.push(change.clone());
            }
            has_changed_again |= is_newer;
            changes.push(change);
        }
        let changed_at = self.changes.iter().map(|change| change.latest().time()).min().unwrap_or(Timestamp::MIN);
        Some(ObservedWorkload {
            workload: workload.clone(),
            pods: pods.to_vec(),
            is_unready_from_our_restart: is_unready_from_our_restart(workload, changed_at, now),
            is_overtaken: pending.has_overtaken_our_rollout(workload, pods)
                || pending.finds_rollout_stuck(workload, pods, now),
            has_changed_again,
            changes,
            pending,
        })
    }

    /// A rollout from before the change waits for a pod that fails, and nobody has begun another.
    fn finds_rollout_stuck(&self, workload: &Workload, pods: &[Arc<Pod>], now: Timestamp) -> bool {
        let last_step =
            pods.iter().map(|pod| pod.created).chain([workload.reloaded_at, workload.restarted_at]).max().flatten();
        pods.iter().any(|pod| pod.is_failing(now))
            && self.changes.iter().any(|change| last_step < Some(change.latest().time()))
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
    let was_ready = !workload.was_unready_at_restart();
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
    pub pods: Vec<Arc<Pod>>,
    /// All of the target's, as its Secrets are now.
    pub changes: Vec<SecretChange>,
    /// Some Secret is newer than the target knew.
    pub has_changed_again: bool,
    /// The part of the target that some pod still lacks.
    pub pending: Target,
    /// It was ready before our last restart, and is not now.
    pub is_unready_from_our_restart: bool,
    /// The data changed in the middle of its last rollout, whose own pods have the old data. Waiting will not help.
    pub is_overtaken: bool,
}

impl ObservedWorkload {
    pub fn is_fresh(&self) -> bool {
        !self.pending.has_changes()
    }

    /// The Secrets whose new data its restart will bring, whether or not it is restarted for them.
    pub fn gets_by_restart(&self) -> BTreeSet<&Arc<str>> {
        if self.is_fresh() { BTreeSet::new() } else { self.pending.secrets_to_read() }
    }

    pub fn has_failing_pod(&self, now: Timestamp) -> bool {
        self.pods.iter().any(|pod| pod.is_failing(now))
    }

    /// Whether a container has exited in a pod that was made since the last rollout began.
    pub fn has_crashing_pod(&self) -> bool {
        let begun = self.workload.restarted_at.max(self.workload.reloaded_at);
        let has_exited = |pod: &Pod| pod.health.trouble.as_ref().is_some_and(|trouble| trouble.last_exit.is_some());
        self.pods.iter().any(|pod| !pod.draining && pod.created >= begun && has_exited(pod))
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
