//! Whether a pod's containers run and are ready. How old their data is, is another question.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde::{Serialize, Serializer};
use strum::IntoStaticStr;

use super::pod::Pod;
use crate::model::text::span;

/// A pod that is not ready for this long, beyond what its probes allow, is failing.
const READY_WITHIN: SignedDuration = SignedDuration::from_secs(30);
/// The same while an init container is at work. It is also the most that the other pods' starts can allow.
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
    /// It has ended for good, or it runs to completion and each of its containers has exited with 0.
    pub is_finished: bool,
    /// It was ready with the containers that run now.
    pub has_lost_readiness: bool,
    /// An init container is still at work.
    pub is_initializing: bool,
    /// The longest start that its probes allow.
    pub probe_allowance: SignedDuration,
    /// Why a container is not running, such as CrashLoopBackOff.
    pub reason: Option<Box<str>>,
    pub last_exit: Option<Exit>,
    pub restarts: i64,
}

/// The container run that ended last.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Exit {
    pub started: Timestamp,
    pub lasted: SignedDuration,
    pub is_clean: bool,
}

#[derive(Clone, Debug, PartialEq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Health {
    Ready,
    Starting,
    /// With the rest of a sentence that begins with the pod.
    Failing(String),
    /// It lacks a node, an image or a volume, which says nothing of its Secrets. With the reason.
    CannotStart(Box<str>),
    Finished,
}

impl Serialize for Health {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.into())
    }
}

impl Health {
    pub fn is_failing(&self) -> bool {
        matches!(self, Self::Failing(_))
    }

    /// What is wrong, as the rest of a sentence that begins with the pod.
    pub fn problem(&self) -> Option<String> {
        match self {
            Self::Ready | Self::Finished => None,
            Self::Starting => Some("is not ready yet".to_owned()),
            Self::Failing(how) => Some(how.clone()),
            Self::CannotStart(reason) => Some(format!("cannot start ({reason})")),
        }
    }
}

pub fn is_about_image(reason: &str) -> bool {
    reason.contains("Image") || ["RegistryUnavailable", "SignatureValidationFailed"].contains(&reason)
}

impl PodHealth {
    /// Exits of containers that started before `from` are passed over. `others` are the pods of the same workload.
    pub fn judge(&self, others: &[Arc<Pod>], from: Timestamp, now: Timestamp) -> Health {
        let Some(trouble) = &self.trouble else { return Health::Ready };
        let lasted = self.since.map_or(SignedDuration::ZERO, |since| now.duration_since(since));
        let is_crash = |exit: &Exit| !exit.is_clean || (trouble.restarts > 1 && exit.lasted < MAX_RECOVERY);
        let crash = trouble.last_exit.filter(|exit| exit.started >= from && is_crash(exit));
        let recovery = |exit: Exit| exit.lasted.saturating_mul(2).clamp(MIN_RECOVERY, MAX_RECOVERY);
        match (trouble.reason.as_deref(), crash) {
            _ if trouble.is_finished => Health::Finished,
            (Some(reason), _) if is_about_image(reason) || reason == "Unschedulable" => {
                Health::CannotStart(reason.into())
            }
            (Some(reason), _) => Health::Failing(format!("is failing with {reason}")),
            (None, Some(exit)) if lasted < recovery(exit) => {
                Health::Failing(format!("exited after {}", span(exit.lasted)))
            }
            _ if trouble.is_ready => Health::Ready,
            _ if trouble.has_lost_readiness => Health::Failing("is no longer ready".to_owned()),
            _ if lasted <= trouble.patience() || lasted <= usual_start(others).saturating_mul(2) => Health::Starting,
            _ if self.first_start.is_none() && trouble.last_exit.is_none() => Health::CannotStart("Pending".into()),
            _ => Health::Failing("is not ready".to_owned()),
        }
    }

    pub fn may_change_with_time(&self, now: Timestamp) -> bool {
        let longest = |trouble: &Trouble| STARTED_WITHIN.saturating_mul(2) + trouble.patience();
        let with_time = self.trouble.as_ref().zip(self.since);
        with_time.is_some_and(|(trouble, since)| now.duration_since(since) <= longest(trouble))
    }

    pub fn has_just_lost_readiness(&self, now: Timestamp) -> bool {
        self.trouble.as_ref().is_some_and(|trouble| trouble.has_lost_readiness)
            && self.since.is_some_and(|since| now.duration_since(since) < READY_WITHIN)
    }

    pub fn is_ready(&self) -> bool {
        self.trouble.as_ref().is_none_or(|trouble| trouble.is_ready)
    }

    /// Whether it is not ready or keeps exiting, and was so already at this time.
    pub fn was_failing_at(&self, time: Timestamp, now: Timestamp) -> bool {
        // A kubelet waits ten seconds between restarts, and doubles that up to five minutes.
        let seconds = now.duration_since(time).as_secs();
        let most_restarts_since = (2 + seconds / 10).min(7 + seconds / 300);
        let is_failing = || self.judge(&[], Timestamp::MIN, now) != Health::Ready;
        self.trouble.as_ref().is_some_and(|trouble| {
            (!trouble.is_ready && self.since < Some(time)) || (trouble.restarts > most_restarts_since && is_failing())
        })
    }
}

impl Trouble {
    fn patience(&self) -> SignedDuration {
        self.probe_allowance + if self.is_initializing { STARTED_WITHIN } else { READY_WITHIN }
    }
}

/// The longest that one of these pods took to become ready.
fn usual_start(pods: &[Arc<Pod>]) -> SignedDuration {
    let well = pods.iter().map(|pod| &pod.health).filter(|health| health.trouble.is_none());
    let took = well.filter_map(|health| Some(health.since?.duration_since(health.first_start?)));
    // After a longer time, it has lost its readiness once and got it back.
    took.filter(|&took| took <= STARTED_WITHIN).max().unwrap_or_default()
}
