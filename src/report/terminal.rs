//! Writing to standard output and standard error.

use std::io::Write;

use crate::model::text::printable;

/// Prints a line, with whatever it quotes from a cluster or a file made harmless to the terminal.
macro_rules! say {
    ($($format:tt)*) => {
        $crate::report::terminal::emit(&($crate::model::text::printable(&format!($($format)*)) + "\n"))
    };
}
pub(crate) use say;

/// A reader that has gone, as `head` does, is no reason to stop halfway through a job.
pub fn emit(text: &str) {
    let _ = std::io::stdout().write_all(text.as_bytes());
}

pub fn complain(text: &str) {
    let _ = writeln!(std::io::stderr(), "error: {}", printable(text));
}
