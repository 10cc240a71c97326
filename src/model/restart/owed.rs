//! Which restart `serve` owes one workload, by delivery or by healing, and from when.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};

use super::attempt::Attempts;
use super::catch_up;
use super::delivery_periods::Periods;
use super::observation::{Target, Threshold};
use super::round::{Live, Memory, RestartQueue, Round};
use crate::model::credential::status::Status;
use crate::model::effect;
use crate::model::index::pods::PodGroup;
use crate::model::pairing::Pair;
use crate::model::policy::pace::Pace;
use crate::model::policy::{Context, Inject};
use crate::model::resource::id::Id;
use crate::model::staleness::certificate;
use crate::model::staleness::pods::{PodStaleness, staleness_by_secret};
use crate::model::staleness::trial::keys_read;

/// Reloader's head start for a change that comes just after a namespace has gone back to it.
const HANDOVER: SignedDuration = SignedDuration::from_secs(30);
/// Times are cut to whole seconds, so a change may be this much later than it says.
const ROUNDING: SignedDuration = SignedDuration::from_secs(1);

#[derive(Clone)]
pub struct OwedRestart {
    pub target: Target,
    /// When Reloader has had its head start. `None` while the restart is not ours to make.
    pub due_at: Option<Timestamp>,
    /// For a delivery: when the keys that it reads will have been still for long enough.
    pub still_at: Option<Timestamp>,
}

/// What `serve` goes by, beside the index and its attempts.
pub struct Duties<'a> {
    pub pace: &'a Pace,
    pub periods: &'a Periods,
    /// The workloads that may be owed a restart, and the ExternalSecrets that may lag.
    pub behind: &'a BTreeSet<Id>,
    pub memory: &'a Memory,
}

impl Duties<'_> {
    pub fn round(&self, status: &Status, attempts: &Attempts, live: &Live) -> Round {
        let Self { pace, periods, behind, memory } = *self;
        let ids = BTreeSet::from_iter(behind.iter().chain(attempts.keys()));
        let owed =
            ids.into_iter().filter_map(|id| OwedRestart::of(status, id, pace, periods, attempts.contains_key(id)));
        let owed = &Vec::from_iter(owed.filter(|owed| owed.due_at.is_some() || attempts.contains_key(&owed.target.id)));
        let mut round = RestartQueue { status, pace, owed, attempts, live, memory, is_forced: false }.round();
        round.to_force = catch_up::due(status, behind.iter(), pace.heal_grace.is_some(), &mut round.memory.forced_at);
        round
    }
}

/// Whether `serve` may owe these pods a restart, in some mode. Pods that may be old can go down with nothing but time.
pub fn may_be_owed(group: &PodGroup, staleness: &PodStaleness) -> bool {
    let has_trouble = group.pods.iter().any(|pod| pod.health.trouble.is_some());
    let threshold = if has_trouble { Threshold::Possible } else { Threshold::Delivery };
    staleness.change.as_ref().is_some_and(|change| threshold.is_met(change, group)) && group.is_restartable()
}

impl OwedRestart {
    /// `None` for a workload that is gone, or that `serve` must not touch.
    fn of(status: &Status, id: &Id, pace: &Pace, periods: &Periods, has_attempt: bool) -> Option<Self> {
        let (index, now) = (status.graph.clusters[0].index, status.graph.now);
        let (namespace, cx) = (index.namespace(&id.namespace), status.context(0, &id.namespace).of_serve()?);
        let group = namespace.pod_group(index.subject(id)?)?;
        let is_covered = group.workload.is_none_or(|workload| cx.policy.covers(workload)) && group.is_restartable();
        if !is_covered || (cx.inject_mode() == Inject::Off && !cx.delivers()) {
            return None;
        }
        let opts_out = group.workload.is_none() && group.pods.iter().any(|pod| pod.annotations.is_ignored());
        let (mut changes, mut due_at, mut last_change) = (Vec::new(), None, None);
        let by_secret = staleness_by_secret(&group, namespace, &cx);
        let is_restarting = has_attempt || group.workload.is_some_and(|workload| workload.progress.is_rolling());
        let mut all_changes = by_secret.iter().filter_map(|staleness| staleness.change.as_ref());
        let is_stuck = is_restarting && all_changes.any(|change| !change.stuck_pods(&group, now).is_empty());
        // What is down loses nothing by a restart that turns out to be needless, and nor does a pod that blocks one.
        let least = if group.is_down(now) || is_stuck { Threshold::Possible } else { Threshold::Proven };
        let mut threshold = least;
        for staleness in by_secret.into_iter().filter(|each| cx.is_managed(&each.secret)) {
            let Some(change) = staleness.change.as_ref().filter(|change| change.opt_out.is_none() && !opts_out) else {
                continue;
            };
            let Some(changed_at) =
                change.last_change_of(&keys_read(&group, &change.secret)).map(|change| change.time())
            else {
                continue;
            };
            last_change = last_change.max(Some(changed_at));
            let is_behind = |threshold: Threshold| threshold.max(least).is_met(change, &group);
            // A container that may hold a certificate which is about to end is due, however old the renewal.
            let older = certificate::older(&group, &staleness);
            let is_expiring = older.iter().filter_map(|older| older.validity).any(|validity| cx.is_expiring(validity))
                && is_behind(Threshold::Delivery);
            let since = if is_expiring && cx.delivers() { now } else { changed_at };
            let by_delivery =
                delivery_delay(&group, &staleness, since, periods, &cx).filter(|_| is_behind(Threshold::Delivery));
            let by_healing = pace
                .heal_grace
                .filter(|_| staleness.exemption.is_none() && (is_expiring || is_behind(Threshold::Proven)));
            if by_delivery.is_some() || (by_healing.is_some() && is_expiring) {
                threshold = threshold.max(Threshold::Delivery);
            }
            if let Some(delay) = by_delivery.or(by_healing) {
                due_at = due_at.max(Some(changed_at.checked_add(delay).unwrap_or(Timestamp::MAX)));
                changes.push(change.clone());
            }
        }
        let settles = threshold == Threshold::Delivery && !pace.settle.is_zero();
        let still_at = last_change
            .filter(|_| settles)
            .and_then(|time| time.checked_add(pace.settle.saturating_add(ROUNDING)).ok());
        Some(Self { target: Target { id: id.clone(), changes, threshold }, due_at, still_at })
    }
}

/// `None` when the change is not ours to deliver.
fn delivery_delay(
    group: &PodGroup,
    staleness: &PodStaleness,
    changed_at: Timestamp,
    periods: &Periods,
    cx: &Context,
) -> Option<SignedDuration> {
    let stamp = staleness.secret.stored.as_ref()?.stamp().and_then(Result::ok);
    let is_stamped = stamp.and_then(|stamp| stamp.deliver_since).is_some_and(|since| since <= changed_at);
    let period = periods.of(cx.namespace).filter(|period| period.covers(changed_at));
    if period.is_none() && !is_stamped {
        return None;
    }
    if cx.delivers() {
        return effect::is_delivered(group, &staleness.secret, cx).then_some(SignedDuration::ZERO);
    }
    let workload = group.workload?;
    let is_left_over =
        workload.reloaded_at < Some(changed_at) && Pair::new(workload, &staleness.secret).suits_delivery(cx);
    let was_ours = period.and_then(|period| period.until).is_none_or(|until| changed_at < until);
    is_left_over.then_some(if was_ours { SignedDuration::ZERO } else { HANDOVER })
}
