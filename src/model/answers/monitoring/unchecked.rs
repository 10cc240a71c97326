//! Pods that cannot be judged. They have no finding, so without this an alert about them would end as if they were fresh.

use std::sync::Arc;

use crate::model::staleness::Freshness;
use crate::model::staleness::container::Evidence;
use crate::model::staleness::pods::{Exemption, PodStaleness};

#[derive(Clone, Debug, PartialEq)]
pub struct UncheckedPods {
    pub secret: Arc<str>,
    /// As the metric labels it.
    pub reason: &'static str,
}

impl UncheckedPods {
    /// `was_in_doubt` says that the last look found these pods behind on this Secret, or could not judge them.
    pub(super) fn of(staleness: &PodStaleness, was_in_doubt: bool) -> Option<Self> {
        // A Secret that is deleted with its ExternalSecret leaves nothing to show that it was managed.
        let was_managed = was_in_doubt && staleness.secret.stored.is_none();
        let is_ours = staleness.exemption.is_none_or(|exemption| exemption == Exemption::NotManaged && was_managed);
        if !is_ours || staleness.worst() != Freshness::Unchecked {
            return None;
        }
        let reason = staleness.staying().find_map(|judged| match judged.evidence {
            Evidence::SecretIsMissing => Some("secret-missing"),
            Evidence::NoRecordOfWrites => Some("no-record-of-writes"),
            Evidence::NoRecordOfStart => Some("no-record-of-start"),
            _ => None,
        })?;
        Some(Self { secret: staleness.secret.name.clone(), reason })
    }
}
