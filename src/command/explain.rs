//! `secretwire explain`

use std::collections::BTreeMap;
use std::process::ExitCode;

use anyhow::{Result, bail};
use futures::StreamExt;
use jiff::Timestamp;
use serde_json::Value;

use crate::cluster::api::{self, Api};
use crate::cluster::history;
use crate::command::session::Session;
use crate::flags::cluster::{ClusterFlags, Selection};
use crate::flags::coverage::Coverage;
use crate::flags::fail_on::FailOn;
use crate::flags::resource::Resource;
use crate::model::assessment::Assessment;
use crate::model::explanation::{Consumer, Explained};
use crate::model::policy::Inject;
use crate::model::resource::id::Id;
use crate::model::resource::kind::{Kind, RestartMethod};
use crate::model::resource::object::Object;
use crate::model::resource::revision::{self, Cause};
use crate::model::resource::workload::Workload;
use crate::model::text::span;
use crate::report::explain::Explain;
use crate::report::{Details, Format, Report, terminal};

#[derive(clap::Args)]
pub struct Args {
    /// A Secret, an ExternalSecret or a workload, such as secret/db or deployment/shop
    #[arg(value_name = "KIND/NAME")]
    resource: Resource,
    /// The form of the report
    #[arg(short, long, default_value = "text", value_name = "FORMAT")]
    #[arg(value_parser = Format::one_of(&[Format::Text, Format::Json]))]
    output: Format,
    #[command(flatten)]
    fail_on: FailOn,
    #[command(flatten)]
    cluster: ClusterFlags,
    #[command(flatten)]
    coverage: Coverage,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let session = Session::open(&args.cluster, &Selection::default()).await?;
    let root = Id::new(args.resource.kind, &session.namespace, &args.resource.name);
    let is_workload = root.kind.is_wirable();
    let mut policy = args.coverage.for_command(Inject::Off)?;
    policy.workloads.extend(is_workload.then_some(root.kind));
    let mut snapshot = session.full_snapshot(policy, Kind::wirable().chain([Kind::Job, Kind::CronJob])).await?;
    snapshot.read_keys(&session.api, &session.namespace).await?;
    let (index, now) = (&snapshot.index, Timestamp::now());
    let (namespace, cx) = (index.namespace(&session.namespace), index.context_for_report(&session.namespace, now));

    let (secrets, workloads): (Vec<_>, Vec<&Workload>) = match index.get(&root) {
        Some(object @ Object::Workload(workload)) => (namespace.secrets_of(object), vec![workload]),
        _ if is_workload => bail!("there is no {root} that you may list"),
        _ => {
            let secret = snapshot.secret_of(&root)?;
            let workloads = namespace.consumers(&secret.name).collect();
            (vec![secret], workloads)
        }
    };
    let rolled = futures::stream::iter(workloads.iter().filter(|workload| !workload.id.kind.is_job()));
    let rolled = rolled.map(async |workload| (&workload.id, last_rollout(&session.api, workload, now).await));
    let rollouts: BTreeMap<_, _> = rolled.buffer_unordered(8).collect().await;
    let explain = |secret| {
        let pairs = workloads.iter().map(|workload| {
            let rollout = rollouts
                .get(&workload.id)
                .map(|found| found.clone().unwrap_or_else(|error| format!("unchecked: {error}")));
            Consumer::of(workload, secret, rollout, namespace, &cx)
        });
        Explained::of(secret, pairs.collect(), &cx)
    };
    let explained: Vec<_> = secrets.iter().map(explain).collect();

    let secret_ids = secrets.iter().flat_map(|s| s.stored.iter().map(|s| &s.id).chain(s.writers.iter().map(|w| &w.id)));
    let objects = workloads.iter().map(|workload| &workload.id).chain(secret_ids).filter_map(|id| index.get(id));
    let mut assessment = Assessment::of(index, objects, now);
    assessment
        .findings
        .retain(|finding| finding.secret.as_ref().is_none_or(|name| secrets.iter().any(|s| s.name == *name)));
    assessment.unchecked.extend(snapshot.unchecked.iter().cloned());

    let explain = Explain { workload: is_workload.then_some(root), secrets: explained, now };
    let report = Report::new(assessment, Details::Explain(explain));
    terminal::print(&report, args.output);
    Ok(args.fail_on.status(report.findings()))
}

async fn last_rollout(api: &Api, workload: &Workload, now: Timestamp) -> api::Result<String> {
    let Some((_, json)) = api.find(&workload.id).await? else { return Ok("unknown".to_owned()) };
    let revisions = history::revisions(api, workload.id.kind, &workload.id.namespace, &json).await?;
    let created = revisions.first().and_then(|revision| revision.created);
    let ago = |time: Option<Timestamp>| {
        time.map(|time| format!(", {} ago", span(now.duration_since(time)))).unwrap_or_default()
    };
    if workload.id.kind.restarts_by(RestartMethod::RestartAt) && workload.restarted_at > created {
        return Ok(format!("a restart by {}{}", manager_of(&json, "f:restartAt"), ago(workload.restarted_at)));
    }
    let cause = match revision::last_cause(&revisions) {
        None => return Ok("unknown, as no earlier revision is kept".to_owned()),
        Some(Cause::Rollback) => return Ok("a rollback".to_owned()),
        Some(Cause::Creation) => "its creation".to_owned(),
        Some(Cause::Reloader) => "Reloader".to_owned(),
        Some(Cause::Secretwire) => "secretwire".to_owned(),
        Some(Cause::Kubectl) => "kubectl rollout restart".to_owned(),
        Some(Cause::Other) => {
            format!("another change, such as a GitOps sync (last written by {})", manager_of(&json, "f:template"))
        }
    };
    Ok(cause + &ago(created))
}

/// The latest writer among those that own this field of the spec.
fn manager_of<'a>(workload: &'a Value, field: &str) -> &'a str {
    let entries = workload["metadata"]["managedFields"].as_array().into_iter().flatten();
    let owners = entries.filter(|entry| !entry["fieldsV1"]["f:spec"][field].is_null());
    owners.max_by_key(|entry| entry["time"].as_str()).and_then(|entry| entry["manager"].as_str()).unwrap_or("someone")
}
