//! `secretwire inventory`

use std::time::Duration;

use anyhow::{Result, ensure};
use futures::future::join_all;
use jiff::{SignedDuration, Timestamp};

use super::session::{Inherited, Session};
use crate::cluster::snapshot::SnapshotScope;
use crate::flags::cluster::{Selection, SeveralClusters};
use crate::flags::inherited::GivenCoverage;
use crate::flags::values::parse_duration;
use crate::model::answers::audit::left_out;
use crate::model::answers::inventory::Inventory;
use crate::model::policy::Inject;
use crate::model::resource::kind::Kind;
use crate::report::inventory::InventoryReport;
use crate::report::{Format, Origin, Report};

#[derive(clap::Args)]
pub struct Args {
    /// Exit 1 if a Secret's data is older than this, as in 90d
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    max_age: Option<Duration>,
    /// Exit 2 if anything is listed under "Not checked"
    #[arg(long)]
    strict: bool,
    /// The form of the report
    #[arg(short, long, default_value = "text", value_name = "FORMAT")]
    #[arg(value_parser = Format::one_of(&[Format::Text, Format::Json, Format::Csv, Format::Html]))]
    output: Format,
    #[command(flatten)]
    clusters: SeveralClusters,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    coverage: GivenCoverage,
}

pub async fn run(args: Args) -> Result<Report> {
    let max_age = args.max_age.map(SignedDuration::try_from).transpose()?;
    let sessions = Session::open_all(&args.clusters, &args.selection).await?;
    let read = join_all(sessions.iter().map(|session| read(session, &args.coverage, max_age))).await;
    let mut clusters = Vec::new();
    for (session, result) in sessions.iter().zip(read) {
        let result = if sessions.len() == 1 { Ok(result?) } else { result.map_err(|error| format!("{error:#}")) };
        clusters.push((session.context.clone(), result));
    }
    Ok(InventoryReport::of(clusters, max_age, args.strict).in_format(args.output))
}

async fn read(
    session: &Session,
    coverage: &GivenCoverage,
    max_age: Option<SignedDuration>,
) -> Result<(Origin, Inventory)> {
    let Inherited { policy, from_installation, .. } = session.inherit(coverage, Inject::Off).await?;
    let scope = SnapshotScope { finds_reloader: false, ..session.full_scope(policy, Kind::with_pod_template()) };
    let mut snapshot = session.snapshot(&scope).await?;
    ensure!(
        snapshot.index.visibility.secrets,
        "nothing can be listed in {}: you may not list secrets",
        session.namespace
    );
    snapshot.read_certificates(&session.api).await?;
    let (index, now) = (&snapshot.index, Timestamp::now());
    let mut origin = session.origin(&index.policy, from_installation, now);
    let mut inventory = Inventory::of(&session.status(&snapshot), snapshot.objects(), max_age);
    inventory.unchecked.extend(snapshot.unchecked().chain(left_out::uncovered_certificates(index, snapshot.objects())));
    if session.namespace.is_all() {
        let skipped = left_out::skipped_namespaces(index);
        inventory.unchecked.extend(skipped.unchecked);
        origin.scope.skipped_namespaces = skipped.names;
    }
    Ok((origin, inventory))
}
