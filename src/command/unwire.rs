//! `secretwire unwire`

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use futures::StreamExt;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::cluster::api::Api;
use crate::cluster::snapshot::Snapshot;
use crate::cluster::{installation, write};
use crate::command::session::Session;
use crate::flags::cluster::{ClusterFlags, Selection};
use crate::flags::consent::Consent;
use crate::flags::coverage::Coverage;
use crate::flags::inherited::mode_of_container;
use crate::model::resource::annotations::Annotation;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::object::{DecodeOptions, Object};
use crate::model::wiring::{self, marker};
use crate::report::terminal::{Printer, complain, emit_to_stderr};
use crate::report::unwire::{LostPairing, Unwire, UnwireProgress};
use crate::report::{Details, Report, Status};

const CONCURRENCY: usize = 4;
const ATTEMPTS: usize = 5;
const OLD_REPLICAS_STOP_WITHIN: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, PartialEq)]
enum Pass {
    /// Asks the API server what it would do, so that either every object is unwired or none is.
    DryRun,
    Write,
}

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

pub async fn run(args: Args, printer: &mut Printer) -> Result<Report> {
    let session = Session::open(&args.cluster, &args.selection).await?;
    wait_for_old_replicas(&session.api).await?;
    let kinds = Kind::wirable().chain([Kind::Secret]);
    let snapshot = session.snapshot(&session.scope(session.policy_for_writing(args.coverage).await?, kinds)).await?;
    let decode_options = &snapshot.index.reloader.decode_options;
    let is_target = |object: &&Object| snapshot.selects(object.id()) && !ours(object, decode_options).is_empty();
    let mut targets: Vec<_> = snapshot.index.objects().filter(is_target).map(Object::id).cloned().collect();
    targets.sort();
    let unclear = with_unclear_key(&session.api, &snapshot, &targets).await?;
    targets.retain(|id| !unclear.contains(id));
    let left_wired =
        format!("{} objects were left wired, as the key of their search or match is not known", unclear.len());
    ensure!(unclear.is_empty() || !targets.is_empty(), left_wired);

    let wider = session.wider_coverage(&snapshot.index.policy);
    let unwire = Unwire {
        wider_command: wider.map(|flags| session.command("unwire", format!("{}{flags}", session.selection()))),
        place: session.namespace.to_string(),
        targets: targets.clone(),
        losses: lost_pairings(&snapshot),
        progress: UnwireProgress::Listed,
    };
    let report = |progress| Report::without_findings(Details::Unwire(Unwire { progress, ..unwire.clone() }));
    let mut show = |progress| printer.update(&report(progress));
    show(UnwireProgress::Listed);

    let total = targets.len();
    let refused = remove_all(&session.api, &targets, decode_options, Pass::DryRun).await;
    ensure!(refused == 0, "nothing was changed: {refused} of {total} objects cannot be unwired");
    let progress = if args.consent.dry_run {
        UnwireProgress::WouldUnwire
    } else if total == 0 {
        UnwireProgress::Listed
    } else {
        show(UnwireProgress::Unwiring);
        args.consent.ask(&format!("Remove secretwire's annotations from {total} objects?"))?;
        let failed = remove_all(&session.api, &targets, decode_options, Pass::Write).await;
        ensure!(failed == 0, "{failed} of {total} objects could not be unwired");
        UnwireProgress::Unwired
    };

    let exit = if snapshot.hidden.iter().any(|&kind| kind != Kind::Namespace) {
        let causes = Vec::from_iter(snapshot.unchecked()).join("; ");
        Status::Error.because(format!("some objects may still be wired: {causes}"))
    } else if unclear.is_empty() {
        Status::Success.into()
    } else {
        Status::Error.because(left_wired)
    };
    Ok(report(progress).with_exit(exit))
}

/// `helm upgrade --wait` returns while replicas with the earlier modes still answer, and they would wire objects again.
async fn wait_for_old_replicas(api: &Api) -> Result<()> {
    let Some(installed) = installation::find(api).await?.filter(|installed| installed.is_in_service) else {
        return Ok(());
    };
    let modes = |container: &Value| {
        [("inject", "SECRETWIRE_INJECT"), ("validate", "SECRETWIRE_VALIDATE")]
            .map(|(flag, variable)| mode_of_container::<String>(container, flag, variable))
    };
    let has_old_replica = async || {
        let running = installation::running_containers(api, &installed.namespace).await?;
        anyhow::Ok(running.iter().any(|container| modes(container) != modes(&installed.container)))
    };
    if has_old_replica().await? {
        emit_to_stderr("Waiting for the replicas of secretwire that have the earlier settings to stop.\n");
    }
    let started = Instant::now();
    while has_old_replica().await? {
        ensure!(
            started.elapsed() < OLD_REPLICAS_STOP_WITHIN,
            "nothing was changed: namespace {} still has a replica of secretwire with the earlier settings; finish its rollout first",
            installed.namespace
        );
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    Ok(())
}

/// Reports each object that may have been wired under a key that nothing names any more. It must keep `wired`, so that
/// a second run that is told the key still finds it.
async fn with_unclear_key(api: &Api, snapshot: &Snapshot, targets: &[Id]) -> Result<BTreeSet<Id>> {
    let mut unclear = BTreeSet::new();
    for id in targets.iter().filter(|id| snapshot.index.get(id).is_some_and(marker::has_unknown_key)) {
        let Some((_, object)) = api.find(id).await? else { continue };
        let annotations = object["metadata"]["annotations"].as_object().into_iter().flatten();
        let annotations = annotations.filter_map(|(key, value)| Some((key.as_str(), value.as_str()?)));
        let keys = marker::possible_keys(annotations, snapshot.index.reloader.keys_in(&id.namespace));
        if !keys.is_empty() {
            let flag = if id.kind == Kind::Secret { "--search-match-annotation" } else { "--auto-search-annotation" };
            complain(&format!(
                "{id}: secretwire may have added {}. If so, run again with {flag} and that key. If not, remove {} from it",
                keys.join(" or "),
                Annotation::Wired.usual_key(),
            ));
            unclear.insert(id.clone());
        }
    }
    Ok(unclear)
}

fn ours(object: &Object, decode_options: &DecodeOptions) -> Vec<String> {
    let keys = &decode_options.in_namespace(&object.id().namespace).keys;
    marker::ours(object, keys).into_iter().map(str::to_owned).collect()
}

fn lost_pairings(snapshot: &Snapshot) -> Vec<LostPairing> {
    let mut losses = Vec::new();
    for object in snapshot.index.objects() {
        let Object::Workload(workload) = object else { continue };
        let cx = snapshot.index.context_for_report(&workload.id.namespace, Timestamp::now());
        for secret in snapshot.index.namespace(&workload.id.namespace).secrets_of(object) {
            if wiring::loses_pairing(workload, &secret, |id| snapshot.selects(id), &cx) {
                losses.push(LostPairing { workload: workload.id.clone(), secret: secret.name });
            }
        }
    }
    losses
}

/// Reports each object that fails, and gives their number.
async fn remove_all(api: &Api, targets: &[Id], decode_options: &DecodeOptions, pass: Pass) -> usize {
    let attempts = futures::stream::iter(targets).map(async |id| (id, remove(api, id, decode_options, pass).await));
    let mut results = attempts.buffered(CONCURRENCY);
    let mut failed = 0;
    while let Some((id, result)) = results.next().await {
        if let Err(error) = result {
            complain(&format!("{id}: {error:#}"));
            failed += 1;
        }
    }
    failed
}

async fn remove(api: &Api, id: &Id, decode_options: &DecodeOptions, pass: Pass) -> Result<()> {
    let dry_run = pass == Pass::DryRun;
    let ours = |json: &Value| {
        Object::decode(id.kind, json, decode_options).map(|object| ours(&object, decode_options)).unwrap_or_default()
    };
    for _ in 0..ATTEMPTS {
        let Some((url, object)) = api.find(id).await? else { return Ok(()) };
        let removals: Value = ours(&object).into_iter().map(|key| (key, Value::Null)).collect();
        // The resource version keeps us from removing an annotation that someone has just adopted.
        let patch =
            json!({"metadata": {"resourceVersion": object["metadata"]["resourceVersion"], "annotations": removals}});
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
