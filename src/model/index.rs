//! Every namespace, and the settings of the Reloaders found in them.

pub mod compared_writes;
pub mod namespace;
pub mod pods;
pub mod recent_writes;
mod sharing;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use jiff::Timestamp;

use crate::model::index::compared_writes::ComparedWrite;
use crate::model::index::namespace::{EMPTY, Namespace};
use crate::model::policy::{Context, Inject, Policy, Visibility};
use crate::model::reloader::access::{Access, AccessQuestion};
use crate::model::reloader::discovery::Discovery;
use crate::model::reloader::{Reach, Reloader};
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::object::Object;
use crate::model::resource::remote_key::Fetch;
use crate::model::resource::store::Store;

pub struct Index {
    pub policy: Arc<Policy>,
    pub reloader: Arc<Reloader>,
    pub visibility: Visibility,
    namespaces: HashMap<Arc<str>, Namespace>,
    stores: HashMap<Id, Arc<Store>>,
    /// The pods that are not ready, or one of whose containers has exited.
    troubled_pods: BTreeSet<Id>,
    /// Each name of a remote key or of a source Secret, with each object that fetches, pushes or copies it.
    sources: BTreeSet<(Box<str>, Id)>,
    discovery: Discovery,
}

impl Index {
    pub fn new(policy: Arc<Policy>) -> Self {
        let reloader = Arc::new(Reloader::new(&policy.reloader));
        Self {
            policy,
            reloader,
            visibility: Visibility::FULL,
            namespaces: HashMap::new(),
            stores: HashMap::new(),
            troubled_pods: BTreeSet::new(),
            sources: BTreeSet::new(),
            discovery: Discovery::default(),
        }
    }

    pub fn namespace(&self, name: &str) -> &Namespace {
        self.namespaces.get(name).unwrap_or(&EMPTY)
    }

    pub fn get(&self, id: &Id) -> Option<&Object> {
        self.namespace(&id.namespace).get(id.kind, &id.name)
    }

    /// The managed Secret that the object is or writes.
    pub fn managed_secret_of(&self, object: &Object) -> Option<Id> {
        let id = match object {
            Object::Secret(stored) => stored.id.clone(),
            Object::ExternalSecret(writer) => writer.target_id()?,
            _ => return None,
        };
        self.namespace(&id.namespace).secret(&id.name).is_managed(self.policy.producers).then_some(id)
    }

    /// What a finding can be about: an object, or the owner of some pods whose workload we do not have.
    pub fn subject(&self, id: &Id) -> Option<&Object> {
        self.namespace(&id.namespace).subject(id.kind, &id.name)
    }

    pub fn subjects(&self) -> impl Iterator<Item = &Object> {
        self.namespaces.values().flat_map(Namespace::subjects)
    }

    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        self.namespaces.values().flat_map(Namespace::objects)
    }

    /// The store that an ExternalSecret in this namespace fetches from, and what is known of it.
    pub fn store_of(&self, namespace: &str, fetch: &Fetch) -> (Id, Option<&Arc<Store>>) {
        let id = if fetch.is_cluster_store {
            Id::new(Kind::ClusterSecretStore, "", &fetch.store)
        } else {
            Id::new(Kind::SecretStore, namespace, &fetch.store)
        };
        let store = self.stores.get(&id);
        (id, store)
    }

    /// The workloads and other owners that have a pod which is not ready, or has had a container exit.
    pub fn troubled(&self) -> Vec<&Object> {
        let owner = |id: &Id| self.namespace(&id.namespace).subject_of_pod(&id.name);
        let owners: BTreeMap<_, _> =
            self.troubled_pods.iter().filter_map(owner).map(|owner| (owner.id(), owner)).collect();
        owners.into_values().collect()
    }

    /// The ExternalSecrets, PushSecrets and copies that name a remote key or a Secret so, in whatever store or namespace.
    pub fn naming<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Object> {
        let from = self.sources.range((name.into(), Id::new(Kind::ALL[0], "", ""))..);
        from.take_while(move |(source, _)| **source == *name).filter_map(|(_, id)| self.get(id))
    }

    /// Keeps the lists that span namespaces. The object's earlier version is still stored.
    fn note(&mut self, id: &Id, object: Option<&Object>) {
        for name in self.get(id).map(source_names).unwrap_or_default() {
            self.sources.remove(&(name, id.clone()));
        }
        self.sources.extend(object.into_iter().flat_map(source_names).map(|name| (name, id.clone())));
        match object {
            Some(Object::Pod(pod)) if pod.health.trouble.is_some() => self.troubled_pods.insert(id.clone()),
            _ => self.troubled_pods.remove(id),
        };
    }

    pub fn namespace_names(&self) -> Vec<Arc<str>> {
        self.namespaces.keys().cloned().collect()
    }

    pub fn ids_where(&self, kind: Kind, is_wanted: impl Fn(&Id) -> bool) -> Vec<Id> {
        if kind == Kind::Namespace {
            let labelled = self.namespaces.iter().filter(|(_, namespace)| namespace.labels.is_some());
            return labelled.map(|(name, _)| Id::new(kind, "", name)).filter(is_wanted).collect();
        }
        self.objects()
            .map(Object::id)
            .chain(self.stores.keys())
            .filter(|id| id.kind == kind && is_wanted(id))
            .cloned()
            .collect()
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
    pub fn load(&mut self, mut object: Object) {
        sharing::share_with(self.namespace(&object.id().namespace), &mut object);
        self.note(object.id(), Some(&object));
        match object {
            Object::Store(store) => drop(self.stores.insert(store.id.clone(), store)),
            Object::Namespace(view) => {
                let namespace = self.namespaces.entry(view.id.name.clone()).or_default();
                (namespace.labels, namespace.annotations) = (Some(view.labels.clone()), Some(view.annotations.clone()));
            }
            _ => self.namespaces.entry(object.id().namespace.clone()).or_default().insert(object),
        }
    }

    /// Takes note of an object if it is Reloader, without storing it. `set_access` brings that to bear.
    pub fn discover(&mut self, object: &Object) {
        self.discovery.note(object.id(), Some(object), &self.policy.reloader);
    }

    /// Stores a view, and gives the objects to look at again.
    pub fn insert(&mut self, mut object: Object) -> BTreeSet<Id> {
        let namespace = self.namespace(&object.id().namespace);
        sharing::share_with(namespace, &mut object);
        self.set(&object.id().clone(), Some(object))
    }

    pub fn remove(&mut self, id: &Id) -> BTreeSet<Id> {
        self.set(id, None)
    }

    fn set(&mut self, id: &Id, new: Option<Object>) -> BTreeSet<Id> {
        if id.kind.is_store() {
            self.stores.remove(id);
            new.into_iter().for_each(|store| self.load(store));
            return BTreeSet::new();
        }
        self.note(id, new.as_ref());
        let name = if id.kind == Kind::Namespace { &id.name } else { &id.namespace };
        let namespace = self.namespaces.entry(name.clone()).or_default();
        let mut affected = BTreeSet::new();
        if id.kind == Kind::Namespace {
            let labels = match &new {
                Some(Object::Namespace(view)) => Some(view.labels.clone()),
                _ => None,
            };
            if std::mem::replace(&mut namespace.labels, labels) != namespace.labels {
                affected.extend(namespace.subjects().map(|object| object.id().clone()));
            }
        } else if namespace.get(id.kind, &id.name) != new.as_ref() {
            let old = namespace.replace((id.kind, id.name.clone()), new.clone());
            old.iter().chain(&new).for_each(|object| namespace.neighbours(object, &mut affected));
        }
        if namespace.is_empty() {
            self.namespaces.remove(name);
        }
        if self.discovery.note(id, new.as_ref(), &self.policy.reloader) {
            affected.extend(self.reconsider_reloaders());
        } else if id.kind == Kind::Namespace && new.is_some() {
            self.settle(name);
        } else if id.kind == Kind::Namespace
            && let Some(options) = self.reloader.decode_options.with_exception(name, None)
        {
            Arc::make_mut(&mut self.reloader).decode_options = options;
        }
        affected
    }

    /// It is kept for as long as the Secret is.
    pub fn note_compared(&mut self, secret: &Id, write: ComparedWrite) {
        if let Some(namespace) = self.namespaces.get_mut(&secret.namespace)
            && namespace.get(Kind::Secret, &secret.name).is_some()
        {
            namespace.compared_writes.entry(secret.name.clone()).or_default().note(write);
        }
    }

    /// What must be known of the Reloaders found, before they count.
    pub fn access_questions(&self) -> BTreeSet<AccessQuestion> {
        self.discovery.questions(&self.policy.reloader)
    }

    /// Replaces all the answers, and gives the objects to look at again.
    pub fn set_access(&mut self, answers: BTreeMap<AccessQuestion, Access>) -> BTreeSet<Id> {
        self.discovery.set_answers(answers);
        self.reconsider_reloaders()
    }

    fn reconsider_reloaders(&mut self) -> BTreeSet<Id> {
        let installations = self.discovery.installations(&self.policy.reloader);
        let names = match Arc::make_mut(&mut self.reloader).set_installations(installations) {
            Reach::Namespaces(names) => names,
            Reach::Cluster => {
                let with_exception = self.reloader.decode_options.exceptions.keys().cloned();
                self.namespaces.keys().map(ToString::to_string).chain(with_exception).collect()
            }
        };
        names.iter().for_each(|name| self.settle(name));
        names.iter().flat_map(|name| self.namespace(name).subjects()).map(|object| object.id().clone()).collect()
    }

    /// Gives a namespace the decode options that its Reloaders call for.
    fn settle(&mut self, name: &str) {
        if let Some(options) = self.reloader.settled(name, self.namespace(name).labels.as_deref()) {
            Arc::make_mut(&mut self.reloader).decode_options = options;
        }
    }
}

fn source_names(object: &Object) -> Vec<Box<str>> {
    match object {
        Object::Secret(secret) => secret.copy_of.iter().map(|source| Box::from(&*source.name)).collect(),
        Object::ExternalSecret(writer) => {
            let templates = writer.data_template.iter().flat_map(|template| &template.secrets).map(|name| &**name);
            writer.fetches.iter().filter_map(Fetch::remote_key).chain(templates).map(Box::from).collect()
        }
        _ => Vec::new(),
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
