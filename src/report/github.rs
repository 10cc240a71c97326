//! `-o github`: workflow commands, which GitHub Actions shows on the lines of a pull request.

use super::{Report, ReportedFinding, headline};
use crate::model::findings::code::Severity;
use crate::model::text::printable;

pub(super) fn render(report: &Report) -> String {
    let mut text = String::new();
    for ReportedFinding { finding, location } in &report.findings {
        let level = match finding.code.severity() {
            Severity::Error => "error",
            Severity::Warning => "warning",
            Severity::Note => "notice",
        };
        let place = location.as_ref().map(|location| place(&location.file, location.line)).unwrap_or_default();
        let message = escape(&format!("{}; {}", headline(finding), finding.fix));
        text += &format!("::{level} {place}title={}::{message}\n", finding.code);
    }
    for failure in &report.failures {
        let place = place(&failure.file, failure.line);
        text += &format!("::error {place}title=unreadable::{}\n", escape(&failure.message));
    }
    for line in &report.unchecked {
        text += &format!("::notice title=not checked::{}\n", escape(line));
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
