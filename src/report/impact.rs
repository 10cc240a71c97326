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
        let restarted = impact.workloads.iter().filter_map(describe);
        for line in without_label(impact).into_iter().chain(restarted).chain(impact.kept.iter().map(describe_kept)) {
            page.paragraph("                  ", "                    ", line);
        }
    }
    page.blank_line();
}

pub(super) fn without_label(impact: &Impact) -> Option<String> {
    impact.without_label.map(|count| format!("{count} if you remove the namespace's label {INJECT_LABEL}=off"))
}

pub(super) fn describe_kept(KeptWorkload { id, reason }: &KeptWorkload) -> String {
    format!("{}/{}: paired, but {reason}", id.kind, id.name)
}

/// `None` for a workload that already restarts, and has nothing to mind.
fn describe(workload: &RestartedWorkload) -> Option<String> {
    let notes = notes_on(workload);
    (!notes.is_empty()).then(|| format!("{}/{}: {}", workload.id.kind, workload.id.name, notes.join(", ")))
}

pub(super) fn notes_on(workload: &RestartedWorkload) -> Vec<&'static str> {
    let mut notes = Vec::from_iter(workload.is_new.then_some("new"));
    notes.extend(workload.risks_downtime.then_some(DOWNTIME));
    notes.extend(workload.cautions.iter().map(|caution| match caution {
        Caution::SingleReplica => "single replica",
        Caution::Recreate => "Recreate",
        Caution::StatefulSet => "StatefulSet",
        Caution::OnlyFiles => "has it only as files",
    }));
    notes
}
