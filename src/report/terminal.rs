//! The one place that writes to standard output and standard error.

use std::io::{IsTerminal, Write};

use super::{Colour, Format, Report};
use crate::model::text::printable;

/// Prints a line, with whatever it quotes from a cluster or a file made harmless to the terminal.
macro_rules! say {
    ($($format:tt)*) => {
        $crate::report::terminal::emit(&($crate::model::text::printable(&format!($($format)*)) + "\n"))
    };
}
pub(crate) use say;

pub fn print(report: &Report, format: Format) {
    emit_to_stderr(&report.render_remainder(format));
    emit(&report.render(format, colour()));
    for failure in &report.failures {
        complain(&failure.to_string());
    }
}

/// Prints the text of a report while it grows, for a command that asks or waits between its steps. Each step may only
/// add lines at the end.
#[derive(Default)]
pub struct LiveText {
    printed: String,
}

impl LiveText {
    pub fn update(&mut self, report: &Report) {
        let text = report.render(Format::Text, colour());
        emit(text.strip_prefix(&self.printed).unwrap_or(&text));
        self.printed = text;
    }
}

fn colour() -> Colour {
    let is_allowed = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    if is_allowed && std::io::stdout().is_terminal() { Colour::On } else { Colour::Off }
}

/// A reader that has gone, as `head` does, is no reason to stop halfway through a job.
pub fn emit(text: &str) {
    let _ = std::io::stdout().write_all(text.as_bytes());
}

fn emit_to_stderr(text: &str) {
    let _ = std::io::stderr().write_all(text.as_bytes());
}

pub fn complain(text: &str) {
    emit_to_stderr(&format!("error: {}\n", printable(text)));
}
