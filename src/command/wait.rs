//! `secretwire wait`

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use futures::future::join_all;
use jiff::Timestamp;
use tokio::time::{Instant, timeout_at};

use super::session::{Inherited, Session};
use super::verdict;
use super::watched::{Deadlines, Look, Watched, watch};
use crate::flags::cluster::SeveralClusters;
use crate::flags::inherited::GivenCoverage;
use crate::flags::old_values::OldValueFlags;
use crate::flags::record_file::RecordFile;
use crate::flags::resource::Resource;
use crate::flags::secret_query::{self, SecretFlags};
use crate::flags::values::{parse_duration, parse_object, parse_past_time};
use crate::model::answers::wait::inquiry::Inquiry;
use crate::model::answers::wait::record::Record;
use crate::model::answers::wait::{Proves, Verdict, WaitResult};
use crate::model::policy::Inject;
use crate::model::staleness::stamp::whole_second;
use crate::report::progress::Progress;
use crate::report::terminal::{self, note};
use crate::report::wait::{self, WaitReport};
use crate::report::{Format, Report};

#[derive(clap::Args)]
pub struct Args {
    /// A Secret, an ExternalSecret, a ClusterExternalSecret or a PushSecret, such as secret/db [default: whatever has the old value]
    #[arg(value_name = "KIND/NAME", required_unless_present_any = ["remote_key", "old_value_file"])]
    resource: Option<Resource>,
    #[command(flatten)]
    secrets: SecretFlags,
    #[command(flatten)]
    old_values: OldValueFlags,
    /// Take your word that this object, and what read it, has no old value that matters; may be repeated
    #[arg(long, value_name = "KIND/NAMESPACE/NAME", value_parser = parse_object)]
    assume: Vec<String>,
    /// When the old value was still current, as a time or a duration ago; it must have changed since
    #[arg(long, value_name = "TIME", value_parser = parse_past_time)]
    since: Option<Timestamp>,
    /// How long containers must have been ready on the new value
    #[arg(long, default_value = "0s", value_name = "DURATION", value_parser = parse_duration)]
    soak: Duration,
    /// Exit 2 if the verdict rests on an assumption; --old-value-file implies it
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

pub async fn run(args: Args) -> Result<Report> {
    let query = args.secrets.optional_question(args.resource.as_ref())?;
    let (search, mut record_file) = args.old_values.read()?;
    terminal::hide(search.spellings());
    let mut deadlines = Deadlines::with_one_look(args.timeout);
    if !args.timeout.is_zero() {
        deadlines.to_list = deadlines.to_wait;
    }
    let selection = args.secrets.selection(args.resource.as_ref(), &args.clusters.flags);
    let sessions = Session::open_all(&args.clusters, &selection).await?;
    let addresses = sessions.iter().map(|session| session.cluster.clone()).collect();
    let mut inquiry = Inquiry {
        proves: if search.is_empty() { Proves::Delivery } else { Proves::Revocation },
        query,
        asked_in: sessions.iter().map(|session| session.namespace.clone()).collect(),
        // Kubernetes cuts its times to whole seconds, so a write in the same second would otherwise never count.
        since: args.since.map(whole_second),
        soak: args.soak.try_into()?,
        search: Arc::new(search),
        record: record_file.as_mut().map_or(Ok(Record::default()), |file| file.load(&addresses))?,
        earlier_record: record_file.as_mut().and_then(|file| file.earlier.take()),
        assumed: args.assume.into_iter().collect(),
        ..Inquiry::default()
    };
    if record_file.is_none() && inquiry.proves == Proves::Revocation {
        note(&format!("warning: no record is kept beside a pipe{WITHOUT_RECORD}"));
    }
    let mut outdated = record_file.as_ref().filter(|file| file.is_outdated).map(|file| file.path.clone());
    let may_carry_on = inquiry.earlier_record.is_some();

    let (mut clusters, mut origins) = (Vec::new(), Vec::new());
    let inherited = join_all(sessions.iter().map(|session| inherit(session, &args.coverage, deadlines.to_list))).await;
    for (session, inherited) in sessions.iter().zip(inherited) {
        let Inherited { policy, from_installation, .. } = inherited?;
        origins.push(session.origin(&policy, from_installation, Timestamp::now()));
        clusters.push(verdict::cluster_to_watch(session, policy, &inquiry));
    }
    let judge = |clusters: &mut [Watched]| {
        let Some(result) = verdict::look(&mut inquiry, clusters, &BTreeMap::new())? else { return Ok(None) };
        ensure_match(&inquiry, clusters, &result)?;
        let carries_on = may_carry_on && inquiry.earlier_record.take().is_none();
        if let Some(path) = outdated.take().filter(|_| !carries_on) {
            note(&format!(
                "warning: the value's file has changed since {0} was written, so this run knows nothing of what earlier runs saw. A new record moves that one to {0}.previous",
                path.display()
            ));
        }
        keep(&inquiry.record, &mut record_file);
        Ok(Some(Look { is_final: result.is_final(), answer: result }))
    };
    let mut progress = Progress::default();
    let result = watch(&mut clusters, deadlines, judge, |result| progress.with_fixes(result)).await?;

    let users = verdict::user_names(&Vec::from_iter(&sessions), args.output).await;
    for (origin, cluster) in origins.iter_mut().zip(&clusters) {
        (origin.generated_at, origin.scope.namespace) = (Timestamp::now(), cluster.scope.namespace.clone());
    }
    let question = inquiry.query.as_ref().map_or("whatever has the old value".to_owned(), ToString::to_string);
    let mut report = WaitReport::new(result, &origins, users, question, args.strict);
    if report.verdict == Verdict::Clear && record_file.is_some_and(|file| file.rests_on_a_pipe()) {
        let caveat =
            "This is about the value that the record was made for. Nothing shows that the piped value is that one.";
        report.caveats.push(caveat.to_owned());
    }
    if let (Proves::Delivery, Some(query)) = (inquiry.proves, &inquiry.query) {
        let arguments = format!("{} {} --old-value-file FILE", secret_query::repeated(query), sessions[0].selection());
        report.search_command = Some(sessions[0].command("wait", arguments));
    }
    Ok(report.into_report(origins.swap_remove(0)).in_format(args.output))
}

const WITHOUT_RECORD: &str = ". A later run will not know what this one saw. Name a file for it with --record";

/// The run goes on without a record that cannot be written, as it has all of it in memory.
fn keep(record: &Record, record_file: &mut Option<RecordFile>) {
    let Some(file) = record_file else { return };
    match file.save(record) {
        Ok(true) => {
            note(&format!("note: what was seen is recorded in {}; later runs need that file", file.path.display()))
        }
        Ok(false) => {}
        Err(error) => {
            note(&format!("warning: cannot write the record {}: {error}{WITHOUT_RECORD}", file.path.display()));
            *record_file = None;
        }
    }
}

/// With an old value, deleting the Secret is one way to fix it.
fn ensure_match(inquiry: &Inquiry, clusters: &[Watched], result: &WaitResult) -> Result<()> {
    let is_in_sight = clusters.iter().all(|cluster| cluster.trouble.is_none());
    let has_match = result.has_match || (inquiry.proves == Proves::Revocation && inquiry.record.had_match);
    if let Some(query) = inquiry.query.as_ref().filter(|_| is_in_sight && !has_match) {
        let gaps: String = result.gaps.unseen.iter().map(|gap| format!("; not checked: {}", gap.cause)).collect();
        let places = clusters.iter().map(|cluster| (&cluster.session.namespace, cluster.session.context.as_str()));
        bail!("there is no {query} in {}{gaps}", wait::place(places));
    }
    Ok(())
}

/// The installation's coverage only words the suggested commands, so an outage here holds up nothing.
async fn inherit(session: &Session, given: &GivenCoverage, deadline: Instant) -> Result<Inherited> {
    let halfway = Instant::now() + deadline.saturating_duration_since(Instant::now()) / 2;
    match timeout_at(halfway, session.inherit(given, Inject::Off)).await {
        Ok(Ok(inherited)) => Ok(inherited),
        _ => Ok(Inherited { policy: given.parse()?.for_command(Inject::Off)?, from_installation: false, doubt: None }),
    }
}
