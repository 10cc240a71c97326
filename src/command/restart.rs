//! `secretwire restart`

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::builder::NonEmptyStringValueParser;
use jiff::Timestamp;

use super::rounds::Rounds;
use super::watched::{Watched, settle};
use crate::cluster::driver::Driver;
use crate::cluster::snapshot::{Snapshot, SnapshotScope};
use crate::command::session::Session;
use crate::flags::cluster::{ClusterFlags, Selection};
use crate::flags::consent::Consent;
use crate::flags::coverage::Coverage;
use crate::flags::pacing::Pacing;
use crate::flags::resource::Resource;
use crate::flags::secret_query::repeated;
use crate::flags::values::parse_duration;
use crate::model::answers::audit::{AuditResult, left_out};
use crate::model::answers::leftovers::{Leftovers, RestartScope, note_undone};
use crate::model::answers::scope::Scope;
use crate::model::credential::follow::{Credential, Following};
use crate::model::credential::secrets::SecretQuery;
use crate::model::findings::code::Code;
use crate::model::findings::command::Command;
use crate::model::policy::Policy;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::object::Object;
use crate::model::resource::pod_spec::KeysRead;
use crate::model::restart::attempt::Attempts;
use crate::model::restart::round::Live;
use crate::model::restart::run::{Restarter, Run};
use crate::model::restart::schedule::{Hold, Turn};
use crate::model::restart::selection::{self, Criteria};
use crate::model::restart::stage::{Outcome, Stage};
use crate::model::staleness::Freshness;
use crate::model::text::{count, shell_word};
use crate::report::leftovers::{RolloutLog, interrupted, unfinished};
use crate::report::restart::{Choice, RestartEnding, Restarts};
use crate::report::terminal::Printer;
use crate::report::{Details, Report, Status};

#[derive(clap::Args)]
pub struct Args {
    /// Only these workloads, as in deployment/api [default: every stale one]
    #[arg(value_name = "KIND/NAME", value_parser = workload, conflicts_with_all = ["all_namespaces", "selector"])]
    workloads_by_name: Vec<Resource>,
    /// Only for the keys that ExternalSecrets fill from this key of their provider
    #[arg(long, value_name = "KEY", value_parser = NonEmptyStringValueParser::new())]
    remote_key: Option<String>,
    /// With --remote-key, only those that fetch it from the SecretStore or ClusterSecretStore of this name
    #[arg(long, value_name = "NAME", requires = "remote_key")]
    store: Option<String>,
    /// Go on although a workload fails on the new value, a Secret lags or a window is closed, and restart a named workload that opts out
    #[arg(long)]
    force: bool,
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
    let criteria = Criteria { threshold, credential: None, overrules_opt_outs: args.force && !named.is_empty() };
    let query = args.remote_key.map(|key| SecretQuery::RemoteKey { key, store: args.store });
    let mut request =
        RestartRequest { session, named, policy, criteria, query, force: args.force, pacing: args.pacing };

    let snapshot = request.read().await?;
    request.criteria.credential = request.credential(&snapshot)?;
    if let Some(id) = request.named.iter().find(|id| snapshot.index.get(id).is_none()) {
        bail!("there is no {id} that you may list");
    }
    let (now, session) = (Timestamp::now(), &request.session);
    let (mut restarts, unchecked) = request.plan(&snapshot, args.consent.dry_run, now);
    let restartable = restarts.stale.iter().filter(|workload| workload.reason_to_leave.is_none());
    let targets: Vec<_> = restartable.map(|workload| (workload.target.clone(), Restarter::Us)).collect();
    let planned: Vec<_> = targets.iter().map(|(target, _)| target.id.clone()).collect();
    // Who holds old data that no restart of ours will take from it.
    let mut beyond_plan = request.leftovers(&snapshot, &[], now);
    beyond_plan.blockers.retain(|blocker| !planned.contains(&blocker.id));
    let with_pods =
        beyond_plan.blockers.iter().filter(|blocker| !blocker.id.kind.is_wirable() && !blocker.pods.is_empty());
    restarts.not_ours = with_pods.map(|blocker| blocker.id.clone()).collect();
    restarts.not_ours.dedup();
    let mut run = Run::new(targets, request.pacing.pace(), args.timeout.try_into()?, now);
    run.is_forced = args.force;
    let rollouts = request.pacing.rollouts(session.api.clone(), snapshot.index.reloader.decode_options.clone());
    let mut rounds = Rounds { run, snapshot, rollouts, seen: &BTreeMap::new() };
    for (id, standing) in rounds.decide(&Attempts::new(), &Live::new()).standings {
        let hold = match (standing.stage, standing.turn) {
            (Stage::Stopped(Outcome::FailsOnNewData), _) => Hold::Halted(id.clone()),
            (_, Some(Turn::Wait(hold @ (Hold::Halted(_) | Hold::Lagging(_) | Hold::Window)))) => hold,
            _ => continue,
        };
        restarts.held.insert(id, hold);
    }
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

    rounds.run.start_at(Timestamp::now());
    let mut last_seen = beyond_plan;
    let restart_and_settle = async {
        let tell = |news| {
            restarts.log.outcomes.extend(news);
            show(&restarts);
        };
        rounds.play(tell).await;
        let cluster = Watched::new(&request.session, request.scope());
        let look = |later: &Snapshot| request.leftovers(later, &planned, now);
        let waiting = |leftovers: &Leftovers| {
            last_seen = leftovers.clone();
            restarts.log.note_wait(leftovers);
            show(&restarts);
        };
        let settled = settle(cluster, args.timeout, look, waiting).await;
        settled.context("cannot check who still holds old data")
    };
    let mut leftovers = tokio::select! {
        leftovers = restart_and_settle => leftovers?,
        Ok(()) = tokio::signal::ctrl_c() => {
            let command = request.command(&request.policy.flags);
            let left = rounds.run.left().into_iter().chain(last_seen.holders());
            return Ok(report(&restarts).with_exit(interrupted(left, &[command])));
        }
    };
    note_undone(&mut leftovers.blockers, &restarts.log.outcomes, &rounds.snapshot.index.policy);
    let left: BTreeSet<_> = rounds.run.left().into_iter().chain(leftovers.holders()).collect();
    let fresh = planned.iter().filter(|id| !left.contains(id)).count();
    restarts.ending = Some(RestartEnding { fresh: (!planned.is_empty()).then_some(fresh), leftovers });
    let status = if restarts.is_whole() { Status::Success } else { unfinished(rounds.run.has_failed_requests()) };
    Ok(report(&restarts).with_exit(status))
}

/// What the user asked to have restarted.
struct RestartRequest {
    session: Session,
    /// With none, every workload that the session selects.
    named: BTreeSet<Id>,
    policy: Policy,
    criteria: Criteria,
    query: Option<SecretQuery>,
    force: bool,
    pacing: Pacing,
}

impl RestartRequest {
    fn scope(&self) -> SnapshotScope {
        self.session.full_scope(self.policy.clone(), [])
    }

    /// A credential may fail in a namespace that was not selected, so it reads every one where the user may.
    async fn read(&self) -> Result<Snapshot> {
        let (scope, needed) = (self.scope(), [Kind::Pod, Kind::Secret]);
        if !scope.namespace.is_all()
            && let Some(whole) = self.session.snapshot_of_every_namespace(&scope).await?
        {
            return Ok(whole);
        }
        let snapshot = self.session.full_snapshot(&scope).await?;
        for kind in needed {
            ensure!(
                !snapshot.hidden.contains(&kind),
                "cannot tell what is stale: you may not list {}",
                kind.info().plural
            );
        }
        Ok(snapshot)
    }

    /// The keys that hold what `--remote-key` names.
    fn credential(&self, snapshot: &Snapshot) -> Result<Option<BTreeMap<Id, KeysRead>>> {
        let Some(query) = &self.query else { return Ok(None) };
        let status = self.session.status(snapshot);
        let members = Credential::follow(&status, Following::only(query)).members.into_values();
        let selected = members.filter(|member| self.session.namespace.contains(&member.id.namespace));
        let keys = BTreeMap::from_iter(selected.map(|member| (member.id.clone(), member.followed_keys())));
        ensure!(!keys.is_empty(), "there is no {query} in {}", self.session.namespace);
        Ok(Some(keys))
    }

    fn objects<'a>(&self, snapshot: &'a Snapshot) -> impl Iterator<Item = &'a Object> {
        let selected = snapshot.objects();
        selected.filter(|object| self.named.is_empty() || self.named.contains(object.id()))
    }

    fn leftovers(&self, snapshot: &Snapshot, planned: &[Id], planned_at: Timestamp) -> Leftovers {
        let scope = RestartScope { criteria: &self.criteria, planned, planned_at };
        Leftovers::of_restart(&self.session.status(snapshot), self.objects(snapshot), &scope)
    }

    /// Also gives what could not be checked.
    fn plan(&self, snapshot: &Snapshot, dry_run: bool, now: Timestamp) -> (Restarts, BTreeSet<String>) {
        let Self { session, policy, .. } = self;
        let AuditResult { findings, mut unchecked, .. } =
            AuditResult::of(&session.status(snapshot), self.objects(snapshot));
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
        let stale = selection::stale_workloads(&snapshot.index, self.objects(snapshot), &self.criteria, now);
        let possibly_stale = findings.iter().filter(|finding| finding.code == Code::PossiblyStale);
        let mut left_out = BTreeSet::from_iter(possibly_stale.map(|finding| &finding.subject));
        left_out.retain(|&id| stale.iter().all(|planned| planned.target.id != *id));
        let restarts = Restarts {
            place: scope.place(),
            coverage: self
                .query
                .as_ref()
                .map_or(scope.coverage(), |query| format!("{} {}", scope.coverage(), repeated(query))),
            wider_command: session.wider_coverage(policy).map(|flags| self.command(&flags)),
            choice,
            threshold: self.criteria.threshold,
            dry_run,
            stale,
            not_ours: Vec::new(),
            left_out: if self.criteria.threshold == Freshness::Stale { left_out.len() } else { 0 },
            held: BTreeMap::new(),
            log: RolloutLog::default(),
            ending: None,
        };
        (restarts, unchecked)
    }

    /// The same request as a command, with these flags for coverage.
    fn command(&self, flags: &str) -> Command {
        let threshold = if self.criteria.threshold == Freshness::Stale { "" } else { " --possibly-stale" };
        let (names, selection) = (as_arguments(&self.named), self.session.selection());
        let query = self.query.as_ref().map(|query| format!(" {}", repeated(query))).unwrap_or_default();
        let force = if self.force { " --force" } else { "" };
        let arguments = format!("{names}{query} {selection}{flags}{threshold}{force}{}", self.pacing.repeated());
        self.session.command("restart", arguments.trim_start().to_owned())
    }
}

/// Workloads as `restart` takes them, with a space before each.
pub fn as_arguments<'a>(ids: impl IntoIterator<Item = &'a Id>) -> String {
    ids.into_iter()
        .map(|id| format!(" {}", shell_word(&format!("{}/{}", id.kind.name().to_lowercase(), id.name))))
        .collect()
}
