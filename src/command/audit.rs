//! `secretwire audit`

use std::process::ExitCode;

use anyhow::Result;
use jiff::Timestamp;

use crate::command::session::Session;
use crate::flags::cluster::{ClusterFlags, Selection};
use crate::flags::coverage::Coverage;
use crate::flags::fail_on::FailOn;
use crate::model::assessment::Assessment;
use crate::model::findings::code::Code;
use crate::model::findings::fix::Fix;
use crate::model::policy::Inject;
use crate::model::resource::kind::Kind;
use crate::report::audit::{Audit, NextStep};
use crate::report::{Details, Format, Report, terminal};

#[derive(clap::Args)]
pub struct Args {
    /// With `on`, show what injection would patch, and the findings that it would leave
    #[arg(long, default_value = "off")]
    inject: Inject,
    /// The form of the report
    #[arg(short, long, default_value = "text", value_name = "FORMAT")]
    #[arg(value_parser = Format::one_of(&[Format::Text, Format::Json]))]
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

    let audit = Audit {
        place: session.place(),
        staleness_checked: snapshot.index.visibility.pods && snapshot.index.visibility.secrets,
        next_steps: next_steps(&assessment, &session, &snapshot.index.policy.flags),
    };
    let report = Report::new(assessment, Details::Audit(audit));
    terminal::print(&report, args.output);
    Ok(args.fail_on.status(report.findings()))
}

/// `coverage` holds the flags that make another command cover the same cluster, Secrets and workloads.
fn next_steps(assessment: &Assessment, session: &Session, coverage: &str) -> Vec<NextStep> {
    let flags = session.selection() + coverage;
    let findings = &assessment.findings;
    let has = |code| findings.iter().any(|finding| finding.code == code);
    let can_clear = |code| findings.iter().any(|f| f.code == code && matches!(f.fix, Fix::Restart { .. }));

    let mut steps = Vec::new();
    let mut suggest = |purpose, command| steps.push(NextStep { purpose, command });
    if can_clear(Code::Stale) {
        suggest("Restart the stale workloads", format!("secretwire restart {flags}"));
    }
    if can_clear(Code::PossiblyStale) {
        suggest("Clear the possibly stale", format!("secretwire restart {flags} --possibly-stale"));
    }
    if has(Code::MissingSearch) || has(Code::MissingMatch) {
        suggest("See what injection would fix", format!("secretwire audit {flags} --inject on"));
    }
    let example = findings.iter().find_map(|finding| Some((finding.secret.as_ref()?, &finding.subject.namespace)));
    if let Some((secret, namespace)) = example {
        suggest("Trace one Secret", format!("secretwire explain secret/{secret} -n {namespace}{coverage}"));
    }
    if assessment.counts.total() == 0 && !session.namespace.is_empty() {
        suggest("Look at every namespace", format!("secretwire audit -A{coverage}"));
    }
    steps
}
