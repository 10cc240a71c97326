//! One namespace's pods that read some Secret, found by their owners and by those Secrets.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::object::Object;
use crate::model::resource::pod::Pod;
use crate::model::resource::workload::Workload;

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
    /// Whether some pod is not ready, or has had a container exit.
    pub fn has_trouble(&self) -> bool {
        self.pods.iter().any(|pod| pod.health.trouble.is_some())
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
