//! The names of a Secret's keys, as far as they are known.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::model::resource::secret::SecretWithWriters;

#[derive(Clone, Debug, PartialEq)]
pub enum DataKeys {
    /// From a whole Secret: a review, a manifest, or a read that passed over the values.
    Exact(Box<[Box<str>]>),
    /// From a metadata-only read, which has only what `managedFields` lists. That cannot show a key to be absent.
    /// Where it lists one, it spares us a read. Names are hashed, as the index has this for every Secret.
    Listed(Box<[u32]>),
}

/// The lowest bit marks a key under `f:stringData`, which stays listed after someone else removes it.
fn digest(key: &str, as_string_data: bool) -> u32 {
    let mut hasher = DefaultHasher::new();
    key.hash(&mut hasher);
    (hasher.finish() as u32 & !1) | u32::from(as_string_data)
}

impl DataKeys {
    pub fn listed<'a>(keys: impl Iterator<Item = (&'a str, bool)>) -> Self {
        Self::Listed(keys.map(|(key, as_string_data)| digest(key, as_string_data)).collect())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Presence {
    /// The Secret lacks it.
    Missing,
    /// The Secret's ExternalSecret does not write it, so it is absent after the next sync.
    NotWritten,
    Unknown,
    Likely,
    Present,
}

pub fn presence(sources: &SecretWithWriters, key: &str) -> Presence {
    let declares = sources.writers.iter().any(|writer| writer.data_keys.iter().any(|name| **name == *key));
    if !declares && !sources.writers.is_empty() && sources.writers.iter().all(|writer| writer.has_all_keys) {
        return Presence::NotWritten;
    }
    match sources.secret.as_ref().map(|secret| (&secret.data_keys, secret.uid.is_empty())) {
        Some((DataKeys::Exact(keys), _)) if keys.iter().any(|name| **name == *key) => Presence::Present,
        // A manifest may be only the start of a Secret that ESO fills.
        Some((DataKeys::Exact(_), is_manifest)) if sources.writers.is_empty() || !is_manifest => Presence::Missing,
        Some((DataKeys::Listed(keys), _)) if keys.contains(&digest(key, false)) => Presence::Present,
        Some((DataKeys::Listed(keys), _)) if keys.contains(&digest(key, true)) => Presence::Likely,
        _ if declares => Presence::Likely,
        _ => Presence::Unknown,
    }
}
