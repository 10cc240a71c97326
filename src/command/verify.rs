//! `secretwire verify`

mod canary;
mod diagnose;
mod probe;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail};

use self::probe::ProbeResult;
use crate::cluster::api::Api;
use crate::command::session::Session;
use crate::flags::cluster::{ClusterFlags, Selection};
use crate::flags::consent::Consent;
use crate::flags::coverage::Coverage;
use crate::flags::values::parse_duration;
use crate::model::policy::Inject;
use crate::report::terminal::say;

#[derive(clap::Args)]
pub struct Args {
    /// Also rotate a throwaway Secret under a Deployment with no replicas, and see that Reloader alone reacts
    #[arg(long)]
    canary: bool,
    /// How long to wait for Reloader
    #[arg(long, default_value = "30s", value_name = "DURATION", value_parser = parse_duration)]
    timeout: Duration,
    #[command(flatten)]
    cluster: ClusterFlags,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    coverage: Coverage,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let session = Session::open(&args.cluster, &Selection::default()).await?;
    let mut passed = admission(&session.api, &session.namespace).await?;
    if args.canary && args.consent.dry_run {
        say!("Would create, rotate and delete a canary Secret and Deployment in {}.", session.place());
    } else if args.canary {
        args.consent.ask(&format!("Create a canary Secret and Deployment in {}?", session.place()))?;
        let snapshot = session.snapshot(args.coverage.for_command(Inject::Off)?, []).await?;
        passed &= canary::run(&session, &snapshot, args.timeout).await?;
    }
    Ok(if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Whether the API server calls every webhook.
async fn admission(api: &Api, namespace: &str) -> Result<bool> {
    let installed = diagnose::Installed::read(api).await;
    let (mut unchecked, mut missed) = (0, None);
    for probe in probe::all(api, namespace, installed.workload_kind()).await? {
        let (status, detail) = match &probe.outcome {
            ProbeResult::Called(modes) => ("ok", modes.as_str()),
            ProbeResult::Missed(_) => ("FAILED", "the API server did not get our answer"),
            ProbeResult::Unchecked(cause) => ("unchecked", cause.as_str()),
        };
        say!("{status:<9} {:<8} {:<14} {detail}", probe.stage.name(), probe.kind);
        match probe.outcome {
            ProbeResult::Called(_) => {}
            ProbeResult::Missed(miss) => missed = missed.or(Some((probe.stage, probe.kind, miss))),
            ProbeResult::Unchecked(_) => unchecked += 1,
        }
    }
    if let Some((stage, kind, miss)) = missed {
        say!("");
        say!("Likely cause: {}", installed.likely_cause(api, namespace, stage, kind, &miss).await);
        return Ok(false);
    }
    if unchecked > 0 {
        bail!("{unchecked} of the webhooks could not be checked in namespace {namespace}");
    }
    say!("");
    say!("The API server calls secretwire in namespace {namespace}.");
    Ok(true)
}
