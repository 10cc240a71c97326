//! The names of a Secret's keys, as far as they are known.

use std::hash::{DefaultHasher, Hash, Hasher};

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
    pub fn presence(&self, key: &str) -> Presence {
        match self {
            Self::Exact(keys) if keys.iter().any(|name| **name == *key) => Presence::Present,
            Self::Exact(_) => Presence::Missing,
            Self::Listed(keys) if keys.contains(&digest(key, false)) => Presence::Present,
            Self::Listed(keys) if keys.contains(&digest(key, true)) => Presence::Likely,
            Self::Listed(_) => Presence::Unknown,
        }
    }

    pub fn listed<'a>(keys: impl Iterator<Item = (&'a str, bool)>) -> Self {
        Self::Listed(keys.map(|(key, as_string_data)| digest(key, as_string_data)).collect())
    }
}

/// What is known of one key of a Secret.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Presence {
    /// The Secret lacks it.
    Missing,
    /// The Secret's ExternalSecret does not write it, so it is absent after the next sync.
    NotWritten,
    Unknown,
    Likely,
    Present,
}

impl Presence {
    pub fn is_absent(self) -> bool {
        matches!(self, Self::Missing | Self::NotWritten)
    }
}
