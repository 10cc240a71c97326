//! Findings in a cluster, as a table grouped by namespace. The causes of an outage come first.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::text::Page;
use super::{Colour, Report};
use crate::model::findings::code::Severity;
use crate::model::findings::finding::Finding;
use crate::model::text::printable;

/// Past this, one long name would push every other row's text off the screen.
const NAME_WIDTH: usize = 44;
const SEVERITY_COLUMN: &str = "         ";

pub(super) fn render(page: &mut Page, report: &Report) {
    let mut sections = BTreeMap::<_, Vec<_>>::new();
    for finding in report.findings() {
        sections.entry(finding.code.section()).or_default().push(finding);
    }
    let needs_titles = sections.len() > 1;
    for ((_, title), mut rows) in sections {
        if needs_titles {
            page.blank_line();
            page.line(format!("== {title}"));
        }
        rows.sort_by_key(|finding| (&finding.subject.namespace, Reverse(finding.severity())));
        for group in rows.chunk_by(|a, b| a.subject.namespace == b.subject.namespace) {
            page.blank_line();
            page.line(&group[0].subject.namespace);
            render_namespace(page, group);
        }
    }
}

/// In columns where every row fits the terminal, and otherwise with each message below its subject.
fn render_namespace(page: &mut Page, group: &[&Finding]) {
    let name_width = group.iter().map(|finding| subject(finding).len()).max().unwrap_or(0).min(NAME_WIDTH);
    let code_width = group.iter().map(|finding| finding.code.name().len()).max().unwrap_or(0);
    let after_severity = |finding: &Finding| {
        let row = format!("  {:<code_width$}  {:<name_width$}  {}", finding.code, subject(finding), finding.message);
        (row, format!("  {:code_width$}  {:name_width$}  fix: {}", "", "", finding.fix.words()))
    };
    let fits = |line: &str| page.fits(&format!("{SEVERITY_COLUMN}{line}"));
    let has_room = group.iter().map(|finding| after_severity(finding)).all(|(row, fix)| fits(&row) && fits(&fix));
    for finding in group {
        page.verbatim(&format!("  {}", severity_cell(finding.severity(), page.colour)));
        if has_room {
            let (row, fix) = after_severity(finding);
            page.line(row);
            page.line(format!("{SEVERITY_COLUMN}{fix}"));
            finding.fix.command().into_iter().for_each(|command| page.command(SEVERITY_COLUMN, command));
            continue;
        }
        let heading = format!("  {}  {}", finding.code, subject(finding));
        if page.fits(&format!("{SEVERITY_COLUMN}{heading}")) {
            page.line(heading);
        } else {
            page.line(format!("  {}", finding.code));
            page.line(format!("    {}", subject(finding)));
        }
        page.paragraph("    ", "    ", &finding.message);
        page.fix("    ", &finding.fix);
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
