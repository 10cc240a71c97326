//! What a rotation restarts today and after injection, in words.

use super::text::Page;
use crate::model::answers::audit::impact::{Impact, KeptWorkload, RestartedWorkload};
use crate::model::effect::risk::Caution;
use crate::model::policy::INJECT_LABEL;

pub(super) const TITLE: &str = "Workloads that a rotation restarts, today and after injection";

pub(super) const DOWNTIME: &str = "risks downtime";

pub(super) fn render(page: &mut Page, impacts: &[Impact]) {
    page.paragraph("", "", TITLE);
    if impacts.is_empty() {
        page.line("  No workload consumes a managed Secret.");
    } else {
        page.line("  today  after");
    }
    for impact in impacts {
        let Impact { secret, today, afterwards, .. } = impact;
        page.paragraph(&format!("  {today:>5}  {afterwards:>5}  "), "                  ", secret);
        for line in notes(impact) {
            page.paragraph("                  ", "                    ", line);
        }
    }
    page.blank_line();
}

pub(super) fn notes(impact: &Impact) -> impl Iterator<Item = String> {
    let held_back =
        impact.without_label.map(|count| format!("{count} without the namespace's label {INJECT_LABEL}=off"));
    let kept = |KeptWorkload { id, reason }: &KeptWorkload| format!("{}/{}: paired, but {reason}", id.kind, id.name);
    held_back.into_iter().chain(impact.workloads.iter().filter_map(describe)).chain(impact.kept.iter().map(kept))
}

/// `None` for a workload that already restarts, and has nothing to mind.
fn describe(workload: &RestartedWorkload) -> Option<String> {
    let mut notes = Vec::from_iter(workload.is_new.then_some("new"));
    notes.extend(workload.risks_downtime.then_some(DOWNTIME));
    notes.extend(workload.cautions.iter().map(|caution| match caution {
        Caution::SingleReplica => "single replica",
        Caution::Recreate => "Recreate",
        Caution::StatefulSet => "StatefulSet",
        Caution::OnlyFiles => "has it only as files",
    }));
    (!notes.is_empty()).then(|| format!("{}/{}: {}", workload.id.kind, workload.id.name, notes.join(", ")))
}
