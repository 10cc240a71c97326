//! secretwire pairs rotating Kubernetes Secrets with the workloads that stakater/Reloader must restart.
//!
//! The product is the `secretwire` program. This library exposes only its entry point.

mod background;
mod bucket;
mod cli;
mod cluster;
mod command;
mod metrics;
mod model;
mod server;
mod tls;
mod webhook;

use std::process::ExitCode;

use clap::Parser;

/// Runs the command line of the current process.
pub fn run() -> ExitCode {
    // kube takes the process's provider. This fails only where the caller has already chosen one.
    let _ = tls::serving::provider().install_default();
    cli::Cli::parse().command.run().unwrap_or_else(|error| {
        eprintln!("error: {}", model::finding::printable(&format!("{error:#}")));
        ExitCode::from(2)
    })
}
