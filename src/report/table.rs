//! Findings in a cluster, as a table grouped by namespace.

use std::cmp::Reverse;

use super::text::Page;
use super::{Colour, Report};
use crate::model::findings::code::Severity;
use crate::model::findings::finding::Finding;
use crate::model::text::printable;

/// Past this, one long name would push every other row's text off the screen.
const NAME_WIDTH: usize = 44;

pub(super) fn render(page: &mut Page, report: &Report) {
    let mut rows: Vec<_> = report.findings().collect();
    rows.sort_by_key(|finding| (&finding.subject.namespace, Reverse(finding.code.severity())));
    for group in rows.chunk_by(|a, b| a.subject.namespace == b.subject.namespace) {
        let name_width = group.iter().map(|finding| subject(finding).len()).max().unwrap_or(0).min(NAME_WIDTH);
        let code_width = group.iter().map(|finding| finding.code.name().len()).max().unwrap_or(0);
        page.blank_line();
        page.line(&group[0].subject.namespace);
        for finding in group {
            page.verbatim(&format!("  {}", severity_cell(finding.code.severity(), page.colour)));
            page.line(format!(
                "  {:<code_width$}  {:<name_width$}  {}",
                finding.code,
                subject(finding),
                finding.message
            ));
            page.line(format!("  {:7}  {:code_width$}  {:name_width$}  fix: {}", "", "", "", finding.fix));
        }
    }
}

fn subject(finding: &Finding) -> String {
    printable(&format!("{}/{}", finding.subject.kind, finding.subject.name))
}

fn severity_cell(severity: Severity, colour: Colour) -> String {
    let ansi_colour = match severity {
        Severity::Error => 31,
        Severity::Warning => 33,
        Severity::Note => 36,
    };
    match colour {
        Colour::On => format!("\x1b[1;{ansi_colour}m{:<7}\x1b[0m", severity.name()),
        Colour::Off => format!("{:<7}", severity.name()),
    }
}
