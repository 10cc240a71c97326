//! Where a key's value comes from, in terms that hold across namespaces and clusters.

use std::sync::Arc;

use super::feeds::{Form, changes_at_each_sync, feeds};
use crate::model::index::Index;
use crate::model::resource::external_secret::ExternalSecret;
use crate::model::resource::id::Id;
use crate::model::resource::remote_key::{Fetch, Remote};
use crate::model::resource::secret::SecretWithWriters;

#[derive(Clone, Debug)]
pub struct Origin {
    pub writer: Arc<ExternalSecret>,
    /// The place among the writer's fetches. `None` for a generator.
    fetch: Option<usize>,
    pub provider: Provider,
    /// Empty for the whole remote value, and where the part is not known.
    pub property: Box<str>,
    pub form: Form,
    /// The key has other inputs, or may have, so a change of it does not show that this one changed.
    pub is_a_guess: bool,
    pub changes_at_each_sync: bool,
}

/// Equal for two stores that give the same answers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Provider {
    BySpec(u64),
    /// For a store that cannot be read, and for a generator, which has its ExternalSecret here.
    ByName(Id),
}

impl Origin {
    pub fn of_key(index: &Index, secret: &SecretWithWriters, key: &str) -> Vec<Self> {
        let mut origins = Vec::new();
        for writer in &secret.writers {
            for feed in feeds(writer, secret, key) {
                let provider = match feed.fetch.map(|fetch| index.store_of(&writer.id.namespace, fetch)) {
                    Some((_, Some(store))) => Provider::BySpec(store.provider),
                    Some((id, None)) => Provider::ByName(id),
                    None => Provider::ByName(writer.id.clone()),
                };
                origins.push(Self {
                    writer: writer.clone(),
                    fetch: feed
                        .fetch
                        .and_then(|fetch| writer.fetches.iter().position(|other| std::ptr::eq(other, fetch))),
                    provider,
                    property: feed.property.into(),
                    form: feed.form,
                    is_a_guess: feed.is_a_guess,
                    changes_at_each_sync: changes_at_each_sync(writer, key),
                });
            }
        }
        origins
    }

    pub fn fetch(&self) -> Option<&Fetch> {
        self.writer.fetches.get(self.fetch?)
    }

    /// `None` for a generator, and for a search.
    pub fn remote_key(&self) -> Option<&str> {
        match &self.fetch()?.remote {
            Remote::RemoteKey(key) => Some(key),
            Remote::Find { .. } => None,
        }
    }

    pub fn is_pinned(&self) -> bool {
        self.fetch().is_some_and(|fetch| fetch.pinned_version.is_some())
    }

    /// Whether the two take the same part of a remote value, or may.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.property == other.property || self.property.is_empty() || other.property.is_empty()
    }

    pub fn is_same_credential(&self, other: &Self) -> bool {
        self.remote_key().is_some()
            && self.remote_key() == other.remote_key()
            && self.provider == other.provider
            && self.overlaps(other)
    }
}
