//! People rotate and revoke credentials, and one credential is usually in several Secrets. This finds which Secrets
//! and keys hold one.
//!
//! ```text
//! secrets  the Secrets that a name or a remote key leads to
//! feeds    which remote value an ExternalSecret puts into which key ─> origin  the same, comparable across namespaces
//! values   what a command has read of Secrets ─> search  finding one value inside another
//! follow   all of these together: the members of one credential, in any number of clusters
//! share    the same without values, for one key at a time ─> failures  the credentials whose new value has broken a workload
//! ```

pub mod failures;
pub mod feeds;
mod follow;
pub mod origin;
pub mod search;
pub mod secrets;
pub mod share;
pub mod values;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;

pub use self::follow::{Following, Remembered, remember};
use self::origin::Origin;
use self::values::{Value, Values};
use crate::model::index::Index;
use crate::model::resource::external_secret::ExternalSecret;
use crate::model::resource::id::Id;
use crate::model::resource::pod_spec::KeysRead;
use crate::model::resource::secret::SecretWithWriters;
use crate::model::staleness::history::History;
use crate::model::staleness::stamp::Change;

/// One cluster, as a command has read it.
#[derive(Clone, Copy)]
pub struct ClusterView<'a> {
    pub index: &'a Index,
    pub values: &'a Values,
    /// The API server's address.
    pub address: &'a str,
    /// Its name in the kubeconfig, where a command reads several clusters. Otherwise empty.
    pub context: &'a str,
    /// The flags that make kubectl talk to it.
    pub connection: &'a str,
}

/// A Secret, with its cluster's place in the list of clusters.
pub type SecretIn = (usize, Id);

pub struct Credential<'a> {
    pub clusters: &'a [ClusterView<'a>],
    pub members: BTreeMap<SecretIn, Member>,
}

/// A Secret that holds the credential, or should. It may not exist.
pub struct Member {
    pub cluster: usize,
    pub id: Id,
    pub secret: SecretWithWriters,
    /// `None` when nothing tells when it changed.
    pub history: Option<History>,
    pub relation: Relation,
    /// The keys that hold the credential, each with where ESO gets it.
    pub keys: BTreeMap<Box<str>, Vec<Origin>>,
    /// Every key counts, even one that is gone.
    pub is_whole: bool,
    /// The ExternalSecrets that write those keys.
    pub writers: Vec<Arc<ExternalSecret>>,
    /// Present when it is a declared copy of a Secret in sight.
    pub copy: Option<DeclaredCopy>,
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
    CopyOf(Id),
    /// The ExternalSecret that wrote it now writes this Secret.
    ReplacedBy(Id),
    /// It has the value of a key of this Secret.
    SameValue(Id),
}

pub struct DeclaredCopy {
    pub source: SecretIn,
    /// For each key of the copy, the source's key. `None` where it is made from the whole source.
    pub keys: BTreeMap<Box<str>, Option<Box<str>>>,
    /// Its keys are to be the source's byte for byte. Otherwise a sync since the source changed will do.
    pub is_exact: bool,
}

/// One key of one member.
#[derive(Clone, Copy)]
pub struct HeldKey<'a> {
    pub member: &'a Member,
    pub name: &'a str,
    pub origins: &'a [Origin],
    pub value: Option<Value<'a>>,
}

impl<'a> Credential<'a> {
    pub fn value(&self, (cluster, id): &SecretIn, key: &str) -> Option<Value<'a>> {
        self.clusters[*cluster].values.of(id)?.get(key)
    }

    pub fn keys_of<'s>(&'s self, member: &'s Member) -> impl Iterator<Item = HeldKey<'s>> {
        let values = self.clusters[member.cluster].values.of(&member.id);
        member.keys.iter().map(move |(name, origins)| HeldKey {
            member,
            name,
            origins,
            value: values.and_then(|values| values.get(name)),
        })
    }

    pub fn keys(&self) -> impl Iterator<Item = HeldKey<'_>> {
        self.members.values().flat_map(|member| self.keys_of(member))
    }

    /// The keys in which a declared copy differs from its source.
    pub fn lagging_keys(&self, member: &Member) -> Vec<Box<str>> {
        let Some(copy) = &member.copy else { return Vec::new() };
        let source_history = self.history_of(&copy.source);
        let lags = |key: &str, source_key: Option<&str>| {
            let ours = self.value(&member.place(), key);
            let theirs = source_key.and_then(|source_key| self.value(&copy.source, source_key));
            if copy.is_exact && source_key.is_some() {
                return ours != theirs;
            }
            let read = source_key.map_or(KeysRead::All, |source_key| KeysRead::named([source_key]));
            let changed = source_history.as_ref().and_then(|history| history.last_change_of(&read)).map(Change::time);
            let has_value = ours.zip(theirs).is_some_and(|(ours, theirs)| ours.contains(theirs));
            !has_value && member.writers.iter().any(|writer| writer.synced_at < changed)
        };
        copy.keys
            .iter()
            .filter(|(key, source_key)| lags(key, source_key.as_deref()))
            .map(|(key, _)| key.clone())
            .collect()
    }

    fn history_of(&self, secret: &SecretIn) -> Option<&History> {
        self.members.get(secret)?.history.as_ref()
    }
}

impl Member {
    pub fn place(&self) -> SecretIn {
        (self.cluster, self.id.clone())
    }

    pub fn followed_keys(&self) -> KeysRead {
        if self.is_whole { KeysRead::All } else { KeysRead::named(self.keys.keys().map(|key| &**key)) }
    }

    pub fn last_change(&self) -> Option<Change> {
        self.history.as_ref()?.last_change_of(&self.followed_keys())
    }
}

impl HeldKey<'_> {
    /// The latest that its value can have changed.
    pub fn changed_by(&self) -> Option<Timestamp> {
        Some(self.member.history.as_ref()?.last_change_of(&KeysRead::named([self.name]))?.time())
    }

    /// When it was seen to get a new value of the credential. A time that only bounds a change proves none.
    pub fn rotated_at(&self) -> Option<Timestamp> {
        let history = self.member.history.as_ref()?;
        let is_ambiguous = !self.member.is_whole && self.origins.iter().any(|origin| origin.is_a_guess);
        if is_ambiguous || self.origins.iter().any(|origin| origin.changes_at_each_sync) {
            return None;
        }
        match (history.keys.get(self.name), history.other_keys) {
            (Some(&time), _) => Some(time),
            // The first release's stamp does not say which key changed.
            (None, Change::At(time)) if history.keys.is_empty() && self.member.is_whole => Some(time),
            (None, _) => None,
        }
    }

    pub fn has_old_value(&self) -> bool {
        self.value.is_some_and(|value| value.has_old)
    }

    /// Whether a search of it would find a value that it was made from.
    pub fn shows_its_value(&self) -> bool {
        self.origins.iter().all(|origin| origin.form != feeds::Form::Hidden)
    }
}

/// Every key that a Secret is known to have, or to have had.
fn known_keys(
    secret: &SecretWithWriters,
    history: Option<&History>,
    values: Option<&values::SecretValues>,
) -> BTreeSet<Box<str>> {
    let mut keys: BTreeSet<Box<str>> =
        values.into_iter().flat_map(|values| values.iter()).map(|(key, _)| key.into()).collect();
    keys.extend(history.into_iter().flat_map(|history| history.keys.keys()).cloned());
    keys.extend(secret.writers.iter().flat_map(|writer| &writer.data_keys).cloned());
    keys
}
