//! Parses the command line, and hands it to its command.

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use tokio::runtime::Builder;

use crate::command::{
    audit, certs, check, completions, explain, inventory, restart, rotate, serve, unwire, verify, wait,
};
use crate::report::terminal::{self, Printer, complain};

/// Pairs rotating Secrets with the workloads that Reloader must restart.
#[derive(Parser)]
#[command(name = "secretwire", version, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Report on a cluster's wiring and stale pods; it only reads, and needs nothing installed
    Audit(audit::Args),
    /// Show who restarts when a Secret rotates, who does not, and why
    Explain(explain::Args),
    /// Wait until a change has reached its readers, or until an old value may be revoked; it only reads
    Wait(wait::Args),
    /// List every managed Secret with its age and who uses it; it only reads
    Inventory(inventory::Args),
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

pub fn run() -> ExitCode {
    let status = dispatch().unwrap_or_else(fail);
    terminal::finish().map_or_else(fail, |()| status)
}

fn fail(error: anyhow::Error) -> ExitCode {
    complain(&format!("{error:#}"));
    ExitCode::from(2)
}

fn dispatch() -> Result<ExitCode> {
    // kube takes the process's provider. This fails only where the caller has already chosen one.
    let _ = crate::serve::tls::serving::provider().install_default();
    let words: Vec<_> = std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
    let is_called = |name| words.first().is_some_and(|program| program.ends_with(name));
    if is_called(completions::KUBECTL_HELPER) {
        return Ok(completions::for_kubectl(&words[1..], &Cli::command()));
    }
    let name = if is_called("kubectl-secretwire") { "kubectl secretwire" } else { "secretwire" };
    let matches = Cli::command().bin_name(name).get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    cli.command.run()
}

impl Command {
    fn run(self) -> Result<ExitCode> {
        let mut printer = Printer::default();
        let report = match self {
            Self::Audit(args) => block_on(audit::run(args)),
            Self::Explain(args) => block_on(explain::run(args)),
            Self::Wait(args) => block_on(wait::run(args)),
            Self::Inventory(args) => block_on(inventory::run(args)),
            Self::Check(args) => check::run(args),
            Self::Restart(args) => block_on(restart::run(args, &mut printer)),
            Self::Rotate(args) => block_on(rotate::run(args, &mut printer)),
            Self::Verify(args) => block_on(verify::run(args, &mut printer)),
            Self::Unwire(args) => block_on(unwire::run(args, &mut printer)),
            // These judge nothing, and so have no report.
            Self::Serve(args) => return run_on(&mut for_server(), serve::run(*args)),
            Self::Certs(args) => return certs::run(&args),
            Self::Completions(args) => return completions::run(&args, Cli::command()),
        };
        Ok(printer.finish(&report?))
    }
}

/// On one thread, since handing each piece of a long list to another costs more than reading it.
fn block_on<T>(command: impl Future<Output = Result<T>>) -> Result<T> {
    run_on(&mut Builder::new_current_thread(), command)
}

fn for_server() -> Builder {
    let mut builder = Builder::new_multi_thread();
    // A pod sees all of its node's cores, and each thread costs memory.
    builder.worker_threads(std::thread::available_parallelism().map_or(2, |cores| cores.get().clamp(2, 4)));
    builder
}

fn run_on<T>(builder: &mut Builder, command: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = builder.enable_all().build()?;
    let outcome = runtime.block_on(command);
    runtime.shutdown_background();
    outcome
}
