//! The command line, and the groups of flags that commands share.

pub mod connection;
pub mod coverage;
pub mod pacing;
pub mod resource;
pub mod session;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::{Parser, Subcommand, ValueEnum};
use tokio::runtime::Builder;

use crate::command::{audit, certs, check, completions, explain, restart, rotate, serve, unwire, verify};

/// Pairs rotating Secrets with the workloads that Reloader must restart.
#[derive(Parser)]
#[command(name = "secretwire", version, max_term_width = 110)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Report on a cluster's wiring and stale pods; it only reads, and needs nothing installed
    Audit(audit::Args),
    /// Show who restarts when a Secret rotates, who does not, and why
    Explain(explain::Args),
    /// Report on manifests, with no cluster, and fix them
    Check(check::Args),
    /// Restart stale workloads, a few at a time
    Restart(restart::Args),
    /// Give a Secret new data, and follow it into every consumer's pods
    Rotate(rotate::Args),
    /// Run the admission webhook and its background loops
    Serve(Box<serve::Args>),
    /// Write ca.crt, tls.crt and tls.key, for development and for `serve --tls-dir`
    Certs(certs::Args),
    /// Prove by dry run that the API server calls the webhook, and say why if it does not
    Verify(verify::Args),
    /// Remove every annotation that secretwire added
    Unwire(unwire::Args),
    /// Print a completion script for a shell
    Completions(completions::Args),
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Self::Audit(args) => block_on(audit::run(args)),
            Self::Explain(args) => block_on(explain::run(args)),
            Self::Restart(args) => block_on(restart::run(args)),
            Self::Rotate(args) => block_on(rotate::run(args)),
            Self::Serve(args) => run_on(&mut for_server(), serve::run(*args)),
            Self::Check(args) => check::run(args),
            Self::Certs(args) => certs::run(&args),
            Self::Verify(args) => block_on(verify::run(args)),
            Self::Unwire(args) => block_on(unwire::run(args)),
            Self::Completions(args) => completions::run(&args),
        }
    }
}

/// On one thread, since handing each piece of a long list to another costs more than reading it.
fn block_on(command: impl Future<Output = Result<ExitCode>>) -> Result<ExitCode> {
    run_on(&mut Builder::new_current_thread(), command)
}

fn for_server() -> Builder {
    let mut builder = Builder::new_multi_thread();
    // A pod sees all of its node's cores, and each thread costs memory.
    builder.worker_threads(std::thread::available_parallelism().map_or(2, |cores| cores.get().clamp(2, 4)));
    builder
}

fn run_on(builder: &mut Builder, command: impl Future<Output = Result<ExitCode>>) -> Result<ExitCode> {
    let runtime = builder.enable_all().build()?;
    let outcome = runtime.block_on(command);
    runtime.shutdown_background();
    outcome
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Switch {
    On,
    Off,
}

pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let duration = if text == "0" { Ok(jiff::SignedDuration::ZERO) } else { text.parse() };
    let duration = duration.ok().filter(|duration| duration.as_hours() < 1_000_000);
    duration.and_then(|d| d.try_into().ok()).ok_or_else(|| "expected a duration such as 30s, 5m or 1h30m".to_owned())
}
