//! The mutating webhook's answer.

use super::response::{Answer, Decision, notice};
use super::{Admission, patch, rotation};
use crate::model::resource::annotations::{Annotation, Annotations};
use crate::model::resource::object::Object;
use crate::model::wiring::{self, Plan};
use crate::serve::metrics::Metrics;

/// Adds the patch to the answer, and says whether the object is a workload that leaves here marked `wired`.
pub fn mutate(admission: &Admission, metrics: &Metrics, answer: &mut Answer) -> bool {
    let Admission { object, facts, .. } = admission;
    let Some((annotations, annotation_bytes)) = annotations_of(object) else { return false };
    let cx = facts.context();
    let was_wired =
        || admission.old().is_some_and(|old| annotations_of(&old).is_some_and(|(m, _)| m.is_set(Annotation::Wired)));
    let mut plan = wiring::plan(object, &facts.secrets, &cx);
    if let Object::Workload(workload) = object
        && facts.in_doubt
        && wiring::can_wire(workload, &cx)
        && !matches!(plan, Some(Plan::Wire { .. }))
    {
        // `kubectl replace` drops our annotations, and not knowing is no reason to let them go.
        plan = was_wired().then(|| Plan::Wire { half: Annotation::Search, secrets: Vec::new() }).or(plan);
        answer.audit.insert("unchecked", "a Secret could not be looked up, and is left to the backfill".to_owned());
    }
    if let Some(plan) = &plan {
        let change = plan.describe(&cx);
        if matches!(plan, Plan::Withdraw { half: Some(_), .. }) || (matches!(plan, Plan::Wire { .. }) && !was_wired()) {
            answer.warnings.push(notice(&change));
        }
        answer.audit.insert("change", change);
    }
    let mut edits = plan.as_ref().map(Plan::edits).unwrap_or_default();
    let stamp = rotation::stamp(admission, &edits, metrics);
    if matches!(object, Object::Secret(_)) && stamp.as_deref() != annotations.get(Annotation::Stamp) {
        edits.push((Annotation::Stamp, stamp.as_deref()));
    }
    if !edits.is_empty() {
        answer.patch = Some(patch::annotations(&edits, &admission.decode_options().keys, annotation_bytes > 0));
        answer.decision = Decision::Patched;
    }
    matches!(object, Object::Workload(_)) && wiring::after(annotations, plan.as_ref()).has(Annotation::Wired)
}

fn annotations_of(object: &Object) -> Option<(&Annotations, usize)> {
    match object {
        Object::Workload(workload) => Some((&workload.annotations, workload.annotation_bytes)),
        Object::Secret(secret) => Some((&secret.annotations, secret.annotation_bytes)),
        _ => None,
    }
}
