//! `secretwire restart`

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;

use super::watched::{Watched, settle};
use crate::cluster::snapshot::{Snapshot, SnapshotScope};
use crate::command::session::Session;
use crate::flags::cluster::{ClusterFlags, Selection};
use crate::flags::consent::Consent;
use crate::flags::coverage::Coverage;
use crate::flags::pacing::Pacing;
use crate::flags::resource::Resource;
use crate::flags::values::parse_duration;
use crate::model::answers::audit::{AuditResult, left_out};
use crate::model::answers::leftovers::{Leftovers, RestartScope};
use crate::model::answers::scope::Scope;
use crate::model::index::Index;
use crate::model::policy::Policy;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::object::Object;
use crate::model::resource::workload::Workload;
use crate::model::restart::fleet::Fleet;
use crate::model::restart::selection;
use crate::model::staleness::Freshness;
use crate::model::text::count;
use crate::report::leftovers::{RolloutLog, interrupted, unfinished};
use crate::report::restart::{Choice, RestartEnding, Restarts};
use crate::report::terminal::Printer;
use crate::report::{Details, Report, Status};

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

pub async fn run(args: Args, printer: &mut Printer) -> Result<Report> {
    let session = Session::open(&args.cluster, &args.selection).await?;
    let id = |resource: &Resource| Id::new(resource.kind, session.namespace.api_name(), &resource.name);
    let named: BTreeSet<_> = args.workloads_by_name.iter().map(id).collect();
    let mut policy = session.policy_for_writing(args.coverage).await?;
    for id in &named {
        if !policy.workloads.contains(&id.kind) {
            policy.workloads.push(id.kind);
        }
    }
    let threshold = if args.possibly_stale { Freshness::PossiblyStale } else { Freshness::Stale };
    let request = RestartRequest { session, named, policy, threshold, pacing: args.pacing };

    let snapshot = request.read().await?;
    if let Some(id) = request.named.iter().find(|id| snapshot.index.get(id).is_none()) {
        bail!("there is no {id} that you may list");
    }
    let now = Timestamp::now();
    let (mut restarts, unchecked) = request.plan(&snapshot, args.consent.dry_run, now);
    let restartable = restarts.stale.iter().filter(|workload| workload.reason_to_leave.is_none());
    let targets: Vec<_> = restartable.map(|workload| workload.target.clone()).collect();
    let planned: Vec<_> = targets.iter().map(|target| target.id.clone()).collect();
    let mut fleet = Fleet::to_restart(targets, request.pacing.limits(args.timeout));
    restarts.left_unready = fleet.adopt_unready_restarts(&snapshot.index, now).iter().cloned().collect();
    // Who holds old data that no restart of ours will take from it.
    let mut beyond_plan = request.leftovers(&snapshot, &[], &snapshot.index);
    beyond_plan.blockers.retain(|blocker| !planned.contains(&blocker.id));
    restarts.not_ours = beyond_plan.holders().filter(|id| !id.kind.is_wirable()).cloned().collect();
    restarts.not_ours.dedup();

    let report = |restarts: &Restarts| Report {
        unchecked: unchecked.clone(),
        ..Report::without_findings(Details::Restart(restarts.clone()))
    };
    let mut show = |restarts: &Restarts| printer.update(&report(restarts));
    if args.consent.dry_run || (planned.is_empty() && beyond_plan.is_final()) {
        restarts.ending = Some(RestartEnding { fresh: None, leftovers: beyond_plan });
        return Ok(report(&restarts).with_exit(Status::success_if(args.consent.dry_run || restarts.is_whole())));
    }
    show(&restarts);
    if !planned.is_empty() {
        args.consent.ask(&format!("Restart {}?", count(planned.len(), "workload")))?;
    }

    let decode_options = snapshot.index.reloader.decode_options.clone();
    let restarter = request.pacing.restarter(request.session.api.clone(), decode_options);
    let mut last_seen = beyond_plan;
    let restart_and_settle = async {
        let tell = |news| {
            restarts.log.outcomes.extend(news);
            show(&restarts);
        };
        restarter.run(&mut fleet, tell).await;
        let cluster = Watched::new(&request.session, request.scope());
        let look = |later: &Snapshot| request.leftovers(later, &planned, &snapshot.index);
        let waiting = |leftovers: &Leftovers| {
            last_seen = leftovers.clone();
            restarts.log.note_wait(leftovers);
            show(&restarts);
        };
        let settled = settle(cluster, args.timeout, look, Leftovers::is_final, waiting).await;
        settled.context("cannot check who still holds old data")
    };
    let leftovers = tokio::select! {
        leftovers = restart_and_settle => leftovers?,
        Ok(()) = tokio::signal::ctrl_c() => {
            let command = request.command(&format!("{}{}", request.policy.flags, request.session.connection));
            let left = fleet.left().into_iter().chain(last_seen.holders());
            return Ok(report(&restarts).with_exit(interrupted(left, &[command])));
        }
    };
    let left: BTreeSet<_> = fleet.left().into_iter().chain(leftovers.holders()).collect();
    let fresh = planned.iter().filter(|id| !left.contains(id)).count();
    restarts.ending = Some(RestartEnding { fresh: (!planned.is_empty()).then_some(fresh), leftovers });
    let status = if restarts.is_whole() { Status::Success } else { unfinished(fleet.has_failed_requests()) };
    Ok(report(&restarts).with_exit(status))
}

/// What the user asked to have restarted.
struct RestartRequest {
    session: Session,
    /// With none, every workload that the session selects.
    named: BTreeSet<Id>,
    policy: Policy,
    threshold: Freshness,
    pacing: Pacing,
}

impl RestartRequest {
    fn scope(&self) -> SnapshotScope {
        self.session.full_scope(self.policy.clone(), [])
    }

    async fn read(&self) -> Result<Snapshot> {
        let snapshot = self.session.full_snapshot(&self.scope()).await?;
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
        let selected = snapshot.objects();
        selected.filter(|object| self.named.is_empty() || self.named.contains(object.id()))
    }

    fn workloads<'a>(&self, snapshot: &'a Snapshot) -> impl Iterator<Item = &'a Workload> {
        self.objects(snapshot).filter_map(|object| match object {
            Object::Workload(workload) => Some(&**workload),
            _ => None,
        })
    }

    fn leftovers(&self, snapshot: &Snapshot, planned: &[Id], before: &Index) -> Leftovers {
        let scope = RestartScope { threshold: self.threshold, planned, before };
        Leftovers::of_restart(&snapshot.index, self.objects(snapshot), &scope, Timestamp::now())
    }

    /// Also gives what could not be checked.
    fn plan(&self, snapshot: &Snapshot, dry_run: bool, now: Timestamp) -> (Restarts, BTreeSet<String>) {
        let Self { session, policy, .. } = self;
        let AuditResult { counts, mut unchecked, .. } = AuditResult::of(&snapshot.index, self.objects(snapshot), now);
        unchecked.extend(snapshot.unchecked());
        let mut scope = Scope { namespace: session.namespace.clone(), ..Scope::of(policy) };
        if session.namespace.is_all() {
            let skipped = left_out::skipped_namespaces(&snapshot.index);
            unchecked.extend(skipped.unchecked);
            scope.skipped_namespaces = skipped.names;
        }
        let has_pods = |object: &Object| matches!(object, Object::Workload(_) | Object::PodOwner(_));
        let choice = if !self.named.is_empty() {
            Choice::Named(self.named.iter().cloned().collect())
        } else if !session.labels.is_empty() && !self.objects(snapshot).any(has_pods) {
            Choice::Unmatched(session.labels.clone())
        } else {
            scope.selector = session.labels.clone();
            Choice::All
        };
        let restarts = Restarts {
            place: scope.place(),
            coverage: scope.coverage(),
            wider_command: session.wider_coverage(policy).map(|flags| self.command(&flags)),
            choice,
            threshold: self.threshold,
            dry_run,
            stale: selection::stale_workloads(&snapshot.index, self.workloads(snapshot), self.threshold, now),
            not_ours: Vec::new(),
            left_out: if self.threshold == Freshness::Stale { counts.possibly_stale } else { 0 },
            left_unready: Vec::new(),
            log: RolloutLog::default(),
            ending: None,
        };
        (restarts, unchecked)
    }

    /// The same request as a command, with these flags for coverage and connection.
    fn command(&self, flags: &str) -> String {
        let threshold = if self.threshold == Freshness::Stale { "" } else { " --possibly-stale" };
        let (names, selection) = (as_arguments(&self.named), self.session.selection());
        format!("secretwire restart{names} {selection}{flags}{threshold}{}", self.pacing.repeated())
    }
}

/// Workloads as `restart` takes them, with a space before each.
pub fn as_arguments<'a>(ids: impl IntoIterator<Item = &'a Id>) -> String {
    ids.into_iter().map(|id| format!(" {}/{}", id.kind.name().to_lowercase(), id.name)).collect()
}
