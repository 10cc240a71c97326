//! `secretwire rotate`

mod renew;
mod values;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail};
use jiff::Timestamp;

use self::renew::SecretRenewal;
use self::values::ValueFlags;
use super::restart::unfinished;
use crate::cluster::list::{self, Query};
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
use crate::model::resource::workload::Workload;
use crate::model::restart::consumers::{self, Consumers};
use crate::model::restart::fleet::Fleet;
use crate::report::terminal::{complain, say};
use crate::report::{restart as words, table};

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
    let secret = snapshot.secret_of(&Id::new(args.resource.kind, &session.namespace, &args.resource.name))?;
    let renewal = SecretRenewal::plan(&session.api, &secret, &args.values).await?;
    say!("{}: {}", renewal.secret, renewal.describe());

    let cx = snapshot.index.context_for_report(&session.namespace, Timestamp::now());
    let has_reloader = |workload: &Workload| no_reloader(workload, &secret, &cx).is_none();
    let Consumers { mut followed, unchecked } =
        consumers::plan(&secret, &renewal.way, snapshot.index.namespace(cx.namespace), has_reloader, &cx);
    let lines: Vec<_> = followed.iter().map(words::consumer).collect();
    table::section("Consumers", if lines.is_empty() { vec!["none".to_owned()] } else { lines });
    let mut unfollowed: Vec<_> = unchecked.iter().map(|id| format!("{id}, whose rotation check is disabled")).collect();
    unfollowed.extend(other_pods(&session, &secret.name).await?);
    let hidden = snapshot.hidden.iter().filter(|&&kind| kind != Kind::Namespace);
    unfollowed.extend(hidden.map(|kind| format!("any {kind}, which you may not list")));
    table::section("Not followed", &unfollowed);
    if args.consent.dry_run {
        return Ok(ExitCode::SUCCESS);
    }
    args.consent.ask("Rotate it?")?;

    let changed_at = renewal.carry_out(&session.api, &args.pacing.field_manager, args.timeout).await?;
    say!("");
    say!("{} has new data.", renewal.secret);
    for consumer in &mut followed {
        consumer.target.rotated_at(changed_at);
    }
    let mut fleet = Fleet::to_follow(followed, args.pacing.limits(args.timeout), Timestamp::now());
    fleet.adopt_unready_restarts(&snapshot.index, cx.now);
    let restarter = args.pacing.restarter(session.api.clone(), snapshot.index.reloader.decode_options.clone());
    restarter.run(&mut fleet, |id, outcome| say!("{}", words::outcome(id, outcome))).await;

    let left: Vec<_> = fleet.left().into_iter().map(Id::to_string).chain(unfollowed).collect();
    if left.is_empty() {
        say!("Every consumer is fresh.");
        return Ok(ExitCode::SUCCESS);
    }
    let advice = format!("secretwire restart -n {}{} --secrets all --dry-run", session.namespace, cx.policy.flags);
    complain(&format!("not shown to be fresh: {}. See {advice}", left.join("; ")));
    Ok(unfinished(&fleet))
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
