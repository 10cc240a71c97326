//! Writes to users' objects.

use serde_json::{Map, Value, json};

use super::api::{Api, Result, Url};
use super::installation::NAME;
use crate::model::admission::Stage;
use crate::model::admission::rotation::BACKFILL_MANAGER;
use crate::model::resource::annotations::Annotation;
use crate::model::resource::external_secret::sync::Forcing;
use crate::model::resource::kind::RestartMethod;
use crate::model::restart::attempt::Attempt;
use crate::model::staleness::stamp::whole_second;

/// Sends an object through admission with an empty patch, so that what the webhook adds has no field manager.
/// It is refused with a conflict if the object is no longer the one given.
pub async fn readmit(api: &Api, url: &Url, object: &Value, dry_run: bool) -> Result<Value> {
    let url = url.clone().with("fieldManager", BACKFILL_MANAGER).dry_run(dry_run);
    api.patch(&url, &json!({"metadata": {"resourceVersion": object["metadata"]["resourceVersion"]}})).await
}

/// Changes annotations without the webhook. It is refused with a conflict if the object is no longer the one given.
pub async fn annotate(
    api: &Api,
    url: &Url,
    object: &Value,
    annotations: &Map<String, Value>,
    dry_run: bool,
) -> Result<Value> {
    let url = url.clone().with("fieldManager", NAME).dry_run(dry_run);
    let metadata = json!({"resourceVersion": object["metadata"]["resourceVersion"], "annotations": annotations});
    api.patch(&url, &json!({"metadata": metadata})).await
}

/// Whether the mutating webhook answers for this object. It is asked by a dry run, as `verify` asks.
pub async fn reaches_webhook(api: &Api, url: &Url) -> Result<bool> {
    let url = url.clone().with("fieldManager", BACKFILL_MANAGER).dry_run(true);
    let probe = json!({"metadata": {"annotations": {Annotation::Probe.usual_key(): "true"}}});
    let warnings = api.warnings_for_patch(&url, &probe).await?;
    Ok(warnings.iter().any(|warning| warning.starts_with(&Stage::Mutate.probe_answer())))
}

/// The fields that a restart requires to be as they were read. The resource version would not do, because it moves
/// with the status, which on a busy workload is faster than a round trip.
const RESTART_PRECONDITIONS: [&str; 3] = ["/metadata/uid", "/metadata/generation", "/metadata/annotations"];

/// Has a workload's controller replace its pods. It is refused with a 422 if [`differ_for_restart`] has become true.
pub async fn restart(api: &Api, url: &Url, object: &Value, attempt: &Attempt, manager: &str) -> Result<Value> {
    let at = whole_second(attempt.made_at);
    let merged = |path: &str, change: Value| {
        let mut value = object.pointer(path).cloned().unwrap_or_default();
        json_patch::merge(&mut value, &change);
        json!({"op": "add", "path": path, "value": value})
    };
    let test = |path: &str| Some(json!({"op": "test", "path": path, "value": object.pointer(path)?}));
    let mut patch: Vec<_> = RESTART_PRECONDITIONS.into_iter().filter_map(test).collect();
    patch.push(if attempt.workload.kind.restarts_by(RestartMethod::RestartAt) {
        merged("/spec/restartAt", json!(at))
    } else {
        merged("/spec/template/metadata", json!({"annotations": {Annotation::RestartedAt.usual_key(): at}}))
    });
    let unready_key = Annotation::RestartedUnreadyAt.usual_key();
    if !attempt.was_ready {
        patch.push(merged("/metadata/annotations", json!({unready_key: at})));
    } else if object["metadata"]["annotations"].get(unready_key).is_some() {
        patch.push(merged("/metadata/annotations", json!({unready_key: null})));
    }
    api.patch(&url.clone().with("fieldManager", manager), &Value::Array(patch)).await
}

/// Makes ESO sync an ExternalSecret or a PushSecret now. It needs no right to get the object.
pub async fn force_sync(api: &Api, forcing: &Forcing, manager: &str) -> Result<Value> {
    let (id, patch) = (&forcing.id, forcing.merge_patch(jiff::Timestamp::now()));
    let mut answer = Ok(Value::Null);
    for url in Url::of_kind(id.kind, &id.namespace) {
        answer = api.patch(&url.join(&id.name).with("fieldManager", manager), &patch).await;
        if !answer.as_ref().is_err_and(|error| error.is(404)) {
            break;
        }
    }
    answer
}

pub fn differ_for_restart(a: &Value, b: &Value) -> bool {
    RESTART_PRECONDITIONS.iter().any(|path| a.pointer(path) != b.pointer(path))
}

/// Whether two versions of an object differ outside their metadata.
pub fn differ_in_content(a: &Value, b: &Value) -> bool {
    let mut keys = [a, b].into_iter().filter_map(Value::as_object).flat_map(|fields| fields.keys());
    keys.any(|key| key != "metadata" && a[key] != b[key])
}
