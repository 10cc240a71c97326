//! `secretwire rotate`

mod apply;
mod request;
mod values;

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp};
use tokio::signal::unix::{SignalKind, signal};

use self::apply::Rotator;
use self::request::{Known, RotationRequest, Rotations};
use self::values::ValueFlags;
use super::restart::as_arguments;
use super::rounds::Rounds;
use super::watched::{Watched, settle};
use crate::cluster::api::Api;
use crate::cluster::snapshot::SnapshotScope;
use crate::command::session::Session;
use crate::flags::cluster::ClusterFlags;
use crate::flags::consent::Consent;
use crate::flags::coverage::Coverage;
use crate::flags::pacing::Pacing;
use crate::flags::resource::Resource;
use crate::flags::secret_query::SecretFlags;
use crate::flags::values::parse_duration;
use crate::model::answers::leftovers::Leftovers;
use crate::model::answers::wait::proof::BlockerState;
use crate::model::credential::secrets::SecretQuery;
use crate::model::findings::command::Command;
use crate::model::index::Index;
use crate::model::resource::annotations::Annotation;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::object::Object;
use crate::model::restart::consumers::{self, NoRollout};
use crate::model::restart::rotation::RotationResult;
use crate::model::restart::run::Run;
use crate::report::leftovers::{interrupted, unfinished};
use crate::report::rotate::{RotationEnding, RotationReport};
use crate::report::terminal::Printer;
use crate::report::{Details, Report};

#[derive(clap::Args)]
pub struct Args {
    /// The Secret's name, or secret/NAME, externalsecret/NAME, clusterexternalsecret/NAME or pushsecret/NAME
    #[arg(value_name = "SECRET", required_unless_present = "remote_key")]
    resource: Option<Resource>,
    #[command(flatten)]
    secrets: SecretFlags,
    #[command(flatten)]
    values: ValueFlags,
    /// How long to wait for new data, then for each consumer, and then for terminating pods
    #[arg(long, default_value = "5m", value_name = "DURATION", value_parser = parse_duration)]
    timeout: Duration,
    #[command(flatten)]
    pacing: Pacing,
    #[command(flatten)]
    cluster: ClusterFlags,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    coverage: Coverage,
}

pub async fn run(args: Args, printer: &mut Printer) -> Result<Report> {
    let question = args.secrets.question(args.resource.as_ref())?;
    let session = Session::open(&args.cluster, &args.secrets.selection(args.resource.as_ref(), &args.cluster)).await?;
    let request = RotationRequest { policy: session.policy_for_writing(args.coverage).await?, session, question };
    let (session, pacing) = (&request.session, &args.pacing);
    let mut snapshot = request.read().await?;
    let (index, matched) = (&snapshot.index, request.matching(&snapshot)?);
    let Rotations { possible: rotations, refused } = request.rotations(&snapshot, &matched, &args.values).await?;

    let now = Timestamp::now();
    let planned: Vec<_> = rotations.iter().map(|planned| (&planned.plan.id, &planned.plan.method)).collect();
    let with_coverage =
        |flags: &str| request.command("rotate", &format!("{}{flags}{}", args.values.repeated(), pacing.repeated()));
    let mut rotation = RotationReport {
        place: session.namespace.to_string(),
        wider_command: session.wider_coverage(&request.policy).map(|flags| with_coverage(&flags)),
        secrets: rotations.iter().map(|planned| planned.plan.clone()).collect(),
        refused,
        consumers: consumers::plan(&planned, index, now),
        ..RotationReport::default()
    };
    let report = |rotation: &RotationReport| Report::without_findings(Details::Rotate(rotation.clone()));
    if args.consent.dry_run {
        return Ok(report(&rotation));
    }
    let mut show = |rotation: &RotationReport| printer.update(&report(rotation));
    show(&rotation);
    let question = if rotations.len() == 1 { "it".to_owned() } else { format!("these {} Secrets", rotations.len()) };
    args.consent.ask(&format!("Rotate {question}?"))?;

    let mut interrupts = signal(SignalKind::interrupt()).context("cannot listen for Ctrl-C")?;
    let wait_command = request.command("wait", "");
    let field_manager = &pacing.field_manager;
    let rotator = Rotator { api: &session.api, field_manager, timeout: args.timeout, wait_command: &wait_command };
    rotation.results = tokio::select! {
        results = rotator.carry_out(&rotations) => results?,
        // A write is one request. It is seen through, because what finishes the job depends on whether it was applied.
        _ = interrupts.recv(), if !args.values.are_given() => {
            let secrets = rotation.secrets.iter().map(|secret| &secret.id);
            let consumers = rotation.consumers.followed.iter().map(|consumer| &consumer.target.id);
            let left = secrets.chain(consumers).chain(beyond_reach(&rotation));
            return Ok(report(&rotation).with_exit(interrupted(left, &[with_coverage(&index.policy.flags)])));
        }
    };
    show(&rotation);

    let mut known = Known::of(&rotations, &rotation.results, index, now);
    let synced = rotation
        .results
        .iter()
        .filter(|(_, result)| matches!(result, RotationResult::Changed(_) | RotationResult::AlreadyCurrent));
    let synced: BTreeSet<_> = synced.map(|(id, _)| (id.namespace.clone(), id.name.clone())).collect();
    take_up_new_match(&session.api, &rotation.results, &mut snapshot.index).await;
    let index = &snapshot.index;
    let followed = consumers::after_rotation(consumers::plan(&planned, index, now).followed, &rotation.results, index);
    let (timeout, now) = (SignedDuration::try_from(args.timeout)?, Timestamp::now());
    let start = now
        + followed
            .iter()
            .filter_map(|consumer| consumer.serve_delay)
            .filter(|&delay| delay <= timeout)
            .max()
            .unwrap_or_default();
    let targets = followed.iter().map(|consumer| (consumer.target.clone(), consumer.restarter(timeout, now)));
    let run = Run::new(targets, pacing.pace(), timeout, start);
    let (rollouts, seen) =
        (pacing.rollouts(session.api.clone(), index.reloader.decode_options.clone()), &known.seen.clone());
    let mut rounds = Rounds { run, snapshot, rollouts, seen };
    let mut holders: Vec<_> = beyond_reach(&rotation).cloned().collect();
    let follow_and_settle = async {
        let tell = |news| {
            rotation.log.outcomes.extend(news);
            show(&rotation);
        };
        rounds.play(tell).await;
        rotator.push(&request.pushers(&rounds.snapshot)).await;
        let waiting = |leftovers: &Leftovers| {
            holders = leftovers.holders().cloned().collect();
            rotation.log.note_wait(leftovers);
            show(&rotation);
        };
        let cluster =
            Watched::new(session, SnapshotScope { values: Some(known.old_values.clone()), ..request.scope() });
        let look = |later: &_| request.leftovers(later, &matched, &mut known);
        // ESO reports a sync a moment after it writes the Secret, and the last forced sync may still be under way.
        let is_final = |leftovers: &Leftovers| {
            let mut unsynced = leftovers.blockers.iter().filter(|blocker| blocker.state == BlockerState::NotSynced);
            leftovers.is_final()
                && !unsynced.any(|blocker| {
                    (blocker.id.kind != Kind::PushSecret
                        || matches!(request.question, SecretQuery::Writer(Kind::PushSecret, _)))
                        && synced.contains(&(blocker.id.namespace.clone(), blocker.secret.clone()))
                })
        };
        let settled = settle(cluster, args.timeout, look, is_final, waiting).await;
        settled.with_context(|| format!("cannot check who still holds old data; run {wait_command}"))
    };
    let mut leftovers = tokio::select! {
        leftovers = follow_and_settle => leftovers?,
        _ = interrupts.recv() => {
            let mut commands = restart_commands(&rounds.run.left(), session, &format!("{}{}", request.policy.flags, pacing.repeated()));
            commands.push(wait_command.clone());
            let left = rounds.run.left().into_iter().chain(&holders).chain(not_rotated(&rotation));
            return Ok(report(&rotation).with_exit(interrupted(left, &commands)));
        }
    };

    leftovers.note_undone(&rotation.log.outcomes, &rounds.snapshot.index.policy);
    let left = rounds.run.left().into_iter().chain(leftovers.holders()).chain(not_rotated(&rotation));
    let ending = RotationEnding { left: left.cloned().collect::<BTreeSet<_>>(), leftovers };
    rotation.ending = Some(ending.clone());
    if ending.is_clear() {
        return Ok(report(&rotation));
    }
    // Only the old value leads to a copy that nothing declares.
    let has_copy = ending.leftovers.blockers.iter().any(|blocker| blocker.state == BlockerState::OldValue);
    let search = if has_copy { " --old-value-file FILE" } else { "" };
    let has_failed = rotation.results.iter().any(|(_, results)| matches!(results, RotationResult::Failed(_)));
    Ok(report(&rotation).with_exit(
        unfinished(has_failed || rounds.run.has_failed_requests())
            .because("not everything was shown to be fresh. To see when that changes, run".to_owned())
            .suggesting([request.command("wait", search)]),
    ))
}

/// The webhook may add `match` in the very write that rotates, and Reloader acts on that. If this read fails, a consumer
/// is only given no time to restart, and is reported as left behind.
async fn take_up_new_match(api: &Api, results: &[(Id, RotationResult)], index: &mut Index) {
    let has_match = |object: &Object| object.annotations().is_some_and(|found| found.is_set(Annotation::Match));
    for (id, _) in results.iter().filter(|(_, results)| matches!(results, RotationResult::Changed(_))) {
        if !index.get(id).is_some_and(has_match)
            && let Ok(Some((_, json))) = api.find(id).await
            && let Ok(secret) = Object::decode(Kind::Secret, &json, &index.reloader.decode_options)
            && has_match(&secret)
        {
            index.load(secret);
        }
    }
}

/// The consumers that need new pods, and whose pods we leave alone.
fn beyond_reach(rotation: &RotationReport) -> impl Iterator<Item = &Id> {
    let others = rotation.consumers.others.iter();
    others.filter(|(_, reason)| matches!(reason, NoRollout::NotOurs | NoRollout::CheckDisabled)).map(|(id, _)| id)
}

/// The Secrets that may still have the old data.
fn not_rotated(rotation: &RotationReport) -> impl Iterator<Item = &Id> {
    let behind =
        rotation.results.iter().filter(|(_, end)| matches!(end, RotationResult::NotSynced | RotationResult::Failed(_)));
    behind.map(|(id, _)| id).chain(rotation.refused.iter().map(|(id, _)| id))
}

/// One for each namespace. They cover a plain Secret too, and pods that cannot be proven stale.
fn restart_commands(workloads: &[&Id], session: &Session, flags: &str) -> Vec<Command> {
    let command = |ids: &[&Id]| {
        let (names, namespace) = (as_arguments(ids.iter().copied()), &ids[0].namespace);
        session
            .command("restart", format!("{} -n {namespace} --secrets all --possibly-stale{flags}", names.trim_start()))
    };
    workloads.chunk_by(|a, b| a.namespace == b.namespace).map(command).collect()
}
