//! The Secrets that a user asks about: by name, or by a provider's key.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use crate::model::index::Index;
use crate::model::reloader::pattern;
use crate::model::resource::external_secret::ExternalSecret;
use crate::model::resource::external_secret::push::Pushes;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::namespaces::Namespaces;
use crate::model::resource::object::Object;
use crate::model::resource::remote_key::{Fetch, Remote};

#[derive(Clone, Debug)]
pub enum SecretQuery {
    Secret(Arc<str>),
    /// An ExternalSecret, a ClusterExternalSecret or a PushSecret.
    Writer(Kind, Arc<str>),
    RemoteKey {
        key: String,
        store: Option<String>,
    },
}

impl SecretQuery {
    pub fn remote_key(&self) -> Option<&str> {
        if let Self::RemoteKey { key, .. } = self { Some(key) } else { None }
    }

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

    /// For a writer of one of the Secrets that match. A PushSecret leads to whatever writes the Secret that it pushes.
    pub fn leads_to(&self, writer: &ExternalSecret) -> bool {
        matches!(self, Self::Writer(Kind::PushSecret, _)) || self.takes_writer(writer)
    }

    pub fn takes_writer(&self, writer: &ExternalSecret) -> bool {
        match self {
            Self::Secret(name) => writer.target.as_ref() == Some(name),
            Self::Writer(Kind::ClusterExternalSecret, name) => writer.parent.as_deref() == Some(name),
            Self::Writer(kind, name) => writer.id.kind == *kind && writer.id.name == *name,
            Self::RemoteKey { .. } => writer.fetches.iter().any(|fetch| self.takes(Some(fetch))),
        }
    }
}

impl fmt::Display for SecretQuery {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Secret(name) => write!(f, "Secret {name}"),
            Self::Writer(Kind::ClusterExternalSecret, name) => {
                write!(f, "ExternalSecret of ClusterExternalSecret {name}")
            }
            Self::Writer(kind, name) => write!(f, "{kind} {name}"),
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
    /// The ExternalSecrets that match and write no Secret, so that what they fetch cannot be followed.
    pub without_secret: BTreeSet<Id>,
}

impl MatchedSecrets {
    pub fn within(mut self, place: &Namespaces) -> Self {
        self.secrets.retain(|id| place.contains(&id.namespace));
        self.without_secret.retain(|id| place.contains(&id.namespace));
        self
    }
}

/// Whether a remote key that this namespace fetches has its name in common with one of another namespace.
pub fn shares_a_remote_key(index: &Index, namespace: &str) -> bool {
    let (mut ours, mut theirs) = (BTreeSet::new(), BTreeSet::new());
    for object in index.objects() {
        let Object::ExternalSecret(writer) = object else { continue };
        let side = if *writer.id.namespace == *namespace { &mut ours } else { &mut theirs };
        side.extend(writer.fetches.iter().filter_map(|fetch| fetch.remote_key()));
    }
    !ours.is_disjoint(&theirs)
}

pub fn matching(index: &Index, query: &SecretQuery) -> MatchedSecrets {
    let mut matched = MatchedSecrets::default();
    for object in index.objects() {
        match (object, query) {
            (Object::Secret(secret), SecretQuery::Secret(name)) if secret.id.name == *name => {
                matched.secrets.insert(secret.id.clone());
            }
            (Object::ExternalSecret(writer), _) if query.takes_writer(writer) => {
                match (writer.target.as_ref(), &writer.pushes) {
                    (Some(name), _) | (None, Some(Pushes::Secret(name))) => {
                        matched.secrets.insert(Id::new(Kind::Secret, &writer.id.namespace, name));
                    }
                    // Whatever a PushSecret reads, a remote key that it writes is followed from the Secrets that fetch it.
                    _ if writer.id.kind == Kind::PushSecret && query.remote_key().is_some() => {}
                    _ => drop(matched.without_secret.insert(writer.id.clone())),
                }
            }
            _ => {}
        }
    }
    matched
}

/// Providers differ in whether the expression sees the path, and tags cannot be known, so this errs towards yes.
fn may_find(path: &str, regexp: &str, key: &str) -> bool {
    let Some(below) = key.trim_start_matches('/').strip_prefix(path.trim_start_matches('/')) else { return false };
    [key, below.trim_start_matches('/')].iter().any(|name| pattern::finds(regexp, name) != Some(false))
}

/// What keeps a search in one namespace from finding every holder.
pub fn beyond_namespace(index: &Index, secrets: &BTreeSet<Id>, searched: &Namespaces) -> Vec<String> {
    if searched.is_all() {
        return Vec::new();
    }
    let may_be_mirrored =
        |id: &&Id| matches!(index.get(id), Some(Object::Secret(secret)) if secret.mirrors_allowed_in.is_some());
    let line = |id| format!("mirrors of {id} in other namespaces, which it allows Reflector to make: add -A");
    secrets.iter().filter(may_be_mirrored).map(line).collect()
}

impl MatchedSecrets {
    pub fn is_empty(&self) -> bool {
        self.secrets.is_empty() && self.without_secret.is_empty()
    }

    pub fn unfollowed(&self) -> impl Iterator<Item = String> {
        self.without_secret.iter().map(|id| match id.kind {
            Kind::PushSecret => format!("{id}: it names no Secret, so give its remote key with --remote-key"),
            _ => format!("{id}: it writes no Secret, so what it fetches cannot be followed"),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::fixture::{World, external_secret};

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
        assert_eq!(names(ask(None).secrets), "data extract find");
        assert_eq!(names(ask(Some("aws")).secrets), "extract");
    }
}
