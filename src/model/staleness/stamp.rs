//! Keeping the stamp, which says when a Secret's keys last changed without any digest of them.
//!
//! `managedFields` gives a *bound*: the newest time among the owners of the data. It also moves when such an owner
//! edits only metadata. Admission sees the old data and the new, and records the truth in a *stamp*. The stamp copies
//! the bound, so if the two differ later, the Secret was written while the webhook was down.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::certificate;
use crate::model::index::namespace::NameUse;
use crate::model::policy::Context;
use crate::model::policy::Restarts;
use crate::model::resource::annotations::Annotation;
use crate::model::resource::certificate::KEY as CERTIFICATE_KEY;
use crate::model::resource::history::{History, is_in_the_future};
use crate::model::resource::secret::{Immutability, Secret, SecretWithWriters};
use crate::model::resource::stamp::KubeletCache;
pub use crate::model::resource::stamp::{Change, Stamp};
use crate::model::wiring::ANNOTATION_LIMIT;

/// Room for a stamp that lists no keys, and for the wiring that may come in the same patch.
const ROOM: usize = 512;
/// The most that a stamp spends on listing keys.
const KEY_BYTES: usize = 2048;
/// A key's time, with the quotes and commas around both.
const BYTES_BESIDE_KEY: usize = 26;
/// A write's own bound is on the API server's clock, and no further than this from ours.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(5);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Condition {
    Absent,
    Corrupt,
    /// The Secret was written while admission was not looking.
    Missed,
    /// It says that a kubelet may have cached older data, and no pod uses the name any more.
    CacheCleared,
    /// It lacks the dates of the Secret's certificate.
    Undated,
    Current,
}

pub fn condition(secret: &Secret, name_use: NameUse, now: Timestamp) -> Condition {
    match secret.stamp() {
        None => Condition::Absent,
        Some(Err(_)) => Condition::Corrupt,
        Some(Ok(stamp)) if is_in_the_future(stamp.change.time(), now) => Condition::Corrupt,
        Some(Ok(stamp)) if stamp.bound != secret.bound => Condition::Missed,
        Some(Ok(stamp)) if stamp.kubelet_cache == Some(KubeletCache::Held) && name_use == NameUse::Unused => {
            Condition::CacheCleared
        }
        Some(Ok(stamp)) if certificate::is_unstamped(secret, &stamp) => Condition::Undated,
        Some(Ok(_)) => Condition::Current,
    }
}

/// The last change of any key. `None` when nothing tells.
pub fn last_change(secret: &Secret, now: Timestamp) -> Option<Change> {
    History::of(secret, now).map(|history| history.latest())
}

/// Whether its pods are judged, with a stamp or without.
pub fn is_checked(stored: &Secret, secret: &SecretWithWriters, cx: &Context) -> bool {
    cx.is_managed(secret) && cx.policy.rotation_check && !stored.annotations.disables_rotation_check()
}

/// Why a Secret gets no stamp, as the metric labels it.
pub fn skip_reason(stored: &Secret, secret: &SecretWithWriters, cx: &Context) -> Option<&'static str> {
    let stamp_bytes = stored.annotations.get(Annotation::Stamp).map_or(0, str::len);
    if !cx.is_managed(secret) || stored.deleting {
        Some("unmanaged")
    } else if !cx.policy.rotation_check || stored.annotations.disables_rotation_check() {
        Some("disabled")
    } else if stored.annotations.is_ignored() {
        Some("ignored")
    } else if !cx.inject {
        Some("inject-off")
    } else if stored.annotation_bytes - stamp_bytes + room(stored) > ANNOTATION_LIMIT {
        Some("no-room")
    } else {
        None
    }
}

fn room(secret: &Secret) -> usize {
    if certificate::has_certificate(secret) { ROOM + certificate::BYTES } else { ROOM }
}

/// What is wrong with a stamp that the backfill should put right.
pub fn needs_repair(secret: &SecretWithWriters, name_use: NameUse, cx: &Context) -> Option<Condition> {
    let stored = secret.stored.as_ref()?;
    match condition(stored, name_use, cx.now) {
        Condition::Current => None,
        Condition::Absent if History::of(stored, cx.now).is_none() => None,
        condition => skip_reason(stored, secret, cx).is_none().then_some(condition),
    }
}

/// Kubernetes keeps its times so.
pub fn whole_second(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}

/// What an update changes.
#[derive(Clone, Debug, PartialEq)]
pub enum Write {
    /// With the keys that it changes, adds or removes.
    Data(Vec<Box<str>>),
    Metadata,
    /// The API server will not store it, unless we make it differ.
    Nothing,
}

/// The stamp for the new version of a Secret. `update` has the old version, and is `None` on create.
pub fn next(
    new: &Secret,
    update: Option<(&Secret, &Write)>,
    name_use: NameUse,
    restarts: Restarts,
    now: Timestamp,
) -> Option<String> {
    let now = whole_second(now);
    let own_bound = new.bound.filter(|bound| bound.duration_since(now).abs() <= CLOCK_SKEW);
    let mut history = match update {
        None => History::of_every_key(Change::NoLaterThan(own_bound.unwrap_or(now))),
        Some((old, Write::Nothing)) => return old.annotations.get(Annotation::Stamp).map(str::to_owned),
        Some((old, Write::Metadata)) => carried_over(old, new, now)?,
        Some((old, Write::Data(keys))) => {
            // The bound stands still when a key is only removed.
            let time = if own_bound > old.bound { own_bound.unwrap_or(now) } else { now };
            let mut history = carried_over(old, new, now).unwrap_or(History::of_every_key(Change::NoLaterThan(time)));
            history.record(keys.iter().cloned(), time);
            history
        }
    };
    let change = history.latest();
    let stamp_bytes = new.annotations.get(Annotation::Stamp).map_or(0, str::len);
    let key_room = ANNOTATION_LIMIT.saturating_sub(new.annotation_bytes - stamp_bytes + room(new)).min(KEY_BYTES);
    let renewed_at = update
        .filter(|(_, write)| matches!(write, Write::Data(keys) if keys.iter().any(|key| **key == *CERTIFICATE_KEY)));
    let renewed_at = renewed_at.map(|_| change.time());
    forget_oldest_keys(&mut history, key_room);
    let earlier = update.and_then(|(old, _)| old.stamp()?.ok()?.deliver_since);
    let deliver_since = match (update, restarts) {
        (Some((_, Write::Metadata)), _) => earlier,
        (_, Restarts::Secretwire) => earlier.or(Some(change.time())),
        (_, Restarts::Reloader) => None,
    };
    let stamp = Stamp {
        change,
        deliver_since,
        bound: new.bound,
        other_keys: (!history.keys.is_empty()).then_some(history.other_keys),
        keys: history.keys,
        previous: history.previous,
        has_missed_write: history.has_missed_write,
        kubelet_cache: kubelet_cache(new, update.map(|(old, _)| old), name_use),
        certificate: new.certificate.as_deref().copied(),
        replaced: update.map(|(old, _)| certificate::replaced_after(old, renewed_at)).unwrap_or_default(),
    };
    serde_json::to_string(&stamp).ok()
}

/// What the old version tells, where the new stamp will not make it look surer than it is.
fn carried_over(old: &Secret, new: &Secret, now: Timestamp) -> Option<History> {
    let history = History::of(old, now);
    if history.as_ref().is_some_and(|history| history.is_complete) {
        return history;
    }
    let will_look_complete = new.bound.is_some_and(|bound| !is_in_the_future(bound, now));
    if will_look_complete { Some(History::of_every_key(Change::NoLaterThan(now))) } else { history }
}

/// Keys that changed together go together. All that is known of them afterwards is that they changed no later.
fn forget_oldest_keys(history: &mut History, room: usize) {
    let size =
        |keys: &BTreeMap<Box<str>, Timestamp>| keys.keys().map(|key| key.len() + BYTES_BESIDE_KEY).sum::<usize>();
    while size(&history.keys) > room
        && let Some(&oldest) = history.keys.values().min()
    {
        history.keys.retain(|_, time| *time > oldest);
        history.other_keys = Change::NoLaterThan(oldest.max(history.other_keys.time()));
    }
}

fn kubelet_cache(new: &Secret, old: Option<&Secret>, name_use: NameUse) -> Option<KubeletCache> {
    let is_immutable = new.immutability == Immutability::Immutable;
    let may_be_held = match (old, name_use) {
        (_, NameUse::Unused) | (None, NameUse::Awaited) => false,
        (None, NameUse::ImmutableInUse) => true,
        // Pods hold data of an earlier Secret, of which we know nothing. It was probably like this one.
        (None, NameUse::InUse) => is_immutable,
        (Some(old), _) => match old.kubelet_cache() {
            Some(cache) => cache == KubeletCache::Held,
            None => old.immutability == Immutability::Immutable,
        },
    };
    if may_be_held { Some(KubeletCache::Held) } else { is_immutable.then_some(KubeletCache::Clear) }
}

#[cfg(test)]
mod tests;
