//! `secretwire verify`

mod diagnose;
mod probe;

use std::process::ExitCode;

use anyhow::{Result, bail};

use self::probe::Outcome;
use crate::cli::session::{ClusterFlags, Selection};
use crate::say;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    cluster: ClusterFlags,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let session = args.cluster.connect(&Selection::default()).await?;
    let (api, namespace) = (&session.api, session.namespace.as_str());
    let installed = diagnose::Installed::read(api).await;
    let (mut called, mut missed) = (0, None);
    for probe in probe::all(api, namespace, installed.workload_kind()).await? {
        let (status, detail) = match &probe.outcome {
            Outcome::Called(modes) => ("ok", modes.as_str()),
            Outcome::Missed(_) => ("FAILED", "the API server did not get our answer"),
            Outcome::Unchecked(cause) => ("unchecked", cause.as_str()),
        };
        say!("{status:<9} {:<8} {:<14} {detail}", probe.stage.name(), probe.kind);
        match probe.outcome {
            Outcome::Called(_) => called += 1,
            Outcome::Missed(miss) => missed = missed.or(Some((probe.stage, probe.kind, miss))),
            Outcome::Unchecked(_) => {}
        }
    }
    if let Some((stage, kind, miss)) = missed {
        say!("");
        say!("Likely cause: {}", installed.likely_cause(api, namespace, stage, kind, &miss).await);
        return Ok(ExitCode::FAILURE);
    }
    if called == 0 {
        bail!("nothing could be checked in namespace {namespace}");
    }
    say!("");
    say!("The API server calls secretwire in namespace {namespace}.");
    Ok(ExitCode::SUCCESS)
}
