//! The rotation stamp, as it is stored in a Secret's annotation.
//!
//! A release passes over the fields that it does not know, and drops them when it writes the stamp again. Format 1 has
//! only `changedAt` or `noLaterThan`, and `bound`, and speaks for every key. Format 2 lacks `certificate` and `replaced`,
//! and format 3 lacks `previous` and `deliverSince`.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::certificate::{Certificate, Validity};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Change {
    /// Seen as it happened.
    #[serde(rename = "changedAt")]
    At(Timestamp),
    #[serde(rename = "noLaterThan")]
    NoLaterThan(Timestamp),
}

impl Change {
    pub fn time(self) -> Timestamp {
        let (Self::At(time) | Self::NoLaterThan(time)) = self;
        time
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    /// The last change of any key.
    #[serde(flatten)]
    pub change: Change,
    /// The Secret's `managedFields` time when this was written.
    #[serde(rename = "bound")]
    pub bound: Option<Timestamp>,
    /// When each of these keys was last changed, added or removed.
    #[serde(rename = "keys", default, skip_serializing_if = "BTreeMap::is_empty")]
    pub keys: BTreeMap<Box<str>, Timestamp>,
    /// The last change of the keys that are not listed. It also counts for a listed key whose own time is earlier.
    #[serde(rename = "otherKeys", default, skip_serializing_if = "Option::is_none")]
    pub other_keys: Option<Change>,
    /// When the keys that changed last were seen to change before that. It tells a second rotation from a late sync.
    #[serde(rename = "previous", default, skip_serializing_if = "Option::is_none")]
    pub previous: Option<Timestamp>,
    /// Each change since this time was made under delivery, so `serve` owes its restarts whatever its Lease says.
    #[serde(rename = "deliverSince", default, skip_serializing_if = "Option::is_none")]
    pub deliver_since: Option<Timestamp>,
    /// The keys that are not listed may have changed in a write that the webhook missed.
    #[serde(rename = "missed", default, skip_serializing_if = "std::ops::Not::not")]
    pub has_missed_write: bool,
    #[serde(rename = "kubeletCache", default, skip_serializing_if = "Option::is_none")]
    pub kubelet_cache: Option<KubeletCache>,
    #[serde(rename = "certificate", default, skip_serializing_if = "Option::is_none")]
    pub certificate: Option<Certificate>,
    /// The certificates that older containers may hold, oldest first.
    #[serde(rename = "replaced", default, skip_serializing_if = "Vec::is_empty")]
    pub replaced: Vec<Replaced>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Replaced {
    /// The Secret had it until this time.
    pub at: Timestamp,
    #[serde(flatten)]
    pub validity: Validity,
}

/// A kubelet stops watching an immutable Secret, and gives its copy to new pods for as long as any pod on its node
/// uses the name, even after the Secret is deleted and made again.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum KubeletCache {
    /// The Secret is immutable, and no kubelet has older data under its name.
    #[serde(rename = "clear")]
    Clear,
    /// Some kubelet may have older data under its name.
    #[serde(rename = "held")]
    Held,
}
