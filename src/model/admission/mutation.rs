//! The patch: the annotations that wiring changes, and a Secret's rotation stamp.

use super::answer::{Answer, Decision, notice};
use super::surroundings::Surroundings;
use super::{Review, patch, rotation};
use crate::model::resource::annotations::Annotation;
use crate::model::resource::object::Object;
use crate::model::wiring::{self, Plan, marker};

/// Adds the patch to the answer, and gives the wiring that is in it.
pub fn mutate(review: &Review, around: &Surroundings, answer: &mut Answer) -> Option<Plan> {
    let (annotations, annotation_bytes) = match review.object {
        Object::Workload(workload) => (&workload.annotations, workload.annotation_bytes),
        Object::Secret(secret) => (&secret.annotations, secret.annotation_bytes),
        _ => return None,
    };
    let cx = around.context();
    let was_wired =
        || review.old_object().and_then(Object::annotations).is_some_and(|old| old.is_set(Annotation::Wired));
    let mut plan = wiring::plan(review.object, &around.secrets, &cx);
    if let Object::Workload(workload) = review.object
        && around.in_doubt
        && !cx.delivers()
        && wiring::can_wire(workload, &cx)
        && !matches!(plan, Some(Plan::Wire { .. }))
    {
        answer.audit.insert("unchecked", "a Secret could not be looked up, and is left to the backfill".to_owned());
        // `kubectl replace` drops our annotations, and not knowing is no reason to let them go.
        if was_wired() {
            plan = Some(Plan::Wire { pair_key: Annotation::Search, secrets: Vec::new() });
        }
    }
    let mut edits = Vec::new();
    if let Some(plan) = &plan {
        let is_news = match plan {
            Plan::Wire { .. } => !was_wired(),
            Plan::ListKeys { .. } => false,
            Plan::Withdraw { pair_key, .. } => pair_key.is_some(),
        };
        let change = plan.describe(&cx);
        if is_news {
            answer.warnings.push(notice(&change));
        }
        answer.audit.insert("change", change);
        edits = plan.edits();
    }
    let stamping = rotation::stamp(review, around, &edits);
    if let Some(stamping) = &stamping {
        answer.stamp_check = stamping.check.clone();
        if stamping.stamp.as_deref() != annotations.get(Annotation::Stamp) {
            edits.push((Annotation::Stamp, stamping.stamp.as_deref()));
        }
    }
    let of_marker = plan.as_ref().map(|plan| marker::edits(plan, review.object, cx.keys())).unwrap_or_default();
    let mut edits: Vec<_> = edits.into_iter().map(|(annotation, value)| (cx.key(annotation), value)).collect();
    edits.extend(of_marker.iter().map(|(key, value)| (*key, value.as_deref())));
    if !edits.is_empty() {
        answer.patch = Some(patch::annotations(&edits, annotation_bytes > 0));
        answer.decision = Decision::Patched;
    }
    plan
}

/// Whether the object is a workload that has the `wired` marker once the plan is carried out.
pub fn leaves_wired(object: &Object, plan: Option<&Plan>) -> bool {
    match (object, plan) {
        (Object::Workload(workload), None) => workload.annotations.has(Annotation::Wired),
        (Object::Workload(_), Some(Plan::Wire { .. } | Plan::ListKeys { .. })) => true,
        _ => false,
    }
}
