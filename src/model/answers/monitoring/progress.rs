//! Whether a rotation has finished: every container that reads the Secret, or a copy of it, has the new data and works.

use jiff::Timestamp;

use crate::model::answers::wait::containers;
use crate::model::index::Index;
use crate::model::resource::id::Id;
use crate::model::resource::object::Object;
use crate::model::staleness::Freshness;
use crate::model::staleness::pods::PodStaleness;
use crate::model::staleness::stamp::{self, Change};
use crate::model::staleness::trial::Trial;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RotationProgress {
    /// With the number of pods that hold its data.
    Finished(usize),
    /// Something in the Secret's own namespace must change first.
    Waiting,
    /// It may finish with nothing but time, or with a change in another namespace.
    Unsettled,
}

pub fn of(secret: &Id, index: &Index, now: Timestamp) -> RotationProgress {
    let mut pods = match of_own_pods(secret, index, now) {
        RotationProgress::Finished(pods) => pods,
        unfinished => return unfinished,
    };
    let changed = |id: &Id| match index.get(id)? {
        Object::Secret(stored) => stamp::last_change(stored, now).map(Change::time),
        _ => None,
    };
    for copy in index.copies_of(secret) {
        match of_own_pods(copy, index, now) {
            RotationProgress::Finished(more) if more == 0 || changed(copy) >= changed(secret) => pods += more,
            _ => return RotationProgress::Unsettled,
        }
    }
    RotationProgress::Finished(pods)
}

fn of_own_pods(secret: &Id, index: &Index, now: Timestamp) -> RotationProgress {
    let (cx, namespace) = (index.context_for_report(&secret.namespace, now), index.namespace(&secret.namespace));
    let (mut pods, mut is_unsettled) = (0, false);
    for group in namespace.readers(&secret.name).into_iter().filter_map(|subject| namespace.pod_group(subject)) {
        let staleness = PodStaleness::of(&group, namespace.secret(&secret.name), &cx);
        if staleness.pods.iter().any(|judged| judged.freshness() > Freshness::Refreshing) {
            return RotationProgress::Waiting;
        }
        let is_on_trial = Trial::of(&group, &staleness, now)
            .is_some_and(|trial| !trial.failing.is_empty() || !trial.starting.is_empty());
        let is_refreshing = staleness.pods.iter().any(|judged| judged.freshness() == Freshness::Refreshing);
        is_unsettled |= is_on_trial || is_refreshing || containers::waiting(&group, &staleness, now).is_some();
        pods += staleness.pods.len();
    }
    if is_unsettled { RotationProgress::Unsettled } else { RotationProgress::Finished(pods) }
}
