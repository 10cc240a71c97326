//! `secretwire restart`

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail};
use jiff::Timestamp;

use crate::command::session::Session;
use crate::flags::cluster::{ClusterFlags, Selection};
use crate::flags::consent::Consent;
use crate::flags::coverage::Coverage;
use crate::flags::pacing::Pacing;
use crate::flags::values::parse_duration;
use crate::model::assessment::Assessment;
use crate::model::policy::Inject;
use crate::model::resource::kind::Kind;
use crate::model::resource::object::Object;
use crate::model::restart::fleet::Fleet;
use crate::model::restart::selection;
use crate::model::staleness::Freshness;
use crate::model::text::count;
use crate::report::terminal::say;
use crate::report::{restart as words, table};

#[derive(clap::Args)]
pub struct Args {
    /// Also restart the workloads that are only possibly stale
    #[arg(long)]
    possibly_stale: bool,
    /// How long each workload may take to become ready
    #[arg(long, default_value = "10m", value_name = "DURATION", value_parser = parse_duration)]
    timeout: Duration,
    #[command(flatten)]
    pacing: Pacing,
    #[command(flatten)]
    cluster: ClusterFlags,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    coverage: Coverage,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let session = Session::open(&args.cluster, &args.selection).await?;
    let snapshot = session.full_snapshot(args.coverage.for_command(Inject::Off)?, []).await?;
    if let Some(kind) = [Kind::Pod, Kind::Secret].iter().find(|kind| snapshot.hidden.contains(kind)) {
        bail!("cannot tell what is stale: you may not list {}", kind.info().plural);
    }
    let threshold = if args.possibly_stale { Freshness::PossiblyStale } else { Freshness::Stale };
    let (index, now) = (&snapshot.index, Timestamp::now());
    let objects: Vec<_> = snapshot.objects(!session.namespace.is_empty()).collect();
    let workloads = objects.iter().filter_map(|object| match object {
        Object::Workload(workload) => Some(&**workload),
        _ => None,
    });
    let stale = selection::stale_workloads(index, workloads, threshold, now);
    for workload in &stale {
        say!("{}", words::planned_restart(workload, args.consent.dry_run));
    }
    if stale.is_empty() {
        say!("No workload in {} is {}.", session.place(), threshold.name());
    }
    let assessment = Assessment::of(index, objects, now);
    if !args.possibly_stale && assessment.counts.possibly_stale > 0 {
        let left_out = count(assessment.counts.possibly_stale, "workload");
        say!("Possibly stale, and left out without --possibly-stale: {left_out}.");
    }
    table::section("Not checked", snapshot.unchecked.iter().chain(&assessment.unchecked));
    if args.consent.dry_run || stale.is_empty() {
        return Ok(ExitCode::SUCCESS);
    }
    let restartable = stale.iter().filter(|workload| workload.reason_to_leave.is_none());
    let targets: Vec<_> = restartable.map(|workload| workload.target.clone()).collect();
    if targets.is_empty() {
        return Ok(ExitCode::FAILURE);
    }
    let planned = targets.len();
    let mut fleet = Fleet::to_restart(targets, args.pacing.limits(args.timeout));
    for id in fleet.adopt_unready_restarts(index, now) {
        say!("{}", words::left_unready(id));
    }
    args.consent.ask(&format!("Restart {}?", count(planned, "workload")))?;

    let restarter = args.pacing.restarter(session.api.clone(), index.reloader.decode_options.clone());
    restarter.run(&mut fleet, |id, outcome| say!("{}", words::outcome(id, outcome))).await;
    let fresh = planned - fleet.left().len();
    say!("{fresh} of {} now fresh.", count(stale.len(), "workload"));
    Ok(if fresh == stale.len() { ExitCode::SUCCESS } else { unfinished(&fleet) })
}

/// The exit status when some pod may be left on old data.
pub fn unfinished(fleet: &Fleet) -> ExitCode {
    ExitCode::from(if fleet.has_failed_requests() { 2 } else { 1 })
}
