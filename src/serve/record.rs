//! The log lines that an auditor reads. Each has a field `event`, and its fields are public, like a metric's labels.

use jiff::Timestamp;

use super::webhook::review::Request;
use crate::model::admission::answer::Answer;
use crate::model::answers::monitoring::Transition;
use crate::model::answers::monitoring::rotation::{Proof, Rotation};
use crate::model::findings::finding::Finding;
use crate::model::resource::id::Id;
use crate::model::staleness::Freshness;
use crate::model::text::some_of;

pub fn rotation(id: &Id, Rotation { at, proof, manager }: &Rotation) {
    let (event, keys, message) = match proof {
        Proof::Keys(keys) => ("rotation", keys.join(","), "a Secret's data changed"),
        Proof::Recreated => ("recreation", String::new(), "a Secret was made again under running pods"),
        Proof::Written => ("write", String::new(), "a Secret was written, and this replica did not see what changed"),
    };
    let (namespace, secret, manager) = (&*id.namespace, &*id.name, &**manager);
    tracing::info!(event, namespace, secret, keys, manager, changed_at = %at, "{message}");
}

pub fn rotation_finished(id: &Id, changed_at: Timestamp, seconds: i64, pods: usize) {
    let (event, namespace, secret) = ("rotation-finished", &*id.namespace, &*id.name);
    tracing::info!(event, namespace, secret, %changed_at, seconds, pods, "no container holds a Secret's older data");
}

/// `finding` is the one that the transition brings, if it brings any.
pub fn transition(id: &Id, Transition { secret, to, since }: &Transition, finding: Option<&Finding>) {
    let (event, message) = match to {
        Freshness::Stale => ("stale", "pods hold old data"),
        Freshness::PossiblyStale => ("possibly-stale", "pods may hold old data"),
        Freshness::Unchecked => ("unchecked", "pods that were behind can no longer be judged"),
        Freshness::Refreshing => ("refreshing", "pods that were behind wait for their kubelet to update their files"),
        Freshness::Fresh | Freshness::Lagging => {
            ("fresh", "the pods that were behind are gone or terminating, or have the new data")
        }
    };
    let (pods, keys) = finding.map(|finding| (some_of(&finding.pods), finding.keys.join(","))).unwrap_or_default();
    let (namespace, kind, name, secret) = (&*id.namespace, id.kind.name(), &*id.name, &**secret);
    tracing::info!(event, namespace, kind, name, secret, keys, pods, %since, "{message}");
}

pub fn denial(request: &Request, answer: &Answer) {
    tracing::info!(
        event = "denial",
        namespace = request.namespace.as_str(),
        kind = request.kind().map(|kind| kind.name()),
        name = request.name.as_str(),
        operation = request.operation.as_str(),
        user = request.user_info.username.as_str(),
        dry_run = *request.dry_run,
        findings = answer.audit.get("findings"),
        "a request was denied"
    );
}
