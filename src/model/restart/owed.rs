//! Which restart `serve` owes one workload, by delivery or by healing, and from when.

use jiff::{SignedDuration, Timestamp};

use super::delivery_periods::Periods;
use super::observation::{Target, Threshold};
use crate::model::index::Index;
use crate::model::index::pods::PodGroup;
use crate::model::pairing::{Pair, Pairing};
use crate::model::policy::pace::Pace;
use crate::model::policy::{Context, Inject};
use crate::model::resource::id::Id;
use crate::model::resource::object::Object;
use crate::model::resource::workload::Workload;
use crate::model::staleness::pods::{PodStaleness, staleness_by_secret};
use crate::model::staleness::trial::{BLAMED_FOR, keys_read};
use crate::model::staleness::{SecretChange, certificate};

/// Reloader's head start for a change that comes just after a namespace has gone back to it.
const HANDOVER: SignedDuration = SignedDuration::from_secs(30);
/// Times are cut to whole seconds, so a change may be this much later than it says.
const ROUNDING: SignedDuration = SignedDuration::from_secs(1);

pub struct OwedRestart {
    pub target: Target,
    /// When Reloader has had its head start. `None` when nothing is owed.
    pub due_at: Option<Timestamp>,
    /// For a delivery: when the keys that it reads will have been still for long enough.
    pub still_at: Option<Timestamp>,
}

/// Whether `serve` may owe these pods a restart, in some mode.
pub fn may_be_owed(group: &PodGroup, staleness: &PodStaleness) -> bool {
    let (Some(workload), Some(change)) = (group.workload, &staleness.change) else { return false };
    Threshold::Delivery.is_met(change, workload, group.pods)
}

impl OwedRestart {
    /// `None` for a workload that is gone, or that `serve` must not touch.
    pub fn of(index: &Index, id: &Id, pace: &Pace, periods: &Periods, now: Timestamp) -> Option<Self> {
        let object @ Object::Workload(workload) = index.get(id)? else { return None };
        let cx = index.context_for_report(&id.namespace, now).of_serve()?;
        if !cx.policy.covers(workload) || (cx.inject_mode() == Inject::Off && !cx.delivers()) {
            return None;
        }
        let namespace = index.namespace(&id.namespace);
        let group = namespace.pod_group(object)?;
        let (mut owed, mut watched, mut due_at) = (Vec::new(), Vec::new(), Vec::new());
        let (mut threshold, mut last_change) = (Threshold::Proven, None);
        for staleness in
            staleness_by_secret(&group, namespace, &cx).into_iter().filter(|each| cx.is_managed(&each.secret))
        {
            let Some(change) = &staleness.change else { continue };
            let Some(changed_at) =
                change.last_change_of(&keys_read(&group, &change.secret)).map(|change| change.time())
            else {
                continue;
            };
            last_change = last_change.max(Some(changed_at));
            let is_behind =
                |threshold: Threshold| change.opt_out.is_none() && threshold.is_met(change, workload, group.pods);
            // A container that may hold a certificate which is about to end is due, however old the renewal.
            let older = certificate::older(&group, &staleness);
            let is_expiring = older.iter().filter_map(|older| older.validity).any(|validity| cx.is_expiring(validity))
                && is_behind(Threshold::Delivery);
            let since = if is_expiring && cx.delivers() { now } else { changed_at };
            let by_delivery =
                delivery_delay(workload, &staleness, since, periods, &cx).filter(|_| is_behind(Threshold::Delivery));
            let by_healing = pace
                .heal_grace
                .filter(|_| staleness.exemption.is_none() && (is_expiring || is_behind(Threshold::Proven)));
            if by_delivery.is_some() || (by_healing.is_some() && is_expiring) {
                threshold = Threshold::Delivery;
            }
            if let Some(delay) = by_delivery.or(by_healing) {
                due_at.push(changed_at.checked_add(delay).unwrap_or(Timestamp::MAX));
                owed.push(SecretChange::clone(change));
            } else if now.duration_since(changed_at) < BLAMED_FOR {
                watched.push(SecretChange::clone(change));
            }
        }
        let settles = threshold == Threshold::Delivery && !pace.settle.is_zero();
        Some(Self {
            target: Target::new(id, owed, watched, threshold),
            due_at: due_at.into_iter().max(),
            still_at: last_change
                .filter(|_| settles)
                .and_then(|time| time.checked_add(pace.settle.saturating_add(ROUNDING)).ok()),
        })
    }
}

/// `None` when the change is not ours to deliver.
fn delivery_delay(
    workload: &Workload,
    staleness: &PodStaleness,
    changed_at: Timestamp,
    periods: &Periods,
    cx: &Context,
) -> Option<SignedDuration> {
    let period = periods.of(cx.namespace).filter(|period| period.covers(changed_at))?;
    let pair = Pair::new(workload, &staleness.secret);
    let Some(until) = period.until else {
        return (pair.pairing(cx) == Pairing::Delivered).then_some(SignedDuration::ZERO);
    };
    let is_left_over = workload.reloaded_at < Some(changed_at) && pair.suits_delivery(cx);
    is_left_over.then_some(if changed_at < until { SignedDuration::ZERO } else { HANDOVER })
}
