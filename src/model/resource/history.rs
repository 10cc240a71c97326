//! When each key of a Secret last changed, as far as its stamp and its `managedFields` can be believed.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use crate::model::resource::json::{Manager, Metadata};
use crate::model::resource::pod_spec::KeysRead;
use crate::model::resource::secret::Secret;
use crate::model::resource::stamp::{Change, KubeletCache, Stamp};

/// Times are whole seconds on two clocks, and the kubelet caches Secrets. A start this close to a change proves nothing.
pub const CLOSE_CALL: SignedDuration = SignedDuration::from_secs(2);
/// Clocks differ, but a time that is further ahead of ours than this has not happened.
const CLOCK_LEAD: SignedDuration = SignedDuration::from_mins(5);

#[derive(Clone, Debug, PartialEq)]
pub struct History {
    /// When each of these keys was seen to change.
    pub keys: BTreeMap<Box<str>, Timestamp>,
    /// It also counts for a listed key whose own time is earlier, as after a missed write.
    pub other_keys: Change,
    /// When the keys that changed last were seen to change before that.
    pub previous: Option<Timestamp>,
    /// Whether a later write that admission missed would show. If not, no container can be shown to be fresh.
    pub is_complete: bool,
    /// `other_keys` is the time of a write that the webhook missed, after it had stamped the Secret.
    pub has_missed_write: bool,
    pub kubelet_cache: Option<KubeletCache>,
}

pub fn is_in_the_future(time: Timestamp, now: Timestamp) -> bool {
    time.duration_since(now) > CLOCK_LEAD
}

impl History {
    pub fn of_every_key(change: Change) -> Self {
        Self {
            keys: BTreeMap::new(),
            other_keys: change,
            previous: None,
            is_complete: true,
            has_missed_write: false,
            kubelet_cache: None,
        }
    }

    /// For a ConfigMap, of which only `managedFields` tell. `None` when they do not.
    pub fn of_last_write(metadata: &Metadata) -> Option<Self> {
        // Whoever only sets a label has not changed the data.
        let has_data = |entry: &&Manager| entry.fields_v1.data.is_some() || entry.fields_v1.binary_data.is_some();
        let owners = metadata.managed_fields.iter().filter(has_data).filter_map(|entry| entry.time);
        let written = owners.max().or(metadata.managed_fields.iter().filter_map(|entry| entry.time).max())?;
        Some(Self::of_every_key(Change::NoLaterThan(written)))
    }

    /// `None` when nothing tells.
    pub fn of(secret: &Secret, now: Timestamp) -> Option<Self> {
        let bound = secret.bound.filter(|&bound| !is_in_the_future(bound, now));
        let stamp = secret.stamp().and_then(Result::ok).filter(|stamp| is_believable(stamp, secret, now));
        let mut history = match stamp {
            Some(stamp) if stamp.bound == secret.bound || bound.is_none() => {
                Self { is_complete: bound.is_some(), ..Self::from_stamp(stamp) }
            }
            // A bound that has gone back was edited, or its manager lost its last key. Either happened at some later time.
            Some(stamp) if stamp.bound > bound => Self { is_complete: false, ..Self::from_stamp(stamp) },
            Some(stamp) => {
                let other_keys = Change::NoLaterThan(bound?.max(stamp.change.time()));
                Self { other_keys, has_missed_write: true, ..Self::from_stamp(stamp) }
            }
            None => Self::of_every_key(Change::NoLaterThan(bound?)),
        };
        // A Secret that is restored from a backup brings the times of its former life.
        if let Some(created) = secret.created
            && history.other_keys.time() < created
        {
            history.other_keys = Change::NoLaterThan(created);
        }
        Some(history)
    }

    fn from_stamp(stamp: Stamp) -> Self {
        let Stamp { kubelet_cache, has_missed_write, previous, .. } = stamp;
        let whole = Self { kubelet_cache, has_missed_write, previous, ..Self::of_every_key(stamp.change) };
        let Some(other_keys) = stamp.other_keys else { return whole };
        let by_key = Self { keys: stamp.keys, other_keys, ..whole.clone() };
        // Keys that do not add up to the stamp's own time were edited by someone else.
        if by_key.latest().time() == stamp.change.time() { by_key } else { whole }
    }

    /// The last change of any key.
    pub fn latest(&self) -> Change {
        match self.keys.values().max() {
            Some(&time) if time >= self.other_keys.time() => Change::At(time),
            _ => self.other_keys,
        }
    }

    pub fn last_change_of(&self, keys: &KeysRead) -> Option<Change> {
        self.changes(keys)
            .into_iter()
            .map(|(_, change)| change)
            .max_by_key(|change| (change.time(), matches!(change, Change::At(_))))
    }

    pub fn record(&mut self, keys: impl IntoIterator<Item = Box<str>>, time: Timestamp) {
        self.previous = keys.into_iter().filter_map(|key| self.keys.insert(key, time)).max();
    }

    /// The last change of each key that is read, and any later write that may have changed it. `None` stands for those
    /// keys of the whole Secret that are not listed.
    pub fn changes<'a>(&'a self, read: &'a KeysRead) -> Vec<(Option<&'a str>, Change)> {
        match read {
            KeysRead::All => {
                let listed = self.keys.iter().map(|(key, &time)| (Some(&**key), Change::At(time)));
                listed.chain([(None, self.other_keys)]).collect()
            }
            KeysRead::Named(keys) => {
                let mut changes = Vec::new();
                for key in keys.iter() {
                    let seen = self.keys.get(key).copied();
                    if seen < Some(self.other_keys.time()) {
                        changes.push((Some(&**key), self.other_keys));
                    }
                    changes.extend(seen.map(|time| (Some(&**key), Change::At(time))));
                }
                changes
            }
        }
    }
}

/// One from before the Secret's creation was copied from another Secret, or from a backup.
fn is_believable(stamp: &Stamp, secret: &Secret, now: Timestamp) -> bool {
    let time = stamp.change.time();
    !is_in_the_future(time, now) && secret.created.is_none_or(|created| created.duration_since(time) <= CLOSE_CALL)
}
