//! From what a user asks about to every Secret and key that holds the same credential.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;

use super::SecretIn;
use super::feeds::Form;
use super::graph::{Graph, Push, Reached};
use super::key::{Key, Origin};
use super::search::Search;
use super::secrets::{self, MatchedSecrets, SecretQuery};
use super::source::{Sameness, Source};
use super::status::Status;
use super::values::Value;
use crate::model::resource::external_secret::ExternalSecret;
use crate::model::resource::history::History;
use crate::model::resource::id::Id;
use crate::model::resource::namespaces::Namespaces;
use crate::model::resource::pod_spec::KeysRead;
use crate::model::resource::secret::SecretWithWriters;
use crate::model::staleness::stamp::Change;

/// The keys of Secrets in which some look has found the old value. Their pods still count once it is gone from them.
pub type Remembered = BTreeMap<SecretIn, Vec<Box<str>>>;

#[derive(Clone, Copy)]
pub struct Following<'a> {
    /// `None` to follow only what has the old value.
    pub query: Option<&'a SecretQuery>,
    /// Where the query's Secrets are, in each cluster. Without an entry they may be anywhere.
    pub asked_in: &'a [Namespaces],
    pub had_old_value: &'a Remembered,
    pub has_old_value_to_search: bool,
    pub since: Option<Timestamp>,
}

pub struct Credential<'a> {
    pub status: &'a Status<'a>,
    pub following: Following<'a>,
    pub members: BTreeMap<SecretIn, Member>,
}

/// A Secret that holds the credential, or should. It may not exist.
pub struct Member {
    pub cluster: usize,
    pub id: Id,
    pub secret: SecretWithWriters,
    pub relation: Relation,
    /// The keys that hold the credential, each with only the origins by which it does.
    pub keys: Vec<Arc<Key>>,
    /// Every key counts, even one that is gone.
    pub is_whole: bool,
    /// The ExternalSecrets that write those keys.
    pub writers: Vec<Arc<ExternalSecret>>,
}

/// Why a Secret is a member.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "reason", content = "secret", rename_all = "kebab-case")]
pub enum Relation {
    Asked,
    /// It has the old value, or had it at an earlier look.
    HasOldValue,
    /// It fetches the same remote value as this Secret.
    SameRemoteKey(Id),
    /// Likewise, from a store that may be the same, and it has not synced since this Secret changed.
    MaybeSameRemoteKey(Id),
    CopyOf(Id),
    SourceOf(Id),
    /// The ExternalSecret that wrote it now writes this Secret.
    ReplacedBy(Id),
    /// It has the value of a key of this Secret.
    SameValue(Id),
}

impl<'a> Following<'a> {
    /// With no old value.
    pub fn only(query: &'a SecretQuery) -> Self {
        static NOTHING: Remembered = Remembered::new();
        Self { query: Some(query), asked_in: &[], had_old_value: &NOTHING, has_old_value_to_search: false, since: None }
    }

    pub fn matching(&self, graph: &Graph, cluster: usize) -> MatchedSecrets {
        let all = self.query.map(|query| secrets::matching(graph.clusters[cluster].index, query));
        all.unwrap_or_default().within(self.asked_in.get(cluster).unwrap_or(&Namespaces::All))
    }
}

impl<'a> Credential<'a> {
    pub fn follow(status: &'a Status<'a>, following: Following<'a>) -> Self {
        let (graph, mut credential) = (&status.graph, Self { status, following, members: BTreeMap::new() });
        if let Some(query) = following.query {
            (0..graph.clusters.len()).for_each(|cluster| credential.add_asked(cluster, query));
        }
        for ((cluster, id), names) in following.had_old_value {
            let keys = graph.keys(*cluster, id, &KeysRead::named(names.iter().map(|name| &**name)));
            keys.into_iter().for_each(|key| credential.add(key, Relation::HasOldValue));
        }
        let maybe_same = credential.add_related(true);
        credential.add_former_targets();
        credential.add_same_values();
        credential.add_related(false);
        for (key, from) in maybe_same {
            let is_member = |other: &Key| credential.members.contains_key(&(other.cluster, other.secret.clone()));
            // With `--store`, the user has said which of the stores is meant.
            let is_ruled_out = following
                .query
                .zip(key.origins[0].fetch())
                .is_some_and(|(query, fetch)| query.remote_key() == fetch.remote_key() && !query.takes(Some(fetch)));
            if !is_ruled_out
                && !credential.lacks_old_value(&key)
                && graph.lags(&key, &key.origins).iter().any(|lag| is_member(&lag.ahead))
            {
                credential.add(key, Relation::MaybeSameRemoteKey(from));
            }
        }
        credential
    }

    pub fn graph(&self) -> &'a Graph<'a> {
        &self.status.graph
    }

    pub fn keys(&self) -> impl Iterator<Item = (&Member, &Arc<Key>)> {
        self.members.values().flat_map(|member| member.keys.iter().map(move |key| (member, key)))
    }

    pub fn has_old_value(&self, key: &Key) -> bool {
        self.graph().value(key).is_some_and(|value| value.has_old)
    }

    /// Whether a search for the old value would have found it there, and has not.
    pub fn lacks_old_value(&self, key: &Key) -> bool {
        let shows_its_value = key.origins.iter().all(|origin| origin.form != Form::Hidden);
        self.following.has_old_value_to_search && shows_its_value && !self.has_old_value(key)
    }

    pub fn last_change(&self, member: &Member) -> Option<Change> {
        self.graph().history(member.cluster, &member.id)?.last_change_of(&member.followed_keys())
    }

    /// When a key was seen to get a new value of the credential. A time that only bounds a change proves none.
    pub fn rotated_at(&self, member: &Member, key: &Key) -> Option<Timestamp> {
        let History { keys, other_keys, .. } = self.graph().history(key.cluster, &key.secret)?;
        let is_ambiguous = |origin: &Origin| origin.changes_at_each_sync || (origin.is_a_guess && !member.is_whole);
        match (keys.get(&key.name), other_keys) {
            _ if key.origins.iter().any(is_ambiguous) => None,
            (Some(&time), _) => Some(time),
            // A stamp of format 1 does not say which key changed.
            (None, Change::At(time)) if keys.is_empty() && member.is_whole => Some(time),
            (None, _) => None,
        }
    }

    /// The values that the credential has now, each with its key. One counts only if its key is known to have changed
    /// or is the only one, because a user name beside a password would lead to every Secret that has that name.
    pub fn new_values(&self) -> Vec<(&Arc<Key>, Value<'a>)> {
        let mut new = Vec::<(&Arc<Key>, Value)>::new();
        for (member, key) in self.keys() {
            let Some(value) = self.graph().value(key).filter(|value| !value.has_old) else { continue };
            // A short value, such as a port, that changed long ago would only lead to Secrets that have it by chance.
            let last_change = || self.last_change(member).map(Change::time).filter(|_| !value.is_distinctive());
            let rotated_at = self.rotated_at(member, key);
            let has_rotated = rotated_at.is_some() && rotated_at >= self.following.since.or_else(last_change);
            let had_old =
                self.following.had_old_value.get(&member.place()).is_some_and(|keys| keys.contains(&key.name));
            let is_the_only_one =
                member.keys.len() == 1 && (self.following.has_old_value_to_search || value.is_distinctive());
            let is_inferred = matches!(
                member.relation,
                Relation::ReplacedBy(_) | Relation::SameValue(_) | Relation::MaybeSameRemoteKey(_)
            );
            if (has_rotated || had_old || is_the_only_one)
                && !is_inferred
                && new.iter().all(|(_, other)| *other != value)
            {
                new.push((key, value));
            }
        }
        new
    }

    fn member(&mut self, cluster: usize, id: &Id, relation: Relation) -> &mut Member {
        let secret = self.graph().secret(cluster, id);
        let new = Member {
            cluster,
            id: id.clone(),
            secret,
            relation,
            keys: Vec::new(),
            is_whole: false,
            writers: Vec::new(),
        };
        self.members.entry((cluster, id.clone())).or_insert(new)
    }

    fn add(&mut self, key: Arc<Key>, relation: Relation) {
        let member = self.member(key.cluster, &key.secret, relation.clone());
        if matches!((&member.relation, &relation), (Relation::SameValue(_), Relation::CopyOf(_))) {
            member.relation = relation;
        }
        if let Err(place) = member.keys.binary_search_by(|known| known.name.cmp(&key.name)) {
            key.writers().for_each(|writer| member.add_writer(writer));
            member.keys.insert(place, key);
        }
    }

    fn add_asked(&mut self, cluster: usize, query: &SecretQuery) {
        let graph = self.graph();
        for id in self.following.matching(graph, cluster).secrets {
            let (writers, all) = (graph.secret(cluster, &id).writers, graph.keys(cluster, &id, &KeysRead::All));
            let asked = Vec::from_iter(writers.iter().filter(|writer| query.takes_writer(writer)));
            let is_asked = |origin: &Origin| {
                origin.writer.as_ref().is_some_and(|writer| query.takes_writer(writer)) && query.takes(origin.fetch())
            };
            let narrowed = |key: &Arc<Key>| {
                let mut origins = Vec::from_iter(key.origins.iter().filter(|origin| is_asked(origin)).cloned());
                // A search may have turned the remote key up.
                for origin in origins.iter_mut().filter(|origin| origin.source.is_none()) {
                    if let (SecretQuery::RemoteKey { key, .. }, Some(fetch)) = (query, origin.fetch()) {
                        origin.source = Some(graph.source(cluster, &id.namespace, fetch, key, ""));
                    }
                }
                (!origins.is_empty()).then(|| Arc::new(Key { origins, ..Key::clone(key) }))
            };
            let is_by_name = !matches!(query, SecretQuery::RemoteKey { .. }) && asked.len() == writers.len();
            let mut keys = Vec::from_iter(all.iter().filter(|_| !is_by_name).filter_map(narrowed));
            let pushers = graph.clusters[cluster].index.namespace(&id.namespace).push_secrets();
            let pushes =
                pushers.filter(|pusher| query.takes_writer(pusher)).flat_map(|pusher| graph.pushes(cluster, pusher));
            let is_meant =
                |push: &Push| push.key.secret == id && query.remote_key().is_none_or(|key| *push.to.name == *key);
            keys.extend(pushes.filter(is_meant).map(|push| push.key));
            // Where no key can be traced to what was asked about, any may hold it.
            let member = self.member(cluster, &id, Relation::Asked);
            member.is_whole = keys.is_empty();
            asked.into_iter().for_each(|writer| member.add_writer(writer));
            (if keys.is_empty() { all } else { keys }).into_iter().for_each(|key| self.add(key, Relation::Asked));
        }
    }

    /// Adds the members' copies, and if asked their sources and all that shares those. Gives the keys that may share one.
    fn add_related(&mut self, with_sources: bool) -> Vec<(Arc<Key>, Id)> {
        let (graph, mut sources) = (self.graph(), Vec::new());
        for (member, key) in self.keys() {
            let is_followed =
                |origin: &&Origin| with_sources && (member.relation == Relation::Asked || !origin.is_a_guess);
            let origins = Vec::from_iter(key.origins.iter().filter(is_followed).cloned());
            sources.extend(graph.ancestors(key, &origins).into_iter().map(|above| (above.source, member.id.clone())));
        }
        for (source, below) in sources.iter().filter(|(source, _)| source.store.is_none()) {
            graph.keys_in(source).into_iter().for_each(|key| self.add(key, Relation::SourceOf(below.clone())));
        }
        let mut maybe_same = Vec::new();
        for Reached { key, origin, from, is_copy, sameness } in graph.downstream(sources) {
            let key = Arc::new(Key { origins: vec![origin], ..Key::clone(&key) });
            match sameness {
                _ if is_copy
                    && (sameness == Sameness::Same
                        || key.origins[0].source.as_ref().and_then(Source::as_secret).is_some()) =>
                {
                    self.add(key, Relation::CopyOf(from))
                }
                Sameness::Same => self.add(key, Relation::SameRemoteKey(from)),
                _ => maybe_same.push((key, from)),
            }
        }
        maybe_same
    }

    /// A Secret that an ExternalSecret wrote before its `target.name` changed, while something still uses it.
    fn add_former_targets(&mut self) {
        let (graph, mut former) = (self.graph(), Vec::new());
        for member in self.members.values() {
            let namespace = graph.clusters[member.cluster].index.namespace(&member.id.namespace);
            for secret in namespace.secrets() {
                let name = &secret.id.name;
                if member.writers.iter().any(|writer| secret.was_written_by(&writer.id.name))
                    && namespace.secret(name).writers.is_empty()
                    && !namespace.users(name).is_empty()
                {
                    let keys = graph.keys(member.cluster, &secret.id, &KeysRead::All).into_iter();
                    let followed = keys.filter(|key| member.followed_keys().includes(&key.name));
                    former.extend(followed.map(|key| (key, member.id.clone())));
                }
            }
        }
        former.into_iter().for_each(|(key, successor)| self.add(key, Relation::ReplacedBy(successor)));
    }

    fn add_same_values(&mut self) {
        let (graph, new_values) = (self.graph(), self.new_values());
        let mut any = Search::default();
        new_values.iter().for_each(|(_, value)| any.add(0, value.bytes()));
        let mut found = Vec::new();
        for (cluster, view) in graph.clusters.iter().enumerate().filter(|_| !any.is_empty()) {
            for (id, values) in &view.values.secrets {
                for (name, value) in values.iter().filter(|(_, value)| any.finds(value.bytes())) {
                    let last_change = graph.history(cluster, id).map(|history| history.latest().time());
                    // Others have a short value by chance, so only a neighbour that changed with it counts.
                    let is_source = |(key, new): &&(&Arc<Key>, Value)| {
                        let is_near =
                            key.secret.namespace == id.namespace && last_change >= key.change.map(Change::time);
                        value.contains(*new) && (new.is_distinctive() || is_near)
                    };
                    if let Some((source, _)) = new_values.iter().find(is_source) {
                        let keys = graph.keys(cluster, id, &KeysRead::named([name]));
                        found.extend(keys.into_iter().map(|key| (key, source.secret.clone())));
                    }
                }
            }
        }
        found.into_iter().for_each(|(key, source)| self.add(key, Relation::SameValue(source)));
    }
}

impl Member {
    pub fn place(&self) -> SecretIn {
        (self.cluster, self.id.clone())
    }

    pub fn followed_keys(&self) -> KeysRead {
        let names = || self.keys.iter().map(|key| &*key.name);
        if self.is_whole || names().any(str::is_empty) { KeysRead::All } else { KeysRead::named(names()) }
    }

    /// The Secret in sight that it is a copy of.
    pub fn copy_of(&self, graph: &Graph) -> Option<Id> {
        let sources = self.keys.iter().flat_map(|key| &key.origins).filter_map(|origin| origin.source.as_ref());
        sources.flat_map(|source| graph.keys_in(source)).next().map(|key| key.secret.clone())
    }

    fn add_writer(&mut self, writer: &Arc<ExternalSecret>) {
        if self.writers.iter().all(|other| other.id != writer.id) {
            self.writers.push(writer.clone());
        }
    }
}
