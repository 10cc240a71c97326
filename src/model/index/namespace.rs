//! One namespace's views, with the links that keep the cost of a change in proportion to its neighbours.
//!
//! ```text
//! ExternalSecret ──writes──> Secret name <──references── Workload
//!                                 │
//!                              Secret (may not exist yet)
//! ```

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::object::Object;
use crate::model::resource::pod::Pod;
use crate::model::resource::secret::SecretWithWriters;
use crate::model::resource::selector::Labels;
use crate::model::resource::workload::Workload;

type Key = (Kind, Arc<str>);

#[derive(Debug, Default)]
pub struct Namespace {
    /// `None` until the Namespace object itself is seen.
    pub labels: Option<Arc<Labels>>,
    objects: BTreeMap<Key, Object>,
    /// By Secret name, the workloads that reference it.
    consumers: BTreeMap<Arc<str>, Vec<Key>>,
    /// By Secret name, the ExternalSecrets that write it.
    writers: BTreeMap<Arc<str>, Vec<Key>>,
    /// By workload, its pods that read some Secret. No other pod is kept.
    pods: BTreeMap<Key, Vec<Arc<Pod>>>,
}

pub(super) static EMPTY: Namespace = Namespace {
    labels: None,
    objects: BTreeMap::new(),
    consumers: BTreeMap::new(),
    writers: BTreeMap::new(),
    pods: BTreeMap::new(),
};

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

    pub fn pods_of(&self, workload: &Workload) -> &[Arc<Pod>] {
        self.pods.get(&(workload.id.kind, workload.id.name.clone())).map_or(&[], Vec::as_slice)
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
            return ids.extend(pod.workload.iter().map(|(kind, name)| Id::new(*kind, &pod.id.namespace, name)));
        }
        ids.insert(object.id().clone());
        for name in secret_names(object) {
            let secret = self.secret(name);
            ids.extend(secret.stored.iter().map(|stored| stored.id.clone()));
            ids.extend(secret.writers.iter().map(|writer| writer.id.clone()));
            if !matches!(object, Object::Workload(_)) {
                ids.extend(self.consumers(name).map(|workload| workload.id.clone()));
            }
        }
    }

    pub fn insert(&mut self, object: Object) {
        self.replace((object.id().kind, object.id().name.clone()), Some(object));
    }

    pub(super) fn replace(&mut self, key: Key, new: Option<Object>) -> Option<Object> {
        let old = self.objects.remove(&key);
        if let Some(object) = &old {
            self.unlink(&key, object);
        }
        if let Some(object) = new {
            self.link(key, object);
        }
        old
    }

    fn link(&mut self, key: Key, object: Object) {
        match &object {
            Object::Pod(pod) => {
                let Some(owner) = &pod.workload else { return };
                if pod.secret_uses.is_empty() {
                    return;
                }
                let pods = self.pods.entry(owner.clone()).or_default();
                pods.insert(pods.partition_point(|other| other.id.name < pod.id.name), pod.clone());
            }
            Object::Workload(_) => secret_names(&object).for_each(|name| add_link(&mut self.consumers, name, &key)),
            Object::ExternalSecret(_) => secret_names(&object).for_each(|name| add_link(&mut self.writers, name, &key)),
            Object::Secret(_) | Object::Namespace(_) => {}
        }
        self.objects.insert(key, object);
    }

    fn unlink(&mut self, key: &Key, object: &Object) {
        match object {
            Object::Pod(pod) => pod.workload.iter().for_each(|owner| remove_link(&mut self.pods, owner, pod)),
            Object::Workload(_) => secret_names(object).for_each(|name| remove_link(&mut self.consumers, name, key)),
            Object::ExternalSecret(_) => {
                secret_names(object).for_each(|name| remove_link(&mut self.writers, name, key))
            }
            Object::Secret(_) | Object::Namespace(_) => {}
        }
    }
}

/// Links stay sorted, so that the order in which objects arrived shows in no answer.
fn add_link(links: &mut BTreeMap<Arc<str>, Vec<Key>>, secret: &Arc<str>, key: &Key) {
    let keys = links.entry(secret.clone()).or_default();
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
        Object::Workload(workload) => (workload.references.as_slice(), None),
        Object::Secret(secret) => (&[][..], Some(&secret.id.name)),
        Object::ExternalSecret(writer) => (&[][..], writer.target.as_ref()),
        Object::Namespace(_) | Object::Pod(_) => (&[][..], None),
    };
    references.iter().map(|reference| &reference.secret).chain(single)
}
