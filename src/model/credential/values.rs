//! What a command has read of Secrets' values, and where else it found the old one. It stays in that command's
//! memory: nothing here can be printed or serialized, and `serve` never has any of it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use jiff::Timestamp;

use super::search::{MIN_SEARCHED_BYTES, Search};
use crate::model::resource::history::History;
use crate::model::resource::id::Id;

/// Of a longer value only a digest is kept, so that it can be compared and not searched.
const MAX_KEPT_BYTES: usize = 4096;

#[derive(Default)]
pub struct Values {
    pub secrets: HashMap<Id, SecretValues>,
    /// Read only when there is an old value to search for.
    pub config_maps: HashMap<Id, ConfigMapValues>,
    /// The workloads and pods whose spec has the old value, each with where.
    pub in_specs: BTreeMap<Id, BTreeSet<String>>,
    /// For a pod, a workload or a PersistentVolume, what it names that its view leaves out.
    pub references: HashMap<Id, OtherReferences>,
}

pub struct ConfigMapValues {
    pub values: SecretValues,
    /// `None` when nothing tells when it changed.
    pub history: Option<History>,
    pub is_as_created: bool,
}

#[derive(Default)]
pub struct OtherReferences {
    /// Secrets for pulling images, or for a volume's driver.
    pub secrets: Vec<Id>,
    /// Each with whether the pod can do without it.
    pub config_maps: Vec<(Id, bool)>,
    /// For a pod, when its first container started.
    pub started: Option<Timestamp>,
}

pub struct SecretValues(Box<[Entry]>);

struct Entry {
    key: Box<str>,
    bytes: Box<[u8]>,
    has_old: bool,
}

#[derive(Clone, Copy)]
pub struct Value<'a> {
    bytes: &'a [u8],
    /// It is the old value, or has it inside.
    pub has_old: bool,
}

impl Values {
    pub fn of(&self, secret: &Id) -> Option<&SecretValues> {
        self.secrets.get(secret)
    }

    pub fn forget(&mut self, id: &Id) {
        self.secrets.remove(id);
        self.config_maps.remove(id);
        self.in_specs.remove(id);
        self.references.remove(id);
    }

    pub fn forget_where(&mut self, is_gone: impl Fn(&Id) -> bool) {
        self.secrets.retain(|id, _| !is_gone(id));
        self.config_maps.retain(|id, _| !is_gone(id));
        self.in_specs.retain(|id, _| !is_gone(id));
        self.references.retain(|id, _| !is_gone(id));
    }
}

impl SecretValues {
    pub fn new(data: impl IntoIterator<Item = (Box<str>, Vec<u8>)>, old: &Search) -> Self {
        let entry = |(key, mut bytes): (Box<str>, Vec<u8>)| {
            let has_old = old.finds(&bytes);
            if bytes.len() > MAX_KEPT_BYTES {
                let digest =
                    |seed: u8| BuildHasherDefault::<DefaultHasher>::default().hash_one((seed, &bytes)).to_le_bytes();
                bytes = [digest(0), digest(1)].concat();
            }
            Entry { key, bytes: bytes.into(), has_old }
        };
        Self(data.into_iter().map(entry).collect())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, Value<'_>)> {
        self.0.iter().map(|entry| (&*entry.key, Value { bytes: &entry.bytes, has_old: entry.has_old }))
    }

    pub fn get(&self, key: &str) -> Option<Value<'_>> {
        self.iter().find(|(name, _)| *name == key).map(|(_, value)| value)
    }
}

impl Value<'_> {
    /// Long enough that another Secret does not have it by chance.
    pub fn is_distinctive(self) -> bool {
        self.bytes.trim_ascii().len() >= MIN_SEARCHED_BYTES
    }

    pub fn add_to(self, search: &mut Search) {
        search.add(self.bytes);
    }

    pub fn is_found_by(self, search: &Search) -> bool {
        search.finds(self.bytes)
    }

    /// Whether it is the other value, or has that inside.
    pub fn contains(self, other: Self) -> bool {
        self == other || {
            let mut search = Search::default();
            other.add_to(&mut search);
            self.is_found_by(&search)
        }
    }
}

impl PartialEq for Value<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.bytes == other.bytes
    }
}
