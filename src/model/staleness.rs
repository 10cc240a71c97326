//! Whether running containers started before a Secret's data last changed.

pub mod stamp;

use std::fmt;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use crate::model::index::namespace::Namespace;
use crate::model::pairing::{Gap, Pair, Pairing};
use crate::model::policy::Context;
use crate::model::resource::pod::{Pod, SecretUse};
use crate::model::resource::secret::SecretWithWriters;
use crate::model::resource::workload::{Blocked, Workload};
use crate::model::staleness::stamp::Change;

/// Times are whole seconds on two clocks, and the kubelet caches Secrets. A start this close to a change proves nothing.
pub const CLOSE_CALL: SignedDuration = SignedDuration::from_secs(2);
/// A start that precedes its own pod by less than this is a slow clock. By more, the two times contradict each other.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Freshness {
    Fresh,
    PossiblyStale,
    Stale,
}

impl Freshness {
    pub fn name(self) -> &'static str {
        ["fresh", "possibly stale", "stale"][self as usize]
    }
}

/// The last change of one Secret, as one of its consumers meets it.
#[derive(Clone, Debug)]
pub struct SecretChange {
    pub secret: Arc<str>,
    pub change: Change,
    /// The last change is the Secret's creation.
    is_original: bool,
    /// Reloader restarts the workload for this Secret.
    pub paired: bool,
    /// The Secret, or the workload for this Secret, asks for no restarts.
    pub opted_out: bool,
}

pub enum Unknown {
    /// Someone switched the check off, or there is nothing to check.
    Skipped,
    /// Nothing tells when the Secret last changed.
    NoBound,
}

impl SecretChange {
    /// For any Secret, managed or not.
    pub fn of(workload: &Workload, sources: &SecretWithWriters, cx: &Context) -> Result<Self, Unknown> {
        let change = sources.stored.as_deref().and_then(stamp::last_change);
        let exposure = Self::at(workload, sources, change.unwrap_or(Change::At(cx.now)), cx).ok_or(Unknown::Skipped)?;
        change.map(|_| exposure).ok_or(Unknown::NoBound)
    }

    /// For a given change. `None` when the check is switched off, or the Secret does not exist.
    pub fn at(workload: &Workload, sources: &SecretWithWriters, change: Change, cx: &Context) -> Option<Self> {
        let secret = sources.stored.as_ref()?;
        let disabled = [&workload.annotations, &workload.template_annotations, &secret.annotations]
            .iter()
            .any(|m| m.disables_rotation_check());
        if disabled || workload.deleting || !cx.policy.rotation_check {
            return None;
        }
        let pairing = Pair::new(workload, sources).pairing(cx);
        let is_ignored = workload.is_ignored() || secret.annotations.is_ignored();
        let is_original = secret.created.is_some_and(|created| change == Change::NoLaterThan(created));
        Some(Self {
            secret: sources.name.clone(),
            change,
            is_original,
            paired: pairing.restarts(),
            opted_out: matches!(pairing, Pairing::OptedOut(_) | Pairing::Unpaired(Gap::MisreadMatch)) || is_ignored,
        })
    }

    pub fn judge(&self, workload: &Workload, pod: &Pod, secret_use: &SecretUse) -> Freshness {
        let change = self.change.time();
        let lead = secret_use.started.duration_since(change);
        // Reloader's pods always come this close. Their creation is on the clock of the change, and settles it: it
        // is in a later second, or follows Reloader's own reaction.
        let reacted = workload.reloaded_at.filter(|&at| self.paired && at >= change);
        let made_after = pod.created.is_some_and(|created| created > change || reacted.is_some_and(|at| created >= at));
        // So do those of a first install, which cannot start until the Secret is there.
        let waited_for_it = self.is_original && !lead.is_negative();
        if lead > CLOSE_CALL || waited_for_it || (made_after && lead > -CLOCK_SKEW) {
            Freshness::Fresh
        } else if matches!(self.change, Change::At(_))
            && !made_after
            && lead <= -CLOSE_CALL
            && !secret_use.is_refreshed_file
        {
            Freshness::Stale
        } else {
            Freshness::PossiblyStale
        }
    }

    /// Each pod that reads the Secret, with its least fresh container.
    pub fn pods<'a>(&self, workload: &Workload, pods: &'a [Arc<Pod>]) -> Vec<(Freshness, &'a Pod, &'a SecretUse)> {
        let worst = |pod: &'a Arc<Pod>| {
            let secret_uses = pod.secret_uses.iter().filter(|secret_use| *secret_use.secret == *self.secret);
            let judged = secret_uses.map(|secret_use| (self.judge(workload, pod, secret_use), &**pod, secret_use));
            judged.max_by_key(|&(freshness, _, secret_use)| (freshness, std::cmp::Reverse(secret_use.started)))
        };
        pods.iter().filter_map(worst).collect()
    }

    pub fn worst(&self, workload: &Workload, pods: &[Arc<Pod>]) -> Freshness {
        self.pods(workload, pods).iter().map(|&(freshness, ..)| freshness).max().unwrap_or(Freshness::Fresh)
    }
}

/// The managed Secrets of a covered workload that can be checked.
pub fn changes(workload: &Workload, secrets: &[SecretWithWriters], cx: &Context) -> Vec<SecretChange> {
    let managed =
        secrets.iter().filter(|sources| cx.policy.covers(workload) && sources.is_managed(cx.policy.producers));
    managed.filter_map(|sources| SecretChange::of(workload, sources, cx).ok()).collect()
}

/// The exposures for which some pod is at least this stale.
pub fn behind(workload: &Workload, namespace: &Namespace, at_least: Freshness, cx: &Context) -> Vec<SecretChange> {
    let secrets: Vec<_> = workload.references.iter().map(|reference| namespace.secret(&reference.secret)).collect();
    let mut changes = changes(workload, &secrets, cx);
    changes.retain(|exposure| exposure.worst(workload, namespace.pods_of(workload)) >= at_least);
    changes
}

/// Why we must not restart a workload.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Restraint {
    OptedOut,
    Blocked(Blocked),
}

impl fmt::Display for Restraint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::OptedOut => f.write_str("it, or the Secret, opts out of restarts"),
            Self::Blocked(blocked) => blocked.fmt(f),
        }
    }
}

pub fn restraint(workload: &Workload, changes: &[SecretChange], now: Timestamp) -> Option<Restraint> {
    if changes.iter().all(|change| change.opted_out) {
        return Some(Restraint::OptedOut);
    }
    workload.blocked(now).map(Restraint::Blocked)
}

#[cfg(test)]
mod tests;
