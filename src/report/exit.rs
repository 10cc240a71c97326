//! How a command ends.

use std::process::ExitCode;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    #[default]
    Success,
    /// The command did its work, and the answer is no.
    Failure,
    /// It could not do all of its work.
    Error,
    Interrupted,
}

#[derive(Clone, Default)]
pub struct Exit {
    pub status: Status,
    /// The last line, for standard error.
    pub message: Option<String>,
}

impl Status {
    pub fn success_if(holds: bool) -> Self {
        if holds { Self::Success } else { Self::Failure }
    }

    pub fn because(self, message: String) -> Exit {
        Exit { status: self, message: Some(message) }
    }
}

impl From<Status> for Exit {
    fn from(status: Status) -> Self {
        Self { status, message: None }
    }
}

impl From<Status> for ExitCode {
    fn from(status: Status) -> Self {
        Self::from(match status {
            Status::Success => 0,
            Status::Failure => 1,
            Status::Error => 2,
            // As a shell reports a program that SIGINT ended.
            Status::Interrupted => 130,
        })
    }
}
