//! Writes to users' objects.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::api::{Api, Result, Url};
use crate::model::admission::rotation::BACKFILL_MANAGER;
use crate::model::resource::annotations::Annotation;
use crate::model::resource::kind::{Kind, RestartMethod};

/// Sends an object through admission with an empty patch, so that what the webhook adds has no field manager.
/// It is refused with a conflict if the object is no longer the one given.
pub async fn readmit(api: &Api, url: &Url, object: &Value, dry_run: bool) -> Result<Value> {
    let url = url.clone().with("fieldManager", BACKFILL_MANAGER).dry_run(dry_run);
    api.patch(&url, &json!({"metadata": {"resourceVersion": object["metadata"]["resourceVersion"]}})).await
}

/// Has a workload's controller replace its pods. It is refused with a conflict if the object is no longer the one given.
pub async fn restart(api: &Api, url: &Url, kind: Kind, object: &Value, now: Timestamp, manager: &str) -> Result<Value> {
    let spec = if kind.restarts_by(RestartMethod::RestartAt) {
        json!({"restartAt": now})
    } else {
        json!({"template": {"metadata": {"annotations": {Annotation::RestartedAt.usual_key(): now}}}})
    };
    let patch = json!({"metadata": {"resourceVersion": object["metadata"]["resourceVersion"]}, "spec": spec});
    api.patch(&url.clone().with("fieldManager", manager), &patch).await
}

/// Whether two versions of an object differ outside their metadata.
pub fn differ_in_content(a: &Value, b: &Value) -> bool {
    let mut keys = [a, b].into_iter().filter_map(Value::as_object).flat_map(|fields| fields.keys());
    keys.any(|key| key != "metadata" && a[key] != b[key])
}
