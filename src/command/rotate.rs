//! `secretwire rotate`

mod renew;
mod values;

use std::collections::BTreeSet;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail};
use jiff::Timestamp;

use self::renew::{Renewer, SecretRenewal};
use self::values::ValueFlags;
use super::restart::{INTERRUPTED, as_arguments, unfinished};
use crate::cluster::list::{self, Query};
use crate::command::session::Session;
use crate::flags::cluster::{ClusterFlags, Selection};
use crate::flags::consent::Consent;
use crate::flags::coverage::Coverage;
use crate::flags::pacing::Pacing;
use crate::flags::resource::Resource;
use crate::flags::values::parse_duration;
use crate::model::findings::no_reloader;
use crate::model::policy::{Context, Inject};
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::object::Object;
use crate::model::resource::secret::SecretWithWriters;
use crate::model::resource::workload::Workload;
use crate::model::restart::consumers::{self, Consumers};
use crate::model::restart::fleet::Fleet;
use crate::report::restart::interrupted;
use crate::report::rotate::{Ending, Rotation};
use crate::report::terminal::{LiveText, complain};
use crate::report::{Details, Report};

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
    let secrets = [snapshot.secret_of(&Id::new(args.resource.kind, &session.namespace, &args.resource.name))?];
    let mut renewals = Vec::new();
    for secret in &secrets {
        renewals.push(SecretRenewal::plan(&session.api, secret, &args.values).await?);
    }
    let planned: Vec<_> = renewals.iter().map(|renewal| (&renewal.plan.id, &renewal.plan.renewal)).collect();
    let has_reloader =
        |workload: &Workload, secret: &SecretWithWriters, cx: &Context| no_reloader(workload, secret, cx).is_none();
    let now = Timestamp::now();
    let Consumers { followed, unchecked } = consumers::plan(&planned, &snapshot.index, has_reloader, now);
    let mut unfollowed: BTreeSet<_> =
        unchecked.iter().map(|id| format!("{id}, whose rotation check is disabled")).collect();
    unfollowed.extend(other_pods(&session, &secrets[0].name).await?);
    let hidden = snapshot.hidden.iter().filter(|&&kind| kind != Kind::Namespace);
    unfollowed.extend(hidden.map(|kind| format!("any {kind}, which you may not list")));

    let mut rotation = Rotation {
        secrets: renewals.iter().map(|renewal| renewal.plan.clone()).collect(),
        consumers: followed.clone(),
        ..Rotation::default()
    };
    let mut output = LiveText::default();
    let mut show = |rotation: &Rotation| {
        let report = Report::without_findings(Details::Rotate(rotation.clone()));
        output.update(&Report { unchecked: unfollowed.clone(), ..report });
    };
    show(&rotation);
    if args.consent.dry_run {
        return Ok(ExitCode::SUCCESS);
    }
    args.consent.ask("Rotate it?")?;

    let chosen = format!("secret/{} {}", secrets[0].name, session.selection());
    let wait_command = format!("secretwire wait {chosen}{}", session.connection);
    let field_manager = &args.pacing.field_manager;
    let renewer = Renewer { api: &session.api, field_manager, timeout: args.timeout, wait_command: &wait_command };
    let restarter = args.pacing.restarter(session.api.clone(), snapshot.index.reloader.decode_options.clone());
    let limits = args.pacing.limits(args.timeout);
    let mut fleet = Fleet::to_follow(followed.clone(), limits, now);
    let renew_and_follow = async {
        rotation.renewed = renewer.carry_out(&renewals).await?;
        fleet = Fleet::to_follow(consumers::after_renewal(followed, &rotation.renewed), limits, Timestamp::now());
        fleet.adopt_unready_restarts(&snapshot.index, now);
        let tell = |news| {
            rotation.outcomes.extend(news);
            show(&rotation);
        };
        restarter.run(&mut fleet, tell).await;
        anyhow::Ok(())
    };
    tokio::select! {
        result = renew_and_follow => result?,
        Ok(()) = tokio::signal::ctrl_c() => {
            let flags = format!("{}{}", snapshot.index.policy.flags, args.pacing.repeated());
            let commands = if rotation.renewed.is_empty() {
                vec![format!("secretwire rotate {chosen}{flags}")]
            } else {
                [restart_commands(&fleet.left(), &flags), vec![wait_command]].concat()
            };
            complain(&interrupted(&fleet.left(), &commands));
            return Ok(ExitCode::from(INTERRUPTED));
        }
    }

    let left: Vec<_> = fleet.left().into_iter().map(Id::to_string).chain(unfollowed.clone()).collect();
    rotation.ending = if left.is_empty() { Ending::AllFresh } else { Ending::SomeLeft };
    show(&rotation);
    if left.is_empty() {
        return Ok(ExitCode::SUCCESS);
    }
    let flags = &snapshot.index.policy.flags;
    let advice = format!("secretwire restart -n {}{flags} --secrets all --dry-run", session.namespace);
    complain(&format!("not shown to be fresh: {}. See {advice}", left.join("; ")));
    Ok(unfinished(&fleet))
}

/// One for each namespace. They cover a plain Secret too, and pods that cannot be proven stale.
fn restart_commands(workloads: &[&Id], flags: &str) -> Vec<String> {
    let command = |ids: &[&Id]| {
        let (names, namespace) = (as_arguments(ids.iter().copied()), &ids[0].namespace);
        format!("secretwire restart{names} -n {namespace} --secrets all --possibly-stale{flags}")
    };
    workloads.chunk_by(|a, b| a.namespace == b.namespace).map(command).collect()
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
