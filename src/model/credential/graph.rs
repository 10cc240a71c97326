//! The graph of credentials. A value flows from a remote key into keys of Secrets, and from those into copies and,
//! through PushSecrets, into other remote keys. A key's credential is all that lies downstream of its sources.
//!
//! ```text
//! remote key ──ExternalSecret──> key ──Reflector, Flagger, kubernetes provider, templateFrom──> key
//!      ^                          │
//!      └───────PushSecret─────────┘
//! ```
//!
//! Only the part that is asked about is built, and that only once.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;
use std::sync::Arc;

use jiff::Timestamp;

use super::feeds::{Form, changes_at_each_sync, feeds};
use super::key::{Key, Origin};
use super::source::{Sameness, Source, StoreInUse};
use super::values::Value;
use super::{ClusterView, SecretIn};
use crate::model::reloader::pattern;
use crate::model::resource::data_keys::DataKeys;
use crate::model::resource::external_secret::ExternalSecret;
use crate::model::resource::external_secret::push::Pushes;
use crate::model::resource::history::History;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::object::Object;
use crate::model::resource::pod_spec::KeysRead;
use crate::model::resource::remote_key::Fetch;
use crate::model::resource::secret::SecretWithWriters;
use crate::model::resource::stamp::Change;

pub struct Graph<'a> {
    pub clusters: Vec<ClusterView<'a>>,
    pub now: Timestamp,
    /// What a command has seen of some Secrets for itself, which they may not tell.
    pub seen: BTreeMap<SecretIn, History>,
    by_name: RefCell<HashMap<Arc<str>, Rc<Named>>>,
}

/// What uses the sources of one name, in whatever store or namespace.
#[derive(Default)]
pub struct Named {
    /// Each key that takes its value from one, with the origin by which it does. The last to change comes first.
    pub takers: Vec<(Arc<Key>, Origin)>,
    pushes: Vec<Push>,
}

impl Named {
    /// Whether a key beside this one is that source byte for byte, and so tells better when it changed.
    pub fn has_plain_copy(&self, key: &Key, source: &Source) -> bool {
        let is_it =
            |origin: &Origin| origin.is_plain() && origin.source.as_ref().is_some_and(|from| from.part == source.part);
        self.takers
            .iter()
            .any(|(other, origin)| (other.cluster, &other.secret) == (key.cluster, &key.secret) && is_it(origin))
    }
}

/// One key on its way to one remote key.
#[derive(Clone)]
pub struct Push {
    pub pusher: Arc<ExternalSecret>,
    pub key: Arc<Key>,
    pub to: Source,
}

/// A source that a key's value has come through.
#[derive(Clone, Debug)]
pub struct Ancestor {
    pub source: Source,
    /// Each step from there let the value pass.
    pub is_verified: bool,
    /// Some step asks for one version, so the key need not have the source's value.
    pub is_pinned: bool,
}

/// A key that was reached from a source.
pub struct Reached {
    pub key: Arc<Key>,
    pub origin: Origin,
    /// The Secret by way of which it was reached.
    pub from: Id,
    /// It takes the value from that Secret, and not from the same source.
    pub is_copy: bool,
    pub sameness: Sameness,
}

impl<'a> Graph<'a> {
    pub fn new(clusters: Vec<ClusterView<'a>>, now: Timestamp) -> Self {
        Self { clusters, now, seen: BTreeMap::new(), by_name: RefCell::default() }
    }

    pub fn secret(&self, cluster: usize, id: &Id) -> SecretWithWriters {
        self.clusters[cluster].index.namespace(&id.namespace).secret(&id.name)
    }

    /// What the command saw goes first, unless the Secret has changed again since.
    pub fn history(&self, cluster: usize, id: &Id) -> Option<History> {
        let own = History::of(&*self.secret(cluster, id).stored?, self.now);
        let is_current = |seen: &&History| own.as_ref().is_none_or(|own| own.latest().time() <= seen.latest().time());
        self.seen.get(&(cluster, id.clone())).filter(is_current).cloned().or(own)
    }

    pub fn value(&self, key: &Key) -> Option<Value<'a>> {
        self.clusters[key.cluster].values.of(&key.secret)?.get(&key.name)
    }

    /// These keys of a Secret, whether or not it exists.
    pub fn keys(&self, cluster: usize, id: &Id, wanted: &KeysRead) -> Vec<Arc<Key>> {
        let (secret, history) = (self.secret(cluster, id), self.history(cluster, id));
        let names = match wanted {
            KeysRead::Named(names) => names.iter().cloned().collect(),
            KeysRead::All => self.key_names(cluster, id, &secret, history.as_ref()),
        };
        let created = secret.stored.as_ref().and_then(|stored| stored.created);
        let key = |name: Box<str>| {
            let change = history.as_ref().and_then(|history| history.last_change_of(&KeysRead::named([&*name])));
            Arc::new(Key {
                cluster,
                secret: id.clone(),
                origins: self.origins(cluster, id, &secret, &name),
                is_as_created: change == created.map(Change::NoLaterThan),
                previous: history.as_ref().filter(|all| Some(all.latest()) == change).and_then(|all| all.previous),
                change,
                name,
            })
        };
        names.into_iter().map(key).collect()
    }

    /// Every key that it is known to have or to have had, and the empty name if there may be more.
    fn key_names(
        &self,
        cluster: usize,
        id: &Id,
        secret: &SecretWithWriters,
        history: Option<&History>,
    ) -> BTreeSet<Box<str>> {
        let mut names = BTreeSet::from_iter(secret.writers.iter().flat_map(|writer| &writer.data_keys).cloned());
        names.extend(history.into_iter().flat_map(|history| history.keys.keys()).cloned());
        // A mirror that lacks a key of its source lags in that key.
        for each in [Some(id), self.mirrored(cluster, id, secret)].into_iter().flatten() {
            let values = self.clusters[cluster].values.of(each);
            names.extend(values.into_iter().flat_map(|values| values.iter()).map(|(name, _)| name.into()));
        }
        match secret.stored.as_ref().map(|stored| &stored.data_keys) {
            Some(DataKeys::Exact(keys)) => names.extend(keys.iter().cloned()),
            _ if !secret.writers.is_empty() && secret.writers.iter().all(|writer| writer.has_all_keys) => {}
            _ => drop(names.insert(Box::default())),
        }
        if names.is_empty() { BTreeSet::from([Box::default()]) } else { names }
    }

    /// The source of one of Reflector's or Flagger's copies, if it allows a copy in that namespace.
    pub fn mirrored<'s>(&self, cluster: usize, id: &Id, secret: &'s SecretWithWriters) -> Option<&'s Id> {
        let source = secret.stored.as_ref()?.copy_of.as_deref()?;
        let allowed = self.secret(cluster, source).stored?.mirrors_allowed_in.clone();
        let is_allowed = allowed.is_some_and(|list| list.is_empty() || pattern::matches(&list, &id.namespace));
        (is_allowed || source.namespace == id.namespace).then_some(source)
    }

    fn origins(&self, cluster: usize, id: &Id, secret: &SecretWithWriters, key: &str) -> Vec<Origin> {
        let copy = |source: &Id, key| Origin {
            source: Some(Source::secret(cluster, source, key)),
            writer: None,
            fetch: None,
            form: Form::Plain,
            is_a_guess: false,
            changes_at_each_sync: false,
        };
        let mut origins = Vec::from_iter(self.mirrored(cluster, id, secret).map(|source| copy(source, key)));
        for writer in &secret.writers {
            let changes_at_each_sync = changes_at_each_sync(writer, key);
            origins.extend(feeds(writer, secret, key).into_iter().map(|feed| Origin {
                source: feed.fetch.and_then(|fetch| {
                    Some(self.source(cluster, &id.namespace, fetch, fetch.remote_key()?, feed.property))
                }),
                writer: Some(writer.clone()),
                fetch: writer.fetches.iter().position(|each| feed.fetch.is_some_and(|fetch| std::ptr::eq(each, fetch))),
                form: feed.form,
                is_a_guess: feed.is_a_guess,
                changes_at_each_sync,
            }));
            let is_named = writer.data_keys.iter().any(|name| **name == *key);
            for name in writer.data_template.iter().flat_map(|template| &template.secrets).filter(|_| !is_named) {
                let text = copy(&Id::new(Kind::Secret, &id.namespace, name), "");
                origins.push(Origin { writer: Some(writer.clone()), form: Form::Hidden, is_a_guess: true, ..text });
            }
        }
        origins.shrink_to_fit();
        origins
    }

    /// A remote key in the store of this fetch. To the `kubernetes` provider of a cluster in sight, that is a Secret.
    pub fn source(&self, cluster: usize, namespace: &Arc<str>, fetch: &Fetch, key: &str, part: &str) -> Source {
        let (id, spec) = self.clusters[cluster].index.store_of(namespace, fetch);
        if let Some(provider) = spec.and_then(|spec| spec.kubernetes.as_ref()) {
            let has_address = |server: &str| {
                self.clusters.iter().position(|view| !server.is_empty() && view.address == server.trim_end_matches('/'))
            };
            if let Some(cluster) = provider.server.as_deref().map_or(Some(cluster), has_address) {
                return Source::secret(cluster, &Id::new(Kind::Secret, &provider.namespace, key), part);
            }
        }
        let store = Some(StoreInUse { id, spec: spec.cloned() });
        Source { cluster, namespace: namespace.clone(), store, name: key.into(), part: part.into() }
    }

    pub fn named(&self, name: &Arc<str>) -> Rc<Named> {
        if let Some(named) = self.by_name.borrow().get(name) {
            return named.clone();
        }
        let (mut named, mut secrets) = (Named::default(), BTreeSet::new());
        for (cluster, view) in self.clusters.iter().enumerate() {
            for object in view.index.naming(name) {
                match object {
                    Object::ExternalSecret(writer) => {
                        named
                            .pushes
                            .extend(self.pushes(cluster, writer).into_iter().filter(|push| push.to.name == *name));
                        secrets.extend(writer.target_id().map(|id| (cluster, id)));
                    }
                    copy => drop(secrets.insert((cluster, copy.id().clone()))),
                }
            }
        }
        for key in secrets.iter().flat_map(|(cluster, id)| self.keys(*cluster, id, &KeysRead::All)) {
            let origins =
                key.origins.iter().filter(|origin| origin.source.as_ref().is_some_and(|from| from.name == *name));
            named.takers.extend(origins.map(|origin| (key.clone(), origin.clone())));
        }
        named.takers.sort_by_key(|(key, _)| Reverse(key.changed_by()));
        let named = Rc::new(named);
        self.by_name.borrow_mut().insert(name.clone(), named.clone());
        named
    }

    /// What a PushSecret writes. A key that is only pushed back to where it came from changes nothing, and is left out.
    pub fn pushes(&self, cluster: usize, pusher: &Arc<ExternalSecret>) -> Vec<Push> {
        let namespace = &pusher.id.namespace;
        let secrets = match &pusher.pushes {
            None => return Vec::new(),
            Some(Pushes::Secret(name)) => vec![Id::new(Kind::Secret, namespace, name)],
            Some(Pushes::ByLabels) => {
                self.clusters[cluster].index.namespace(namespace).secrets().map(|secret| secret.id.clone()).collect()
            }
        };
        let mut pushes = Vec::new();
        for fetch in &pusher.fetches {
            let to =
                self.source(cluster, namespace, fetch, fetch.remote_key().unwrap_or_default(), &fetch.properties[0]);
            let is_from_there =
                |origin: &Origin| origin.source.as_ref().is_some_and(|from| from.compare(&to) == Sameness::Same);
            for id in &secrets {
                let keys = self.keys_in(&Source::secret(cluster, id, &fetch.into[0])).into_iter();
                let keys = keys.filter(|key| !key.origins.iter().any(is_from_there));
                pushes.extend(keys.map(|key| Push { pusher: pusher.clone(), key, to: to.clone() }));
            }
        }
        pushes
    }

    pub fn pushes_of(&self, key: &Key) -> Vec<Push> {
        let pushers = self.clusters[key.cluster].index.namespace(&key.secret.namespace).push_secrets();
        let mut pushes = Vec::from_iter(pushers.flat_map(|pusher| self.pushes(key.cluster, pusher)));
        pushes.retain(|push| push.key.as_source().compare(&key.as_source()) == Sameness::Same);
        pushes
    }

    /// The pushes that write a source, or may.
    pub fn pushes_to(&self, source: &Source) -> Vec<(Push, Sameness)> {
        let named = self.named(&source.name);
        let compared = named.pushes.iter().map(|push| (push.clone(), push.to.compare(source).min(push.sameness())));
        compared.filter(|(_, sameness)| *sameness > Sameness::Different).collect()
    }

    /// The keys that a source is, or may be. There are none for a remote key, or a Secret that is not in sight.
    pub fn keys_in(&self, source: &Source) -> Vec<Arc<Key>> {
        let id = source.as_secret().filter(|id| self.clusters[source.cluster].index.get(id).is_some());
        let wanted = if source.part.is_empty() { KeysRead::All } else { KeysRead::named([&*source.part]) };
        id.map(|id| self.keys(source.cluster, &id, &wanted)).unwrap_or_default()
    }

    /// The key itself, and every source that its value has come through by these origins.
    pub fn ancestors(&self, key: &Key, origins: &[Origin]) -> Vec<Ancestor> {
        let own = Ancestor { source: key.as_source(), is_verified: true, is_pinned: false };
        let (mut found, mut visited) = (vec![own.clone()], BTreeSet::new());
        let mut pending = vec![(own, origins.to_vec(), key.changed_by())];
        while let Some((below, origins, changed_at)) = pending.pop() {
            for origin in &origins {
                let Some(source) = origin.source.clone() else { continue };
                let pushes = self.pushes_to(&source).into_iter().filter(|(_, sameness)| *sameness == Sameness::Same);
                let mut above = Vec::from_iter(pushes.map(|(push, _)| push.key));
                if source.store.is_none() {
                    above.extend(self.keys_in(&source));
                }
                let is_verified = below.is_verified && origin.is_verified(changed_at);
                let ancestor = Ancestor { source, is_verified, is_pinned: below.is_pinned || origin.is_pinned() };
                for key in
                    above.iter().filter(|key| visited.insert((key.cluster, key.secret.clone(), key.name.clone())))
                {
                    found.push(Ancestor { source: key.as_source(), ..ancestor.clone() });
                    pending.push((ancestor.clone(), key.origins.clone(), key.changed_by()));
                }
                found.push(ancestor);
            }
        }
        found
    }

    /// Every key that takes its value from one of these sources, or may, and on from those that do. Each source comes
    /// with the Secret that led to it.
    pub fn downstream(&self, sources: impl IntoIterator<Item = (Source, Id)>) -> Vec<Reached> {
        let mut pending =
            std::collections::VecDeque::from_iter(sources.into_iter().map(|(source, from)| (source, from, false)));
        let (mut reached, mut best) = (Vec::new(), BTreeMap::new());
        while let Some((source, from, is_pushed)) = pending.pop_front() {
            let secret = source.as_secret().filter(|_| source.store.is_none());
            for (key, origin) in &self.named(&source.name).takers {
                let sameness = origin.source.as_ref().map_or(Sameness::Different, |theirs| theirs.compare(&source));
                if sameness == Sameness::Different {
                    continue;
                }
                let known =
                    best.entry((key.cluster, key.secret.clone(), key.name.clone())).or_insert(Sameness::Different);
                if sameness <= *known {
                    continue;
                }
                *known = sameness;
                let (from, is_copy) = (secret.clone().unwrap_or(from.clone()), is_pushed || secret.is_some());
                reached.push(Reached { key: key.clone(), origin: origin.clone(), from, is_copy, sameness });
                if sameness == Sameness::Same {
                    pending.push_back((key.as_source(), key.secret.clone(), false));
                }
            }
            for key in secret.iter().flat_map(|_| self.keys_in(&source)) {
                let pushes = self.pushes_of(&key).into_iter().filter(|push| push.sameness() == Sameness::Same);
                // A PushSecret of the `kubernetes` provider may write a Secret that is pushed back.
                let pushes = pushes.filter(|push| !is_pushed || push.to.store.is_some());
                pending.extend(pushes.map(|push| (push.to, key.secret.clone(), true)));
            }
        }
        reached
    }
}

impl Push {
    /// Whether the remote key gets the key's value. With `IfNotExists` it may have kept an earlier one.
    pub fn sameness(&self) -> Sameness {
        let is_sure = self.pusher.pushes != Some(Pushes::ByLabels) && !self.pusher.immutable;
        if is_sure { Sameness::Same } else { Sameness::Unknown }
    }
}
