//! `secretwire restart`

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail};
use futures::{Stream, StreamExt};
use jiff::Timestamp;

use crate::cluster::rollout::{Outcome, Target};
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
use crate::model::staleness::{self, Freshness};
use crate::model::text::count;
use crate::report::table;
use crate::report::terminal::say;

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
    let mut objects: Vec<_> = snapshot.objects(!session.namespace.is_empty()).collect();
    objects.sort_by_key(|object| object.id());

    let (mut targets, mut left_alone) = (Vec::new(), 0);
    for object in &objects {
        let Object::Workload(workload) = object else { continue };
        let id = &workload.id;
        let cx = index.context_for_report(&id.namespace, now);
        let changes = staleness::behind(workload, index.namespace(&id.namespace), threshold, &cx);
        if changes.is_empty() {
            continue;
        }
        if let Some(reason) = staleness::restraint(workload, &changes, now) {
            say!("{id}: {}", Outcome::LeftAlone(reason.to_string()));
            left_alone += 1;
        } else {
            let secrets = changes.iter().map(|exposure| &*exposure.secret).collect::<Vec<_>>().join(", ");
            say!("{id}: {} restarted for Secret {secrets}", if args.consent.dry_run { "would be" } else { "to be" });
            targets.push(Target { id: id.clone(), changes });
        }
    }
    let assessment = Assessment::of(index, objects, now);
    if targets.is_empty() && left_alone == 0 {
        say!("No workload in {} is {}.", session.place(), threshold.name());
    }
    if !args.possibly_stale && assessment.counts.possibly_stale > 0 {
        say!(
            "Possibly stale, and left out without --possibly-stale: {}.",
            count(assessment.counts.possibly_stale, "workload")
        );
    }
    table::section("Not checked", snapshot.unchecked.iter().chain(&assessment.unchecked));
    if args.consent.dry_run {
        return Ok(ExitCode::SUCCESS);
    }
    let mut status = u8::from(left_alone > 0);
    if !targets.is_empty() {
        args.consent.ask(&format!("Restart {}?", count(targets.len(), "workload")))?;
        let roller =
            args.pacing.roller(session.api.clone(), index.reloader.decode_options.clone(), threshold, args.timeout);
        let unfinished = tell(roller.restart_all(&targets, args.pacing.at_once())).await;
        say!("{} of {} now fresh.", targets.len() - unfinished.len(), count(targets.len() + left_alone, "workload"));
        status = status.max(exit_status(&unfinished));
    }
    Ok(ExitCode::from(status))
}

/// Prints each outcome as it comes, and gives those that leave pods on old data.
pub async fn tell<'a>(outcomes: impl Stream<Item = (&'a Target, Outcome)>) -> Vec<(&'a Target, Outcome)> {
    let told = outcomes.inspect(|(target, outcome)| say!("{}: {outcome}", target.id));
    told.filter(|(_, outcome)| std::future::ready(!outcome.is_fresh())).collect().await
}

pub fn exit_status(unfinished: &[(&Target, Outcome)]) -> u8 {
    unfinished.iter().map(|(_, outcome)| if matches!(outcome, Outcome::Failed(_)) { 2 } else { 1 }).max().unwrap_or(0)
}
