//! What a command has read of Secrets' values, and where else it found the old one. It stays in that command's
//! memory: nothing here can be printed or serialized, and `serve` never has any of it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use std::sync::Arc;

use jiff::Timestamp;

use super::search::{MIN_DISTINCTIVE_BYTES, Search};
use crate::model::resource::history::History;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::pod::Pod;

/// Of a longer value only a digest is kept, so that it can be compared and not searched.
const MAX_KEPT_BYTES: usize = 4096;

#[derive(Default)]
pub struct Values {
    pub secrets: HashMap<Id, SecretValues>,
    /// Read only when there is an old value to search for.
    pub config_maps: HashMap<Id, ConfigMap>,
    /// The Secrets, ConfigMaps, workloads and pods that have an old value.
    pub sightings: BTreeMap<Id, Sighting>,
    /// Each pod that reads a ConfigMap or mounts a claim, with those in the place of its Secrets. During a search for an
    /// old value, also each pod that the index lacks, as it reads no Secret.
    pub other_readers: BTreeMap<Id, Arc<Pod>>,
    /// For a pod, a workload or a PersistentVolume, the Secrets that it names for pulling images or for a driver.
    pub references: HashMap<Id, OtherReferences>,
}

pub struct ConfigMap {
    pub keys: Vec<Box<str>>,
    /// The keys whose whole value is a part of an old value.
    pub parts: Vec<Box<str>>,
    /// `None` when nothing tells when it changed.
    pub history: Option<History>,
    pub created: Option<Timestamp>,
    pub resource_version: Box<str>,
}

#[derive(Default)]
pub struct Sighting {
    /// By key, or by place in a spec, the numbers of the old values that are there.
    pub places: BTreeMap<Box<str>, BTreeSet<usize>>,
    pub resource_version: Box<str>,
    /// For a pod: its workload, else its controller, else itself.
    pub owner: Option<Id>,
}

#[derive(Default)]
pub struct OtherReferences {
    pub secrets: Vec<Id>,
    /// For a PersistentVolume that is mounted with them, the namespace of its claim and that claim's `claim_name`.
    pub claim: Option<(String, String)>,
}

/// What a pod in `other_readers` calls a claim. No ConfigMap can have this name.
pub fn claim_name(claim: &str) -> String {
    format!("claim/{claim}")
}

pub struct SecretValues {
    entries: Box<[Entry]>,
    resource_version: Box<str>,
}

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

    pub fn other_pods_in(&self, namespace: &str) -> impl Iterator<Item = &Arc<Pod>> {
        let from_there = self.other_readers.range(Id::new(Kind::Pod, namespace, "")..).map(|(_, pod)| pod);
        from_there.take_while(move |pod| *pod.id.namespace == *namespace)
    }

    /// Of a Secret or a ConfigMap.
    pub fn resource_version(&self, id: &Id) -> Option<&str> {
        let of_config_map = || Some(&*self.config_maps.get(id)?.resource_version);
        self.of(id).map(|secret| &*secret.resource_version).or_else(of_config_map)
    }

    /// In place of what an earlier version of the object had.
    pub fn note(&mut self, id: &Id, sighting: Sighting) {
        self.sightings.remove(id);
        self.sightings.extend((!sighting.places.is_empty()).then(|| (id.clone(), sighting)));
    }

    pub fn forget(&mut self, id: &Id) {
        self.secrets.remove(id);
        self.config_maps.remove(id);
        self.sightings.remove(id);
        self.other_readers.remove(id);
        self.references.remove(id);
    }

    pub fn forget_where(&mut self, is_gone: impl Fn(&Id) -> bool) {
        self.secrets.retain(|id, _| !is_gone(id));
        self.config_maps.retain(|id, _| !is_gone(id));
        self.sightings.retain(|id, _| !is_gone(id));
        self.other_readers.retain(|id, _| !is_gone(id));
        self.references.retain(|id, _| !is_gone(id));
    }
}

impl Sighting {
    pub fn search(&mut self, place: &str, data: &[u8], old: &Search) {
        let found = old.find(data);
        if !found.is_empty() {
            self.places.entry(place.into()).or_default().extend(found);
        }
    }
}

impl SecretValues {
    pub fn new(data: impl IntoIterator<Item = (Box<str>, Vec<u8>)>, sighting: &Sighting) -> Self {
        let entry = |(key, mut bytes): (Box<str>, Vec<u8>)| {
            let has_old = sighting.places.contains_key(&key);
            if bytes.len() > MAX_KEPT_BYTES {
                let digest =
                    |seed: u8| BuildHasherDefault::<DefaultHasher>::default().hash_one((seed, &bytes)).to_le_bytes();
                bytes = [digest(0), digest(1)].concat();
            }
            Entry { key, bytes: bytes.into(), has_old }
        };
        Self { entries: data.into_iter().map(entry).collect(), resource_version: sighting.resource_version.clone() }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, Value<'_>)> {
        self.entries.iter().map(|entry| (&*entry.key, Value { bytes: &entry.bytes, has_old: entry.has_old }))
    }

    pub fn get(&self, key: &str) -> Option<Value<'_>> {
        self.iter().find(|(name, _)| *name == key).map(|(_, value)| value)
    }
}

impl<'a> Value<'a> {
    /// Long enough that another Secret does not have it by chance.
    pub fn is_distinctive(self) -> bool {
        self.bytes.trim_ascii().len() >= MIN_DISTINCTIVE_BYTES
    }

    /// Only for a `Search`.
    pub fn bytes(self) -> &'a [u8] {
        self.bytes
    }

    /// Whether it is the other value, or has a distinctive one inside.
    pub fn contains(self, other: Self) -> bool {
        let is_inside = || {
            let mut search = Search::default();
            search.add(0, other.bytes);
            search.finds(self.bytes)
        };
        self.bytes.trim_ascii() == other.bytes.trim_ascii() || (other.is_distinctive() && is_inside())
    }
}

impl PartialEq for Value<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.bytes == other.bytes
    }
}
