//! One namespace's pods that read some Secret, found by their owners and by those Secrets.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::model::resource::annotations::Annotation;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::object::Object;
use crate::model::resource::pod::Pod;

use crate::model::resource::restart_options::RestartOptions;
use crate::model::resource::workload::Workload;
use jiff::Timestamp;

pub(super) type GroupKey = (Kind, Arc<str>);

/// The pods that are judged together.
pub struct PodGroup<'a> {
    /// The workload that we know, else the pods' controller, else the one pod.
    pub id: &'a Id,
    pub workload: Option<&'a Workload>,
    /// In the order of their names.
    pub pods: &'a [Arc<Pod>],
}

impl PodGroup<'_> {
    /// The pods that are not on their way out.
    pub fn staying(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.pods.iter().filter(|pod| !pod.draining)
    }

    /// An owner whose kind we do not read speaks through its pods. The pods of a Job or of no controller are never evicted.
    pub fn restart_options(&self) -> RestartOptions {
        let mut options = match self.workload {
            Some(workload) => workload.restart_options(),
            None => RestartOptions::read(&Vec::from_iter(self.staying().map(|pod| &pod.annotations))),
        };
        let all_agree = self.workload.is_some() || self.staying().all(|pod| pod.annotations.has(Annotation::RestartBy));
        options.by_eviction &= all_agree && self.id.kind != Kind::Pod && !self.id.kind.is_job();
        options
    }

    /// Whether secretwire has a way to replace these pods.
    pub fn is_restartable(&self) -> bool {
        (self.workload.is_some() && self.id.kind.is_wirable()) || self.restart_options().by_eviction
    }

    pub fn has_failing_pod(&self, now: Timestamp) -> bool {
        self.pods.iter().any(|pod| pod.is_failing(self.pods, now))
    }

    /// One that has crashed lately counts, since it may have recovered on a new value.
    pub fn has_ready_pod(&self) -> bool {
        self.staying().any(|pod| pod.health.is_ready())
    }

    /// Some pod fails, and none is ready. A restart can take nothing from it.
    pub fn is_down(&self, now: Timestamp) -> bool {
        self.has_failing_pod(now) && !self.has_ready_pod()
    }

    /// It is down, and not for what may be a hiccup. Only that is worth a restart onto a value which fails elsewhere.
    pub fn is_in_outage(&self, now: Timestamp) -> bool {
        self.is_down(now) && !self.staying().any(|pod| pod.health.has_just_lost_readiness(now))
    }
}

#[derive(Debug)]
pub(super) struct Owned {
    /// Always an `Object::PodOwner`.
    pub owner: Object,
    pub pods: Vec<Arc<Pod>>,
}

#[derive(Debug, Default)]
pub(super) struct Pods {
    pub by_owner: BTreeMap<GroupKey, Owned>,
    /// For the kinds that own pods through ReplicaSets.
    pub by_workload: BTreeMap<GroupKey, Vec<Arc<Pod>>>,
    /// By Secret name, how many of each owner's containers read it or wait to.
    by_secret: BTreeMap<Arc<str>, BTreeMap<GroupKey, usize>>,
}

pub(super) fn key_of(id: &Id) -> GroupKey {
    (id.kind, id.name.clone())
}

impl Pods {
    pub const EMPTY: Self =
        Self { by_owner: BTreeMap::new(), by_workload: BTreeMap::new(), by_secret: BTreeMap::new() };

    pub fn insert(&mut self, pod: &Arc<Pod>) {
        let owner = key_of(&pod.owner.id);
        for secret in pod.secrets() {
            *self.by_secret.entry(secret.clone()).or_default().entry(owner.clone()).or_default() += 1;
        }
        let owned = self
            .by_owner
            .entry(owner)
            .or_insert_with(|| Owned { owner: Object::PodOwner(pod.owner.clone()), pods: Vec::new() });
        insert_by_name(&mut owned.pods, pod);
        if let Some(workload) = &pod.workload {
            insert_by_name(self.by_workload.entry(workload.clone()).or_default(), pod);
        }
    }

    pub fn remove(&mut self, pod: &Pod) {
        let owner = key_of(&pod.owner.id);
        for secret in pod.secrets() {
            let Some(owners) = self.by_secret.get_mut(secret) else { continue };
            match owners.get_mut(&owner) {
                Some(count) if *count > 1 => *count -= 1,
                _ => drop(owners.remove(&owner)),
            }
            if owners.is_empty() {
                self.by_secret.remove(secret);
            }
        }
        if self.by_owner.get_mut(&owner).is_some_and(|owned| remove_by_name(&mut owned.pods, pod) == 0) {
            self.by_owner.remove(&owner);
        }
        if let Some(workload) = &pod.workload
            && self.by_workload.get_mut(workload).is_some_and(|pods| remove_by_name(pods, pod) == 0)
        {
            self.by_workload.remove(workload);
        }
    }

    pub fn owners_reading(&self, secret: &str) -> impl Iterator<Item = &Owned> + use<'_> {
        self.by_secret.get(secret).into_iter().flat_map(BTreeMap::keys).filter_map(|owner| self.by_owner.get(owner))
    }
}

fn insert_by_name(pods: &mut Vec<Arc<Pod>>, pod: &Arc<Pod>) {
    pods.insert(pods.partition_point(|other| other.id.name < pod.id.name), pod.clone());
}

/// Gives the number that are left.
fn remove_by_name(pods: &mut Vec<Arc<Pod>>, pod: &Pod) -> usize {
    pods.retain(|other| other.id.name != pod.id.name);
    pods.len()
}
