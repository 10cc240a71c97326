//! The values that a rotation replaces. Until ESO has synced, any key that it writes may turn out to be one of them.

use std::collections::BTreeSet;

use super::apply::SecretRotation;
use crate::model::answers::wait::Proves;
use crate::model::credential::password::{Secrecy, secrecy_of};
use crate::model::credential::search::{Search, is_common};

/// Each is numbered by its place.
#[derive(Default)]
pub struct OldValues(Vec<OldValue>);

struct OldValue {
    bytes: Vec<u8>,
    /// The Secrets' places in the plan, each with a key that has it.
    keys: Vec<(usize, String)>,
}

impl OldValues {
    pub fn of(rotations: &[SecretRotation], proves: Proves) -> Self {
        let mut values = Vec::<OldValue>::new();
        for (place, planned) in rotations.iter().enumerate() {
            for (key, bytes) in planned.old_passwords() {
                match values.iter_mut().find(|known| known.bytes == bytes) {
                    Some(known) => known.keys.push((place, key)),
                    None => values.push(OldValue { bytes, keys: vec![(place, key)] }),
                }
            }
        }
        // Others have a common value by chance, and nobody has asked whether it may be revoked.
        values.retain(|value| proves == Proves::Revocation || !is_common(&value.bytes));
        Self(values)
    }

    pub fn search(&self) -> Search {
        let mut search = Search::default();
        self.0.iter().enumerate().for_each(|(number, value)| search.add(number, &value.bytes));
        search
    }

    /// Before the rotation: those that their keys' names call secret, or else all.
    pub fn likely(&self) -> BTreeSet<usize> {
        let named = self.numbers(|value| value.keys.iter().any(|(_, key)| secrecy_of(key) == Secrecy::Secret));
        if named.is_empty() { self.numbers(|_| true) } else { named }
    }

    /// After it. `kept` says whether a key of a Secret in the plan still has this value.
    pub fn replaced(&self, kept: impl Fn(usize, &str, &[u8]) -> bool) -> BTreeSet<usize> {
        self.numbers(|value| value.keys.iter().any(|(place, key)| !kept(*place, key, &value.bytes)))
    }

    /// The names of the keys that had these values.
    pub fn keys(&self, numbers: &BTreeSet<usize>) -> BTreeSet<&str> {
        numbers.iter().flat_map(|&number| &self.0[number].keys).map(|(_, key)| key.as_str()).collect()
    }

    pub fn bytes(&self, numbers: &BTreeSet<usize>) -> Vec<&[u8]> {
        numbers.iter().map(|&number| &self.0[number].bytes[..]).collect()
    }

    fn numbers(&self, is_wanted: impl Fn(&OldValue) -> bool) -> BTreeSet<usize> {
        (0..self.0.len()).filter(|&number| is_wanted(&self.0[number])).collect()
    }
}
