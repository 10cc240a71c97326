//! Who reads each key of a Secret, and whom a change of it restarts for nothing.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::Serialize;

use super::consumer::Consumer;
use crate::model::pairing::Pairing;
use crate::model::resource::data_keys::DataKeys;
use crate::model::resource::history::History;
use crate::model::resource::id::Id;
use crate::model::resource::pod_spec::KeysRead;
use crate::model::resource::secret::SecretWithWriters;

#[derive(Serialize)]
pub struct ExplainedKey {
    pub name: Box<str>,
    /// Present when admission saw this key change.
    pub changed_at: Option<Timestamp>,
    pub read_by: Vec<Id>,
    /// Reloader goes by whole Secrets, so it restarts these too.
    pub needless_restarts: Vec<Id>,
}

pub(super) fn of(secret: &SecretWithWriters, consumers: &[Consumer], now: Timestamp) -> Vec<ExplainedKey> {
    let stored = secret.stored.as_deref();
    let changes = stored.and_then(|stored| History::of(stored, now)).map(|history| history.keys).unwrap_or_default();
    let mut names: BTreeSet<_> = changes.keys().chain(secret.writers.iter().flat_map(|w| &w.data_keys)).collect();
    if let Some(DataKeys::Exact(keys)) = stored.map(|stored| &stored.data_keys) {
        names.extend(keys);
    }
    for consumer in consumers {
        if let KeysRead::Named(keys) = &consumer.keys {
            names.extend(keys.iter());
        }
    }
    let describe = |name: &str| {
        let (readers, others): (Vec<_>, Vec<_>) = consumers.iter().partition(|consumer| consumer.keys.includes(name));
        ExplainedKey {
            name: name.into(),
            changed_at: changes.get(name).copied(),
            read_by: readers.iter().map(|reader| reader.id.clone()).collect(),
            needless_restarts: others
                .iter()
                .filter(|other| other.restarts && other.pairing != Pairing::Delivered)
                .map(|other| other.id.clone())
                .collect(),
        }
    };
    names.into_iter().map(|name| describe(name)).collect()
}
