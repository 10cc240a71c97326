//! `audit`'s part of a report, and its text.

use super::text::Page;
use super::{Origin, Report, impact, table};
use crate::model::answers::audit::Counts;
use crate::model::answers::audit::impact::Impact;
use crate::model::answers::explain::Explained;
use crate::model::findings::command::Command;
use crate::model::text::count;

pub struct AuditReport {
    pub staleness_checked: bool,
    /// Present with `--inject on`.
    pub impact: Option<Vec<Impact>>,
    /// Each managed Secret with its consumers, for a format that draws them.
    pub secrets: Vec<Explained>,
    pub next_steps: Vec<NextStep>,
}

pub struct NextStep {
    pub purpose: String,
    pub command: Command,
}

pub(super) fn render(page: &mut Page, report: &Report, audit: &AuditReport) {
    let Counts { paired, unpaired, opted_out, unknown, stale, possibly_stale } = report.counts;
    let Some(Origin { scope, .. }) = &report.origin else { return };
    if let Some(impacts) = &audit.impact {
        impact::render(page, impacts);
    }
    let (place, total) = (scope.place(), report.counts.total());
    page.paragraph("", "", format!("Workloads that consume managed Secrets in {place}: {total}"));
    let unknown = if unknown > 0 { format!(", {unknown} unknown") } else { String::new() };
    page.paragraph("  ", "  ", format!("{paired} paired, {unpaired} unpaired, {opted_out} opted out{unknown}"));
    if audit.staleness_checked {
        page.line(format!("  {stale} stale, {possibly_stale} possibly stale"));
    } else {
        page.line("  staleness not checked");
    }
    let source = if scope.from_installation {
        "from the installation and your flags"
    } else {
        "from your flags and the defaults"
    };
    page.paragraph("  ", "    ", format!("coverage, {source}: {}", scope.coverage()));
    table::render(page, report);
    page.accepted(report);
    page.draining(report);
    page.patches(&report.patches);
    page.section("Not checked", &report.unchecked);
    render_next_steps(page, &audit.next_steps);
    page.blank_line();
    let left_out = match report.unchecked.len() {
        _ if !audit.staleness_checked => "; staleness was not checked".to_owned(),
        0 => String::new(),
        n => format!("; {} not checked", count(n, "thing")),
    };
    page.paragraph(
        "",
        "",
        format!("{} in {place}, for --secrets {}{left_out}", report.totals(), scope.secrets.join(",")),
    );
}

fn render_next_steps(page: &mut Page, steps: &[NextStep]) {
    if !steps.is_empty() {
        page.blank_line();
        page.line("Next");
    }
    for NextStep { purpose, command } in steps {
        page.paragraph("  ", "  ", format!("{purpose}:"));
        page.command("    ", command);
    }
}
