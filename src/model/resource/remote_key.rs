//! What an ExternalSecret fetches, and from which store.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::json::{List, OrEmpty, Text};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Fetch {
    pub store: Box<str>,
    #[serde(flatten)]
    pub remote: Remote,
    /// The keys that it is fetched into. Empty where the provider's answer names them.
    pub into: Vec<Box<str>>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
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
    name: Text,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RemoteRef {
    /// A manifest may have a bare number here.
    key: serde_json::Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Find {
    path: Text,
    name: OrEmpty<FindName>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct FindName {
    regexp: Text,
}

/// Entries that read one remote key, as for several of its properties, make one fetch.
pub fn fetches(default_store: &StoreRef, data: &List<RawFetch>, data_from: &List<RawFetch>) -> Box<[Fetch]> {
    let mut fetches = Vec::<Fetch>::new();
    for entry in data.iter().chain(data_from.iter()) {
        let remote = match (&entry.find, entry.remote_ref.key.as_str()) {
            (Some(find), _) => {
                Remote::Find { path: find.path.as_str().into(), regexp: find.name.regexp.as_str().into() }
            }
            (None, Some(key)) => Remote::RemoteKey(key.into()),
            (None, None) => continue,
        };
        let own_store = &entry.source_ref.store_ref.name;
        let store = if own_store.is_empty() { &default_store.name } else { own_store }.as_str();
        let into = (!entry.secret_key.is_empty()).then(|| entry.secret_key.as_str().into());
        match fetches.last_mut() {
            Some(last) if *last.store == *store && last.remote == remote && last.into.is_empty() == into.is_none() => {
                last.into.extend(into)
            }
            _ => fetches.push(Fetch { store: store.into(), remote, into: Vec::from_iter(into) }),
        }
    }
    fetches.into()
}
