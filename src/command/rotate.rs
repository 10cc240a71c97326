//! `secretwire rotate`

mod renew;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::StreamExt;
use jiff::Timestamp;

use self::renew::{Renewal, ValueFlags};
use super::restart::{exit_status, tell};
use crate::cluster::list::{self, Query};
use crate::cluster::rollout::{Outcome, Roller, Target};
use crate::cluster::snapshot::Snapshot;
use crate::command::session::Session;
use crate::flags::cluster::{ClusterFlags, Selection};
use crate::flags::consent::Consent;
use crate::flags::coverage::Coverage;
use crate::flags::pacing::Pacing;
use crate::flags::resource::Resource;
use crate::flags::values::parse_duration;
use crate::model::findings::no_reloader;
use crate::model::policy::Inject;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::object::Object;
use crate::model::resource::secret::SecretWithWriters;
use crate::model::staleness::stamp::Change;
use crate::model::staleness::{self, Freshness, SecretChange};
use crate::report::table;
use crate::report::terminal::{complain, say};

/// How long a paired workload is given to begin its rollout, where Reloader was found and where it was not.
const HEAD_START: Duration = Duration::from_secs(60);
const SHORT_HEAD_START: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Args {
    /// The Secret's name, secret/NAME or externalsecret/NAME
    #[arg(value_name = "SECRET")]
    resource: Resource,
    #[command(flatten)]
    values: ValueFlags,
    /// How long to wait for new data, and then for each consumer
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

struct Consumer {
    target: Target,
    /// How long to leave it to Reloader.
    head_start: Duration,
    /// Whether we restart it when Reloader does not.
    may_restart: bool,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    if !matches!(args.resource.kind, Kind::Secret | Kind::ExternalSecret) {
        bail!("only a Secret or an ExternalSecret can be rotated");
    }
    let session = Session::open(&args.cluster, &Selection::default()).await?;
    let snapshot = session.full_snapshot(args.coverage.for_command(Inject::Off)?, Kind::wirable()).await?;
    if let Some(kind) =
        [Kind::Pod, Kind::Secret, Kind::ExternalSecret].iter().find(|kind| snapshot.hidden.contains(kind))
    {
        bail!("cannot follow a rotation: you may not list {}", kind.info().plural);
    }
    let sources = snapshot.secret_of(&Id::new(args.resource.kind, &session.namespace, &args.resource.name))?;
    let secret = sources.stored.as_ref().with_context(|| format!("Secret {} does not exist yet", sources.name))?;
    let renewal = Renewal::plan(&session.api, secret, &sources, &args.values).await?;
    say!("{}: {}", secret.id, renewal.describe());
    let (mut consumers, mut unfollowed) = announce(&snapshot, &sources, &session.namespace, renewal.is_direct());
    unfollowed.extend(other_pods(&session, &sources.name).await?);
    unfollowed.extend(
        snapshot
            .hidden
            .iter()
            .filter(|&&kind| kind != Kind::Namespace)
            .map(|kind| format!("any {kind}, which you may not list")),
    );
    table::section("Not followed", &unfollowed);
    if args.consent.dry_run {
        return Ok(ExitCode::SUCCESS);
    }
    args.consent.ask("Rotate it?")?;

    let decode_options = snapshot.index.reloader.decode_options.clone();
    let change = renewal.carry_out(&session.api, &args.pacing.field_manager, args.timeout).await?;
    say!("");
    say!("{} has new data.", secret.id);
    consumers
        .iter_mut()
        .flat_map(|consumer| &mut consumer.target.changes)
        .for_each(|exposure| exposure.change = Change::At(change));
    let roller = args.pacing.roller(session.api.clone(), decode_options, Freshness::PossiblyStale, args.timeout);
    let (mut behind, status) = follow(&roller, &consumers, args.pacing.at_once()).await;
    behind.append(&mut unfollowed);
    if behind.is_empty() {
        say!("Every consumer is fresh.");
        return Ok(ExitCode::SUCCESS);
    }
    let advice = format!("secretwire restart -n {}{} --secrets all --dry-run", session.namespace, session.connection);
    complain(&format!("not shown to be fresh: {}. See {advice}", behind.join("; ")));
    Ok(ExitCode::from(status.max(1)))
}

/// The running pods that read the Secret and belong to no workload, such as a Job's.
async fn other_pods(session: &Session, secret: &str) -> Result<Vec<String>> {
    let mut found = Vec::new();
    list::views(&session.api, Query::new(Kind::Pod, &session.namespace), &Default::default(), |item| {
        if let Ok(Object::Pod(pod)) = item
            && pod.workload.is_none()
            && pod.secret_uses.iter().any(|secret_use| *secret_use.secret == *secret)
        {
            found.push(format!("{}, which belongs to no workload", pod.id));
        }
    })
    .await?;
    Ok(found)
}

/// Prints what will become of each consumer, and gives those to follow and those that cannot be.
fn announce(
    snapshot: &Snapshot,
    sources: &SecretWithWriters,
    namespace: &str,
    restarts: bool,
) -> (Vec<Consumer>, Vec<String>) {
    let cx = snapshot.index.context_for_report(namespace, Timestamp::now());
    let (mut consumers, mut lines, mut unfollowed) = (Vec::new(), Vec::new(), Vec::new());
    for workload in snapshot.index.namespace(namespace).consumers(&sources.name) {
        let id = &workload.id;
        let Some(exposure) = SecretChange::at(workload, sources, Change::At(cx.now), &cx) else {
            unfollowed.push(format!("{id}, whose rotation check is disabled"));
            continue;
        };
        let restarts = restarts && cx.policy.covers(workload) && cx.policy.in_scope(namespace, cx.labels);
        let is_watched = exposure.paired && no_reloader(workload, sources, &cx).is_none();
        let head_start = if is_watched {
            HEAD_START
        } else if exposure.paired {
            SHORT_HEAD_START
        } else {
            Duration::ZERO
        };
        let changes = vec![exposure];
        let fate = match staleness::restraint(workload, &changes, cx.now) {
            Some(reason) => format!("will keep the old data, as {reason}"),
            None if is_watched => "Reloader will restart it".to_owned(),
            None if changes[0].paired && restarts => {
                "paired, but no Reloader was found; secretwire will restart it if none does".to_owned()
            }
            None if changes[0].paired => "paired, but no Reloader was found".to_owned(),
            None if restarts => "secretwire will restart it".to_owned(),
            None => "not paired, and secretwire will not restart it".to_owned(),
        };
        lines.push(format!("{id}: {fate}"));
        consumers.push(Consumer { target: Target { id: id.clone(), changes }, head_start, may_restart: restarts });
    }
    table::section("Consumers", if lines.is_empty() { vec!["none".to_owned()] } else { lines });
    (consumers, unfollowed)
}

/// Gives the consumers that are left on old data, and an exit status for them.
async fn follow(roller: &Roller, consumers: &[Consumer], at_once: usize) -> (Vec<String>, u8) {
    let watch = async |consumer: &Consumer| roller.follow(&consumer.target, consumer.head_start).await;
    let outcomes = futures::future::join_all(consumers.iter().map(watch)).await;
    let (unmoved, settled): (Vec<_>, Vec<_>) = consumers
        .iter()
        .zip(outcomes)
        .partition(|(consumer, outcome)| consumer.may_restart && matches!(outcome, Outcome::Unmoved));
    let mut unfinished =
        tell(futures::stream::iter(settled).map(|(consumer, outcome)| (&consumer.target, outcome))).await;

    let unmoved: Vec<_> = unmoved.into_iter().map(|(consumer, _)| consumer.target.clone()).collect();
    // New data that breaks Reloader's rollouts would break ours.
    let outcomes = if unfinished.iter().any(|(_, outcome)| matches!(outcome, Outcome::NotReady)) {
        futures::stream::iter(&unmoved).map(|target| (target, Outcome::Halted)).left_stream()
    } else {
        roller.restart_all(&unmoved, at_once).right_stream()
    };
    unfinished.extend(tell(outcomes).await);
    (unfinished.iter().map(|(target, _)| target.id.to_string()).collect(), exit_status(&unfinished))
}
