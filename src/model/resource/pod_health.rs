//! Whether a pod's containers run and are ready, and since when.

use jiff::{SignedDuration, Timestamp};

/// A pod that is not ready for this long, beyond the delay of its readiness probe, is failing.
const READY_WITHIN: SignedDuration = SignedDuration::from_secs(30);
/// The same while an init container or a startup probe is still at work.
const STARTED_WITHIN: SignedDuration = SignedDuration::from_mins(10);
/// After an exit, a container has recovered when it has run twice as long as before, within these bounds.
const MIN_RECOVERY: SignedDuration = SignedDuration::from_secs(30);
const MAX_RECOVERY: SignedDuration = SignedDuration::from_mins(10);

#[derive(Debug, Default, PartialEq)]
pub struct PodHealth {
    /// The start of the container that has been running longest.
    pub first_start: Option<Timestamp>,
    /// When a container last started, or the pod last became ready or unready.
    pub since: Option<Timestamp>,
    /// `None` for a pod that is ready, and none of whose containers has exited.
    pub trouble: Option<Box<Trouble>>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Trouble {
    pub is_ready: bool,
    /// An init container or a startup probe is still at work.
    pub is_initializing: bool,
    pub probe_delay: SignedDuration,
    /// Why a container is not running, such as CrashLoopBackOff.
    pub reason: Option<Box<str>>,
    /// The start and the end of the container run that ended last.
    pub last_exit: Option<(Timestamp, Timestamp)>,
    pub restarts: i64,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Condition {
    Ready,
    Starting,
    /// It lacks a node or an image, which says nothing of its Secrets.
    CannotStart,
    /// With the rest of a sentence that begins with the pod.
    Failing(String),
}

impl PodHealth {
    /// Exits of containers that started before `from` are passed over.
    pub fn condition(&self, from: Timestamp, now: Timestamp) -> Condition {
        let Some(trouble) = &self.trouble else { return Condition::Ready };
        let lasted = self.since.map_or(SignedDuration::ZERO, |since| now.duration_since(since));
        let last_run =
            trouble.last_exit.filter(|&(start, _)| start >= from).map(|(start, end)| end.duration_since(start));
        let patience = if trouble.is_initializing { STARTED_WITHIN } else { READY_WITHIN + trouble.probe_delay };
        match (trouble.reason.as_deref(), last_run) {
            (Some(reason), _) if reason.contains("Image") || reason == "Unschedulable" => Condition::CannotStart,
            (Some(reason), _) => Condition::Failing(format!("is failing with {reason}")),
            (None, Some(run)) if lasted < run.min(MAX_RECOVERY).saturating_mul(2).clamp(MIN_RECOVERY, MAX_RECOVERY) => {
                Condition::Failing(format!("exited after {}", crate::model::text::span(run)))
            }
            _ if trouble.is_ready => Condition::Ready,
            _ if lasted > patience => Condition::Failing("is not ready".to_owned()),
            _ => Condition::Starting,
        }
    }

    pub fn may_change_with_time(&self, now: Timestamp) -> bool {
        let longest = |trouble: &Trouble| STARTED_WITHIN.max(MAX_RECOVERY) + trouble.probe_delay + READY_WITHIN;
        self.trouble
            .as_ref()
            .zip(self.since)
            .is_some_and(|(trouble, since)| now.duration_since(since) <= longest(trouble))
    }

    pub fn is_ready(&self) -> bool {
        self.trouble.as_ref().is_none_or(|trouble| trouble.is_ready)
    }

    /// Whether it is not ready or keeps exiting, and was so already at this time.
    pub fn was_failing_at(&self, time: Timestamp, now: Timestamp) -> bool {
        // A kubelet waits ten seconds or more between restarts, so only so many fit into the time since.
        let most_restarts_since = 2 + now.duration_since(time).as_secs() / 10;
        let is_failing = || self.condition(Timestamp::MIN, now) != Condition::Ready;
        self.trouble.as_ref().is_some_and(|trouble| {
            (!trouble.is_ready && self.since < Some(time)) || (trouble.restarts > most_restarts_since && is_failing())
        })
    }
}
