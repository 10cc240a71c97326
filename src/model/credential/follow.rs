//! From what a user asks about to every Secret and key that holds the same credential.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::feeds::Form;
use super::origin::Origin;
use super::search::Search;
use super::secrets::{self, SecretQuery};
use super::values::Value;
use super::{ClusterView, Credential, DeclaredCopy, HeldKey, Member, Relation, SecretIn, known_keys};
use crate::model::resource::external_secret::ExternalSecret;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::object::Object;
use crate::model::resource::pod_spec::KeysRead;
use crate::model::resource::remote_key::Remote;
use crate::model::resource::secret::Secret;
use crate::model::staleness::history::History;
use crate::model::staleness::stamp::{self, Change};

/// The keys, of Secrets and of ConfigMaps, in which some look has found the old value. Their pods still count once
/// the value is gone from them. A key that has been removed has the time of the first look without it, since no time in
/// the object moves for that.
pub type Remembered = BTreeMap<SecretIn, BTreeMap<Box<str>, Option<Timestamp>>>;

#[derive(Clone, Copy)]
pub struct Following<'a> {
    /// `None` to follow only what has the old value.
    pub query: Option<&'a SecretQuery>,
    pub had_old_value: &'a Remembered,
    pub has_old_value_to_search: bool,
    /// What the caller saw of some Secrets' changes for itself.
    pub seen: &'a BTreeMap<Id, History>,
    pub since: Option<Timestamp>,
    pub now: Timestamp,
}

/// Adds what has the old value now.
pub fn remember(remembered: &mut Remembered, clusters: &[ClusterView], now: Timestamp) {
    for (cluster, view) in clusters.iter().enumerate() {
        let config_maps = view.values.config_maps.iter().map(|(id, config_map)| (id, &config_map.values));
        for (id, values) in view.values.secrets.iter().chain(config_maps) {
            for (key, _) in values.iter().filter(|(_, value)| value.has_old) {
                remembered.entry((cluster, id.clone())).or_default().insert(key.into(), None);
            }
            for (key, removed_by) in remembered.get_mut(&(cluster, id.clone())).into_iter().flatten() {
                *removed_by = removed_by.or(values.get(key).is_none().then(|| stamp::whole_second(now)));
            }
        }
    }
}

struct Follower<'a, 'f> {
    credential: Credential<'a>,
    following: Following<'f>,
}

impl<'a> Credential<'a> {
    pub fn follow(clusters: &'a [ClusterView<'a>], following: Following) -> Self {
        let mut follower = Follower { credential: Self { clusters, members: BTreeMap::new() }, following };
        if let Some(query) = following.query {
            (0..clusters.len()).for_each(|cluster| follower.add_asked(cluster, query));
        }
        for (place, keys) in following.had_old_value.iter().filter(|((_, id), _)| id.kind == Kind::Secret) {
            follower.add(place, Relation::HasOldValue, |key, _| keys.contains_key(key));
        }
        follower.add_siblings();
        follower.add_former_targets();
        follower.add_same_values();
        // A copy may have copies of its own.
        while follower.add_declared_copies() {}
        follower.credential
    }

    /// The keys that hold what was asked about, in one cluster whose values have not been read.
    pub fn keys_by_secret(view: ClusterView, query: &SecretQuery, now: Timestamp) -> BTreeMap<Id, KeysRead> {
        let (had_old_value, seen) = &Default::default();
        let following =
            Following { query: Some(query), had_old_value, has_old_value_to_search: false, seen, since: None, now };
        let members = Credential::follow(&[view], following).members;
        members.into_values().map(|member| (member.id.clone(), member.followed_keys())).collect()
    }

    /// The values that the credential has now, in the keys that rotated. Where nothing tells which did, any may have.
    pub fn new_values(&self, following: &Following) -> Vec<HeldKey<'_>> {
        let is_candidate = |key: &HeldKey| {
            key.value.is_some_and(|value| !value.has_old)
                && !matches!(key.member.relation, Relation::ReplacedBy(_) | Relation::SameValue(_))
        };
        let candidates: Vec<_> = self.keys().filter(is_candidate).collect();
        let has_rotated = |key: &HeldKey| {
            // A short value, such as a port, that changed long ago would only lead to Secrets that have it by chance.
            let since = following.since.or_else(|| {
                key.member.last_change().map(Change::time).filter(|_| !key.value.is_some_and(Value::is_distinctive))
            });
            key.rotated_at().is_some() && key.rotated_at() >= since
        };
        let any_has_rotated = candidates.iter().any(has_rotated);
        let mut new = Vec::<HeldKey>::new();
        for key in candidates {
            let is_the_only_one = following.has_old_value_to_search && key.member.keys.len() == 1;
            let may_have_rotated =
                is_the_only_one || (!any_has_rotated && key.value.is_some_and(|value| value.is_distinctive()));
            if (has_rotated(&key) || may_have_rotated) && new.iter().all(|other| other.value != key.value) {
                new.push(key);
            }
        }
        new
    }
}

impl<'a> Follower<'a, '_> {
    /// Makes a Secret a member, for the keys that `takes` accepts with their origins. Says whether any key is new.
    fn add(&mut self, place: &SecretIn, relation: Relation, takes: impl Fn(&str, &mut Vec<Origin>) -> bool) -> bool {
        let (cluster, id) = place;
        let ClusterView { index, values, .. } = self.credential.clusters[*cluster];
        let secret = index.namespace(&id.namespace).secret(&id.name);
        let mut history = self.history(id, secret.stored.as_deref());
        let had_old_value = self.following.had_old_value.get(place).into_iter().flatten();
        for (key, removed_by) in had_old_value.clone() {
            if let (Some(history), Some(time)) = (&mut history, removed_by)
                && !history.keys.contains_key(key)
            {
                history.record([key.clone()], *time);
            }
        }
        let mut names = known_keys(&secret, history.as_ref(), values.of(id));
        names.extend(had_old_value.map(|(key, _)| key.clone()));
        let mut keys = Vec::new();
        for name in names {
            let mut origins = Origin::of_key(index, &secret, &name);
            if takes(&name, &mut origins) {
                keys.push((name, origins));
            }
        }
        if keys.is_empty() && relation != Relation::Asked {
            return false;
        }
        let new = || Member {
            cluster: *cluster,
            id: id.clone(),
            secret,
            history,
            relation,
            keys: BTreeMap::new(),
            is_whole: false,
            writers: Vec::new(),
            copy: None,
        };
        let member = self.credential.members.entry(place.clone()).or_insert_with(new);
        let before = member.keys.len();
        for (name, origins) in keys {
            origins.iter().for_each(|origin| add_writer(member, &origin.writer));
            member.keys.entry(name).or_insert(origins);
        }
        member.keys.len() > before
    }

    /// What the caller saw goes first, unless the Secret has changed again since.
    fn history(&self, id: &Id, stored: Option<&Secret>) -> Option<History> {
        let own = History::of(stored?, self.following.now);
        let is_current = |seen: &&History| own.as_ref().is_none_or(|own| own.latest().time() <= seen.latest().time());
        self.following.seen.get(id).filter(is_current).cloned().or(own)
    }

    fn add_asked(&mut self, cluster: usize, query: &SecretQuery) {
        let index = self.credential.clusters[cluster].index;
        for id in secrets::matching(index, query).secrets {
            let writers = index.namespace(&id.namespace).secret(&id.name).writers;
            let asked: Vec<_> = writers.iter().filter(|writer| query.takes_writer(writer)).collect();
            let place = (cluster, id);
            let is_by_name = !matches!(query, SecretQuery::RemoteKey { .. }) && asked.len() == writers.len();
            let has_keys = !is_by_name
                && self.add(&place, Relation::Asked, |_, origins| {
                    origins.retain(|origin| query.takes_writer(&origin.writer) && query.takes(origin.fetch()));
                    !origins.is_empty()
                });
            // Where no key can be traced to what was asked about, any may hold it.
            if !has_keys {
                self.add(&place, Relation::Asked, |_, _| true);
            }
            if let Some(member) = self.credential.members.get_mut(&place) {
                member.is_whole = !has_keys;
                asked.into_iter().for_each(|writer| add_writer(member, writer));
            }
        }
    }

    fn writers(&self) -> Vec<(SecretIn, &'a ExternalSecret)> {
        let mut writers = Vec::new();
        for (cluster, view) in self.credential.clusters.iter().enumerate() {
            for object in view.index.objects() {
                if let Object::ExternalSecret(writer) = object
                    && let Some(target) = &writer.target
                {
                    writers.push(((cluster, Id::new(Kind::Secret, &writer.id.namespace, target)), &**writer));
                }
            }
        }
        writers
    }

    fn add_siblings(&mut self) {
        let mut by_remote_key = BTreeMap::<String, Vec<(Id, Origin)>>::new();
        for key in self.credential.keys() {
            for origin in
                key.origins.iter().filter(|origin| key.member.relation == Relation::Asked || !origin.is_a_guess)
            {
                let Some(remote_key) = origin.remote_key() else { continue };
                let known = by_remote_key.entry(remote_key.to_owned()).or_default();
                if known
                    .iter()
                    .all(|(_, other)| (&other.provider, &other.property) != (&origin.provider, &origin.property))
                {
                    known.push((key.member.id.clone(), origin.clone()));
                }
            }
        }
        for (place, writer) in self.writers() {
            for fetch in &writer.fetches {
                let Remote::RemoteKey(remote_key) = &fetch.remote else { continue };
                for (id, ours) in by_remote_key.get(&**remote_key).into_iter().flatten() {
                    self.add(&place, Relation::SameRemoteKey(id.clone()), |_, origins| {
                        origins.retain(|origin| origin.is_same_credential(ours));
                        !origins.is_empty()
                    });
                }
            }
        }
    }

    /// A Secret that an ExternalSecret wrote before its `target.name` changed, while something still uses it.
    fn add_former_targets(&mut self) {
        let mut former = Vec::new();
        for member in self.credential.members.values() {
            let namespace = self.credential.clusters[member.cluster].index.namespace(&member.id.namespace);
            for secret in namespace.secrets() {
                let name = &secret.id.name;
                if member.writers.iter().any(|writer| secret.was_written_by(&writer.id.name))
                    && namespace.secret(name).writers.is_empty()
                    && !namespace.users(name).is_empty()
                {
                    former.push(((member.cluster, secret.id.clone()), member.id.clone(), member.followed_keys()));
                }
            }
        }
        for (place, successor, keys) in former {
            self.add(&place, Relation::ReplacedBy(successor), |key, _| keys.includes(key));
        }
    }

    fn add_same_values(&mut self) {
        let new_values = self.credential.new_values(&self.following);
        let mut any = Search::default();
        new_values.iter().filter_map(|key| key.value).for_each(|value| value.add_to(&mut any));
        let mut found = Vec::new();
        for (cluster, view) in self.credential.clusters.iter().enumerate().filter(|_| !any.is_empty()) {
            for (id, values) in &view.values.secrets {
                for (name, value) in values.iter().filter(|(_, value)| value.is_found_by(&any)) {
                    // Others have a short value by chance, so only a neighbour that changed with it counts.
                    let is_near = |key: &HeldKey| {
                        let stored = view.index.namespace(&id.namespace).secret(&id.name).stored;
                        let changed = stored.and_then(|stored| stamp::last_change(&stored, self.following.now));
                        key.member.id.namespace == id.namespace && changed.map(Change::time) >= key.changed_by()
                    };
                    let is_source = |key: &&HeldKey| {
                        key.value.is_some_and(|new| value.contains(new) && (new.is_distinctive() || is_near(key)))
                    };
                    let source = new_values.iter().find(is_source);
                    found.extend(source.map(|source| ((cluster, id.clone()), name, source.member.id.clone())));
                }
            }
        }
        for (place, name, source) in found {
            self.add(&place, Relation::SameValue(source), |key, _| key == name);
        }
    }

    /// Says whether it found a key that was not followed yet.
    fn add_declared_copies(&mut self) -> bool {
        let mut has_grown = false;
        for (place, copy) in self.mirrors().into_iter().chain(self.copies_by_eso()) {
            has_grown |=
                self.add(&place, Relation::CopyOf(copy.source.1.clone()), |key, _| copy.keys.contains_key(key));
            if let Some(member) = self.credential.members.get_mut(&place) {
                if matches!(member.relation, Relation::SameValue(_)) {
                    member.relation = Relation::CopyOf(copy.source.1.clone());
                }
                member.copy = Some(copy);
            }
        }
        has_grown
    }

    /// Reflector's and Flagger's. A member may itself be one, and lag behind a Secret that is no member.
    fn mirrors(&self) -> Vec<(SecretIn, DeclaredCopy)> {
        let mut copies = Vec::new();
        for (cluster, view) in self.credential.clusters.iter().enumerate() {
            for (copy, source) in view.index.copies().filter(|(_, source)| view.index.get(source).is_some()) {
                let (place, source) = ((cluster, copy.clone()), (cluster, source.clone()));
                let members = &self.credential.members;
                let Some(followed) = members.get(&source).or(members.get(&place)).map(Member::followed_keys) else {
                    continue;
                };
                let names = [&place.1, &source.1]
                    .into_iter()
                    .filter_map(|id| view.values.of(id))
                    .flat_map(|values| values.iter());
                let keys = names
                    .filter(|(key, _)| followed.includes(key))
                    .map(|(key, _)| (key.into(), Some(key.into())))
                    .collect();
                copies.push((place, DeclaredCopy { source, keys, is_exact: true }));
            }
        }
        copies
    }

    /// By the `kubernetes` provider, or by `templateFrom.secret`.
    fn copies_by_eso(&self) -> Vec<(SecretIn, DeclaredCopy)> {
        let mut copies = Vec::new();
        for (place, writer) in self.writers() {
            let (cluster, id) = &place;
            let ClusterView { index, values, .. } = self.credential.clusters[*cluster];
            let names = || values.of(id).into_iter().flat_map(|values| values.iter()).map(|(key, _)| key);

            for name in writer.data_template.iter().flat_map(|template| &template.secrets) {
                let source = (*cluster, Id::new(Kind::Secret, &id.namespace, name));
                if self.credential.members.contains_key(&source) {
                    let keys = names().map(|key| (key.into(), None)).collect();
                    copies.push((place.clone(), DeclaredCopy { source, keys, is_exact: false }));
                }
            }
            for fetch in &writer.fetches {
                let (Remote::RemoteKey(name), (_, Some(store))) = (&fetch.remote, index.store_of(&id.namespace, fetch))
                else {
                    continue;
                };
                let Some(provider) = &store.kubernetes else { continue };
                // An address that we do not know may still be this cluster's.
                let known = match provider.server.as_deref() {
                    Some(server) => {
                        self.credential.clusters.iter().position(|view| view.address == server.trim_end_matches('/'))
                    }
                    None => Some(*cluster),
                };
                let source = (known.unwrap_or(*cluster), Id::new(Kind::Secret, &provider.namespace, name));
                let Some(followed) =
                    self.credential.members.get(&source).filter(|_| source != place).map(Member::followed_keys)
                else {
                    continue;
                };

                let mut copy = DeclaredCopy { source, keys: BTreeMap::new(), is_exact: known.is_some() };
                let secret = index.namespace(&id.namespace).secret(&id.name);
                for key in names() {
                    for origin in
                        Origin::of_key(index, &secret, key).iter().filter(|origin| origin.fetch() == Some(fetch))
                    {
                        let property = Some(&origin.property).filter(|property| !property.is_empty());
                        if property.is_none_or(|property| followed.includes(property)) {
                            copy.keys.insert(key.into(), property.cloned());
                            copy.is_exact &= origin.form == Form::Plain && !origin.is_a_guess;
                        }
                    }
                }
                copies.push((place.clone(), copy));
            }
        }
        copies
    }
}

fn add_writer(member: &mut Member, writer: &Arc<ExternalSecret>) {
    if member.writers.iter().all(|other| other.id != writer.id) {
        member.writers.push(writer.clone());
    }
}
