//! What will become of each consumer of a Secret that `rotate` changes.

use jiff::SignedDuration;

use super::observation::Target;
use super::renewal::Renewal;
use crate::model::index::namespace::Namespace;
use crate::model::policy::Context;
use crate::model::resource::id::Id;
use crate::model::resource::progress::Progress;
use crate::model::resource::secret::SecretWithWriters;
use crate::model::resource::workload::Workload;
use crate::model::staleness::Restraint;

/// How long a paired workload is given to begin its rollout.
const HEAD_START: SignedDuration = SignedDuration::from_secs(60);
/// The same where no Reloader was found, in case one runs that we cannot see.
const SHORT_HEAD_START: SignedDuration = SignedDuration::from_secs(5);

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

#[derive(Debug, PartialEq)]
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

/// `has_reloader` tells whether a running Reloader covers a workload for this Secret.
pub fn plan(
    secret: &SecretWithWriters,
    renewal: &Renewal,
    namespace: &Namespace,
    has_reloader: impl Fn(&Workload) -> bool,
    cx: &Context,
) -> Consumers {
    // A Secret that ESO writes is Reloader's to act on, as at any other sync.
    let restarts_here = *renewal == Renewal::Write && cx.policy.in_scope(cx.namespace, cx.labels);
    let mut consumers = Consumers::default();
    for workload in namespace.consumers(&secret.name) {
        let Some(target) = Target::of_rotation(workload, secret, cx) else {
            consumers.unchecked.push(workload.id.clone());
            continue;
        };
        let (head_start, by_pairing) = if !target.is_paired() {
            (SignedDuration::ZERO, Expectation::Unpaired)
        } else if has_reloader(workload) {
            (HEAD_START, Expectation::ReloaderRestarts)
        } else {
            (SHORT_HEAD_START, Expectation::PairedWithoutReloader)
        };
        consumers.followed.push(Consumer {
            expectation: target.reason_to_leave(workload, cx.now).map_or(by_pairing, Expectation::KeepsOldData),
            target,
            head_start,
            may_restart: restarts_here && cx.policy.covers(workload),
            was_ready: matches!(workload.progress, Progress::Settled | Progress::Replacing),
        });
    }
    consumers
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::fixture::{Fixture, World, deployment, secret};

    fn plan_for(app: Fixture, renewal: &Renewal, has_reloader: bool) -> (Expectation, i64, bool) {
        let world = World::new([secret("db", ""), app]);
        let namespace = world.index.namespace("shop");
        let db = namespace.secret(&"db".into());
        let consumer = plan(&db, renewal, namespace, |_| has_reloader, &world.context()).followed.remove(0);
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
