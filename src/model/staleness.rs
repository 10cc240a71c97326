//! Whether running containers started before a Secret's data last changed.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::marks::Mark;
use super::namespace::Namespace;
use super::pod::{Pod, Reading};
use super::policy::Context;
use super::secret::{self, Sources};
use super::stamp::{self, Change};
use super::wiring;
use super::workload::{Hold, Workload};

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
pub struct Exposure {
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

impl Exposure {
    /// For any Secret, managed or not.
    pub fn of(workload: &Workload, sources: &Sources, cx: &Context) -> Result<Self, Unknown> {
        let change = sources.secret.as_deref().and_then(stamp::last_change);
        let exposure = Self::at(workload, sources, change.unwrap_or(Change::At(cx.now)), cx).ok_or(Unknown::Skipped)?;
        change.map(|_| exposure).ok_or(Unknown::NoBound)
    }

    /// For a given change. `None` when the check is switched off, or the Secret does not exist.
    pub fn at(workload: &Workload, sources: &Sources, change: Change, cx: &Context) -> Option<Self> {
        let secret = sources.secret.as_ref()?;
        let disabled = [&workload.marks, &workload.template, &secret.marks].iter().any(|m| m.disables_rotation_check());
        if disabled || workload.deleting || !cx.policy.rotation_check {
            return None;
        }
        let paired = wiring::rule_now(workload, &workload.marks, sources, &secret.marks, cx).is_some();
        let refused = secret::opts_out(&secret.marks) || workload.excludes(&sources.name) || workload.opts_out();
        let ignored = workload.is_ignored() || secret.marks.flag(Mark::OptOut) == Some(true);
        let is_original = secret.created.is_some_and(|created| change == Change::NoLaterThan(created));
        Some(Self {
            secret: sources.name.clone(),
            change,
            is_original,
            paired,
            opted_out: (refused && !paired) || ignored,
        })
    }

    pub fn judge(&self, workload: &Workload, pod: &Pod, reading: &Reading) -> Freshness {
        let change = self.change.time();
        let lead = reading.started.duration_since(change);
        // Reloader's pods always come this close. Their creation is on the clock of the change, and settles it: it
        // is in a later second, or follows Reloader's own reaction.
        let reacted = workload.reloaded_at.filter(|&at| self.paired && at >= change);
        let made_after = pod.created.is_some_and(|created| created > change || reacted.is_some_and(|at| created >= at));
        // So do those of a first install, which cannot start until the Secret is there.
        let waited_for_it = self.is_original && !lead.is_negative();
        if lead > CLOSE_CALL || waited_for_it || (made_after && lead > -CLOCK_SKEW) {
            Freshness::Fresh
        } else if matches!(self.change, Change::At(_)) && !made_after && lead <= -CLOSE_CALL && !reading.refreshed {
            Freshness::Stale
        } else {
            Freshness::PossiblyStale
        }
    }

    /// Each pod that reads the Secret, with its least fresh container.
    pub fn pods<'a>(&self, workload: &Workload, pods: &'a [Arc<Pod>]) -> Vec<(Freshness, &'a Pod, &'a Reading)> {
        let worst = |pod: &'a Arc<Pod>| {
            let readings = pod.readings.iter().filter(|reading| *reading.secret == *self.secret);
            let judged = readings.map(|reading| (self.judge(workload, pod, reading), &**pod, reading));
            judged.max_by_key(|&(freshness, _, reading)| (freshness, std::cmp::Reverse(reading.started)))
        };
        pods.iter().filter_map(worst).collect()
    }

    pub fn worst(&self, workload: &Workload, pods: &[Arc<Pod>]) -> Freshness {
        self.pods(workload, pods).iter().map(|&(freshness, ..)| freshness).max().unwrap_or(Freshness::Fresh)
    }
}

/// The managed Secrets of a covered workload that can be checked.
pub fn exposures(workload: &Workload, secrets: &[Sources], cx: &Context) -> Vec<Exposure> {
    let managed =
        secrets.iter().filter(|sources| cx.policy.covers(workload) && sources.is_managed(cx.policy.producers));
    managed.filter_map(|sources| Exposure::of(workload, sources, cx).ok()).collect()
}

/// The exposures for which some pod is at least this stale.
pub fn behind(workload: &Workload, namespace: &Namespace, at_least: Freshness, cx: &Context) -> Vec<Exposure> {
    let secrets: Vec<_> = workload.references.iter().map(|reference| namespace.sources(&reference.secret)).collect();
    let mut exposures = exposures(workload, &secrets, cx);
    exposures.retain(|exposure| exposure.worst(workload, namespace.pods_of(workload)) >= at_least);
    exposures
}

/// Why we must not restart a workload for these Secrets.
pub fn restraint(workload: &Workload, exposures: &[Exposure], now: Timestamp) -> Option<String> {
    if exposures.iter().all(|exposure| exposure.opted_out) {
        return Some("it, or the Secret, opts out of restarts".to_owned());
    }
    workload.hold.map(|hold| describe(hold, now))
}

pub fn describe(hold: Hold, now: Timestamp) -> String {
    match hold {
        Hold::OnDelete => "its update strategy is OnDelete".to_owned(),
        Hold::Partition(n) => format!("its rollout has partition {n}"),
        Hold::Paused => "it is paused".to_owned(),
        Hold::PausedUntil(end) if end > now => "Reloader has paused it, and will resume it".to_owned(),
        Hold::PausedUntil(_) => "Reloader paused it, and the pause has expired".to_owned(),
    }
}

/// A length of time in its two largest units, such as `14d2h`.
pub fn span(duration: SignedDuration) -> String {
    let seconds = duration.as_secs().unsigned_abs();
    let parts = [(seconds / 86400, "d"), (seconds / 3600 % 24, "h"), (seconds / 60 % 60, "m"), (seconds % 60, "s")];
    let shown = parts.iter().skip_while(|(count, _)| *count == 0).take(2).filter(|(count, _)| *count > 0);
    Some(shown.map(|(count, unit)| format!("{count}{unit}")).collect::<String>())
        .filter(|text| !text.is_empty())
        .unwrap_or("0s".into())
}

#[cfg(test)]
mod tests;
