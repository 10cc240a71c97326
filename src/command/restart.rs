//! `secretwire restart`

use std::collections::BTreeSet;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;

use crate::cluster::snapshot::Snapshot;
use crate::command::session::Session;
use crate::flags::cluster::{ClusterFlags, Selection};
use crate::flags::consent::Consent;
use crate::flags::coverage::Coverage;
use crate::flags::pacing::Pacing;
use crate::flags::resource::Resource;
use crate::flags::values::parse_duration;
use crate::model::assessment::Assessment;
use crate::model::policy::{Inject, Policy};
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::object::Object;
use crate::model::resource::workload::Workload;
use crate::model::restart::fleet::Fleet;
use crate::model::restart::selection;
use crate::model::staleness::Freshness;
use crate::model::text::count;
use crate::report::restart::{Choice, Restarts, Tally, interrupted};
use crate::report::terminal::{LiveText, complain};
use crate::report::{Details, Report};

/// As a shell reports a program that SIGINT ended.
pub const INTERRUPTED: u8 = 130;

#[derive(clap::Args)]
pub struct Args {
    /// Only these workloads, as in deployment/api [default: every stale one]
    #[arg(value_name = "KIND/NAME", value_parser = workload, conflicts_with_all = ["all_namespaces", "selector"])]
    workloads_by_name: Vec<Resource>,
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

fn workload(text: &str) -> Result<Resource, String> {
    match text.parse::<Resource>() {
        Ok(resource) if resource.kind.is_wirable() => Ok(resource),
        _ => {
            let kinds: Vec<_> = Kind::wirable().map(|kind| kind.name().to_lowercase()).collect();
            Err(format!("expected KIND/NAME, where KIND is one of {}", kinds.join(", ")))
        }
    }
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let session = Session::open(&args.cluster, &args.selection).await?;
    let id = |resource: &Resource| Id::new(resource.kind, &session.namespace, &resource.name);
    let named: BTreeSet<_> = args.workloads_by_name.iter().map(id).collect();
    let mut policy = args.coverage.for_command(Inject::Off)?;
    for id in &named {
        if !policy.workloads.contains(&id.kind) {
            policy.workloads.push(id.kind);
        }
    }
    let threshold = if args.possibly_stale { Freshness::PossiblyStale } else { Freshness::Stale };
    let request = RestartRequest { session, named, policy, threshold };

    let snapshot = request.read().await?;
    if let Some(id) = request.named.iter().find(|id| snapshot.index.get(id).is_none()) {
        bail!("there is no {id} that you may list");
    }
    let now = Timestamp::now();
    let (mut restarts, unchecked) = request.plan(&snapshot, args.consent.dry_run, now);
    let restartable = restarts.stale.iter().filter(|workload| workload.reason_to_leave.is_none());
    let targets: Vec<_> = restartable.map(|workload| workload.target.clone()).collect();
    let planned: Vec<_> = targets.iter().map(|target| target.id.clone()).collect();
    let mut fleet = Fleet::to_restart(targets, args.pacing.limits(args.timeout));
    restarts.left_unready = fleet.adopt_unready_restarts(&snapshot.index, now).iter().cloned().collect();

    let mut output = LiveText::default();
    let mut show = |restarts: &Restarts| {
        let report = Report::without_findings(Details::Restart(restarts.clone()));
        output.update(&Report { unchecked: unchecked.clone(), ..report });
    };
    show(&restarts);
    if args.consent.dry_run || restarts.stale.is_empty() {
        return Ok(ExitCode::SUCCESS);
    }
    if planned.is_empty() {
        return Ok(ExitCode::FAILURE);
    }
    args.consent.ask(&format!("Restart {}?", count(planned.len(), "workload")))?;

    let restarter = args.pacing.restarter(request.session.api.clone(), snapshot.index.reloader.decode_options.clone());
    let restart_and_read_again = async {
        let tell = |news| {
            restarts.outcomes.extend(news);
            show(&restarts);
        };
        restarter.run(&mut fleet, tell).await;
        request.read().await.context("cannot check whether a Secret has changed again")
    };
    let after = tokio::select! {
        after = restart_and_read_again => after?,
        Ok(()) = tokio::signal::ctrl_c() => {
            complain(&interrupted(&fleet.left(), &[request.command(&args.pacing)]));
            return Ok(ExitCode::from(INTERRUPTED));
        }
    };
    let stale_again =
        selection::stale_again(&snapshot.index, &after.index, request.workloads(&after), Timestamp::now());
    let left = fleet.left();
    let fresh = planned.iter().filter(|id| !left.contains(id) && !stale_again.contains(id)).count();
    let is_whole = fresh == restarts.stale.len() && stale_again.is_empty();
    restarts.tally = Some(Tally { fresh, stale_again });
    show(&restarts);
    Ok(if is_whole { ExitCode::SUCCESS } else { unfinished(&fleet) })
}

/// What the user asked to have restarted.
struct RestartRequest {
    session: Session,
    /// With none, every workload that the session selects.
    named: BTreeSet<Id>,
    policy: Policy,
    threshold: Freshness,
}

impl RestartRequest {
    async fn read(&self) -> Result<Snapshot> {
        let snapshot = self.session.full_snapshot(self.policy.clone(), []).await?;
        for kind in [Kind::Pod, Kind::Secret] {
            ensure!(
                !snapshot.hidden.contains(&kind),
                "cannot tell what is stale: you may not list {}",
                kind.info().plural
            );
        }
        Ok(snapshot)
    }

    fn objects<'a>(&self, snapshot: &'a Snapshot) -> impl Iterator<Item = &'a Object> {
        let selected = snapshot.objects(!self.session.namespace.is_empty());
        selected.filter(|object| self.named.is_empty() || self.named.contains(object.id()))
    }

    fn workloads<'a>(&self, snapshot: &'a Snapshot) -> impl Iterator<Item = &'a Workload> {
        self.objects(snapshot).filter_map(|object| match object {
            Object::Workload(workload) => Some(&**workload),
            _ => None,
        })
    }

    /// Also gives what could not be checked.
    fn plan(&self, snapshot: &Snapshot, dry_run: bool, now: Timestamp) -> (Restarts, BTreeSet<String>) {
        let choice = if !self.named.is_empty() {
            Choice::Named(self.named.iter().cloned().collect())
        } else if self.session.labels.is_empty() {
            Choice::All
        } else {
            Choice::Selector { selector: self.session.labels.clone(), matches: self.workloads(snapshot).count() }
        };
        let Assessment { counts, mut unchecked, .. } = Assessment::of(&snapshot.index, self.objects(snapshot), now);
        unchecked.extend(snapshot.unchecked.iter().cloned());
        let restarts = Restarts {
            place: self.session.place(),
            choice,
            threshold: self.threshold,
            dry_run,
            stale: selection::stale_workloads(&snapshot.index, self.workloads(snapshot), self.threshold, now),
            left_out: if self.threshold == Freshness::Stale { counts.possibly_stale } else { 0 },
            left_unready: Vec::new(),
            outcomes: Vec::new(),
            tally: None,
        };
        (restarts, unchecked)
    }

    /// The same request as a command, which restarts only what is still stale.
    fn command(&self, pacing: &Pacing) -> String {
        let Self { session, policy, .. } = self;
        let threshold = if self.threshold == Freshness::Stale { "" } else { " --possibly-stale" };
        let flags = format!("{}{}{threshold}{}", policy.flags, session.connection, pacing.repeated());
        format!("secretwire restart{} {}{flags}", as_arguments(&self.named), session.selection())
    }
}

/// Workloads as `restart` takes them, with a space before each.
pub fn as_arguments<'a>(ids: impl IntoIterator<Item = &'a Id>) -> String {
    ids.into_iter().map(|id| format!(" {}/{}", id.kind.name().to_lowercase(), id.name)).collect()
}

/// The exit status when some pod may be left on old data.
pub fn unfinished(fleet: &Fleet) -> ExitCode {
    ExitCode::from(if fleet.has_failed_requests() { 2 } else { 1 })
}
