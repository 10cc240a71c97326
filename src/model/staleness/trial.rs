//! What one workload shows of a Secret's new data: how the containers fare that started on it.
//!
//! Nothing else counts for the data or against it: not a slow rollout, a reread file or a container on older data.

use jiff::{SignedDuration, Timestamp};

use super::container::{Evidence, Freshness};
use super::stamp::Change;
use super::{CLOSE_CALL, SecretChange};
use crate::model::index::pods::PodGroup;
use crate::model::resource::pod::Pod;
use crate::model::resource::pod_health::Health;
use crate::model::resource::pod_spec::KeysRead;
use crate::model::resource::progress::Progress;
use crate::model::text::count;

/// Data on which one pod has been ready for this long is not why another pod of the same workload fails.
const PROVEN_AFTER: SignedDuration = SignedDuration::from_mins(2);
/// A failure is put down to a change for this long, and for as long as some pod is still on the data before it.
pub const BLAMED_FOR: SignedDuration = SignedDuration::from_hours(24);
/// The old value may have died this long before a Secret got the new one.
const SYNC_DELAY: SignedDuration = SignedDuration::from_hours(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TrialStatus {
    Untried,
    /// It was to be tried, and the pods lack a node or an image.
    CannotStart,
    /// Pods are starting on the value, or have not been ready on it for long enough.
    OnTrial,
    Works,
    Fails,
}

/// How the workload was when the data changed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Before {
    Well,
    /// It had begun to fail shortly before, as it would if the old value had died. Its failing now proves nothing.
    JustFailing,
    LongFailing,
}

/// One group's pods, since the keys that they read last changed.
pub struct Trial<'a> {
    pub change: Change,
    /// Those that read the keys, and are not on their way out.
    pub pods: Vec<TriedPod<'a>>,
    pub before: Before,
    /// The change is a rotation, and recent enough to be the cause of a failure.
    pub is_blamed: bool,
    is_down: bool,
    /// A rollout that began after the change is under way.
    is_rolling: bool,
    now: Timestamp,
}

pub struct TriedPod<'a> {
    pub pod: &'a Pod,
    pub health: Health,
    /// Its containers started on the new data, or will.
    pub is_on_new_data: bool,
    /// Some container may hold older data.
    pub is_behind: bool,
}

impl<'a> Trial<'a> {
    /// `None` when the group reads none of the keys.
    pub fn of(group: &PodGroup<'a>, secret: &SecretChange, now: Timestamp) -> Option<Self> {
        let change = secret.last_change_of(&keys_read(group, &secret.secret))?;
        let from = change.time().saturating_sub(CLOSE_CALL).ok()?;
        let staying = group.pods.iter().filter(|pod| !pod.draining);
        let pods = Vec::from_iter(staying.filter_map(|pod| TriedPod::of(pod, group, secret, from, now)));
        let was_excused = group.workload.is_some_and(|workload| {
            workload.was_unready_at_restart()
                && workload.restarted_at >= Some(from)
                && !group.staying().any(|pod| pod.created < Some(from) && pod.health.is_ready())
        });
        let before = if has_long_been_failing(group, from, now) {
            Before::LongFailing
        } else if was_failing_at(group, from, now) || was_excused {
            Before::JustFailing
        } else {
            Before::Well
        };
        let is_recent = now.duration_since(change.time()) < BLAMED_FOR && !secret.is_creation(change);
        let is_rolling = group.workload.is_some_and(|workload| {
            let reaction = workload.reloaded_at.max(workload.restarted_at);
            let has_just_begun =
                reaction.is_some_and(|at| at >= change.time() && now.duration_since(at).abs() < PROVEN_AFTER);
            workload.progress != Progress::Settled && (has_just_begun || pods.iter().any(TriedPod::is_ready_on_it))
        });
        let is_blamed = is_recent || pods.iter().any(|tried| tried.is_behind);
        Some(Self { change, pods, before, is_blamed, is_down: group.is_down(now), is_rolling, now })
    }

    /// `soak` is how long a pod must have been ready on the data.
    pub fn status(&self, soak: SignedDuration) -> TrialStatus {
        let has = |is_it: fn(&Health) -> bool| self.on_new_data().any(|tried| is_it(&tried.health));
        let counts = self.before == Before::Well;
        if self.ready_for().any(|time| time > soak.max(PROVEN_AFTER)) {
            TrialStatus::Works
        } else if counts && self.is_blamed && self.failing().iter().any(|tried| tried.is_on_new_data) {
            TrialStatus::Fails
        } else if counts && has(|health| *health == Health::Starting) {
            TrialStatus::OnTrial
        } else if self.ready_for().next().is_none() && has(|health| matches!(health, Health::CannotStart(_))) {
            TrialStatus::CannotStart
        } else if counts && self.is_rolling {
            TrialStatus::OnTrial
        } else if self.ready_for().next().is_none() || self.pods.iter().any(|tried| tried.is_behind) {
            TrialStatus::Untried
        } else if self.soaking(soak).next().is_none() {
            TrialStatus::Works
        } else {
            TrialStatus::OnTrial
        }
    }

    pub fn on_new_data(&self) -> impl Iterator<Item = &TriedPod<'a>> {
        self.pods.iter().filter(|tried| tried.is_on_new_data)
    }

    /// How long each pod that is ready on the new data has been so.
    pub fn ready_for(&self) -> impl Iterator<Item = SignedDuration> {
        self.pods.iter().filter(|tried| tried.is_ready_on_it()).map(|tried| self.steady_for(tried))
    }

    fn steady_for(&self, tried: &TriedPod) -> SignedDuration {
        tried.pod.health.since.map(|since| self.now.duration_since(since)).unwrap_or_default()
    }

    /// Those that are ready on the new data, and have not been for this long.
    pub fn soaking(&self, soak: SignedDuration) -> impl Iterator<Item = &TriedPod<'a>> {
        let is_soaking = move |tried: &&TriedPod| !soak.is_zero() && self.steady_for(tried) <= soak;
        self.pods.iter().filter(|tried| tried.is_ready_on_it()).filter(is_soaking)
    }

    /// The failing pods for which the new data may be the cause. That is any that has it, in a workload that is down.
    pub fn failing(&self) -> Vec<&TriedPod<'a>> {
        let may_be_the_cause = |tried: &TriedPod| match self.before {
            Before::LongFailing => false,
            _ if self.is_down => tried.is_on_new_data || !tried.is_behind,
            Before::JustFailing => false,
            Before::Well => tried.is_on_new_data && !self.ready_for().any(|time| time >= PROVEN_AFTER),
        };
        self.pods.iter().filter(|tried| tried.health.is_failing() && may_be_the_cause(tried)).collect()
    }

    /// `None` when no pod is `failing`.
    pub fn describe_failure(&self, secret: &str) -> Option<String> {
        let failing = self.failing();
        let (first, how) = (failing.first()?, failing.first()?.health.problem()?);
        let others = match failing.len() - 1 {
            0 => String::new(),
            more => format!(", like {}", count(more, "other")),
        };
        let event = if matches!(self.change, Change::At(_)) { "changed" } else { "was last written" };
        let got_it = if first.is_on_new_data { "started after" } else { "has reread its files since" };
        let earlier = if self.before == Before::Well { "" } else { "; the workload was failing just before, too" };
        Some(format!("pod {} {got_it} Secret {secret} {event}, and {how}{others}{earlier}", first.pod.id.name))
    }
}

impl<'a> TriedPod<'a> {
    /// `None` for a pod that reads none of the keys.
    fn of(pod: &'a Pod, group: &PodGroup, secret: &SecretChange, from: Timestamp, now: Timestamp) -> Option<Self> {
        let is_new_pod = pod.created >= Some(from);
        let (is_on_new_data, is_behind) = match secret.judge(group.workload, pod) {
            Some(judged) => match judged.evidence {
                Evidence::StartedAfterChange => (true, false),
                Evidence::StartedTooClose(_) => (is_new_pod, true),
                _ => (false, judged.freshness() >= Freshness::Unchecked),
            },
            None => {
                let mut waiting = pod.waiting.iter().filter(|waiting| waiting.secret == secret.secret);
                waiting.find_map(|waiting| secret.last_change_of(&waiting.keys))?;
                (true, false)
            }
        };
        // A container that crashed on the old data and has started again on the new has not failed on the new.
        let changed_at = from + CLOSE_CALL;
        let exits_from = match is_on_new_data {
            true if pod.created >= Some(changed_at) => from,
            true => changed_at + SignedDuration::from_secs(1),
            false => Timestamp::MIN,
        };
        let health = pod.health.judge(group.pods, exits_from, now);
        Some(Self { pod, health, is_on_new_data, is_behind })
    }

    fn is_ready_on_it(&self) -> bool {
        self.is_on_new_data && self.health == Health::Ready
    }
}

/// What its pods and its pod template read of a Secret. It is everything for one that only a reload list names.
pub fn keys_read(group: &PodGroup, secret: &str) -> KeysRead {
    let mut reads =
        Vec::from_iter(group.workload.and_then(|workload| workload.reference(secret)).map(|reference| &reference.keys));
    for pod in group.pods {
        reads.extend(pod.secret_uses.iter().filter(|used| *used.secret == *secret).map(|used| &used.keys));
        reads.extend(pod.waiting.iter().filter(|waiting| *waiting.secret == *secret).map(|waiting| &waiting.keys));
    }
    if reads.is_empty() { KeysRead::All } else { KeysRead::union(reads) }
}

/// Whether it was failing before any rotation that a Secret got at this time can have begun.
pub fn has_long_been_failing(group: &PodGroup, changed_at: Timestamp, now: Timestamp) -> bool {
    was_failing_at(group, changed_at.saturating_sub(SYNC_DELAY).unwrap_or(changed_at), now)
}

/// Without evidence that it was, it is taken to have been well.
fn was_failing_at(group: &PodGroup, time: Timestamp, now: Timestamp) -> bool {
    let older = Vec::from_iter(group.staying().filter(|pod| pod.created < Some(time)));
    if !older.is_empty() && older.iter().all(|pod| pod.health.was_failing_at(time, now)) {
        return true;
    }
    let unavailable_since = group.workload.and_then(|workload| workload.unavailable_since);
    !older.iter().any(|pod| pod.health.is_ready()) && unavailable_since.is_some_and(|since| since < time)
}
