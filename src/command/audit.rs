//! `secretwire audit`

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use jiff::Timestamp;

use crate::command::session::{Inherited, Session};
use crate::flags::cluster::{Selection, SeveralClusters};
use crate::flags::fail_on::FailOn;
use crate::flags::inherited::GivenCoverage;
use crate::model::answers::audit::{AuditResult, impact, left_out};
use crate::model::answers::explain::objects::ObjectsToExplain;
use crate::model::findings::code::Code;
use crate::model::findings::fix::Fix;
use crate::model::policy::{Inject, Policy};
use crate::model::resource::kind::Kind;
use crate::model::text::{shell_word, some_of};
use crate::report::audit::{AuditReport, NextStep};
use crate::report::clusters::{self, ClusterReport};
use crate::report::{Details, Format, Report};

#[derive(clap::Args)]
pub struct Args {
    /// With `on`, show what injection would patch, and the findings that it would leave
    #[arg(long, default_value = "off", value_parser = crate::flags::values::choice::<Inject>())]
    inject: Inject,
    /// The form of the report
    #[arg(short, long, default_value = "text", value_name = "FORMAT")]
    #[arg(value_parser = Format::one_of(&[Format::Text, Format::Json, Format::Html]))]
    output: Format,
    #[command(flatten)]
    fail_on: FailOn,
    #[command(flatten)]
    clusters: SeveralClusters,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    coverage: GivenCoverage,
}

pub async fn run(args: Args) -> Result<Report> {
    let sessions = Session::open_all(&args.clusters, &args.selection).await?;
    if let [only] = &sessions[..] {
        return audit(only, &args).await;
    }
    let in_cluster = async |session: &Session| ClusterReport {
        context: session.context.clone(),
        report: audit(session, &args).await.map_err(|error| format!("{error:#}")),
    };
    Ok(clusters::combine(futures::future::join_all(sessions.iter().map(in_cluster)).await, args.output))
}

async fn audit(session: &Session, args: &Args) -> Result<Report> {
    let is_default = |kind: &Kind| kind.is_covered_by_default();
    let others = Kind::with_pod_template().filter(|kind| !is_default(kind));
    let Inherited { policy, from_installation, doubt } = session.inherit(&args.coverage, args.inject).await?;
    let mut snapshot = session.snapshot_with_siblings(&session.full_scope(policy, others)).await?;
    snapshot.read_keys(&session.api).await?;
    let (index, now) = (&snapshot.index, Timestamp::now());
    let subjects = || snapshot.objects();
    let mut origin = session.origin(&index.policy, from_installation, now);
    let status = session.status(&snapshot);
    let mut result = AuditResult::of(&status, subjects());
    result.unchecked.extend(snapshot.unchecked().chain(doubt));
    result.unchecked.extend(left_out::unmanaged_changes(index, subjects(), now));
    result.unchecked.extend(left_out::uncovered_certificates(index, subjects()));
    if session.namespace.is_all() {
        let skipped = left_out::skipped_namespaces(index);
        result.unchecked.extend(skipped.unchecked);
        origin.scope.skipped_namespaces = skipped.names;
    }
    if !session.labels.is_empty() && subjects().next().is_none() {
        result.unchecked.insert(format!("everything, as nothing has the labels {}", session.labels));
    }

    let mut secrets = Vec::new();
    if args.output == Format::Html {
        secrets = ObjectsToExplain::of_users(&status, subjects()).explain(&BTreeMap::new());
    }
    let audit = AuditReport {
        impact: (args.inject == Inject::On).then(|| impact::of(index, subjects(), now)),
        secrets,
        staleness_checked: index.visibility.pods && index.visibility.secrets,
        next_steps: next_steps(&result, session, &index.policy, args.inject),
    };
    let report = Report::new(result, Details::Audit(audit)).with_origin(origin);
    Ok(report.in_format(args.output).failing_on(args.fail_on.least_severity(), args.fail_on.strict))
}

fn next_steps(result: &AuditResult, session: &Session, policy: &Policy, inject: Inject) -> Vec<NextStep> {
    let coverage = &policy.flags;
    let flags = session.selection() + coverage;
    let findings = &result.findings;
    let has = |code| findings.iter().any(|finding| finding.code == code);
    // A command for the whole scope would take in the workloads that a failing value would break.
    let is_held = findings
        .iter()
        .any(|finding| matches!(finding.fix, Fix::HoldRestart(_) | Fix::CheckValue { .. } | Fix::SyncFirst { .. }));
    let restart = |code| {
        let clearable =
            findings.iter().filter(|finding| finding.code == code && matches!(finding.fix, Fix::Run(_)) && !is_held);
        let mut kinds: BTreeSet<_> = clearable.map(|finding| finding.subject.kind).collect();
        if kinds.iter().all(|kind| policy.workloads.contains(kind)) {
            return (!kinds.is_empty()).then(|| flags.clone());
        }
        // A stale Rollout is reported although `--workloads` does not name its kind.
        kinds.extend(&policy.workloads);
        let plurals: Vec<_> = kinds.iter().map(|kind| kind.info().plural).collect();
        Some(format!("{flags} --workloads {}", plurals.join(",")))
    };
    let with_exceptions = |purpose: &str, code| {
        let is_restarted = |fix: &Fix| matches!(fix, Fix::Run(_) | Fix::WithDowntime(_) | Fix::AwaitDelivery);
        let all = findings.iter().chain(result.accepted.iter().map(|accepted| &accepted.finding));
        let (restarted, others): (Vec<_>, Vec<_>) =
            all.filter(|finding| finding.code == code).partition(|finding| is_restarted(&finding.fix));
        let restarted = BTreeSet::from_iter(restarted.iter().map(|finding| &finding.subject));
        let left = others.iter().map(|finding| &finding.subject).filter(|subject| !restarted.contains(subject));
        let left = BTreeSet::from_iter(left.map(ToString::to_string));
        if left.is_empty() { purpose.to_owned() } else { format!("{purpose}, except {}", some_of(&left)) }
    };
    let mut steps = Vec::new();
    let mut suggest = |purpose: &str, subcommand, arguments| {
        steps.push(NextStep { purpose: purpose.to_owned(), command: session.command(subcommand, arguments) })
    };
    if let Some(arguments) = restart(Code::Stale) {
        suggest(&with_exceptions("Restart the stale workloads", Code::Stale), "restart", arguments);
    }
    if let Some(arguments) = restart(Code::PossiblyStale) {
        let purpose = with_exceptions("Restart the possibly stale workloads too", Code::PossiblyStale);
        suggest(&purpose, "restart", arguments + " --possibly-stale");
    }
    if inject == Inject::Off && (has(Code::MissingSearch) || has(Code::MissingMatch)) {
        suggest("See what injection would fix", "audit", format!("{flags} --inject on"));
    }
    let example = findings.iter().find_map(|finding| Some((finding.secret.as_ref()?, &finding.subject.namespace)));
    if let Some((secret, namespace)) = example {
        suggest(
            "Trace one Secret",
            "explain",
            format!("{} -n {}{coverage}", shell_word(&format!("secret/{secret}")), shell_word(namespace)),
        );
    }
    if (result.counts.total() == 0 || !result.down.is_empty()) && !session.namespace.is_all() {
        suggest("Look at every namespace", "audit", format!("-A{coverage}"));
    }
    steps
}
