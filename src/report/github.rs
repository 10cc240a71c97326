//! `-o github`: workflow commands, which GitHub Actions shows on the lines of a pull request.

use super::{Details, Report, ReportedAcceptance, ReportedFinding};
use crate::model::findings::code::Severity;
use crate::model::text::printable;

pub(super) fn render(report: &Report) -> String {
    let mut text = String::new();
    for reported @ ReportedFinding { finding, location } in &report.findings {
        let level = match finding.severity() {
            Severity::Error => "error",
            Severity::Warning => "warning",
            Severity::Note => "notice",
        };
        let place = location.as_ref().map(|location| place(&location.file, location.line)).unwrap_or_default();
        let message = escape(&reported.sentence());
        text += &format!("::{level} {place}title={}::{message}\n", finding.code);
    }
    for failure in &report.failures {
        let place = place(&failure.file, failure.line);
        text += &format!("::error {place}title=unreadable::{}\n", escape(&failure.message));
    }
    if !report.accepted.is_empty() {
        let lines: Vec<_> = report.accepted.iter().map(ReportedAcceptance::sentence).collect();
        text += &format!("::notice title=accepted::{}\n", escape(&lines.join("\n")));
    }
    if let Details::Check(check) = &report.details {
        // GitHub shows only ten notices of a step, so each group is one.
        for group in &check.unchecked_groups {
            let lines = [vec![group.headline()], check.summed_up(&group.items)].concat();
            text += &format!("::notice title=not checked::{}\n", escape(&lines.join("\n")));
        }
        text += &format!("::notice title=secretwire::{}\n", escape(&check.scope(report)));
    }
    text
}

fn place(file: &str, line: usize) -> String {
    let file = escape(file).replace(':', "%3A").replace(',', "%2C");
    format!("file={file},line={},", line.max(1))
}

fn escape(text: &str) -> String {
    printable(&text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A"))
}
