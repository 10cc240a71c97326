//! The one place that writes to standard output and standard error.
//!
//! No failure to write stops a job halfway. A reader that has gone, as `head` does, is no failure at all. Any other is
//! kept until the command ends, and then makes it exit 2.

use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::process::ExitCode;

use anyhow::{Result, bail};
use parking_lot::Mutex;

use super::hide::Hidden;
use super::{Colour, Format, Report, Screen};
use crate::model::text::printable;

const MIN_WIDTH: usize = 40;

static FIRST_FAILURE: Mutex<Option<String>> = Mutex::new(None);
static HIDDEN: Mutex<Hidden> = Mutex::new(Hidden::NOTHING);

/// From now on, nothing that is printed has these values.
pub fn hide<'a>(values: impl IntoIterator<Item = &'a [u8]>) {
    values.into_iter().for_each(|value| HIDDEN.lock().add(value));
}

/// Prints a line, with whatever it quotes from a cluster or a file made harmless to the terminal.
macro_rules! say {
    ($($format:tt)*) => {
        $crate::report::terminal::emit(&($crate::model::text::printable(&format!($($format)*)) + "\n"))
    };
}
pub(crate) use say;

/// Prints a report. A command that asks or waits between its steps shows the report as it grows, and each step may
/// only add lines at the end.
#[derive(Default)]
pub struct Printer {
    printed: String,
}

impl Printer {
    /// A document is printed whole at the end, so until then its steps go to standard error as text.
    pub fn update(&mut self, report: &Report) {
        let text = super::text::render(report, screen());
        let news = text.strip_prefix(&self.printed).unwrap_or(&text);
        if report.format == Format::Text {
            emit(news)
        } else {
            emit_to_stderr(news)
        }
        self.printed = text;
    }

    pub fn finish(mut self, report: &Report) -> ExitCode {
        emit_to_stderr(&report.render_for_stderr());
        if report.format == Format::Text {
            self.update(report)
        } else {
            emit(&report.render(screen()))
        }
        for failure in &report.failures {
            complain(&failure.to_string());
        }
        if let Some(message) = &report.exit.message {
            complain(message);
        }
        for command in &report.exit.commands {
            emit_to_stderr(&format!("  {}\n", printable(&command.to_string())));
        }
        report.exit.status.into()
    }
}

fn screen() -> Screen {
    let of_terminal = || terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| usize::from(width.0));
    let given = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
    Screen { colour: colour(), width: given.or_else(of_terminal).map(|width| width.max(MIN_WIDTH)) }
}

fn colour() -> Colour {
    let is_allowed = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    if is_allowed && io::stdout().is_terminal() { Colour::On } else { Colour::Off }
}

pub fn emit(text: &str) {
    write(io::stdout().lock().as_fd(), "standard output", text);
}

pub fn emit_to_stderr(text: &str) {
    write(io::stderr().lock().as_fd(), "standard error", text);
}

/// A line that is no part of the report.
pub fn note(text: &str) {
    emit_to_stderr(&(printable(text) + "\n"));
}

pub fn complain(text: &str) {
    emit_to_stderr(&format!("error: {}\n", printable(text)));
}

/// It writes through a `File`, since `Stdout` reports success where the stream is not open for writing.
fn write(stream: BorrowedFd, name: &str, text: &str) {
    let text = HIDDEN.lock().filter(text);
    let written = stream.try_clone_to_owned().and_then(|stream| File::from(stream).write_all(text.as_bytes()));
    if let Err(error) = written
        && error.kind() != ErrorKind::BrokenPipe
    {
        FIRST_FAILURE.lock().get_or_insert(format!("cannot write to {name}: {error}"));
    }
}

/// Fails if some of the output was lost.
pub fn finish() -> Result<()> {
    match FIRST_FAILURE.lock().take() {
        Some(failure) => bail!(failure),
        None => Ok(()),
    }
}
