//! `secretwire rotate`

mod apply;
mod old_values;
mod proof;
mod request;
mod values;

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp};
use tokio::signal::unix::{SignalKind, signal};

use self::apply::{Rotator, SecretRotation};
use self::proof::RotationProof;
use self::request::{RotationRequest, Rotations};
use self::values::ValueFlags;
use super::restart::as_arguments;
use super::rounds::Rounds;
use super::verdict;
use crate::cluster::api::Api;
use crate::command::session::Session;
use crate::flags::cluster::ClusterFlags;
use crate::flags::consent::Consent;
use crate::flags::coverage::Coverage;
use crate::flags::pacing::Pacing;
use crate::flags::resource::Resource;
use crate::flags::secret_query::SecretFlags;
use crate::flags::values::{parse_duration, parse_object};
use crate::model::answers::wait::proof::BlockerState;
use crate::model::answers::wait::{Proves, Verdict, WaitResult};
use crate::model::findings::command::Command;
use crate::model::index::Index;
use crate::model::resource::annotations::Annotation;
use crate::model::resource::history::History;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::namespaces::Namespaces;
use crate::model::resource::object::Object;
use crate::model::restart::consumers;
use crate::model::restart::rotation::RotationResult;
use crate::model::restart::run::Run;
use crate::model::text::some_of;
use crate::report::leftovers::{interrupted, unfinished};
use crate::report::progress::Progress;
use crate::report::rotate::RotationReport;
use crate::report::terminal::Printer;
use crate::report::wait::WaitReport;
use crate::report::{Details, Format, Report, Status};

#[derive(clap::Args)]
pub struct Args {
    /// The Secret's name, or secret/NAME, externalsecret/NAME, clusterexternalsecret/NAME or pushsecret/NAME
    #[arg(value_name = "SECRET", required_unless_present = "remote_key")]
    resource: Option<Resource>,
    #[command(flatten)]
    secrets: SecretFlags,
    #[command(flatten)]
    values: ValueFlags,
    /// Take your word that this object, and what read it, has no old value that matters; may be repeated
    #[arg(long, value_name = "KIND/NAMESPACE/NAME", value_parser = parse_object)]
    assume: Vec<String>,
    /// The form of the report
    #[arg(short, long, default_value = "text", value_name = "FORMAT")]
    #[arg(value_parser = Format::one_of(&[Format::Text, Format::Json, Format::Html]))]
    output: Format,
    /// How long to wait for new data, then for each consumer, and then for the verdict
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
    let named_in = args.cluster.namespace.as_deref().filter(|_| args.resource.is_some());
    let asked_in = named_in.map_or(session.namespace.clone(), |name| Namespaces::One(name.into()));
    let request =
        RotationRequest { policy: session.policy_for_writing(args.coverage).await?, session, question, asked_in };
    let (session, pacing) = (&request.session, &args.pacing);
    let mut snapshot = request.read().await?;
    let (index, matched) = (&snapshot.index, request.matching(&snapshot)?);
    let Rotations { possible: rotations, refused } = request.rotations(&snapshot, &matched, &args.values).await?;
    let mut proof = RotationProof::begin(&request, &rotations, args.assume, pacing.pace().soak).await?;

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
        copies: proof.copies.clone(),
        unchecked: proof.unchecked.clone(),
        ..RotationReport::default()
    };
    let origin = || session.origin(&request.policy, false, Timestamp::now());
    let report = |rotation: &RotationReport| Report {
        unchecked: rotation.ending.iter().flat_map(|ending| ending.unchecked()).collect(),
        ..Report::without_findings(Details::Rotate(rotation.clone())).with_origin(origin()).in_format(args.output)
    };
    if args.consent.dry_run {
        let leaves_some = !rotation.refused.is_empty() || !rotation.consumers.left_behind(index).is_empty();
        return Ok(report(&rotation).with_exit(Status::success_if(!leaves_some).max(proof.known_status)));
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
            let left = secrets.chain(consumers).chain(rotation.consumers.beyond_reach());
            return Ok(report(&rotation).with_exit(interrupted(left, &[with_coverage(&index.policy.flags)])));
        }
    };
    show(&rotation);

    let seen = seen_changes(&rotations, &rotation.results, index, now);
    let question = proof.note_rotation(&rotations, &seen);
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
    let rollouts = pacing.rollouts(session.api.clone(), index.reloader.decode_options.clone());
    let mut rounds = Rounds { run, snapshot, rollouts, seen: &seen };
    let mut holders: Vec<_> = rotation.consumers.beyond_reach().cloned().collect();
    let mut progress = Progress::default();
    let waits_for_fixes = session.namespace.is_all() && !args.consent.yes;
    let follow_and_prove = async {
        let tell = |news| {
            rotation.log.outcomes.extend(news);
            show(&rotation);
            let is_rolling = |id: &&Id| rotation.log.outcomes.iter().all(|(other, _)| other != *id);
            let rolling = followed.iter().map(|consumer| &consumer.target.id).filter(is_rolling);
            let names = some_of(rolling.map(Id::to_string));
            (!names.is_empty()).then(|| progress.waiting_for(format!("new pods of {names}")));
        };
        rounds.play(tell).await;
        rotator.push(&request.pushers(&rounds.snapshot)).await;
        let waiting = |result: &WaitResult| {
            holders = result.blockers().iter().map(|blocker| blocker.id.clone()).collect();
            if waits_for_fixes { progress.with_fixes(result) } else { progress.of_verdict(result) }
        };
        let result =
            proof.finish(&matched, &rotation, &rounds.run.left(), args.timeout, waits_for_fixes, waiting).await;
        result.with_context(|| format!("cannot check who still holds old data; run {wait_command}"))
    };
    let result = tokio::select! {
        result = follow_and_prove => result?,
        _ = interrupts.recv() => {
            let mut commands = restart_commands(&rounds.run.left(), session, &format!("{}{}", request.policy.flags, pacing.repeated()));
            commands.push(wait_command.clone());
            let left = rounds.run.left().into_iter().chain(&holders).chain(rotation.not_rotated());
            return Ok(report(&rotation).with_exit(interrupted(left, &commands)));
        }
    };

    // Only the old value leads to a copy that nothing declares.
    let has_copy = result.blockers().iter().any(|blocker| blocker.state == BlockerState::OldValue);
    let users = verdict::user_names(&[session], args.output).await;
    let mut ending = WaitReport::new(result, &[origin()], users, question.clone(), false);
    match ending.result.proves {
        Proves::Revocation => ending.caveats.push(format!("This is about {question}.")),
        Proves::Delivery if session.namespace.is_all() => ending.caveats.push(
            "No old password or key could be told apart in what changed, so nobody searched for copies.".to_owned(),
        ),
        Proves::Delivery => {}
    }
    let has_failed = rotation.results.iter().any(|(_, results)| matches!(results, RotationResult::Failed(_)));
    let status = match (ending.verdict, ending.result.proves) {
        (Verdict::Clear, _) => Status::Success,
        (Verdict::Unknown, Proves::Revocation) => Status::Error,
        _ => unfinished(has_failed || rounds.run.has_failed_requests()),
    };
    rotation.ending = Some(Box::new(ending));
    if status == Status::Success {
        return Ok(report(&rotation));
    }
    let (cause, search) = if has_copy {
        let cause = "a copy still has the old value. Save that value in a file, and run this both before and after you fix the copy";
        (cause, " --old-value-file FILE")
    } else {
        ("the rotation is not finished. To see when it is, run", "")
    };
    Ok(report(&rotation).with_exit(status.because(cause.to_owned()).suggesting([request.command("wait", search)])))
}

/// The changes that `rotate` saw for itself. `index` is from before them.
fn seen_changes(
    rotations: &[SecretRotation],
    results: &[(Id, RotationResult)],
    index: &Index,
    now: Timestamp,
) -> BTreeMap<Id, History> {
    let mut seen = BTreeMap::new();
    for (planned, (id, result)) in rotations.iter().zip(results) {
        if let RotationResult::Changed(change) = result {
            let before =
                index.namespace(&id.namespace).secret(&id.name).stored.and_then(|stored| History::of(&stored, now));
            seen.insert(id.clone(), change.history(&planned.plan.method, before));
        }
    }
    seen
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

/// One for each namespace. They cover a plain Secret too, and pods that cannot be proven stale.
fn restart_commands(workloads: &[&Id], session: &Session, flags: &str) -> Vec<Command> {
    let command = |ids: &[&Id]| {
        let (names, namespace) = (as_arguments(ids.iter().copied()), &ids[0].namespace);
        session
            .command("restart", format!("{} -n {namespace} --secrets all --possibly-stale{flags}", names.trim_start()))
    };
    workloads.chunk_by(|a, b| a.namespace == b.namespace).map(command).collect()
}
