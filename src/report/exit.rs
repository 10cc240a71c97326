//! How a command ends.

use crate::model::findings::command::Command;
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
    /// Each goes on a line of its own after that.
    pub commands: Vec<Command>,
}

impl Exit {
    pub fn suggesting(self, commands: impl IntoIterator<Item = Command>) -> Self {
        Self { commands: commands.into_iter().collect(), ..self }
    }
}

impl Status {
    pub fn success_if(holds: bool) -> Self {
        if holds { Self::Success } else { Self::Failure }
    }

    pub fn because(self, message: String) -> Exit {
        Exit { status: self, message: Some(message), commands: Vec::new() }
    }
}

impl From<Status> for Exit {
    fn from(status: Status) -> Self {
        Self { status, ..Self::default() }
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
