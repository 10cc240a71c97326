//! Whether a Secret's new data works: how the pods fare that started on it.

use jiff::{SignedDuration, Timestamp};

use super::container::{Evidence, Freshness, JudgedPod};
use super::pods::PodStaleness;
use super::stamp::Change;
use super::{CLOSE_CALL, SecretChange};
use crate::model::index::pods::PodGroup;
use crate::model::resource::pod::Pod;
use crate::model::resource::pod_health::Condition;
use crate::model::resource::pod_spec::KeysRead;
use crate::model::text::count;

/// Data on which one pod has been ready for this long is not why another pod of the same workload fails.
pub const PROVEN_AFTER: SignedDuration = SignedDuration::from_mins(2);
/// A failure is put down to a change for this long, and for as long as some pod is still on the data before it.
pub const BLAMED_FOR: SignedDuration = SignedDuration::from_hours(24);

/// One group's pods, since the keys that they read last changed.
pub struct Trial<'a> {
    pub change: Change,
    /// Each with the rest of a sentence that begins with it.
    pub failing: Vec<(&'a Pod, String)>,
    pub starting: Vec<&'a Pod>,
    pub ready: Vec<&'a Pod>,
    /// Then its pods say nothing about the data, and `failing` and `starting` are empty.
    pub was_failing_before: bool,
    /// The failure follows a rotation closely enough to be put down to it.
    pub blames_rotation: bool,
    /// Some pod may still run on the data before it.
    pub has_older_pods: bool,
}

impl<'a> Trial<'a> {
    /// `None` when nothing tells when the data changed, or the group reads none of its keys.
    pub fn of(group: &PodGroup<'a>, staleness: &PodStaleness<'a>, now: Timestamp) -> Option<Self> {
        Self::of_judged(group, staleness.change.as_ref()?, &staleness.pods, now)
    }

    pub fn of_change(group: &PodGroup<'a>, secret: &SecretChange, now: Timestamp) -> Option<Self> {
        let judged = Vec::from_iter(group.pods.iter().filter_map(|pod| secret.judge(group.workload, pod)));
        Self::of_judged(group, secret, &judged, now)
    }

    fn of_judged(group: &PodGroup<'a>, secret: &SecretChange, judged: &[JudgedPod], now: Timestamp) -> Option<Self> {
        let name = &secret.secret;
        let change = secret.last_change_of(&keys_read(group, name))?;
        let from = change.time().saturating_sub(CLOSE_CALL).ok()?;
        let was_failing_before = was_failing_at(group, from, now);
        let mut trial = Self {
            change,
            failing: Vec::new(),
            starting: Vec::new(),
            ready: Vec::new(),
            was_failing_before,
            blames_rotation: false,
            has_older_pods: judged
                .iter()
                .any(|judged| !judged.pod.draining && judged.freshness() >= Freshness::PossiblyStale),
        };

        for pod in group.pods.iter().filter(|pod| !pod.draining) {
            let has_new_data = match judged.iter().find(|judged| judged.pod.id == pod.id) {
                Some(judged) => {
                    judged.freshness() == Freshness::Fresh
                        || matches!(judged.evidence, Evidence::StartedTooClose(_) | Evidence::StartedOnOldFiles(_))
                }
                None => {
                    pod.secrets().any(|read| read == name)
                        && (pod.created >= Some(from)
                            || pod
                                .health
                                .trouble
                                .as_ref()
                                .and_then(|trouble| trouble.last_exit)
                                .is_some_and(|(start, _)| start >= from))
                }
            };
            match pod.health.condition(from, now) {
                _ if !has_new_data => {}
                Condition::Ready => trial.ready.push(pod),
                _ if was_failing_before => {}
                Condition::Starting => trial.starting.push(pod),
                Condition::Failing(how) => trial.failing.push((pod, how)),
                Condition::CannotStart => {}
            }
        }
        if trial.ready.iter().any(|pod| has_been_ready(pod, PROVEN_AFTER, now)) {
            (trial.failing, trial.starting) = (Vec::new(), Vec::new());
        }

        let is_recent = now.duration_since(change.time()) < BLAMED_FOR && !secret.is_creation(change);
        trial.blames_rotation = !trial.failing.is_empty() && (is_recent || trial.has_older_pods);
        Some(trial)
    }

    /// `None` when no pod fails.
    pub fn describe_failure(&self, secret: &str) -> Option<String> {
        let (pod, how) = self.failing.first()?;
        let others = match self.failing.len() - 1 {
            0 => String::new(),
            more => format!(", like {}", count(more, "other")),
        };
        let event = if matches!(self.change, Change::At(_)) { "changed" } else { "was last written" };
        Some(format!("pod {} started after Secret {secret} {event}, and {how}{others}", pod.id.name))
    }

    /// Those that are ready, and have not been for this long.
    pub fn soaking(&self, soak: SignedDuration, now: Timestamp) -> impl Iterator<Item = &'a Pod> {
        self.ready.iter().copied().filter(move |pod| !soak.is_zero() && !has_been_ready(pod, soak, now))
    }
}

fn has_been_ready(pod: &Pod, duration: SignedDuration, now: Timestamp) -> bool {
    pod.health.since.is_some_and(|since| now.duration_since(since) >= duration)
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

/// Without evidence that it was, it is taken to have been well.
fn was_failing_at(group: &PodGroup, time: Timestamp, now: Timestamp) -> bool {
    let older: Vec<_> = group.pods.iter().filter(|pod| !pod.draining && pod.created < Some(time)).collect();
    if !older.is_empty() && older.iter().all(|pod| pod.health.was_failing_at(time, now)) {
        return true;
    }
    let Some(workload) = group.workload.filter(|_| !older.iter().any(|pod| pod.health.is_ready())) else {
        return false;
    };
    workload.unavailable_since.is_some_and(|since| since < time)
        || (workload.was_unready_at_restart() && workload.restarted_at >= Some(time))
}
