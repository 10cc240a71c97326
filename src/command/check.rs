//! `secretwire check`

mod fix;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Result, ensure};
use jiff::Timestamp;

use crate::check::discover;
use crate::check::judge::judge;
use crate::flags::coverage::Coverage;
use crate::flags::fail_on::FailOn;
use crate::model::policy::Inject;
use crate::model::scope::Scope;
use crate::model::text::count;
use crate::report::check::Check;
use crate::report::{Details, Format, Origin, Report, ReportedFinding, terminal};
use crate::yaml::location::Remark;

#[derive(clap::Args)]
pub struct Args {
    /// Files and folders of YAML or JSON; - is standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The namespace of objects that get none from themselves or from a kustomization
    #[arg(short, long)]
    namespace: Option<String>,
    /// With `on`, judge the objects as they would be after the webhook
    #[arg(long, default_value = "off")]
    inject: Inject,
    /// Add the missing annotations to the files
    #[arg(long)]
    fix: bool,
    /// With --fix, show a diff and write nothing
    #[arg(long, requires = "fix")]
    dry_run: bool,
    /// The form of the report
    #[arg(short, long, default_value = "text", value_name = "FORMAT")]
    #[arg(value_parser = Format::one_of(&[Format::Text, Format::Json, Format::Sarif, Format::Github]))]
    output: Format,
    /// List what was skipped, and why
    #[arg(short, long)]
    verbose: bool,
    #[command(flatten)]
    fail_on: FailOn,
    #[command(flatten)]
    coverage: Coverage,
}

pub fn run(args: Args) -> Result<ExitCode> {
    ensure!(
        !args.fix || args.inject == Inject::Off,
        "--fix adds what injection would, so it cannot go with --inject on"
    );
    let policy = Arc::new(args.coverage.for_command(args.inject)?);
    let origin = Origin { generated_at: Timestamp::now(), cluster: String::new(), scope: Scope::of(&policy) };
    let namespace = args.namespace.unwrap_or_default();
    let (mut files, mut failures) = discover::load(&args.paths);
    let mut judgement = judge(&files, &namespace, policy.clone());
    let mut fixes = fix::Fixes::default();
    if args.fix {
        fixes = fix::run(&mut files, &judgement.findings, args.dry_run);
        if fixes.added > 0 && !args.dry_run {
            judgement = judge(&files, &namespace, policy);
        }
    }
    failures.append(&mut judgement.failures);
    failures.append(&mut fixes.failures);
    if judgement.objects == 0 && failures.is_empty() {
        let message =
            format!("found no Kubernetes objects in {}; -v lists what was skipped", count(files.len(), "file"));
        failures.push(Remark { file: args.paths[0].display().to_string(), line: 0, message });
    }

    let check = Check {
        files: files.len(),
        objects: judgement.objects,
        skipped: judgement.skipped,
        undefined_secrets: judgement.undefined,
        fixed: fixes.added,
        not_fixed: fixes.refused,
        diff: fixes.diff,
        dry_run: args.dry_run,
        verbose: args.verbose,
    };
    let findings = judgement
        .findings
        .into_iter()
        .map(|each| ReportedFinding { finding: each.finding, location: Some(each.location) });
    let report = Report::new(judgement.assessment, Details::Check(check)).with_origin(origin);
    let report = Report { findings: findings.collect(), failures, ..report };
    terminal::print(&report, args.output);
    if !report.failures.is_empty() {
        return Ok(ExitCode::from(2));
    }
    args.fail_on.status(report.findings(), report.unchecked.len())
}
