//! `secretwire wait`

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use futures::future::join_all;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use jiff::{SignedDuration, Timestamp};
use tokio::time::{Instant, timeout_at};

use super::session::{Inherited, Session};
use super::watched::{Deadlines, Look, Watched, watch};
use crate::cluster::snapshot::SnapshotScope;
use crate::flags::cluster::SeveralClusters;
use crate::flags::inherited::GivenCoverage;
use crate::flags::old_values::{OldValueFlags, OldValues};
use crate::flags::resource::Resource;
use crate::flags::secret_query::SecretFlags;
use crate::flags::values::{parse_duration, parse_past_time};
use crate::model::answers::wait::proof::{Assumption, Link, Unseen};
use crate::model::answers::wait::{WaitRequest, WaitResult};
use crate::model::credential::follow::{Following, Remembered, remember};
use crate::model::credential::graph::Graph;
use crate::model::credential::search::Search;
use crate::model::credential::secrets::SecretQuery;
use crate::model::credential::values::Values;
use crate::model::credential::{self, ClusterView};
use crate::model::index::Index;
use crate::model::policy::{Inject, Policy};
use crate::model::resource::kind::Kind;
use crate::model::staleness::stamp::whole_second;
use crate::report::wait::{self, WaitReport};
use crate::report::{Format, Report};

/// No verdict can do without all of these. ConfigMaps are read only with an old value.
const ESSENTIAL: [Kind; 4] = [Kind::Pod, Kind::Secret, Kind::ExternalSecret, Kind::ConfigMap];

#[derive(clap::Args)]
pub struct Args {
    /// A Secret, an ExternalSecret, a ClusterExternalSecret or a PushSecret, such as secret/db [default: whatever has the old value]
    #[arg(value_name = "KIND/NAME", required_unless_present_any = ["remote_key", "old_value_file"])]
    resource: Option<Resource>,
    #[command(flatten)]
    secrets: SecretFlags,
    #[command(flatten)]
    old_values: OldValueFlags,
    /// When the value to revoke was still current, as a time or a duration ago; it must have changed since
    #[arg(long, value_name = "TIME", value_parser = parse_past_time)]
    since: Option<Timestamp>,
    /// How long containers must have been ready on the new value
    #[arg(long, default_value = "0s", value_name = "DURATION", value_parser = parse_duration)]
    soak: Duration,
    /// Exit 2 if the verdict rests on an assumption
    #[arg(long)]
    strict: bool,
    /// How long the whole run may take; 0s looks once
    #[arg(long, default_value = "5m", value_name = "DURATION", value_parser = parse_duration)]
    timeout: Duration,
    /// The form of the report
    #[arg(short, long, default_value = "text", value_name = "FORMAT")]
    #[arg(value_parser = Format::one_of(&[Format::Text, Format::Json, Format::Html]))]
    output: Format,
    #[command(flatten)]
    clusters: SeveralClusters,
    #[command(flatten)]
    coverage: GivenCoverage,
}

/// Judges each look, and keeps what must outlast one.
struct Judge {
    query: Option<SecretQuery>,
    has_old_value: bool,
    since: Option<Timestamp>,
    soak: SignedDuration,
    strict: bool,
    had_old_value: Remembered,
    had_reader: bool,
    had_match: bool,
}

pub async fn run(args: Args) -> Result<Report> {
    let query = args.secrets.optional_question(args.resource.as_ref())?;
    let OldValues { search, has_short } = args.old_values.read()?;
    let mut deadlines = Deadlines::with_one_look(args.timeout);
    if !args.timeout.is_zero() {
        deadlines.to_list = deadlines.to_wait;
    }
    let (sessions, search) = (
        Session::open_all(&args.clusters, &args.secrets.selection(args.resource.as_ref(), &args.clusters.flags))
            .await?,
        Arc::new(search),
    );
    let mut clusters = Vec::new();
    let mut origins = Vec::new();
    for (session, inherited) in sessions
        .iter()
        .zip(join_all(sessions.iter().map(|session| inherit(session, &args.coverage, deadlines.to_list))).await)
    {
        let Inherited { policy, from_installation, .. } = inherited?;
        origins.push(session.origin(&policy, from_installation, Timestamp::now()));
        clusters.push(Watched::new(session, scope_of(session, policy, &search)));
    }

    let mut judge = Judge {
        query,
        has_old_value: !search.is_empty(),
        // Kubernetes cuts its times to whole seconds, so a write in the same second would otherwise never count.
        since: args.since.map(whole_second),
        soak: args.soak.try_into()?,
        strict: args.strict,
        had_old_value: Remembered::new(),
        had_reader: false,
        had_match: false,
    };
    let style = ProgressStyle::with_template("{spinner} {elapsed} {wide_msg}")?;
    let progress = ProgressBar::new_spinner().with_style(style).with_finish(ProgressFinish::AndClear);
    progress.set_message("Reading the cluster");
    progress.enable_steady_tick(Duration::from_millis(200));
    let waiting = |result: &WaitResult| progress.set_message(format!("Waiting for {}", wait::progress(result)));
    let result = watch(&mut clusters, deadlines, |clusters| judge.look(clusters), waiting).await?;

    origins.iter_mut().for_each(|origin| origin.generated_at = Timestamp::now());
    let question = judge.query.map_or("whatever has the old value".to_owned(), |query| query.to_string());
    Ok(WaitReport::of(result, origins, question, has_short, args.strict).in_format(args.output))
}

/// The installation's coverage only words the suggested commands, so an outage here holds up nothing.
async fn inherit(session: &Session, given: &GivenCoverage, deadline: Instant) -> Result<Inherited> {
    let halfway = Instant::now() + deadline.saturating_duration_since(Instant::now()) / 2;
    match timeout_at(halfway, session.inherit(given, Inject::Off)).await {
        Ok(Ok(inherited)) => Ok(inherited),
        _ => Ok(Inherited { policy: given.parse()?.for_command(Inject::Off)?, from_installation: false, doubt: None }),
    }
}

fn scope_of(session: &Session, policy: Policy, search: &Arc<Search>) -> SnapshotScope {
    let more = Kind::with_pod_template()
        .chain([Kind::PersistentVolume])
        .chain((!search.is_empty()).then_some(Kind::ConfigMap));
    SnapshotScope { finds_reloader: false, values: Some(search.clone()), ..session.full_scope(policy, more) }
}

impl Judge {
    fn look(&mut self, clusters: &mut [Watched]) -> Result<Look<WaitResult>> {
        if let [only] = &*clusters
            && let Some(snapshot) = only.current()?
        {
            snapshot.ensure_namespace()?;
            let (visibility, gaps) = (snapshot.index.visibility, Vec::from_iter(snapshot.gaps_in(&ESSENTIAL)));
            ensure!(
                visibility.pods && visibility.secrets,
                "cannot see enough in {}: {}",
                only.session.namespace,
                gaps.join("; ")
            );
        }
        let mut result = self.judge(clusters);
        let is_in_sight = clusters.iter().all(|cluster| cluster.trouble.is_none());
        self.had_match |= result.has_match;
        if is_in_sight && !result.has_match && (self.query.is_some() || !self.had_match) {
            let gaps: String = result.gaps.unseen.iter().map(|gap| format!("; not checked: {}", gap.cause)).collect();
            let place = wait::place(
                clusters.iter().map(|cluster| (&cluster.session.namespace, cluster.session.context.as_str())),
            );
            match &self.query {
                Some(query) => bail!("there is no {query} in {place}{gaps}"),
                None => bail!(
                    "nothing in {place} has the old value; to follow its pods, name the Secret or --remote-key too{gaps}"
                ),
            }
        }
        self.had_reader |= !result.secrets.is_empty() && !result.has_no_reader;
        if is_in_sight && !self.had_reader {
            result.require_reader();
        }
        if result.needs_reloader {
            for cluster in
                clusters.iter_mut().filter(|cluster| !cluster.scope.finds_reloader && !cluster.scope.namespace.is_all())
            {
                cluster.scope.finds_reloader = true;
                cluster.list_again();
            }
        }
        Ok(Look { is_final: result.is_final(self.strict), answer: result })
    }

    fn judge(&mut self, clusters: &[Watched]) -> WaitResult {
        let (no_index, no_values) = (Index::new(clusters[0].scope.policy.clone()), Values::default());
        let mut views = Vec::new();
        for Watched { session, snapshot, .. } in clusters {
            let (index, values) =
                snapshot.as_ref().map_or((&no_index, &no_values), |snapshot| (&snapshot.index, &snapshot.values));
            let context = if clusters.len() > 1 { &session.context } else { "" };
            views.push(ClusterView { index, values, address: &session.cluster, context });
        }
        let mut graph = Graph::new(views, Timestamp::now());
        remember(&mut self.had_old_value, &mut graph);
        let (query, had_old_value) = (self.query.as_ref(), &self.had_old_value);
        let following =
            Following { query, had_old_value, has_old_value_to_search: self.has_old_value, since: self.since };
        let namespaces: Vec<_> = clusters.iter().map(|cluster| &cluster.session.namespace).collect();
        let mut result = WaitResult::of(&WaitRequest {
            status: &credential::status::Status::new(graph),
            namespaces: &namespaces,
            following,
            soak: self.soak,
        });
        for (cluster, Watched { snapshot, trouble, .. }) in clusters.iter().enumerate() {
            for cause in snapshot.iter().flat_map(|snapshot| snapshot.gaps_in(&[Kind::PushSecret])) {
                let message =
                    format!("no PushSecret has carried the old value to another remote key; not checked: {cause}");
                result.gaps.assumed.push(Assumption {
                    cluster: Some(cluster),
                    ..Assumption::new(Link::Synced, message, "get the right to list PushSecrets")
                });
            }
            let gaps = snapshot.iter().flat_map(|snapshot| snapshot.gaps_in(&ESSENTIAL));
            result.gaps.unseen.extend(gaps.map(|cause| Unseen { cluster, cause, is_final: true }));
            result.gaps.unseen.extend(trouble.iter().map(|trouble| Unseen {
                cluster,
                cause: trouble.cause.clone(),
                is_final: trouble.is_final,
            }));
        }
        result
    }
}
