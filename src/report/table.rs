//! Findings in a cluster, as a table grouped by namespace.

use std::collections::BTreeSet;
use std::io::IsTerminal;

use crate::model::assessment::Patch;
use crate::model::findings::code::Severity;
use crate::model::findings::finding::Finding;
use crate::model::text::printable;
use crate::report::terminal::{emit, say};

/// Past this, one long name would push every other row's text off the screen.
const NAME_WIDTH: usize = 44;

pub fn use_colour() -> bool {
    std::io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

fn painted(severity: Severity) -> String {
    let (name, colour) = (severity.name(), [36, 33, 31][severity as usize]);
    if use_colour() { format!("\x1b[1;{colour}m{name:<7}\x1b[0m") } else { format!("{name:<7}") }
}

pub fn findings(findings: &BTreeSet<Finding>) {
    let mut rows: Vec<_> = findings.iter().collect();
    rows.sort_by_key(|finding| (&finding.subject.namespace, std::cmp::Reverse(finding.code.severity())));
    for group in rows.chunk_by(|a, b| a.subject.namespace == b.subject.namespace) {
        let name = |finding: &Finding| printable(&format!("{}/{}", finding.subject.kind, finding.subject.name));
        let name_width = group.iter().map(|finding| name(finding).len()).max().unwrap_or(0).min(NAME_WIDTH);
        let code_width = group.iter().map(|finding| finding.code.name().len()).max().unwrap_or(0);
        say!("");
        say!("{}", group[0].subject.namespace);
        for finding in group {
            let (severity, message) = (painted(finding.code.severity()), printable(&finding.message));
            emit(&format!("  {severity}  {:<code_width$}  {:<name_width$}  {message}\n", finding.code, name(finding)));
            say!("  {:7}  {:code_width$}  {:name_width$}  fix: {}", "", "", "", finding.fix);
        }
    }
}

pub fn patches(patches: &[Patch]) {
    section("Injection would", patches.iter().map(|Patch { id, change }| format!("{change}, on {id}")));
}

/// Prints nothing when there are no lines.
pub fn section(title: &str, lines: impl IntoIterator<Item = impl AsRef<str>>) {
    for (n, line) in lines.into_iter().enumerate() {
        if n == 0 {
            say!("");
            say!("{title}");
        }
        say!("  {}", line.as_ref());
    }
}
