//! secretwire pairs rotating Kubernetes Secrets with the workloads that stakater/Reloader must restart.
//!
//! The product is the `secretwire` program. This library exposes only its entry point.

mod background;
mod bucket;
mod cli;
mod cluster;
mod command;
mod manifests;
mod metrics;
mod model;
mod parallel;
mod report;
mod rollout;
mod server;
mod tls;
mod webhook;
mod yaml;

use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches};

use crate::model::finding::printable;

/// Runs the command line of the current process.
pub fn run() -> ExitCode {
    // kube takes the process's provider. This fails only where the caller has already chosen one.
    let _ = tls::serving::provider().install_default();
    let words: Vec<_> = std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
    let is_called = |name| words.first().is_some_and(|program| program.ends_with(name));
    if is_called(command::completions::KUBECTL_HELPER) {
        return command::completions::for_kubectl(&words[1..]);
    }
    let name = if is_called("kubectl-secretwire") { "kubectl secretwire" } else { "secretwire" };
    let matches = cli::Cli::command().bin_name(name).get_matches();
    let cli = cli::Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    cli.command.run().unwrap_or_else(|error| {
        complain(&format!("{error:#}"));
        ExitCode::from(2)
    })
}

/// Prints a line, with whatever it quotes from a cluster or a file made harmless to the terminal.
macro_rules! say {
    ($($format:tt)*) => {
        $crate::emit(&($crate::model::finding::printable(&format!($($format)*)) + "\n"))
    };
}
use say;

/// A reader that has gone, as `head` does, is no reason to stop halfway through a job.
fn emit(text: &str) {
    let _ = std::io::stdout().write_all(text.as_bytes());
}

fn complain(text: &str) {
    let _ = writeln!(std::io::stderr(), "error: {}", printable(text));
}
