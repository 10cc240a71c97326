//! `secretwire explain`

mod rollout;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use futures::StreamExt;
use jiff::Timestamp;

use crate::cluster::api::Api;
use crate::command::session::{Inherited, Session};
use crate::flags::cluster::ClusterFlags;
use crate::flags::fail_on::FailOn;
use crate::flags::inherited::GivenCoverage;
use crate::flags::resource::Resource;
use crate::flags::secret_query::{self, SecretFlags};
use crate::model::answers::explain::objects::ObjectsToExplain;
use crate::model::policy::Inject;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::workload::Workload;
use crate::report::explain::Explain;
use crate::report::{Details, Format, Report};

#[derive(clap::Args)]
pub struct Args {
    /// A Secret, an ExternalSecret, a ClusterExternalSecret, a PushSecret or a workload, such as secret/db or deployment/shop
    #[arg(value_name = "KIND/NAME", required_unless_present = "remote_key")]
    resource: Option<Resource>,
    #[command(flatten)]
    secrets: SecretFlags,
    /// The form of the report
    #[arg(short, long, default_value = "text", value_name = "FORMAT")]
    #[arg(value_parser = Format::one_of(&[Format::Text, Format::Json, Format::Html]))]
    output: Format,
    #[command(flatten)]
    fail_on: FailOn,
    #[command(flatten)]
    cluster: ClusterFlags,
    #[command(flatten)]
    coverage: GivenCoverage,
}

pub async fn run(args: Args) -> Result<Report> {
    let session = Session::open(&args.cluster, &args.secrets.selection(args.resource.as_ref(), &args.cluster)).await?;
    let Inherited { mut policy, from_installation, doubt } = session.inherit(&args.coverage, Inject::Off).await?;
    let workload = args.resource.as_ref().filter(|resource| resource.kind.is_wirable());
    let workload = workload.map(|resource| Id::new(resource.kind, session.namespace.api_name(), &resource.name));
    if let Some(id) = &workload {
        ensure!(
            !session.namespace.is_all(),
            "-A is for Secrets and remote keys; name the workload's namespace with -n"
        );
        if !policy.workloads.contains(&id.kind) {
            policy.workloads.push(id.kind);
            policy.flags += &format!(" --workloads {}", id.kind.info().plural);
        }
    }
    let mut scope = session.full_scope(policy, Kind::with_pod_template());
    // The Secrets of one credential are told by their values too.
    scope.values = workload.is_none().then(Default::default);
    let mut snapshot = session.snapshot_with_siblings(&scope).await?;
    snapshot.read_keys(&session.api).await?;
    let (index, now) = (&snapshot.index, Timestamp::now());

    let status = session.status(&snapshot);
    let (mut asked, mut wait_command) = (workload.as_ref().map(Id::to_string).unwrap_or_default(), None);
    let to_explain = match &workload {
        Some(id) => {
            ObjectsToExplain::of_workload(&status, id).with_context(|| format!("there is no {id} that you may list"))?
        }
        None => {
            let question = args.secrets.question(args.resource.as_ref())?;
            asked = question.to_string();
            wait_command =
                Some(session.command("wait", format!("{} {}", secret_query::repeated(&question), session.selection())));
            let to_explain = ObjectsToExplain::of_secrets(&status, &question, &session.namespace);
            to_explain.with_context(|| format!("there is no {question} that you may list in {}", session.namespace))?
        }
    };

    let rollouts = last_rollouts(&session.api, to_explain.workloads(), now).await;
    let mut result = to_explain.audit();
    result.unchecked.extend(snapshot.unchecked().chain(doubt));

    let explain = Explain {
        question: asked,
        staleness_checked: index.visibility.pods && index.visibility.secrets,
        secrets: to_explain.explain(&rollouts),
        workload,
        wait_command,
        now,
    };
    let origin = session.origin(&index.policy, from_installation, now);
    let report = Report::new(result, Details::Explain(explain)).with_origin(origin);
    Ok(report.in_format(args.output).failing_on(args.fail_on.least_severity(), args.fail_on.strict))
}

async fn last_rollouts(api: &Api, workloads: Vec<&Workload>, now: Timestamp) -> BTreeMap<Id, String> {
    let mut seen = BTreeSet::new();
    let rolled = workloads.into_iter().filter(|workload| workload.id.kind.is_wirable() && seen.insert(&workload.id));
    let look_up = async |workload: &Workload| {
        let cause = rollout::last_rollout(api, workload, now).await;
        (workload.id.clone(), cause.unwrap_or_else(|error| format!("unchecked: {error}")))
    };
    futures::stream::iter(rolled).map(look_up).buffer_unordered(8).collect().await
}
