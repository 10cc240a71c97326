//! Every namespace, and the settings of the Reloaders found in them.

pub mod namespace;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use jiff::Timestamp;

use crate::model::index::namespace::{EMPTY, Namespace};
use crate::model::policy::{Context, Inject, Policy, Visibility};
use crate::model::reloader::Reloader;
use crate::model::reloader::installation::Installation;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::object::Object;

pub struct Index {
    pub policy: Arc<Policy>,
    pub reloader: Arc<Reloader>,
    pub visibility: Visibility,
    namespaces: HashMap<Arc<str>, Namespace>,
    installations: BTreeMap<Id, Installation>,
}

impl Index {
    pub fn new(policy: Arc<Policy>) -> Self {
        let reloader = Arc::new(Reloader::new(&policy.reloader, Vec::new(), &policy.reloader.keys));
        Self {
            policy,
            reloader,
            visibility: Visibility::FULL,
            namespaces: HashMap::new(),
            installations: BTreeMap::new(),
        }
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
        let inject = labels.map_or(self.policy.inject, |labels| self.policy.inject_in(labels)) == Inject::On;
        Context {
            policy: &self.policy,
            reloader: &self.reloader,
            namespace,
            labels,
            inject,
            visibility: self.visibility,
            now,
        }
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
        self.note_reloader(object.id(), Some(object));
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
        if namespace.is_empty() {
            self.namespaces.remove(name);
        }
        if self.note_reloader(id, new.as_ref()) {
            affected.extend(self.objects().map(|object| object.id().clone()));
        }
        affected
    }

    /// Whether Reloader's settings changed.
    fn note_reloader(&mut self, id: &Id, object: Option<&Object>) -> bool {
        let trusted = &self.policy.reloader.namespaces;
        let installation = match object {
            Some(Object::Workload(workload)) if trusted.is_empty() || trusted.iter().any(|n| **n == *id.namespace) => {
                workload.reloader.as_deref().map(Installation::of)
            }
            _ => None,
        };
        if self.installations.get(id) == installation.as_ref() {
            return false;
        }
        self.installations.remove(id);
        self.installations.extend(installation.map(|installation| (id.clone(), installation)));
        let installations = self.installations.values().cloned().collect();
        self.reloader =
            Arc::new(Reloader::new(&self.policy.reloader, installations, &self.reloader.decode_options.keys));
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
