//! Whether a rotation has finished: every container that reads the Secret, or a copy of it, has the new data and works.

use crate::model::answers::wait::containers;
use crate::model::credential::source::Sameness;
use crate::model::credential::status::Status;
use crate::model::resource::id::Id;
use crate::model::resource::pod_spec::KeysRead;
use crate::model::staleness::Freshness;
use jiff::SignedDuration;
use std::collections::BTreeSet;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RotationProgress {
    /// With the number of pods that hold its data.
    Finished(usize),
    /// Something in the Secret's own namespace must change first.
    Waiting,
    /// It may finish with nothing but time, or with a change in another namespace.
    Unsettled,
}

pub fn of(secret: &Id, status: &Status) -> RotationProgress {
    let sources = status.graph.keys(0, secret, &KeysRead::All).into_iter().map(|key| (key.as_source(), secret.clone()));
    let copies = status.graph.downstream(sources).into_iter().filter(|below| below.sameness == Sameness::Same);
    let copies = BTreeSet::from_iter(copies.map(|below| below.key.secret.clone()).filter(|copy| copy != secret));
    if status.old_key(0, secret, &KeysRead::All).is_some() {
        return RotationProgress::Unsettled;
    }
    let (mut pods, mut progress) = (0, None);
    for id in [secret].into_iter().chain(&copies) {
        for group in &status.consumers(0, id) {
            let staleness = status.holdings(0, group, id, &KeysRead::All);
            if id == secret && staleness.worst() > Freshness::Lagging {
                return RotationProgress::Waiting;
            }
            let is_blocked = !containers::blockers(status, 0, group, &staleness, SignedDuration::ZERO).is_empty();
            if is_blocked || staleness.worst() != Freshness::Fresh {
                progress = Some(RotationProgress::Unsettled);
            }
            pods += staleness.pods.len();
        }
    }
    progress.unwrap_or(RotationProgress::Finished(pods))
}
