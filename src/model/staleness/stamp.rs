//! When a Secret's data last changed, known without any digest of it.
//!
//! `managedFields` gives a *bound*: the newest time among the owners of the data. It also moves when such an owner
//! edits only metadata. Admission sees the old data and the new, and records the truth in a *stamp*. The stamp holds
//! the bound that it last saw, so a bound that has moved since shows a write that admission missed.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::policy::Context;
use crate::model::resource::annotations::Annotation;
use crate::model::resource::secret::{Secret, SecretWithWriters};
use crate::model::wiring::ANNOTATION_LIMIT;

/// Room for a stamp, and for the wiring that may come in the same patch.
const ROOM: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Change {
    /// Seen as it happened.
    #[serde(rename = "changedAt")]
    At(Timestamp),
    NoLaterThan(Timestamp),
}

impl Change {
    pub fn time(self) -> Timestamp {
        let (Self::At(time) | Self::NoLaterThan(time)) = self;
        time
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Stamp {
    #[serde(flatten)]
    change: Change,
    bound: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Condition {
    Absent,
    Corrupt,
    /// The Secret was written while admission was not looking.
    Missed,
    Current(Change),
}

pub fn condition(secret: &Secret) -> Condition {
    match secret.annotations.get(Annotation::Stamp).map(serde_json::from_str::<Stamp>) {
        None => Condition::Absent,
        Some(Err(_)) => Condition::Corrupt,
        Some(Ok(stamp)) if stamp.bound == secret.bound => Condition::Current(stamp.change),
        Some(Ok(_)) => Condition::Missed,
    }
}

/// `None` when nothing tells.
pub fn last_change(secret: &Secret) -> Option<Change> {
    match condition(secret) {
        Condition::Current(change) => Some(change),
        _ => secret.bound.map(Change::NoLaterThan),
    }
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
    } else if stored.annotation_bytes - stamp_bytes + ROOM > ANNOTATION_LIMIT {
        Some("no-room")
    } else {
        None
    }
}

/// What is wrong with a stamp that the backfill should put right.
pub fn needs_repair(stored: &Secret, secret: &SecretWithWriters, cx: &Context) -> Option<Condition> {
    match condition(stored) {
        Condition::Current(_) => None,
        Condition::Absent if stored.bound.is_none() => None,
        condition => skip_reason(stored, secret, cx).is_none().then_some(condition),
    }
}

/// Kubernetes keeps its times so.
pub fn whole_second(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}

/// What an update changes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Write {
    Data,
    Metadata,
    /// The API server will not store it, unless we make it differ.
    Nothing,
}

/// The stamp for the new version of a Secret. `update` has the old version, and is `None` on create.
pub fn next(new: &Secret, update: Option<(&Secret, Write)>, now: Timestamp) -> Option<String> {
    let now = whole_second(now);
    let change = match update {
        None => new.bound.map(Change::NoLaterThan),
        Some((old, Write::Nothing)) => return old.annotations.get(Annotation::Stamp).map(str::to_owned),
        Some((old, Write::Metadata)) => last_change(old),
        // The bound is on the API server's clock, but it stands still when a key is only removed.
        Some((old, Write::Data)) => Some(Change::At(new.bound.filter(|_| new.bound > old.bound).unwrap_or(now))),
    };
    serde_json::to_string(&Stamp { change: change?, bound: new.bound }).ok()
}

#[cfg(test)]
mod tests;
