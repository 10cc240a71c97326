//! `secretwire verify`

mod canary;
mod diagnose;
mod probe;

use std::time::Duration;

use anyhow::{Result, bail};

use self::diagnose::WebhookConfigurations;
use self::probe::Answers;
use crate::command::session::Session;
use crate::flags::cluster::{ClusterFlags, Selection};
use crate::flags::consent::Consent;
use crate::flags::coverage::Coverage;
use crate::flags::values::parse_duration;
use crate::model::admission::{PROBE_DELIVERS, Stage};
use crate::model::policy::Inject;
use crate::report::terminal::Printer;
use crate::report::verify::{CanaryResult, Conclusion, Probe, ProbeResult, Verify};
use crate::report::{Details, Report, Status};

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

pub async fn run(args: Args, printer: &mut Printer) -> Result<Report> {
    let session = Session::open(&args.cluster, &Selection::default()).await?;
    let report = |verify: &Verify| Report::without_findings(Details::Verify(verify.clone()));
    let mut show = |verify: &Verify| printer.update(&report(verify));
    let namespace = session.namespace.api_name();
    let mut verify = Verify { namespace: namespace.to_owned(), ..Verify::default() };

    let installed = WebhookConfigurations::read(&session.api).await;
    let Answers { probes, off } = probe::all(&session.api, namespace, installed.workload_kind()).await?;
    verify.probes = probes.iter().map(|(_, probe)| probe.clone()).collect();
    verify.off = off;
    show(&verify);
    verify.conclusion = Some(conclude(&session, &installed, &probes).await?);
    show(&verify);

    if args.canary && args.consent.dry_run {
        verify.canary = Some(CanaryResult::DryRun);
    } else if args.canary {
        args.consent.ask(&format!("Create a canary Secret and Deployment in {}?", session.namespace))?;
        let snapshot = session.snapshot(&session.scope(args.coverage.for_command(Inject::Off)?, [])).await?;
        let mut note_not_injected = |key: &str| {
            verify.not_injected.push(key.to_owned());
            show(&verify);
        };
        let delivers = probes
            .iter()
            .any(|(_, probe)| matches!(&probe.result, ProbeResult::Called(modes) if modes.contains(PROBE_DELIVERS)));
        let result = canary::run(&session, &snapshot, args.timeout, delivers, &mut note_not_injected).await?;
        verify.canary = Some(result);
    }
    let canary_passed = match verify.canary {
        None | Some(CanaryResult::DryRun | CanaryResult::OnlyReloaderReacted | CanaryResult::SeenForDelivery) => true,
        Some(CanaryResult::SomethingElseReacted | CanaryResult::NothingReacted { .. }) => false,
    };
    let passed = canary_passed && verify.conclusion == Some(Conclusion::Called);
    Ok(report(&verify).with_exit(Status::success_if(passed)))
}

/// The first webhook that was missed is diagnosed. With none missed, one that could not be checked is an error.
async fn conclude(
    session: &Session,
    installed: &WebhookConfigurations,
    probes: &[(Stage, Probe)],
) -> Result<Conclusion> {
    let (api, namespace) = (&session.api, session.namespace.api_name());
    let mut unchecked = 0;
    for (stage, probe) in probes {
        match &probe.result {
            ProbeResult::Called(_) => {}
            ProbeResult::Unchecked(_) => unchecked += 1,
            ProbeResult::Missed(miss) => {
                let likely_cause = installed.likely_cause(api, namespace, *stage, probe.kind, miss).await;
                return Ok(Conclusion::NotCalled { likely_cause });
            }
        }
    }
    if unchecked > 0 {
        bail!("{unchecked} of the webhooks could not be checked in namespace {namespace}");
    }
    Ok(Conclusion::Called)
}
