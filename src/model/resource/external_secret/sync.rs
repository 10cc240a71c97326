//! Whether ESO has synced, and how to make it. Nothing else reads an ExternalSecret's status to tell.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::sync_windows::Syncing;
use super::{ExternalSecret, Refresh};
use crate::model::resource::id::Id;

/// Why a new value at the provider would not reach the Secret.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SyncProblem<'a> {
    /// With the reason for which it is not Ready.
    Failing(&'a str),
    NeverSynced,
    /// ESO has not synced the spec as it is now.
    SpecPending,
    /// With the time of the last sync.
    Overdue(Timestamp),
}

/// An edit that makes ESO sync an ExternalSecret or a PushSecret now.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Forcing {
    pub id: Id,
    /// The `refreshInterval` to write. Without one, the edit is the annotation `force-sync`.
    pub interval: Option<String>,
}

impl Forcing {
    pub fn merge_patch(&self, now: Timestamp) -> Value {
        match &self.interval {
            Some(interval) => json!({"spec": {"refreshInterval": interval}}),
            None => json!({"metadata": {"annotations": {"force-sync": now}}}),
        }
    }
}

impl ExternalSecret {
    pub fn sync_problem(&self, now: Timestamp) -> Option<SyncProblem<'_>> {
        match (&self.failure, self.synced_at) {
            (Some(reason), _) => Some(SyncProblem::Failing(reason)),
            (None, None) => self.awaits_sync().then_some(SyncProblem::NeverSynced),
            (None, Some(_)) if self.awaits_sync() => Some(SyncProblem::SpecPending),
            (None, Some(last)) => self.overdue_at().filter(|&time| time <= now).map(|_| SyncProblem::Overdue(last)),
        }
    }

    /// Whether it has asked its provider, with success, at this time or later. ESO dates a sync by its start.
    pub fn has_synced_since(&self, time: Timestamp) -> bool {
        self.synced_at.is_some_and(|synced| synced >= time)
    }

    /// Whether the provider let it have the data that its Secret got at this time, under the spec as it is now.
    /// A sync that fails later takes nothing from that.
    pub fn brought_data_of(&self, changed_at: Timestamp) -> bool {
        const LONGEST_SYNC: SignedDuration = SignedDuration::from_secs(5);
        let start = changed_at.saturating_sub(LONGEST_SYNC).unwrap_or(changed_at);
        !self.awaits_sync() && (self.failure.is_none() || self.has_synced_since(start))
    }

    /// Whether ESO has yet to act on the spec as it is now. One that never refreshes syncs only its first.
    pub fn awaits_sync(&self) -> bool {
        self.is_spec_unsynced && (self.synced_at.is_none() || !matches!(self.refresh, Refresh::Never(_)))
    }

    /// When several refreshes will have been missed, if no sync comes. Sync windows put refreshes off on purpose.
    pub fn overdue_at(&self) -> Option<Timestamp> {
        const MISSED_REFRESHES: i32 = 3;
        const SLACK: SignedDuration = SignedDuration::from_secs(30);
        let interval = self.refresh_interval().filter(|_| self.sync_windows.is_none())?;
        self.synced_at?.checked_add(interval.checked_mul(MISSED_REFRESHES)?.checked_add(SLACK)?).ok()
    }

    /// The setting by which a forced sync leaves an existing Secret as it is.
    pub fn setting_against_sync(&self) -> Option<&'static str> {
        match self.refresh {
            Refresh::Never(setting) => Some(setting),
            _ if self.immutable => Some("target.immutable"),
            _ => None,
        }
    }

    pub fn syncing(&self, now: Timestamp) -> Syncing {
        self.sync_windows.as_ref().map_or(Syncing::Allowed, |windows| windows.syncing(now))
    }

    /// Whether a forced sync only brings forward what its next refresh would do, and so needs nobody's consent.
    pub fn is_safe_to_force(&self, now: Timestamp) -> bool {
        self.refresh_interval().is_some()
            && !self.immutable
            && !self.deleting
            && !self.has_generator
            && self.writes.unrepeatable.is_empty()
            && self.syncing(now) == Syncing::Allowed
    }

    /// A ClusterExternalSecret takes an annotation off its child at once, and a busy ESO then finds nothing to sync.
    /// So a child gets the same interval in another spelling, which its parent leaves. That is a new generation.
    pub fn forcing(&self) -> Forcing {
        let respell = |interval: &str| match interval.strip_prefix('+') {
            Some(unsigned) => unsigned.to_owned(),
            None => format!("+{}", interval.trim_start_matches('-')),
        };
        Forcing { id: self.id.clone(), interval: self.inherited_interval.as_deref().map(respell) }
    }
}
