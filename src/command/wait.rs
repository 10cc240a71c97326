//! `secretwire wait`

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use jiff::Timestamp;
use tokio::time::Instant;

use super::poll::poll;
use crate::cluster::copies;
use crate::command::session::{Inherited, Session};
use crate::flags::cluster::ClusterFlags;
use crate::flags::inherited::GivenCoverage;
use crate::flags::resource::Resource;
use crate::flags::secret_query::SecretFlags;
use crate::flags::values::{parse_duration, parse_past_time};
use crate::model::answers::audit::AuditResult;
use crate::model::answers::wait::{Since, Verdict, WaitRequest, WaitResult};
use crate::model::credential::secrets::{self, SecretQuery};
use crate::model::policy::{Inject, Policy};
use crate::model::resource::kind::Kind;
use crate::model::staleness::stamp::whole_second;
use crate::report::wait::{self, WaitReport};
use crate::report::{Details, Format, Report, Status};

/// No verdict can do without all of these.
const ESSENTIAL: [Kind; 3] = [Kind::Pod, Kind::Secret, Kind::ExternalSecret];

#[derive(clap::Args)]
pub struct Args {
    /// A Secret or an ExternalSecret, such as secret/db
    #[arg(value_name = "KIND/NAME", required_unless_present = "remote_key")]
    resource: Option<Resource>,
    #[command(flatten)]
    secrets: SecretFlags,
    /// When the provider got the new value, as a time or a duration ago; each ExternalSecret must have synced after it
    #[arg(long, value_name = "TIME", value_parser = parse_past_time)]
    since: Option<Timestamp>,
    /// How long to wait; 0s looks once
    #[arg(long, default_value = "5m", value_name = "DURATION", value_parser = parse_duration)]
    timeout: Duration,
    /// The form of the report
    #[arg(short, long, default_value = "text", value_name = "FORMAT")]
    #[arg(value_parser = Format::one_of(&[Format::Text, Format::Json]))]
    output: Format,
    #[command(flatten)]
    cluster: ClusterFlags,
    #[command(flatten)]
    coverage: GivenCoverage,
}

struct Watcher {
    session: Session,
    policy: Policy,
    question: SecretQuery,
    since: Since,
}

struct Look {
    result: WaitResult,
    /// Something is out of sight that waiting will not bring into it.
    is_blind: bool,
}

pub async fn run(args: Args) -> Result<Report> {
    let deadline = Instant::now() + args.timeout;
    let question = args.secrets.question(args.resource.as_ref())?;
    let since = match (args.since, &question) {
        (Some(time), _) => Since::Given(time),
        (None, SecretQuery::RemoteKey { .. }) => Since::LatestChange,
        (None, _) => Since::Unknown,
    };
    let session = Session::open(&args.cluster, &args.secrets.selection()).await?;
    let Inherited { mut policy, from_installation, .. } = session.inherit(&args.coverage, Inject::Off).await?;
    policy.flags += &session.connection;
    let watcher = Watcher { session, policy, question, since };
    let result = watcher.until_clear(deadline).await?;

    let audited = AuditResult { unchecked: result.unseen.clone(), ..AuditResult::default() };
    let wait = WaitReport::new(result, since);
    let status = match wait.verdict {
        Verdict::Clear => Status::Success,
        Verdict::Held => Status::Failure,
        Verdict::Unknown => Status::Error,
    };
    let origin = watcher.session.origin(&watcher.policy, from_installation, Timestamp::now());
    Ok(Report::new(audited, Details::Wait(wait)).with_origin(origin).in_format(args.output).with_exit(status))
}

impl Watcher {
    /// Gives the last look. It shows progress when standard error is a terminal.
    async fn until_clear(&self, deadline: Instant) -> Result<WaitResult> {
        let style = ProgressStyle::with_template("{spinner} {elapsed} {wide_msg}")?;
        let progress = ProgressBar::new_spinner().with_style(style).with_finish(ProgressFinish::AndClear);
        progress.set_message("Reading the cluster");
        progress.enable_steady_tick(Duration::from_millis(200));
        let is_final = |look: &Look| look.result.verdict() == Verdict::Clear || look.is_blind;
        let waiting = |look: &Look| progress.set_message(format!("Waiting for {}", wait::progress(&look.result)));
        Ok(poll(deadline, async || self.settled_look().await, is_final, waiting).await?.result)
    }

    /// The kinds are listed at slightly different times, so a Secret that changed meanwhile may have a pod that was missed.
    async fn settled_look(&self) -> Result<Look> {
        let started = whole_second(Timestamp::now());
        let look = self.look().await?;
        if look.result.verdict() == Verdict::Clear && look.result.latest_change() >= Some(started) {
            return self.look().await;
        }
        Ok(look)
    }

    async fn look(&self) -> Result<Look> {
        let Self { session, question, since, .. } = self;
        let kinds = ESSENTIAL.into_iter().chain(Kind::with_pod_template());
        let snapshot = session.snapshot_with(self.policy.clone(), kinds, ProgressBar::hidden()).await?;
        let index = &snapshot.index;
        let mut gaps: Vec<_> = snapshot.gaps_in(&ESSENTIAL).collect();
        ensure!(
            index.visibility.pods && index.visibility.secrets,
            "cannot see enough in {}: {}",
            session.namespace,
            gaps.join("; ")
        );
        let matched = &secrets::matching(index, question);
        if matched.is_empty() {
            let gaps: String = gaps.iter().map(|gap| format!("; not checked: {gap}")).collect();
            bail!("there is no {question} in {}{gaps}", session.namespace);
        }
        gaps.extend(secrets::beyond_namespace(index, &matched.secrets, &session.namespace));
        let copies = &secrets::copies(index, &matched.secrets);
        let lags = &copies::compare(&session.api, copies).await.context("cannot compare a Secret with its copies")?;
        let (connection, now) = (&session.connection, Timestamp::now());
        let mut result = WaitResult::of(&WaitRequest { index, matched, copies, lags, since: *since, connection, now });
        let is_blind = !gaps.is_empty();
        result.unseen.extend(gaps);
        Ok(Look { result, is_blind })
    }
}
