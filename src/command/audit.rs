//! `secretwire audit`

use std::process::ExitCode;

use anyhow::Result;
use jiff::Timestamp;

use crate::cluster::snapshot::Snapshot;
use crate::command::session::Session;
use crate::flags::cluster::{ClusterFlags, Selection};
use crate::flags::coverage::Coverage;
use crate::flags::fail_on::FailOn;
use crate::model::assessment::{Assessment, Counts};
use crate::model::findings::code::Code;
use crate::model::findings::fix::Fix;
use crate::model::policy::Inject;
use crate::model::resource::kind::Kind;
use crate::report::terminal::say;
use crate::report::{self, Format, json, table};

#[derive(clap::Args)]
pub struct Args {
    /// With `on`, show what injection would patch, and the findings that it would leave
    #[arg(long, default_value = "off")]
    inject: Inject,
    /// The form of the report
    #[arg(short, long, default_value = "text", value_name = "FORMAT")]
    output: Format,
    #[command(flatten)]
    fail_on: FailOn,
    #[command(flatten)]
    cluster: ClusterFlags,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    coverage: Coverage,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let session = Session::open(&args.cluster, &args.selection).await?;
    let is_default = |kind: &Kind| kind.workload_info().is_some_and(|info| info.covered_by_default);
    let others = Kind::with_pod_template().filter(|kind| !is_default(kind));
    let mut snapshot = session.full_snapshot(args.coverage.for_command(args.inject)?, others).await?;
    snapshot.read_keys(&session.api, &session.namespace).await?;
    let objects = snapshot.objects(!session.namespace.is_empty());
    let mut assessment = Assessment::of(&snapshot.index, objects, Timestamp::now());
    assessment.unchecked.append(&mut snapshot.unchecked);

    match args.output {
        Format::Json => json::print(
            assessment.findings.iter().map(json::Entry::of),
            json::summary(&assessment, &assessment.findings),
        )?,
        Format::Text => print(&assessment, &session, &snapshot),
    }
    Ok(args.fail_on.status(&assessment.findings))
}

fn print(assessment: &Assessment, session: &Session, snapshot: &Snapshot) {
    let common = &snapshot.index.policy.flags;
    let flags = session.selection() + common;
    let Counts { paired, unpaired, opted_out, stale, possibly_stale } = assessment.counts;
    say!("Workloads that consume managed Secrets in {}: {}", session.place(), assessment.counts.total());
    say!("  {paired} paired, {unpaired} unpaired, {opted_out} opted out");
    if snapshot.index.visibility.pods && snapshot.index.visibility.secrets {
        say!("  {stale} stale, {possibly_stale} possibly stale");
    } else {
        say!("  staleness not checked");
    }
    table::findings(&assessment.findings);
    table::patches(&assessment.patches);
    table::section("Not checked", &assessment.unchecked);

    let has = |codes: &[Code]| assessment.findings.iter().any(|finding| codes.contains(&finding.code));
    let can_clear = |code| assessment.findings.iter().any(|f| f.code == code && matches!(f.fix, Fix::Restart { .. }));
    let example =
        assessment.findings.iter().find_map(|finding| Some((finding.secret.as_ref()?, &finding.subject.namespace)));
    let steps = [
        (can_clear(Code::Stale), "Restart the stale workloads", format!("secretwire restart {flags}")),
        (
            can_clear(Code::PossiblyStale),
            "Clear the possibly stale",
            format!("secretwire restart {flags} --possibly-stale"),
        ),
        (
            has(&[Code::MissingSearch, Code::MissingMatch]),
            "See what injection would fix",
            format!("secretwire audit {flags} --inject on"),
        ),
        (
            example.is_some(),
            "Trace one Secret",
            example.map(|(name, ns)| format!("secretwire explain secret/{name} -n {ns}{common}")).unwrap_or_default(),
        ),
        (
            assessment.counts.total() == 0 && !session.namespace.is_empty(),
            "Look at every namespace",
            format!("secretwire audit -A{common}"),
        ),
    ];
    let steps = steps.iter().filter(|(applies, ..)| *applies);
    table::section("Next", steps.map(|(_, purpose, command)| format!("{:<30}{command}", format!("{purpose}:"))));
    say!("");
    say!("{}", report::tally_in_words(&assessment.findings));
}
