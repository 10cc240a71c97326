//! secretwire pairs rotating Kubernetes Secrets with the workloads that stakater/Reloader must restart.
//!
//! The product is the `secretwire` program. This library exposes only its entry point.

// The printing macros panic when the stream is closed. `report::terminal` writes in their place.
#![cfg_attr(not(test), deny(clippy::print_stdout, clippy::print_stderr))]

mod check;
mod cli;
mod cluster;
mod command;
mod flags;
mod model;
mod report;
mod serve;
mod yaml;

use std::process::ExitCode;

/// Runs the command line of the current process.
pub fn run() -> ExitCode {
    cli::run()
}
