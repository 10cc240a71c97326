//! `-o text`. Each command lays out its own page, from the pieces here.

use std::fmt::Display;

use super::{Colour, Details, Report, audit, check, explain, restart, rotate, unwire, verify};
use crate::model::assessment::Patch;
use crate::model::text::printable;

pub(super) fn render(report: &Report, colour: Colour) -> String {
    let mut page = Page { text: String::new(), colour };
    match &report.details {
        Details::Audit(details) => audit::render(&mut page, report, details),
        Details::Explain(details) => explain::render(&mut page, report, details),
        Details::Check(details) => check::render(&mut page, report, details),
        Details::Restart(details) => restart::render(&mut page, report, details),
        Details::Rotate(details) => rotate::render(&mut page, report, details),
        Details::Unwire(details) => unwire::render(&mut page, details),
        Details::Verify(details) => verify::render(&mut page, details),
    }
    page.text
}

/// Text for a terminal.
pub(super) struct Page {
    text: String,
    pub colour: Colour,
}

impl Page {
    /// Whatever the line quotes from a cluster or a file is made harmless to the terminal.
    pub fn line(&mut self, line: impl Display) {
        self.text += &printable(&line.to_string());
        self.text.push('\n');
    }

    pub fn blank_line(&mut self) {
        self.text.push('\n');
    }

    /// For text with colours or line endings of its own. The caller has made what it quotes harmless.
    pub fn verbatim(&mut self, text: &str) {
        self.text += text;
    }

    /// Adds nothing when there are no lines.
    pub fn section(&mut self, title: &str, lines: impl IntoIterator<Item = impl Display>) {
        let mut lines = lines.into_iter().peekable();
        if lines.peek().is_some() {
            self.blank_line();
            self.line(title);
        }
        for line in lines {
            self.line(format_args!("  {line}"));
        }
    }

    pub fn patches(&mut self, patches: &[Patch]) {
        self.section("Injection would", patches.iter().map(|Patch { id, change }| format!("{change}, on {id}")));
    }
}
