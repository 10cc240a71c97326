//! `audit`'s part of a report, and its text.

use super::text::Page;
use super::{Report, table};
use crate::model::assessment::Counts;

pub struct Audit {
    /// Where it looked, such as "namespace shop".
    pub place: String,
    pub staleness_checked: bool,
    pub next_steps: Vec<NextStep>,
}

pub struct NextStep {
    pub purpose: &'static str,
    pub command: String,
}

pub(super) fn render(page: &mut Page, report: &Report, audit: &Audit) {
    let Counts { paired, unpaired, opted_out, unknown, stale, possibly_stale } = report.counts;
    page.line(format!("Workloads that consume managed Secrets in {}: {}", audit.place, report.counts.total()));
    let unknown = if unknown > 0 { format!(", {unknown} unknown") } else { String::new() };
    page.line(format!("  {paired} paired, {unpaired} unpaired, {opted_out} opted out{unknown}"));
    if audit.staleness_checked {
        page.line(format!("  {stale} stale, {possibly_stale} possibly stale"));
    } else {
        page.line("  staleness not checked");
    }
    table::render(page, report);
    page.patches(&report.patches);
    page.section("Not checked", &report.unchecked);
    let steps = audit.next_steps.iter().map(|step| format!("{:<30}{}", format!("{}:", step.purpose), step.command));
    page.section("Next", steps);
    page.blank_line();
    page.line(report.totals());
}
