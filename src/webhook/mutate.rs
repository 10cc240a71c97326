//! The mutating webhook's answer.

use super::verdict::{Decision, Verdict, notice};
use super::{Admission, patch, rotation};
use crate::metrics::Metrics;
use crate::model::marks::{Mark, Marks};
use crate::model::object::Object;
use crate::model::wiring::{self, Plan};

/// Adds the patch to the verdict, and says whether the object is a workload that leaves here marked `wired`.
pub fn mutate(admission: &Admission, metrics: &Metrics, verdict: &mut Verdict) -> bool {
    let Admission { object, facts, .. } = admission;
    let Some((marks, annotation_bytes)) = annotations(object) else { return false };
    let cx = facts.context();
    let was_wired = || admission.old().is_some_and(|old| annotations(&old).is_some_and(|(m, _)| m.is_set(Mark::Wired)));
    let mut plan = wiring::plan(object, &facts.secrets, &cx);
    if let Object::Workload(workload) = object
        && facts.in_doubt
        && wiring::can_wire(workload, &cx)
        && !matches!(plan, Some(Plan::Wire { .. }))
    {
        // `kubectl replace` drops our annotations, and not knowing is no reason to let them go.
        plan = was_wired().then(|| Plan::Wire { half: Mark::Search, secrets: Vec::new() }).or(plan);
        verdict.audit.insert("unchecked", "a Secret could not be looked up, and is left to the backfill".to_owned());
    }
    if let Some(plan) = &plan {
        let change = plan.describe(&cx);
        if matches!(plan, Plan::Withdraw { half: Some(_), .. }) || (matches!(plan, Plan::Wire { .. }) && !was_wired()) {
            verdict.warnings.push(notice(&change));
        }
        verdict.audit.insert("change", change);
    }
    let mut edits = plan.as_ref().map(Plan::edits).unwrap_or_default();
    let stamp = rotation::stamp(admission, &edits, metrics);
    if matches!(object, Object::Secret(_)) && stamp.as_deref() != marks.get(Mark::Stamp) {
        edits.push((Mark::Stamp, stamp.as_deref()));
    }
    if !edits.is_empty() {
        verdict.patch = Some(patch::annotations(&edits, &admission.lens().keys, annotation_bytes > 0));
        verdict.decision = Decision::Patched;
    }
    matches!(object, Object::Workload(_)) && wiring::after(marks, plan.as_ref()).has(Mark::Wired)
}

fn annotations(object: &Object) -> Option<(&Marks, usize)> {
    match object {
        Object::Workload(workload) => Some((&workload.marks, workload.annotation_bytes)),
        Object::Secret(secret) => Some((&secret.marks, secret.annotation_bytes)),
        _ => None,
    }
}
