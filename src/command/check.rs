//! `secretwire check`

mod fix;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;

use crate::check::discover::{self, FoundFiles, GivenPaths, SourceFile};
use crate::check::judge::{Judgement, judge};
use crate::check::render::{self, Rendering};
use crate::check::unchecked::{Remedy, Unchecked};
use crate::flags::coverage::Coverage;
use crate::flags::fail_on::FailOn;
use crate::flags::values::{choice, parse_duration};
use crate::model::answers::scope::Scope;
use crate::model::policy::{Inject, Policy};
use crate::model::text::{count, shell_word};
use crate::report::check::{Check, UncheckedGroup};
use crate::report::{Details, Format, Origin, Report, ReportedAcceptance, ReportedFinding};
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
    #[arg(long, default_value = "off", value_parser = choice::<Inject>())]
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
    /// List all that was skipped or not checked, and why
    #[arg(short, long)]
    verbose: bool,
    #[command(flatten)]
    fail_on: FailOn,
    #[command(flatten)]
    rendering: RenderFlags,
    #[command(flatten)]
    coverage: Coverage,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Rendering")]
struct RenderFlags {
    /// Run kustomize and helm on the kustomizations, charts, HelmReleases and Applications that are found
    #[arg(long)]
    render: bool,
    /// A folder that holds charts from other repositories, as `helm pull` leaves them; may be repeated
    #[arg(long, requires = "render", value_name = "DIR")]
    chart_dir: Vec<PathBuf>,
    /// Let helm pull charts, and kustomize fetch remote bases
    #[arg(long, requires = "render")]
    pull: bool,
    /// The Kubernetes version that charts are rendered for [default: Helm's]
    #[arg(long, requires = "render", value_name = "VERSION")]
    kube_version: Option<String>,
    /// How long each run of kustomize or helm may take
    #[arg(long, requires = "render", default_value = "1m", value_name = "DURATION", value_parser = parse_duration)]
    render_timeout: Duration,
}

pub fn run(args: Args) -> Result<Report> {
    ensure!(
        !args.fix || args.inject == Inject::Off,
        "--fix adds what injection would, so it cannot go with --inject on"
    );
    let namespace = args.namespace.unwrap_or_default();
    let checker = Checker {
        policy: Arc::new(args.coverage.for_command(args.inject)?),
        render: args.rendering.options(&args.paths, &namespace)?,
        namespace,
    };
    let origin = Origin {
        generated_at: Timestamp::now(),
        cluster: String::new(),
        context: String::new(),
        scope: Scope::of(&checker.policy),
    };
    let FoundFiles { mut files, mut failures, mut unchecked } = discover::load(&args.paths);
    let given_files = files.len();
    let mut judgement = checker.judge(&mut files)?;
    let mut fixes = fix::Fixes::default();
    if args.fix {
        fixes = fix::run(&mut files, &judgement.findings, &GivenPaths::of(&args.paths), args.dry_run);
        if fixes.added > 0 && !args.dry_run {
            judgement = checker.judge(&mut files)?;
        }
    }
    failures.append(&mut judgement.failures);
    failures.append(&mut fixes.failures);
    unchecked.append(&mut judgement.unchecked);
    if judgement.objects == 0 && failures.is_empty() {
        let message =
            format!("found no Kubernetes objects in {}; -v lists what was skipped", count(given_files, "file"));
        failures.push(Remark { file: args.paths[0].display().to_string(), line: 0, message });
    }
    unchecked.sort();
    unchecked.dedup();
    judgement.result.unchecked = unchecked.iter().map(|each| each.remark.to_string()).collect();

    let check = Check {
        files: given_files,
        objects: judgement.objects,
        skipped: judgement.skipped,
        unchecked_groups: checker.groups(&unchecked, &args.paths, &args.rendering),
        managed_secrets: judgement.managed_secrets,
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
    let report = Report::new(judgement.result, Details::Check(check)).with_origin(origin);
    let accepted =
        judgement.accepted.into_iter().map(|(accepted, file, line)| ReportedAcceptance { accepted, file, line });
    let report = Report { findings: findings.collect(), accepted: accepted.collect(), failures, ..report };
    Ok(report.in_format(args.output).failing_on(args.fail_on.least_severity(), args.fail_on.strict))
}

impl RenderFlags {
    /// `None` without `--render`.
    fn options(&self, paths: &[PathBuf], namespace: &str) -> Result<Option<render::Options>> {
        let mut chart_dirs = Vec::new();
        for folder in &self.chart_dir {
            ensure!(folder.is_dir(), "--chart-dir {} is not a folder", folder.display());
            chart_dirs.push(folder.canonicalize()?);
        }
        Ok(self.render.then(|| render::Options {
            paths: paths.to_vec(),
            default_namespace: namespace.to_owned(),
            chart_dirs,
            pull: self.pull,
            kube_version: self.kube_version.clone(),
            timeout: self.render_timeout,
        }))
    }

    /// As the words of a command.
    fn given(&self) -> Vec<String> {
        let mut words = Vec::new();
        words.extend(self.render.then(|| "--render".to_owned()));
        words.extend(self.pull.then(|| "--pull".to_owned()));
        words.extend(
            self.chart_dir.iter().map(|folder| format!("--chart-dir {}", shell_word(&folder.to_string_lossy()))),
        );
        words.extend(self.kube_version.iter().map(|version| format!("--kube-version {}", shell_word(version))));
        words
    }
}

struct Checker {
    policy: Arc<Policy>,
    namespace: String,
    render: Option<render::Options>,
}

impl Checker {
    fn judge(&self, files: &mut Vec<SourceFile>) -> Result<Judgement> {
        let rendering = match &self.render {
            Some(options) => render::render(files, options, &self.policy.reloader.keys).context("cannot render")?,
            None => Rendering::default(),
        };
        Ok(judge(files, &rendering, &self.namespace, &self.policy))
    }

    /// `unchecked` is sorted.
    fn groups(&self, unchecked: &[Unchecked], paths: &[PathBuf], rendering: &RenderFlags) -> Vec<UncheckedGroup> {
        let group = |items: &[Unchecked]| UncheckedGroup {
            cause: items[0].cause.name(),
            title: items[0].cause.title(),
            count: items.len(),
            command: self.command_for(items[0].cause.remedy(), paths, rendering),
            items: items.iter().map(|item| item.remark.clone()).collect(),
        };
        unchecked.chunk_by(|a, b| a.cause == b.cause).map(group).collect()
    }

    /// `None` where no command would see more than this one did.
    fn command_for(&self, remedy: Remedy, paths: &[PathBuf], rendering: &RenderFlags) -> Option<String> {
        let mut judged_by = self.policy.flags.clone();
        if !self.namespace.is_empty() {
            judged_by += &format!(" -n {}", shell_word(&self.namespace));
        }
        if self.policy.inject == Inject::On {
            judged_by += " --inject on";
        }
        match remedy {
            Remedy::None => None,
            Remedy::Pipe(command) => Some(format!("{command} | secretwire check -{judged_by}")),
            Remedy::Flags(needed) => {
                let given = rendering.given();
                let missing: Vec<_> =
                    needed.iter().map(ToString::to_string).filter(|flag| !given.contains(flag)).collect();
                let paths: Vec<_> = paths.iter().map(|path| shell_word(&path.to_string_lossy())).collect();
                let words = [&paths[..], &given, &missing].concat().join(" ");
                (!missing.is_empty()).then(|| format!("secretwire check {words}{judged_by}"))
            }
        }
    }
}
