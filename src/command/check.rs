//! `secretwire check`

mod fix;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Result, ensure};
use serde_json::json;

use crate::check::judge::{Verdict, judge};
use crate::check::{Remark, discover};
use crate::flags::coverage::Coverage;
use crate::flags::fail_on::FailOn;
use crate::model::policy::Inject;
use crate::model::text::{count, printable};
use crate::report::terminal::{complain, emit, say};
use crate::report::{self, github, json, sarif, snippet, table};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Sarif,
    Github,
}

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
    let namespace = args.namespace.unwrap_or_default();
    let (mut sources, mut failures) = discover::load(&args.paths);
    let mut verdict = judge(&sources, &namespace, policy.clone());
    let mut fixes = fix::Fixes::default();
    if args.fix {
        fixes = fix::run(&mut sources, &verdict.located, args.dry_run);
        if fixes.added > 0 && !args.dry_run {
            verdict = judge(&sources, &namespace, policy);
        }
    }
    failures.append(&mut verdict.failures);
    failures.append(&mut fixes.failures);
    if verdict.objects == 0 && failures.is_empty() {
        let message =
            format!("found no Kubernetes objects in {}; -v lists what was skipped", count(sources.len(), "file"));
        failures.push(Remark { file: args.paths[0].display().to_string(), line: 0, message });
    }
    if matches!(args.output, Format::Sarif | Format::Github) {
        eprint!("{}", fixes.diff);
        fixes.refused.iter().for_each(|refusal| eprintln!("not fixed: {}", printable(&refusal.to_string())));
    }

    let Verdict { located, assessment, .. } = &verdict;
    let findings = || located.iter().map(|each| &each.finding);
    match args.output {
        Format::Text => {
            emit(&fixes.diff);
            snippet::print(located);
            print_summary(&verdict, &fixes, args.dry_run, args.verbose);
        }
        Format::Json => {
            let mut summary = json::summary(assessment, findings());
            let more = json!({
                "files": sources.len(), "objects": verdict.objects, "skipped": verdict.skipped, "failures": failures,
                "undefined_secrets": verdict.undefined, "fixed": fixes.added, "not_fixed": fixes.refused, "diff": fixes.diff,
            });
            json_patch::merge(&mut summary, &more);
            json::print(located.iter().map(|each| json::Entry::of(&each.finding).at(&each.file, each.line)), summary)?;
        }
        Format::Sarif => sarif::print(located, &failures, &assessment.unchecked)?,
        Format::Github => github::print(located, &failures, &assessment.unchecked),
    }
    failures.iter().for_each(|failure| complain(&failure.to_string()));
    if !failures.is_empty() {
        return Ok(ExitCode::from(2));
    }
    Ok(args.fail_on.status(findings()))
}

fn print_summary(verdict: &Verdict, fixes: &fix::Fixes, dry_run: bool, verbose: bool) {
    let Verdict { located, assessment, objects, skipped, undefined, .. } = verdict;
    say!("{}: {}", count(*objects, "object"), report::tally_in_words(located.iter().map(|each| &each.finding)));
    if fixes.added > 0 {
        say!("{} {}.", if dry_run { "Would add" } else { "Added" }, count(fixes.added, "annotation"));
    }
    if !skipped.is_empty() || !undefined.is_empty() {
        let (more, undefined) = (if verbose { "" } else { " (-v lists them)" }, count(undefined.len(), "Secret"));
        say!("{} skipped, and {undefined} referenced that no manifest defines{more}", skipped.len());
    }
    table::section("Not fixed", fixes.refused.iter().map(ToString::to_string));
    table::patches(&assessment.patches);
    table::section("Not checked", &assessment.unchecked);
    if verbose {
        table::section("Skipped", skipped.iter().map(ToString::to_string));
        table::section("Not defined, and so not checked", undefined.iter().map(ToString::to_string));
    }
}
