//! `-o text`. Each command lays out its own page, from the pieces here.

use std::fmt::Display;

use textwrap::{Options, WordSplitter};

use super::{
    Colour, Details, Report, ReportedAcceptance, Screen, audit, check, clusters, explain, inventory, restart, rotate,
    unwire, verify, wait,
};
use crate::model::answers::audit::{Draining, Patch};
use crate::model::findings::command::Command;
use crate::model::findings::fix::Fix;
use crate::model::text::printable;

pub(super) const API_READERS: &str = "Programs that read Secrets through the Kubernetes API cannot be seen.";

pub(super) fn render(report: &Report, Screen { colour, width }: Screen) -> String {
    let mut page = Page { text: String::new(), colour, width };
    render_details(&mut page, report);
    page.text
}

pub(super) fn render_details(page: &mut Page, report: &Report) {
    match &report.details {
        Details::Audit(details) => audit::render(page, report, details),
        Details::Explain(details) => explain::render(page, report, details),
        Details::Inventory(details) => inventory::render(page, report, details),
        Details::Check(details) => check::render(page, report, details),
        Details::Restart(details) => restart::render(page, report, details),
        Details::Rotate(details) => rotate::render(page, report, details),
        Details::Unwire(details) => unwire::render(page, details),
        Details::Wait(details) => wait::render(page, report, details),
        Details::Verify(details) => verify::render(page, details),
        Details::Clusters(details) => clusters::render(page, details),
    }
}

/// Text for a terminal.
pub(super) struct Page {
    text: String,
    pub colour: Colour,
    width: Option<usize>,
}

impl Page {
    /// Whatever the line quotes from a cluster or a file is made harmless to the terminal.
    pub fn line(&mut self, line: impl Display) {
        self.text += &printable(&line.to_string());
        self.text.push('\n');
    }

    pub fn fits(&self, line: &str) -> bool {
        self.width.is_none_or(|width| printable(line).chars().count() <= width)
    }

    /// Breaks the text between words to fit the terminal. A name stays whole, so that it can be copied.
    pub fn paragraph(&mut self, first_indent: &str, indent: &str, text: impl Display) {
        let options = Options::new(self.width.unwrap_or(usize::MAX)).word_splitter(WordSplitter::NoHyphenation);
        let options = options.break_words(false).initial_indent(first_indent).subsequent_indent(indent);
        self.text += &textwrap::fill(&printable(&text.to_string()), options);
        self.text.push('\n');
    }

    /// On a line of its own, and never broken, so that it can be pasted.
    pub fn command(&mut self, indent: &str, command: &Command) {
        self.line(format!("{indent}{command}"));
    }

    /// What to do about something, below it.
    pub fn fix(&mut self, indent: &str, fix: &Fix) {
        self.paragraph(&format!("{indent}fix: "), &format!("{indent}     "), fix.words());
        fix.command().into_iter().for_each(|command| self.command(&format!("{indent}       "), command));
    }

    pub fn draining(&mut self, report: &Report) {
        let line = |Draining { pod, secret }: &Draining| format!("{pod}, of Secret {secret}");
        self.section("Terminating pods that may hold old data until they are gone", report.draining.iter().map(line));
    }

    pub fn accepted(&mut self, report: &Report) {
        self.section("Accepted", report.accepted.iter().map(ReportedAcceptance::sentence));
    }

    pub fn blank_line(&mut self) {
        self.text.push('\n');
    }

    /// Adds a blank line, unless the page is empty or already ends in one.
    pub fn end_paragraph(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with("\n\n") {
            self.blank_line();
        }
    }

    /// For text with colours or line endings of its own. The caller has made what it quotes harmless.
    pub fn verbatim(&mut self, text: &str) {
        self.text += text;
    }

    /// Adds nothing when there are no lines.
    pub fn section(&mut self, title: &str, lines: impl IntoIterator<Item = impl Display>) {
        let mut lines = lines.into_iter().peekable();
        if lines.peek().is_some() {
            self.end_paragraph();
            self.paragraph("", "", title);
        }
        for line in lines {
            self.paragraph("  ", "    ", line);
        }
    }

    pub fn patches(&mut self, patches: &[Patch]) {
        self.section("Injection would", patches.iter().map(|Patch { id, change }| format!("{change}, on {id}")));
    }
}
