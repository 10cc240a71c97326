//! Why pods are possibly stale, which decides whether anyone is alerted.

use crate::model::findings::case::Case;
use crate::model::pairing::restart_loop::would_loop;
use crate::model::policy::Inject;
use crate::model::staleness::container::{Evidence, JudgedPod};
use crate::model::staleness::pods::PodStaleness;

/// From the most to the least alarming.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DoubtCause {
    /// The Secret was created after the pod started.
    Recreated,
    /// The webhook saw the data change, and may not stamp the Secret.
    Changed,
    /// The Secret was written while the webhook was down.
    MissedWrite,
    /// It was written, and this replica does not know what changed.
    Unknown,
    /// The webhook saw each write, and some changed keys that the pod does not read.
    OtherKeys,
    /// The webhook saw each write leave the data alone.
    Metadata,
}

impl DoubtCause {
    pub fn name(self) -> &'static str {
        match self {
            Self::Recreated => "recreated",
            Self::Changed => "changed",
            Self::MissedWrite => "missed-write",
            Self::Unknown => "unknown",
            Self::OtherKeys => "other-keys",
            Self::Metadata => "metadata",
        }
    }
}

/// `None` where the doubt is of another sort, as whether a program rereads its files.
pub(super) fn of(staleness: &PodStaleness, case: &Case, earlier: Option<DoubtCause>) -> Option<DoubtCause> {
    staleness.staying().filter_map(|judged| of_pod(judged, staleness, case, earlier)).min()
}

fn of_pod(
    judged: &JudgedPod,
    staleness: &PodStaleness,
    case: &Case,
    earlier: Option<DoubtCause>,
) -> Option<DoubtCause> {
    let (secret, started) = (&staleness.secret, judged.started?);
    let written = match judged.evidence {
        Evidence::StartedBeforeCreation(_) => return Some(DoubtCause::Recreated),
        // A rolling restart does not end the doubt about an immutable Secret that was made again.
        Evidence::MayHaveCachedCopy => return earlier.filter(|&cause| cause == DoubtCause::Recreated),
        Evidence::StartedBeforeWrite(time) if !would_loop(secret) => time,
        _ => return None,
    };
    if secret.stored.as_ref()?.created > Some(started) {
        return Some(DoubtCause::Recreated);
    }
    if let Some(compared) = case.namespace.compared_writes.get(&secret.name) {
        let uses = || judged.pod.secret_uses.iter().filter(|used| used.secret == secret.name);
        let lacks = |key, time| uses().any(|used| used.keys.includes(key) && used.started < Some(time));
        if compared.changed_keys.iter().any(|(key, &time)| time <= written && lacks(key, time)) {
            return Some(DoubtCause::Changed);
        }
        if compared.left_data_alone(started, written) {
            return Some(DoubtCause::Metadata);
        }
        let first_start = uses().filter_map(|used| used.started).min()?;
        let lacks_any = compared.changed_keys.iter().any(|(key, &time)| lacks(key, time));
        if compared.saw_every_write(first_start, written) && !lacks_any {
            return Some(DoubtCause::OtherKeys);
        }
    }
    // Where injection is off, a stamp from an earlier phase falls behind at every write.
    let is_missed = case.cx.inject_mode() == Inject::On && staleness.change.as_ref()?.has_missed_write();
    Some(if is_missed { DoubtCause::MissedWrite } else { DoubtCause::Unknown })
}
