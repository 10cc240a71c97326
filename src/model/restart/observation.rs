//! One workload as a round sees it: its pods, and the changes of data that they still lack.

use std::sync::Arc;

use jiff::Timestamp;

use crate::model::credential::status::Status;
use crate::model::index::namespace::Namespace;
use crate::model::index::pods::PodGroup;
use crate::model::resource::id::Id;
use crate::model::resource::object::Object;
use crate::model::resource::pod::Pod;
use crate::model::resource::workload::Workload;
use crate::model::staleness::container::{Evidence, JudgedPod};
use crate::model::staleness::{Freshness, SecretChange};

/// How sure it must be that a pod lacks a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Threshold {
    Proven,
    /// Or a key that it reads was seen to change, was written while the webhook was down, or came with a new Secret.
    Delivery,
    Possible,
}

impl Threshold {
    pub fn old_pods<'a>(self, change: &SecretChange, group: &PodGroup<'a>) -> Vec<&'a Pod> {
        let lacks_it = |judged: &JudgedPod| match (self, judged.evidence) {
            (_, Evidence::StartedBeforeChange(_)) => true,
            (Self::Delivery, Evidence::MayNotRereadFiles(_) | Evidence::StartedBeforeCreation(_)) => true,
            (
                Self::Delivery,
                Evidence::StartedTooClose(time)
                | Evidence::StartedOnOldFiles(time)
                | Evidence::StartedBeforeWrite(time),
            ) => change.is_seen_or_missed(time),
            _ => self == Self::Possible && judged.freshness() == Freshness::PossiblyStale,
        };
        change.pods(group).into_iter().filter(lacks_it).map(|judged| judged.pod).collect()
    }

    pub fn is_met(self, change: &SecretChange, group: &PodGroup) -> bool {
        !self.old_pods(change, group).is_empty()
    }
}

/// A workload, and the changes of data that its pods must get.
#[derive(Clone, Debug)]
pub struct Target {
    pub id: Id,
    pub changes: Vec<SecretChange>,
    pub threshold: Threshold,
}

#[derive(Clone)]
pub struct Observed {
    /// A workload, or the owner of some pods.
    pub subject: Object,
    pub pods: Vec<Arc<Pod>>,
    /// Of every Secret that it reads.
    pub changes: Vec<SecretChange>,
    /// Those of the target that some pod still lacks.
    pub pending: Vec<SecretChange>,
    /// The pods that lack one of those.
    pub old_pods: Vec<Arc<Pod>>,
    /// Some Secret is newer than the index has it.
    pub is_ahead_of_index: bool,
}

impl Target {
    pub fn secrets(&self) -> Vec<Arc<str>> {
        self.changes.iter().map(|change| change.secret.clone()).collect()
    }

    /// `namespace` is that of the index, or has been read just now. `None` when the workload is gone from it.
    pub fn observe(&self, status: &Status, namespace: &Namespace) -> Option<Observed> {
        let subject = namespace.subject(self.id.kind, &self.id.name)?;
        let group = namespace.pod_group(subject)?;
        let catch_up = |change: &mut SecretChange| {
            namespace.secret(&change.secret).stored.is_some_and(|stored| change.catch_up(&stored, status.graph.now))
        };
        let mut changes = status.changes_for(0, &group);
        let is_ahead_of_index = changes.iter_mut().map(catch_up).filter(|&is_newer| is_newer).count() > 0;
        let (mut pending, mut old_pods) = (Vec::new(), Vec::new());
        for mut change in self.changes.iter().cloned() {
            // A pod that may lack data which is newer than the plan is not to be called fresh.
            let threshold =
                if catch_up(&mut change) || change.may_be_cached { Threshold::Possible } else { self.threshold };
            let lacking = threshold.old_pods(&change, &group);
            pending.extend((!lacking.is_empty()).then_some(change));
            old_pods.extend(lacking);
        }
        let old_pods = group.pods.iter().filter(|pod| old_pods.iter().any(|old| old.id == pod.id)).cloned().collect();
        Some(Observed {
            subject: subject.clone(),
            pods: group.pods.to_vec(),
            changes,
            pending,
            old_pods,
            is_ahead_of_index,
        })
    }
}

impl Observed {
    pub fn workload(&self) -> Option<&Workload> {
        if let Object::Workload(workload) = &self.subject { Some(workload) } else { None }
    }

    pub fn group(&self) -> PodGroup<'_> {
        PodGroup { id: self.subject.id(), workload: self.workload(), pods: &self.pods }
    }

    pub fn is_fresh(&self) -> bool {
        self.pending.is_empty()
    }

    /// The latest change that some pod lacks.
    pub fn last_change(&self) -> Option<Timestamp> {
        self.pending.iter().map(|change| change.latest().time()).max()
    }

    /// Those that are neither old nor on their way out.
    pub fn new_pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.pods.iter().filter(|pod| !pod.draining && self.old_pods.iter().all(|old| old.id != pod.id))
    }
}
