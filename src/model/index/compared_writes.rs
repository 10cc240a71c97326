//! What this replica's webhook saw of the writes to a Secret that gets no stamp, as in the warn-only phase.
//!
//! Another replica may have had some of the calls, and a restart forgets them all. So this proves no pod stale or fresh,
//! and only says why one is possibly stale.

use std::collections::BTreeMap;

use jiff::Timestamp;

/// A Secret with more keys than this has the rest go unnoted.
const MAX_KEYS: usize = 64;

#[derive(Clone, Debug, PartialEq)]
pub struct ComparedWrite {
    /// The Secret's `managedFields` times before and after it.
    pub from: Timestamp,
    pub to: Timestamp,
    /// Empty where only metadata changed.
    pub keys: Vec<Box<str>>,
}

#[derive(Debug, Default)]
pub struct ComparedWrites {
    pub changed_keys: BTreeMap<Box<str>, Timestamp>,
    /// Every write after the first time, up to the second, was seen, and its keys are in `changed_keys`.
    unbroken: Option<(Timestamp, Timestamp)>,
}

impl ComparedWrites {
    pub fn note(&mut self, ComparedWrite { from, to, keys }: ComparedWrite) {
        let new_keys = keys.iter().filter(|&key| !self.changed_keys.contains_key(key)).count();
        let is_full = self.changed_keys.len() + new_keys > MAX_KEYS;
        if is_full {
            self.changed_keys.clear();
        }
        self.unbroken = match self.unbroken {
            _ if is_full => None,
            Some((start, end)) if end >= from => Some((start, to)),
            _ => Some((from, to)),
        };
        self.changed_keys.extend(keys.into_iter().take(MAX_KEYS).map(|key| (key, to)));
    }

    pub fn saw_every_write(&self, after: Timestamp, up_to: Timestamp) -> bool {
        self.unbroken.is_some_and(|(start, end)| start <= after && up_to <= end)
    }

    pub fn left_data_alone(&self, after: Timestamp, up_to: Timestamp) -> bool {
        self.saw_every_write(after, up_to) && self.changed_keys.values().all(|&time| time <= after)
    }
}
