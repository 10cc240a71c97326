//! Views by namespace, with the links that keep the cost of a change in proportion to its neighbours.
//!
//! ```text
//! ExternalSecret ──writes──> Secret name <──references── Workload
//!                                 │
//!                              Secret (may not exist yet)
//! ```

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use jiff::Timestamp;

use super::install::Install;
use super::object::{Id, Kind, Object};
use super::pod::Pod;
use super::policy::{Context, Inject, Policy};
use super::reloader::Reloader;
use super::secret::Sources;
use super::selector::Labels;
use super::workload::Workload;

type Key = (Kind, Arc<str>);

#[derive(Debug, Default)]
pub struct Namespace {
    /// `None` until the Namespace object itself is seen.
    pub labels: Option<Arc<Labels>>,
    objects: BTreeMap<Key, Object>,
    /// By Secret name, the workloads that reference it and the ExternalSecrets that write it.
    links: BTreeMap<Arc<str>, Vec<Key>>,
    /// By workload, its pods that read some Secret. No other pod is kept.
    pods: BTreeMap<Key, Vec<Arc<Pod>>>,
}

static EMPTY: Namespace =
    Namespace { labels: None, objects: BTreeMap::new(), links: BTreeMap::new(), pods: BTreeMap::new() };

impl Namespace {
    pub fn get(&self, kind: Kind, name: &Arc<str>) -> Option<&Object> {
        self.objects.get(&(kind, name.clone()))
    }

    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        self.objects.values()
    }

    pub fn pods_of(&self, workload: &Workload) -> &[Arc<Pod>] {
        self.pods.get(&(workload.id.kind, workload.id.name.clone())).map_or(&[], Vec::as_slice)
    }

    fn linked(&self, secret: &str) -> impl Iterator<Item = &Object> + use<'_> {
        self.links.get(secret).into_iter().flatten().filter_map(|key| self.objects.get(key))
    }

    pub fn sources(&self, name: &Arc<str>) -> Sources {
        let mut sources = Sources::unknown(name);
        if let Some(Object::Secret(secret)) = self.get(Kind::Secret, name) {
            sources.secret = Some(secret.clone());
        }
        let keys = self.links.get(name).map_or(&[][..], Vec::as_slice);
        let writers = &keys[keys.partition_point(|(kind, _)| *kind < Kind::ExternalSecret)..];
        for key in writers {
            if let Some(Object::ExternalSecret(writer)) = self.objects.get(key) {
                sources.writers.push(writer.clone());
            }
        }
        sources
    }

    /// The sources of each Secret that an object concerns, with that object in place of its indexed self.
    pub fn sources_for(&self, object: &Object) -> Vec<Sources> {
        let mut secrets: Vec<_> = secret_names(object).map(|name| self.sources(name)).collect();
        secrets.iter_mut().for_each(|sources| sources.include(object));
        secrets
    }

    /// The workloads that reference a Secret in any way.
    pub fn consumers(&self, secret: &str) -> impl Iterator<Item = &Workload> + use<'_> {
        self.linked(secret).filter_map(|object| match object {
            Object::Workload(workload) => Some(&**workload),
            _ => None,
        })
    }

    /// Adds the objects whose plan or findings may depend on this one.
    fn neighbours(&self, object: &Object, ids: &mut BTreeSet<Id>) {
        if let Object::Pod(pod) = object {
            return ids.extend(pod.workload.iter().map(|(kind, name)| Id::new(*kind, &pod.id.namespace, name)));
        }
        ids.insert(object.id().clone());
        for name in secret_names(object) {
            let sources = self.sources(name);
            ids.extend(sources.secret.iter().map(|secret| secret.id.clone()));
            ids.extend(sources.writers.iter().map(|writer| writer.id.clone()));
            if !matches!(object, Object::Workload(_)) {
                ids.extend(self.consumers(name).map(|workload| workload.id.clone()));
            }
        }
    }

    pub fn insert(&mut self, object: Object) {
        self.replace((object.id().kind, object.id().name.clone()), Some(object));
    }

    fn replace(&mut self, key: Key, new: Option<Object>) -> Option<Object> {
        let old = self.objects.remove(&key);
        match &old {
            Some(Object::Pod(pod)) => pod.workload.iter().for_each(|owner| unlink(&mut self.pods, owner, pod)),
            Some(Object::Secret(_)) | None => {}
            Some(object) => secret_names(object).for_each(|name| unlink(&mut self.links, name, &key)),
        }
        match &new {
            Some(Object::Pod(pod)) => {
                let Some(owner) = pod.workload.clone().filter(|_| !pod.readings.is_empty()) else { return old };
                let pods = self.pods.entry(owner).or_default();
                pods.insert(pods.partition_point(|other| other.id.name < pod.id.name), pod.clone());
            }
            Some(Object::Secret(_)) | None => {}
            Some(object) => {
                for name in secret_names(object) {
                    let keys = self.links.entry(name.clone()).or_default();
                    keys.insert(keys.partition_point(|other| *other < key), key.clone());
                }
            }
        }
        self.objects.extend(new.map(|object| (key, object)));
        old
    }
}

fn unlink<K: Ord, V: PartialEq>(links: &mut BTreeMap<K, Vec<V>>, key: &K, gone: &V) {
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

pub struct Index {
    pub policy: Arc<Policy>,
    pub reloader: Arc<Reloader>,
    namespaces: HashMap<Arc<str>, Namespace>,
    installs: BTreeMap<Id, Install>,
}

impl Index {
    pub fn new(policy: Arc<Policy>) -> Self {
        let reloader = Arc::new(Reloader::new(&policy.reloader, Vec::new(), &policy.reloader.keys));
        Self { policy, reloader, namespaces: HashMap::new(), installs: BTreeMap::new() }
    }

    pub fn namespace(&self, name: &str) -> &Namespace {
        self.namespaces.get(name).unwrap_or(&EMPTY)
    }

    pub fn get(&self, id: &Id) -> Option<&Object> {
        self.namespace(&id.namespace).get(id.kind, &id.name)
    }

    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        self.namespaces.values().flat_map(Namespace::objects)
    }

    pub fn namespace_names(&self) -> Vec<Arc<str>> {
        self.namespaces.keys().cloned().collect()
    }

    pub fn ids(&self, kind: Kind) -> Vec<Id> {
        if kind == Kind::Namespace {
            let labelled = self.namespaces.iter().filter(|(_, namespace)| namespace.labels.is_some());
            return labelled.map(|(name, _)| Id::new(kind, "", name)).collect();
        }
        self.objects().map(Object::id).filter(|id| id.kind == kind).cloned().collect()
    }

    /// The context for decisions in a namespace, under its own modes. `None` when it is out of scope.
    pub fn context<'a>(&'a self, namespace: &'a str, now: Timestamp) -> Option<Context<'a>> {
        Some(self.context_anywhere(namespace, now)).filter(|cx| self.policy.in_scope(namespace, cx.labels))
    }

    fn context_anywhere<'a>(&'a self, namespace: &'a str, now: Timestamp) -> Context<'a> {
        let labels = self.namespace(namespace).labels.as_deref();
        let inject = labels.map_or(self.policy.inject, |labels| self.policy.modes(labels).0) == Inject::On;
        Context { policy: &self.policy, reloader: &self.reloader, namespace, labels, inject, now }
    }

    /// A report judges things as they are, unless it was asked to preview injection. No label turns that on.
    pub fn context_for_report<'a>(&'a self, namespace: &'a str, now: Timestamp) -> Context<'a> {
        let cx = self.context_anywhere(namespace, now);
        Context { inject: cx.inject && self.policy.inject == Inject::On, ..cx }
    }

    /// Stores a view, for a caller that will look at everything afterwards.
    pub fn load(&mut self, object: Object) {
        match object {
            Object::Namespace(view) => {
                self.namespaces.entry(view.id.name.clone()).or_default().labels = Some(view.labels.clone())
            }
            _ => self.namespaces.entry(object.id().namespace.clone()).or_default().insert(object),
        }
    }

    /// Takes note of an object if it is Reloader, without storing it.
    pub fn discover(&mut self, object: &Object) {
        self.note_install(object.id(), Some(object));
    }

    /// Stores a view, and gives the objects to look at again.
    pub fn insert(&mut self, object: Object) -> BTreeSet<Id> {
        self.set(&object.id().clone(), Some(object))
    }

    pub fn remove(&mut self, id: &Id) -> BTreeSet<Id> {
        self.set(id, None)
    }

    fn set(&mut self, id: &Id, new: Option<Object>) -> BTreeSet<Id> {
        let name = if id.kind == Kind::Namespace { &id.name } else { &id.namespace };
        let namespace = self.namespaces.entry(name.clone()).or_default();
        let mut affected = BTreeSet::new();
        if id.kind == Kind::Namespace {
            let labels = match &new {
                Some(Object::Namespace(view)) => Some(view.labels.clone()),
                _ => None,
            };
            if std::mem::replace(&mut namespace.labels, labels) != namespace.labels {
                affected.extend(namespace.objects().map(|object| object.id().clone()));
            }
        } else if namespace.get(id.kind, &id.name) != new.as_ref() {
            let old = namespace.replace((id.kind, id.name.clone()), new.clone());
            old.iter().chain(&new).for_each(|object| namespace.neighbours(object, &mut affected));
        }
        if namespace.labels.is_none() && namespace.objects.is_empty() {
            self.namespaces.remove(name);
        }
        if self.note_install(id, new.as_ref()) {
            affected.extend(self.objects().map(|object| object.id().clone()));
        }
        affected
    }

    /// Whether Reloader's settings changed.
    fn note_install(&mut self, id: &Id, object: Option<&Object>) -> bool {
        let trusted = &self.policy.reloader.namespaces;
        let install = match object {
            Some(Object::Workload(workload)) if trusted.is_empty() || trusted.iter().any(|n| **n == *id.namespace) => {
                workload.install.as_deref()
            }
            _ => None,
        };
        if self.installs.get(id) == install {
            return false;
        }
        self.installs.remove(id);
        self.installs.extend(install.map(|install| (id.clone(), install.clone())));
        let installs = self.installs.values().cloned().collect();
        self.reloader = Arc::new(Reloader::new(&self.policy.reloader, installs, &self.reloader.lens.keys));
        true
    }
}

#[cfg(test)]
mod tests {
    use crate::model::fixture::{World, deployment, external_secret, secret};

    #[test]
    fn a_change_touches_its_neighbours_and_nothing_else() {
        let mut world = World::new([deployment("", "", &["db"]), deployment("", "", &["other"]).named("far")]);
        let mut touch = |object| world.index.insert(object).iter().map(ToString::to_string).collect::<Vec<_>>();
        assert_eq!(touch(external_secret("db", "").object()), ["Deployment shop/app", "ExternalSecret shop/db"]);
        assert_eq!(touch(external_secret("db", "").object()), [""; 0]);
        assert_eq!(touch(secret("idle", "").object()), ["Secret shop/idle"]);
    }

    #[test]
    fn removing_everything_leaves_nothing() {
        let objects = [deployment("", "", &["db"]), external_secret("db", ""), secret("db", "")];
        let mut world = World::new(objects.clone());
        for fixture in objects {
            world.index.remove(fixture.object().id());
        }
        assert!(world.index.namespaces.is_empty());
    }
}
