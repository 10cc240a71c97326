//! `secretwire unwire`

use std::process::ExitCode;

use anyhow::{Result, bail};
use futures::StreamExt;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::cluster::api::Api;
use crate::cluster::snapshot::Snapshot;
use crate::cluster::write;
use crate::command::session::Session;
use crate::flags::cluster::{ClusterFlags, Selection};
use crate::flags::consent::Consent;
use crate::flags::coverage::Coverage;
use crate::model::policy::Inject;
use crate::model::resource::annotations::Annotation;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::object::{DecodeOptions, Object};
use crate::model::wiring;
use crate::report::terminal::{complain, say};

const CONCURRENCY: usize = 4;
const ATTEMPTS: usize = 5;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    cluster: ClusterFlags,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    coverage: Coverage,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let session = Session::open(&args.cluster, &args.selection).await?;
    let kinds = Kind::wirable().chain([Kind::Secret]);
    let snapshot = session.snapshot(args.coverage.for_command(Inject::Off)?, kinds).await?;
    let decode_options = &snapshot.index.reloader.decode_options;
    let is_target = |object: &&Object| snapshot.selects(object.id()) && !wiring::ours(object).is_empty();
    let mut targets: Vec<_> = snapshot.index.objects().filter(is_target).map(Object::id).collect();
    targets.sort();

    if targets.is_empty() {
        say!("Nothing in {} has secretwire's annotations.", session.place());
    } else {
        list_losses(&snapshot);
        let obstacles = remove_all(&session.api, &targets, decode_options, true).await;
        if obstacles > 0 {
            bail!("nothing was changed: {obstacles} of {} objects cannot be unwired", targets.len());
        }
        let verb = if args.consent.dry_run { "would unwire" } else { "unwiring" };
        targets.iter().for_each(|id| say!("{verb} {id}"));
        if !args.consent.dry_run {
            args.consent.ask(&format!("Remove secretwire's annotations from {} objects?", targets.len()))?;
            match remove_all(&session.api, &targets, decode_options, false).await {
                0 => say!("Unwired {} objects.", targets.len()),
                failed => bail!("{failed} of {} objects could not be unwired", targets.len()),
            }
        }
    }
    if snapshot.hidden.iter().any(|&kind| kind != Kind::Namespace) {
        bail!("some objects may still be wired: {}", Vec::from_iter(snapshot.unchecked).join("; "));
    }
    Ok(ExitCode::SUCCESS)
}

fn list_losses(snapshot: &Snapshot) {
    let mut losses = Vec::new();
    for object in snapshot.index.objects() {
        let Object::Workload(workload) = object else { continue };
        let cx = snapshot.index.context_for_report(&workload.id.namespace, Timestamp::now());
        for sources in snapshot.index.namespace(&workload.id.namespace).secrets_of(object) {
            if wiring::loses_pairing(workload, &sources, |id| snapshot.selects(id), &cx) {
                losses.push(format!("{} will no longer restart when Secret {} rotates", workload.id, sources.name));
            }
        }
    }
    losses.sort();
    losses.iter().for_each(|loss| say!("{loss}"));
}

/// Reports each object that fails, and gives their number.
async fn remove_all(api: &Api, targets: &[&Id], decode_options: &DecodeOptions, dry_run: bool) -> usize {
    let attempts = futures::stream::iter(targets).map(async |id| (id, remove(api, id, decode_options, dry_run).await));
    let mut outcomes = attempts.buffered(CONCURRENCY);
    let mut failed = 0;
    while let Some((id, outcome)) = outcomes.next().await {
        if let Err(error) = outcome {
            complain(&format!("{id}: {error:#}"));
            failed += 1;
        }
    }
    failed
}

async fn remove(api: &Api, id: &Id, decode_options: &DecodeOptions, dry_run: bool) -> Result<()> {
    let ours = |json: &Value| {
        Object::decode(id.kind, json, decode_options).map(|object| wiring::ours(&object)).unwrap_or_default()
    };
    for _ in 0..ATTEMPTS {
        let Some((url, object)) = api.find(id).await? else { return Ok(()) };
        let gone: Value = ours(&object)
            .into_iter()
            .map(|annotation: Annotation| (decode_options.keys.of(annotation), Value::Null))
            .collect();
        // The resource version keeps us from removing an annotation that someone has just adopted.
        let patch =
            json!({"metadata": {"resourceVersion": object["metadata"]["resourceVersion"], "annotations": gone}});
        match api.patch(&url.dry_run(dry_run), &patch).await {
            Ok(after) if dry_run && write::differ_in_content(&object, &after) => {
                bail!("another webhook or policy would change more than its metadata, which could restart it")
            }
            Ok(after) if ours(&after).is_empty() => return Ok(()),
            Ok(_) => bail!("injection would put the annotations back; turn it off, or uninstall secretwire, first"),
            Err(error) if error.is(409) => {}
            Err(error) if error.to_string().contains("secretwire.dev\" denied") => {
                bail!("validation would deny it; set validate to warn first")
            }
            Err(error) => return Err(error.into()),
        }
    }
    bail!("it keeps changing")
}
