//! What will become of each consumer of a Secret that `rotate` changes.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::observation::Target;
use super::renewal::{Renewal, Renewed};
use crate::model::index::Index;
use crate::model::policy::Context;
use crate::model::resource::id::Id;
use crate::model::resource::progress::Progress;
use crate::model::resource::secret::SecretWithWriters;
use crate::model::resource::workload::Workload;
use crate::model::staleness::Restraint;
use crate::model::staleness::stamp::Change;

/// How long a paired workload is given to begin its rollout.
const HEAD_START: SignedDuration = SignedDuration::from_secs(60);
/// The same where no Reloader was found, in case one runs that we cannot see.
const SHORT_HEAD_START: SignedDuration = SignedDuration::from_secs(5);

#[derive(Clone)]
pub struct Consumer {
    pub target: Target,
    pub expectation: Expectation,
    /// How long to leave it to Reloader.
    pub head_start: SignedDuration,
    /// Whether we restart it when Reloader does not.
    pub may_restart: bool,
    /// Whether it was ready, or on its way there, before the rotation.
    pub was_ready: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Expectation {
    KeepsOldData(Restraint),
    ReloaderRestarts,
    PairedWithoutReloader,
    Unpaired,
}

#[derive(Default)]
pub struct Consumers {
    pub followed: Vec<Consumer>,
    /// Those whose rotation check is disabled.
    pub unchecked: Vec<Id>,
}

/// `has_reloader` tells whether a running Reloader covers a workload for a Secret.
pub fn plan(
    rotations: &[(&Id, &Renewal)],
    index: &Index,
    has_reloader: impl Fn(&Workload, &SecretWithWriters, &Context) -> bool,
    now: Timestamp,
) -> Consumers {
    let mut by_workload: BTreeMap<&Id, (&Workload, Vec<SecretWithWriters>)> = BTreeMap::new();
    for (secret, _) in rotations {
        let namespace = index.namespace(&secret.namespace);
        for workload in namespace.consumers(&secret.name) {
            by_workload.entry(&workload.id).or_insert((workload, Vec::new())).1.push(namespace.secret(&secret.name));
        }
    }
    // A Secret that ESO writes is Reloader's to act on, as at any other sync.
    let we_write = rotations.iter().all(|(_, renewal)| **renewal == Renewal::Write);
    let mut consumers = Consumers::default();
    for (workload, secrets) in by_workload.into_values() {
        let cx = index.context_for_report(&workload.id.namespace, now);
        let target = Target::of_rotation(workload, &secrets, &cx);
        if target.secrets().len() < secrets.len() {
            consumers.unchecked.push(workload.id.clone());
        }
        if !target.has_changes() {
            continue;
        }
        let (head_start, by_pairing) = if !target.is_paired() {
            (SignedDuration::ZERO, Expectation::Unpaired)
        } else if secrets.iter().any(|secret| has_reloader(workload, secret, &cx)) {
            (HEAD_START, Expectation::ReloaderRestarts)
        } else {
            (SHORT_HEAD_START, Expectation::PairedWithoutReloader)
        };
        consumers.followed.push(Consumer {
            expectation: target.reason_to_leave(workload, now).map_or(by_pairing, Expectation::KeepsOldData),
            target,
            head_start,
            may_restart: we_write && cx.policy.covers(workload) && cx.policy.in_scope(cx.namespace, cx.labels),
            was_ready: matches!(workload.progress, Progress::Settled | Progress::Replacing),
        });
    }
    consumers
}

/// The consumers that there is something to follow for, now that it is known what became of each Secret.
pub fn after_renewal(mut consumers: Vec<Consumer>, results: &[(Id, Renewed)]) -> Vec<Consumer> {
    for Consumer { target, .. } in &mut consumers {
        for (secret, renewed) in results {
            let change = match *renewed {
                Renewed::Changed(time) => Some(Change::At(time)),
                Renewed::AlreadyCurrent(change) => Some(change),
                Renewed::NotSynced => None,
            };
            if secret.namespace == target.id.namespace {
                target.rotated(&secret.name, change);
            }
        }
    }
    consumers.retain(|consumer| consumer.target.has_changes());
    consumers
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::fixture::{Fixture, World, at, deployment, secret};

    fn plan_for(app: Fixture, renewal: &Renewal, has_reloader: bool) -> (Expectation, i64, bool) {
        let world = World::new([secret("db", ""), app]);
        let db = secret("db", "").object();
        let consumer = plan(&[(db.id(), renewal)], &world.index, |_, _, _| has_reloader, at(0)).followed.remove(0);
        (consumer.expectation, consumer.head_start.as_secs(), consumer.may_restart)
    }

    #[test]
    fn reloader_gets_a_head_start_only_on_the_workloads_that_it_would_restart() {
        let app = |annotations| deployment(annotations, "", &["db"]);
        assert_eq!(plan_for(app("auto"), &Renewal::Write, true), (Expectation::ReloaderRestarts, 60, true));
        assert_eq!(plan_for(app("auto"), &Renewal::Write, false), (Expectation::PairedWithoutReloader, 5, true));
        assert_eq!(plan_for(app(""), &Renewal::Write, true), (Expectation::Unpaired, 0, true));
    }

    #[test]
    fn a_forced_sync_restarts_nothing_and_a_paused_workload_keeps_its_data() {
        let app = deployment("", "", &["db"]);
        assert_eq!(plan_for(app.clone(), &Renewal::ForceSync(Vec::new()), true), (Expectation::Unpaired, 0, false));
        let paused = app.with(json!({"spec": {"paused": true}}));
        assert!(matches!(plan_for(paused, &Renewal::Write, true).0, Expectation::KeepsOldData(_)));
    }
}
