//! One namespace's views, with the links that keep the cost of a change in proportion to its neighbours.
//!
//! ```text
//! ExternalSecret ──writes──> Secret name <──references── Workload
//!                             │       ^                     │ owns
//!          Secret (may not exist yet) └───────reads────── Pod <──owns── any other controller
//! ```

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::compared_writes::ComparedWrites;
use super::pods::{GroupKey, Owned, PodGroup, Pods, key_of};
use super::recent_writes::RecentWrites;
use crate::model::reloader::pattern;
use crate::model::reloader::rules::reload_list;
use crate::model::resource::annotations::{Annotation, Annotations};
use crate::model::resource::external_secret::ExternalSecret;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::object::Object;
use crate::model::resource::pod::Pod;
use crate::model::resource::secret::{Secret, SecretWithWriters};
use crate::model::resource::selector::Labels;
use crate::model::resource::workload::Workload;

#[derive(Debug, Default)]
pub struct Namespace {
    /// `None` until the Namespace object itself is seen.
    pub labels: Option<Arc<Labels>>,
    /// Only for a report, whose findings may be about the Namespace object.
    pub annotations: Option<Annotations>,
    objects: BTreeMap<GroupKey, Object>,
    /// By Secret name, the workloads that reference it.
    consumers: BTreeMap<Arc<str>, Vec<GroupKey>>,
    /// By Secret name, the ExternalSecrets that write it.
    writers: BTreeMap<Arc<str>, Vec<GroupKey>>,
    /// The workloads that have a reload list, which may name Secrets that they do not reference.
    with_reload_list: BTreeSet<GroupKey>,
    /// Those that read some Secret, and those of the workloads that could have a reload list.
    pods: Pods,
    /// The names of immutable Secrets that were deleted, for as long as some pod uses them.
    once_immutable: BTreeSet<Arc<str>>,
    pub recent_writes: RecentWrites,
    /// By Secret name.
    pub compared_writes: BTreeMap<Arc<str>, ComparedWrites>,
}

pub(super) static EMPTY: Namespace = Namespace {
    labels: None,
    annotations: None,
    objects: BTreeMap::new(),
    consumers: BTreeMap::new(),
    writers: BTreeMap::new(),
    with_reload_list: BTreeSet::new(),
    pods: Pods::EMPTY,
    once_immutable: BTreeSet::new(),
    recent_writes: RecentWrites::EMPTY,
    compared_writes: BTreeMap::new(),
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NameUse {
    Unused,
    /// Pods name it, and none of them holds data yet.
    Awaited,
    InUse,
    /// Pods name it, and it is or was that of an immutable Secret.
    ImmutableInUse,
}

impl Namespace {
    pub fn is_empty(&self) -> bool {
        self.labels.is_none() && self.objects.is_empty()
    }

    pub fn get(&self, kind: Kind, name: &Arc<str>) -> Option<&Object> {
        self.objects.get(&(kind, name.clone()))
    }

    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        self.objects.values()
    }

    /// What a finding can be about: an object, or the owner of some pods whose workload we do not have.
    pub fn subject(&self, kind: Kind, name: &Arc<str>) -> Option<&Object> {
        match self.get(kind, name) {
            Some(Object::Pod(_)) | None => {
                self.pods.by_owner.get(&(kind, name.clone())).and_then(|owned| self.unclaimed(owned))
            }
            object => object,
        }
    }

    pub fn subjects(&self) -> impl Iterator<Item = &Object> {
        let objects = self.objects().filter(|object| !matches!(object, Object::Pod(_)));
        objects.chain(self.pods.by_owner.values().filter_map(|owned| self.unclaimed(owned)))
    }

    fn unclaimed<'a>(&'a self, owned: &'a Owned) -> Option<&'a Object> {
        let subject = self.subject_for(owned);
        let reads_secrets = || owned.pods.iter().any(|pod| pod.secrets().next().is_some());
        (matches!(subject, Object::PodOwner(_)) && reads_secrets()).then_some(subject)
    }

    pub fn subject_of_pod(&self, name: &Arc<str>) -> Option<&Object> {
        let Object::Pod(pod) = self.get(Kind::Pod, name)? else { return None };
        Some(self.subject_for(self.pods.by_owner.get(&key_of(&pod.owner.id))?))
    }

    /// It goes by what the pods read, which may not be what their template now says.
    pub fn secrets_read_by<'a>(&'a self, group: &PodGroup<'a>) -> BTreeSet<&'a Arc<str>> {
        let listed = group.workload.into_iter().flat_map(|workload| self.only_listed_by(workload));
        group.pods.iter().flat_map(|pod| pod.secrets()).chain(listed).collect()
    }

    /// The Secrets that a workload's reload list names, and that it does not reference. Its program presumably reads
    /// them through the API.
    pub fn only_listed_by(&self, workload: &Workload) -> Vec<&Arc<str>> {
        if reload_list(workload).is_none() {
            return Vec::new();
        }
        self.secrets().map(|secret| &secret.id.name).filter(|name| only_lists(workload, name)).collect()
    }

    pub fn secrets(&self) -> impl Iterator<Item = &Secret> {
        self.objects.range((Kind::Secret, Arc::from(""))..).map_while(|(_, object)| match object {
            Object::Secret(secret) => Some(&**secret),
            _ => None,
        })
    }

    pub fn push_secrets(&self) -> impl Iterator<Item = &Arc<ExternalSecret>> {
        self.objects.range((Kind::PushSecret, Arc::from(""))..).map_while(|(_, object)| match object {
            Object::ExternalSecret(pusher) => Some(pusher),
            _ => None,
        })
    }

    /// The workload of these pods if we have it and it takes in every one of them, and else their owner.
    fn subject_for<'a>(&'a self, owned: &'a Owned) -> &'a Object {
        let behind_replica_set = owned.pods.first().and_then(|pod| pod.workload.as_ref());
        let key = match behind_replica_set {
            Some(key) if owned.pods.iter().all(|pod| pod.workload.as_ref() == Some(key)) => key.clone(),
            _ => key_of(owned.owner.id()),
        };
        match self.objects.get(&key) {
            Some(workload @ Object::Workload(_)) => workload,
            _ => &owned.owner,
        }
    }

    pub fn pods_of(&self, workload: &Workload) -> &[Arc<Pod>] {
        self.pods_under(&workload.id)
    }

    pub(super) fn pods_under(&self, id: &Id) -> &[Arc<Pod>] {
        let key = key_of(id);
        self.pods
            .by_workload
            .get(&key)
            .or_else(|| self.pods.by_owner.get(&key).map(|owned| &owned.pods))
            .map_or(&[], Vec::as_slice)
    }

    /// `None` for an object of a kind that has no pods.
    pub fn pod_group<'a>(&'a self, subject: &'a Object) -> Option<PodGroup<'a>> {
        let workload = match subject {
            Object::Workload(workload) => Some(&**workload),
            Object::PodOwner(_) => None,
            _ => return None,
        };
        Some(PodGroup { id: subject.id(), workload, pods: self.pods_under(subject.id()) })
    }

    /// The subjects that have a pod which reads the Secret or waits to, whatever their pod templates now say, and those
    /// that only name it in their reload lists.
    pub fn readers(&self, secret: &str) -> Vec<&Object> {
        let mut subjects: Vec<_> = self.pods.owners_reading(secret).map(|owned| self.subject_for(owned)).collect();
        let with_list = self.with_reload_list.iter().filter_map(|key| self.objects.get(key));
        subjects.extend(
            with_list.filter(|object| matches!(object, Object::Workload(workload) if only_lists(workload, secret))),
        );
        subjects.sort_by_key(|subject| subject.id());
        subjects.dedup_by_key(|subject| subject.id());
        subjects
    }

    /// The workloads that reference the Secret, and whatever else has a pod that reads it.
    pub fn users(&self, secret: &str) -> Vec<&Object> {
        let mut subjects = self.readers(secret);
        subjects.extend(self.consumers.get(secret).into_iter().flatten().filter_map(|key| self.objects.get(key)));
        subjects.sort_by_key(|subject| subject.id());
        subjects.dedup_by_key(|subject| subject.id());
        subjects
    }

    fn has_immutable(&self, name: &Arc<str>) -> bool {
        let secret = self.secret(name);
        secret.stored.is_some() && secret.is_immutable()
    }

    /// What the kubelets can have cached under a Secret's name depends on this.
    pub fn name_use(&self, secret: &Arc<str>) -> NameUse {
        let holds = |pod: &Arc<Pod>| pod.secret_uses.iter().any(|used| used.secret == *secret);
        if self.pods.owners_reading(secret).next().is_none() {
            NameUse::Unused
        } else if self.once_immutable.contains(secret) || self.has_immutable(secret) {
            NameUse::ImmutableInUse
        } else if self.pods.owners_reading(secret).any(|owned| owned.pods.iter().any(holds)) {
            NameUse::InUse
        } else {
            NameUse::Awaited
        }
    }

    pub fn secret(&self, name: &Arc<str>) -> SecretWithWriters {
        let mut secret = SecretWithWriters::unknown(name);
        if let Some(Object::Secret(stored)) = self.get(Kind::Secret, name) {
            secret.stored = Some(stored.clone());
        }
        for key in self.writers.get(name).into_iter().flatten() {
            if let Some(Object::ExternalSecret(writer)) = self.objects.get(key) {
                secret.writers.push(writer.clone());
            }
        }
        secret
    }

    /// Each Secret that an object references, writes or is. The object given stands in for its indexed version.
    pub fn secrets_of(&self, object: &Object) -> Vec<SecretWithWriters> {
        let mut secrets: Vec<_> = secret_names(object).map(|name| self.secret(name)).collect();
        secrets.iter_mut().for_each(|secret| secret.include(object));
        secrets
    }

    /// The workloads that reference a Secret in any way.
    pub fn consumers(&self, secret: &str) -> impl Iterator<Item = &Workload> + use<'_> {
        self.consumers.get(secret).into_iter().flatten().filter_map(|key| match self.objects.get(key)? {
            Object::Workload(workload) => Some(&**workload),
            _ => None,
        })
    }

    /// Adds the objects whose plan or findings may depend on this one.
    pub(super) fn neighbours(&self, object: &Object, ids: &mut BTreeSet<Id>) {
        if let Object::Pod(pod) = object {
            ids.insert(pod.owner.id.clone());
            ids.extend(pod.workload.iter().map(|(kind, name)| Id::new(*kind, &pod.id.namespace, name)));
            // A Secret's stamp may be waiting for its last pod to go.
            let unused = pod.secrets().filter(|name| self.pods.owners_reading(name).next().is_none());
            ids.extend(unused.filter_map(|name| self.get(Kind::Secret, name)).map(|secret| secret.id().clone()));
            return;
        }
        ids.insert(object.id().clone());
        // A workload that comes or goes takes its pods from their ReplicaSets, or leaves them to those.
        ids.extend(self.pods_under(object.id()).iter().map(|pod| pod.owner.id.clone()));
        for name in secret_names(object) {
            let secret = self.secret(name);
            ids.extend(secret.stored.iter().map(|stored| stored.id.clone()));
            ids.extend(secret.writers.iter().map(|writer| writer.id.clone()));
            if !matches!(object, Object::Workload(_)) {
                ids.extend(self.consumers(name).map(|workload| workload.id.clone()));
                ids.extend(self.readers(name).into_iter().map(|subject| subject.id().clone()));
            }
        }
    }

    pub fn insert(&mut self, object: Object) {
        self.replace((object.id().kind, object.id().name.clone()), Some(object));
    }

    pub(super) fn replace(&mut self, key: GroupKey, new: Option<Object>) -> Option<Object> {
        if key.0 == Kind::Secret && new.is_none() && self.has_immutable(&key.1) {
            self.once_immutable.insert(key.1.clone());
        }
        let old = self.objects.remove(&key);
        match (&old, &new) {
            (Some(Object::Secret(old)), Some(Object::Secret(new))) if self.consumers.contains_key(&key.1) => {
                self.recent_writes.note(old, new);
            }
            (Some(Object::Secret(_)), None) => {
                self.recent_writes.forget(&key.1);
                self.compared_writes.remove(&key.1);
            }
            _ => {}
        }
        if let Some(object) = &old {
            self.unlink(&key, object);
        }
        if let Some(object) = new {
            self.link(key, object);
        }
        self.once_immutable.retain(|name| self.pods.owners_reading(name).next().is_some());
        old
    }

    fn link(&mut self, key: GroupKey, object: Object) {
        match &object {
            Object::Pod(pod)
                if pod.secrets().next().is_none() && pod.workload.is_none() && !pod.owner.id.kind.is_wirable() =>
            {
                return;
            }
            Object::Pod(pod) => self.pods.insert(pod),
            Object::Workload(workload) => {
                secret_names(&object).for_each(|name| add_link(&mut self.consumers, name, &key));
                self.with_reload_list.extend(reload_list(workload).map(|_| key.clone()));
            }
            Object::ExternalSecret(_) => secret_names(&object).for_each(|name| add_link(&mut self.writers, name, &key)),
            Object::Secret(_) | Object::Namespace(_) | Object::Store(_) | Object::PodOwner(_) => {}
        }
        self.objects.insert(key, object);
    }

    fn unlink(&mut self, key: &GroupKey, object: &Object) {
        match object {
            Object::Pod(pod) => self.pods.remove(pod),
            Object::Workload(_) => {
                secret_names(object).for_each(|name| remove_link(&mut self.consumers, name, key));
                self.with_reload_list.remove(key);
            }
            Object::ExternalSecret(_) => {
                secret_names(object).for_each(|name| remove_link(&mut self.writers, name, key))
            }
            Object::Secret(_) | Object::Namespace(_) | Object::Store(_) | Object::PodOwner(_) => {}
        }
    }
}

/// Whether the workload's reload list names a Secret that its pod template does not.
pub fn only_lists(workload: &Workload, secret: &str) -> bool {
    let is_excluded = |annotations: &Annotations| annotations.lists(Annotation::SecretExclude, secret);
    reload_list(workload).is_some_and(|list| pattern::matches(list, secret))
        && workload.reference(secret).is_none()
        && !is_excluded(&workload.annotations)
        && !is_excluded(&workload.template_annotations)
}

/// Links stay sorted, so that the order in which objects arrived shows in no answer.
fn add_link(links: &mut BTreeMap<Arc<str>, Vec<GroupKey>>, secret: &Arc<str>, key: &GroupKey) {
    let keys = links.entry(secret.clone()).or_insert_with(|| Vec::with_capacity(1));
    keys.insert(keys.partition_point(|other| other < key), key.clone());
}

fn remove_link<K: Ord, V: PartialEq>(links: &mut BTreeMap<K, Vec<V>>, key: &K, gone: &V) {
    if let Some(linked) = links.get_mut(key) {
        linked.retain(|other| other != gone);
        if linked.is_empty() {
            links.remove(key);
        }
    }
}

/// The Secrets that an object references, writes or is.
pub fn secret_names(object: &Object) -> impl Iterator<Item = &Arc<str>> {
    let (references, single) = match object {
        Object::Workload(workload) => (&*workload.references, None),
        Object::Secret(secret) => (&[][..], Some(&secret.id.name)),
        Object::ExternalSecret(writer) => (&[][..], writer.target.as_ref()),
        Object::Namespace(_) | Object::Store(_) | Object::Pod(_) | Object::PodOwner(_) => (&[][..], None),
    };
    references.iter().map(|reference| &reference.secret).chain(single)
}
