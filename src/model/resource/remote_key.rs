//! What an ExternalSecret fetches, and from which store.

use std::fmt;
use std::hash::Hash;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::json::{List, OrEmpty, Text};

/// What providers call the version that follows each rotation.
const NEWEST_VERSION: [&str; 6] = ["", "0", "latest", "latest_enabled", "AWSCURRENT", "CURRENT"];

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Fetch {
    pub store: Box<str>,
    #[serde(flatten)]
    pub remote: Remote,
    /// Present when it asks for one version, so that a sync does not bring a newer one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pinned_version: Option<Box<str>>,
    /// The keys that it is fetched into. Empty where the provider's answer names them.
    pub into: Vec<Box<str>>,
    /// For each of those, the part of the remote value that it gets. Empty for the whole.
    #[serde(skip)]
    pub properties: Vec<Box<str>>,
    #[serde(skip)]
    pub is_cluster_store: bool,
    /// Nothing is decoded or renamed, so another fetch of the same property gets the same bytes.
    #[serde(skip)]
    pub is_verbatim: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Remote {
    RemoteKey(Box<str>),
    /// Whatever the provider has under this path, with a name that this expression finds. Either may be empty.
    Find {
        path: Box<str>,
        regexp: Box<str>,
    },
}

impl fmt::Display for Fetch {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.remote {
            Remote::RemoteKey(key) => write!(f, "remote key {key}")?,
            Remote::Find { path, .. } if path.is_empty() => f.write_str("the results of a search")?,
            Remote::Find { path, .. } => write!(f, "the results of a search under {path}")?,
        }
        if let Some(version) = &self.pinned_version {
            write!(f, " at version {version}")?;
        }
        if !self.store.is_empty() {
            write!(f, " from store {}", self.store)?;
        }
        if !self.into.is_empty() {
            write!(f, ", into {}", self.into.join(", "))?;
        }
        Ok(())
    }
}

/// The fields of an entry of `data` or `dataFrom` that say where it comes from.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RawFetch {
    pub secret_key: Text,
    pub source_ref: OrEmpty<SourceRef>,
    #[serde(alias = "extract")]
    remote_ref: OrEmpty<RemoteRef>,
    find: Option<Find>,
    rewrite: List<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SourceRef {
    pub generator_ref: Option<serde::de::IgnoredAny>,
    store_ref: OrEmpty<StoreRef>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct StoreRef {
    pub name: Text,
    pub kind: Text,
}

/// A manifest may have a bare number for the key, the property or the version.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RemoteRef {
    key: Value,
    property: Value,
    version: Value,
    decoding_strategy: Text,
    metadata_policy: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Find {
    path: Text,
    name: OrEmpty<FindName>,
    tags: Value,
    decoding_strategy: Text,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct FindName {
    regexp: Text,
}

impl RawFetch {
    /// `None` for a generator.
    fn remote(&self) -> Option<Remote> {
        match &self.find {
            Some(find) => {
                Some(Remote::Find { path: find.path.as_str().into(), regexp: find.name.regexp.as_str().into() })
            }
            None => Some(Remote::RemoteKey(self.remote_ref.key.as_str()?.into())),
        }
    }

    fn store<'a>(&'a self, default_store: &'a StoreRef) -> &'a StoreRef {
        let own = &self.source_ref.store_ref;
        if own.name.is_empty() { default_store } else { own }
    }

    fn pinned_version(&self) -> Option<Box<str>> {
        let version = match &self.remote_ref.version {
            Value::String(text) => text.clone(),
            Value::Number(number) => number.to_string(),
            _ => return None,
        };
        (!NEWEST_VERSION.iter().any(|newest| newest.eq_ignore_ascii_case(&version))).then(|| version.into())
    }

    /// All that decides which data it gets, with a default the same as no value. `None` for a generator.
    pub fn origin<'a>(&'a self, default_store: &'a StoreRef) -> Option<impl Hash + 'a> {
        let (store, reference) = (self.store(default_store), &self.remote_ref);
        let decoding = self.find.as_ref().map_or(&reference.decoding_strategy, |find| &find.decoding_strategy);
        Some(DataOrigin {
            store: &store.name,
            is_cluster_store: *store.kind == "ClusterSecretStore",
            remote: self.remote()?,
            tags: self.find.as_ref().map(|find| &find.tags),
            property: &reference.property,
            pinned_version: self.pinned_version(),
            decoding: if decoding.is_empty() { "None" } else { decoding },
            fetches_metadata: *reference.metadata_policy == "Fetch",
            rewrite: &self.rewrite,
        })
    }
}

#[derive(Hash)]
struct DataOrigin<'a> {
    store: &'a str,
    is_cluster_store: bool,
    remote: Remote,
    tags: Option<&'a Value>,
    property: &'a Value,
    pinned_version: Option<Box<str>>,
    decoding: &'a str,
    fetches_metadata: bool,
    rewrite: &'a [Value],
}

impl Fetch {
    /// `None` for a search.
    pub fn remote_key(&self) -> Option<&str> {
        match &self.remote {
            Remote::RemoteKey(key) => Some(key),
            Remote::Find { .. } => None,
        }
    }

    fn can_absorb(&self, next: &Self) -> bool {
        (&self.store, self.is_cluster_store, self.is_verbatim) == (&next.store, next.is_cluster_store, next.is_verbatim)
            && self.remote == next.remote
            && self.pinned_version == next.pinned_version
            && self.into.is_empty() == next.into.is_empty()
    }
}

/// Entries that read one remote key, as for several of its properties, make one fetch.
pub fn fetches(default_store: &StoreRef, data: &List<RawFetch>, data_from: &List<RawFetch>) -> Box<[Fetch]> {
    let mut fetches = Vec::<Fetch>::new();
    for entry in data.iter().chain(data_from.iter()) {
        let Some(remote) = entry.remote() else { continue };
        let (store, reference) = (entry.store(default_store), &entry.remote_ref);
        let property = reference.property.as_str().unwrap_or_default();
        let is_named = !entry.secret_key.is_empty();
        let fetch = Fetch {
            store: store.name.as_str().into(),
            is_cluster_store: *store.kind == "ClusterSecretStore",
            pinned_version: entry.pinned_version(),
            into: Vec::from_iter(is_named.then(|| entry.secret_key.as_str().into())),
            properties: Vec::from_iter(is_named.then(|| property.into())),
            is_verbatim: matches!(remote, Remote::RemoteKey(_))
                && (is_named || property.is_empty())
                && entry.rewrite.is_empty()
                && ["", "None"].contains(&reference.decoding_strategy.as_str())
                && *reference.metadata_policy != "Fetch",
            remote,
        };
        match fetches.last_mut() {
            Some(last) if last.can_absorb(&fetch) => {
                last.into.extend(fetch.into);
                last.properties.extend(fetch.properties);
            }
            _ => fetches.push(fetch),
        }
    }
    fetches.into()
}
