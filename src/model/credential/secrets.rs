//! From what a user asks about to the Secrets that hold it: by name, by a provider's key, and through copies.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use crate::model::index::Index;
use crate::model::reloader::pattern;
use crate::model::resource::external_secret::ExternalSecret;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::namespaces::Namespaces;
use crate::model::resource::object::Object;
use crate::model::resource::remote_key::{Fetch, Remote};

#[derive(Clone, Debug)]
pub enum SecretQuery {
    Secret(Arc<str>),
    ExternalSecret(Arc<str>),
    RemoteKey { key: String, store: Option<String> },
}

impl SecretQuery {
    /// Whether this is among what was asked about, in an ExternalSecret that was. `None` stands for a generator.
    pub fn takes(&self, fetch: Option<&Fetch>) -> bool {
        let Self::RemoteKey { key, store } = self else { return true };
        fetch.is_some_and(|fetch| {
            let has_key = match &fetch.remote {
                Remote::RemoteKey(remote) => **remote == **key,
                Remote::Find { path, regexp } => may_find(path, regexp, key),
            };
            has_key && store.as_ref().is_none_or(|store| *fetch.store == **store)
        })
    }

    pub fn takes_writer(&self, writer: &ExternalSecret) -> bool {
        match self {
            Self::Secret(name) => writer.target.as_ref() == Some(name),
            Self::ExternalSecret(name) => writer.id.name == *name,
            Self::RemoteKey { .. } => writer.fetches.iter().any(|fetch| self.takes(Some(fetch))),
        }
    }
}

impl fmt::Display for SecretQuery {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Secret(name) => write!(f, "Secret {name}"),
            Self::ExternalSecret(name) => write!(f, "ExternalSecret {name}"),
            Self::RemoteKey { key, store: None } => write!(f, "ExternalSecret that fetches remote key {key}"),
            Self::RemoteKey { key, store: Some(store) } => {
                write!(f, "ExternalSecret that fetches remote key {key} from store {store}")
            }
        }
    }
}

#[derive(Default)]
pub struct MatchedSecrets {
    /// The Secrets that were asked about, whether or not they exist yet.
    pub secrets: BTreeSet<Id>,
    /// The ExternalSecrets that were asked about. Empty when the question names a Secret.
    pub writers: BTreeSet<Id>,
    /// Those among the Secrets that have the remote key only if a `dataFrom.find` turns it up.
    pub searched: BTreeSet<Id>,
    /// The ExternalSecrets that match and write no Secret, so that what they fetch cannot be followed.
    pub without_secret: BTreeSet<Id>,
    /// The ExternalSecrets that fetch what was asked about at a pinned version, each with the first such fetch.
    pub pinned: BTreeMap<Id, Fetch>,
}

/// How a copy differs from its source.
pub struct Lag {
    /// The keys whose values differ. There are none once it has caught up.
    pub keys: Vec<Box<str>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Fetches {
    Yes,
    BySearch,
    No,
}

pub fn matching(index: &Index, question: &SecretQuery) -> MatchedSecrets {
    let mut matched = MatchedSecrets::default();
    let mut certain = BTreeSet::new();
    for object in index.objects() {
        match (object, question) {
            (Object::Secret(secret), SecretQuery::Secret(name)) if secret.id.name == *name => {
                certain.insert(secret.id.clone());
            }
            (Object::ExternalSecret(writer), _) => {
                let fetches = fetches(writer, question);
                match &writer.target {
                    _ if fetches == Fetches::No => continue,
                    None => matched.without_secret.insert(writer.id.clone()),
                    Some(name) if fetches == Fetches::Yes => {
                        certain.insert(Id::new(Kind::Secret, &writer.id.namespace, name))
                    }
                    Some(name) => matched.searched.insert(Id::new(Kind::Secret, &writer.id.namespace, name)),
                };
                if let Some(fetch) = pinned_fetch(writer, question) {
                    matched.pinned.insert(writer.id.clone(), fetch.clone());
                }
                if !matches!(question, SecretQuery::Secret(_)) {
                    matched.writers.insert(writer.id.clone());
                }
            }
            _ => {}
        }
    }
    matched.searched.retain(|id| !certain.contains(id));
    matched.secrets = certain.union(&matched.searched).cloned().collect();
    matched
}

fn fetches(writer: &ExternalSecret, question: &SecretQuery) -> Fetches {
    let (key, store) = match question {
        SecretQuery::Secret(name) if writer.target.as_ref() == Some(name) => return Fetches::Yes,
        SecretQuery::ExternalSecret(name) if writer.id.name == *name => return Fetches::Yes,
        SecretQuery::RemoteKey { key, store } => (key, store),
        _ => return Fetches::No,
    };
    let mut answer = Fetches::No;
    for fetch in writer.fetches.iter().filter(|fetch| store.as_ref().is_none_or(|store| *fetch.store == **store)) {
        match &fetch.remote {
            Remote::RemoteKey(remote) if **remote == **key => return Fetches::Yes,
            Remote::Find { path, regexp } if may_find(path, regexp, key) => answer = Fetches::BySearch,
            _ => {}
        }
    }
    answer
}

fn pinned_fetch<'a>(writer: &'a ExternalSecret, question: &SecretQuery) -> Option<&'a Fetch> {
    let is_asked_about = |fetch: &Fetch| match question {
        SecretQuery::RemoteKey { key, .. } => fetch.remote == Remote::RemoteKey(key.as_str().into()),
        SecretQuery::Secret(_) | SecretQuery::ExternalSecret(_) => true,
    };
    writer.fetches.iter().find(|fetch| fetch.pinned_version.is_some() && is_asked_about(fetch))
}

/// Providers differ in whether the expression sees the path, and tags cannot be known, so this errs towards yes.
fn may_find(path: &str, regexp: &str, key: &str) -> bool {
    let Some(below) = key.trim_start_matches('/').strip_prefix(path.trim_start_matches('/')) else { return false };
    [key, below.trim_start_matches('/')].iter().any(|name| pattern::finds(regexp, name) != Some(false))
}

/// Each copy of these Secrets, and each copy of a copy, with its source.
pub fn copies(index: &Index, secrets: &BTreeSet<Id>) -> BTreeMap<Id, Id> {
    let mut by_source = BTreeMap::<&Id, Vec<&Id>>::new();
    for object in index.objects() {
        if let Object::Secret(secret) = object
            && let Some(source) = &secret.copy_of
        {
            by_source.entry(source).or_default().push(&secret.id);
        }
    }
    let (mut copies, mut sources) = (BTreeMap::new(), Vec::from_iter(secrets));
    // One that was asked about may itself be a copy, and lag.
    for (&source, its_copies) in by_source.iter().filter(|(source, _)| index.get(source).is_some()) {
        copies.extend(
            its_copies.iter().filter(|copy| secrets.contains(copy)).map(|&copy| (copy.clone(), source.clone())),
        );
    }
    while let Some(source) = sources.pop() {
        for &copy in by_source.remove(source).iter().flatten() {
            copies.insert(copy.clone(), source.clone());
            sources.push(copy);
        }
    }
    copies
}

/// What keeps a search in one namespace from finding every holder.
pub fn beyond_namespace(index: &Index, secrets: &BTreeSet<Id>, searched: &Namespaces) -> Vec<String> {
    if searched.is_all() {
        return Vec::new();
    }
    let may_be_mirrored = |id: &&Id| matches!(index.get(id), Some(Object::Secret(secret)) if secret.may_be_mirrored);
    let line = |id| format!("mirrors of {id} in other namespaces, which it allows Reflector to make: add -A");
    secrets.iter().filter(may_be_mirrored).map(line).collect()
}

impl MatchedSecrets {
    pub fn is_empty(&self) -> bool {
        self.secrets.is_empty() && self.without_secret.is_empty()
    }

    pub fn unfollowed(&self) -> impl Iterator<Item = String> {
        self.without_secret.iter().map(|id| format!("{id}: it writes no Secret, so what it fetches cannot be followed"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::fixture::{World, external_secret, secret};

    fn names(ids: impl IntoIterator<Item = Id>) -> String {
        ids.into_iter().map(|id| id.name.to_string()).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_remote_key_is_found_in_every_way_that_it_can_be_fetched() {
        let fetching = |name, spec| {
            external_secret(name, "")
                .with(json!({"spec": {"secretStoreRef": {"name": "vault"}}}))
                .with(json!({"spec": spec}))
        };
        let world = World::new([
            fetching("data", json!({"data": [{"secretKey": "k", "remoteRef": {"key": "prod/db"}}]})),
            fetching(
                "extract",
                json!({"dataFrom": [{"extract": {"key": "prod/db"}, "sourceRef": {"storeRef": {"name": "aws"}}}]}),
            ),
            fetching("find", json!({"dataFrom": [{"find": {"path": "prod", "name": {"regexp": "^d"}}}]})),
            fetching("find-other", json!({"dataFrom": [{"find": {"name": {"regexp": "^dev"}}}]})),
            fetching("other", json!({"data": [{"secretKey": "k", "remoteRef": {"key": "prod/db2"}}]})),
        ]);
        let ask = |store: Option<&str>| {
            matching(&world.index, &SecretQuery::RemoteKey { key: "prod/db".into(), store: store.map(Into::into) })
        };
        assert_eq!((names(ask(None).secrets), names(ask(None).searched)), ("data extract find".into(), "find".into()));
        assert_eq!(names(ask(Some("aws")).secrets), "extract");
    }

    #[test]
    fn copies_are_followed_through_one_another_and_a_circle_ends() {
        let mirror = |name, of| secret(name, &format!("reflector.v1.k8s.emberstack.com/reflects=shop/{of}"));
        let canary =
            json!({"metadata": {"ownerReferences": [{"apiVersion": "flagger.app/v1beta1", "kind": "Canary"}]}});
        let world = World::new([
            mirror("db", "m"),
            mirror("m", "db"),
            secret("m-primary", "").with(canary),
            secret("db-primary", ""),
        ]);
        let found = copies(&world.index, &BTreeSet::from([Id::new(Kind::Secret, "shop", "db")]));
        assert_eq!(names(found.into_keys()), "db m m-primary");
    }
}
