//! Writes to users' objects.

use serde_json::{Value, json};

use super::api::{Api, Result, Url};

/// The webhook for Secrets lets through whatever this manager sends, markers or none. It never comes to own a field.
const BACKFILL_MANAGER: &str = "secretwire-backfill";

/// Sends an object through admission with an empty patch, so that what the webhook adds has no field manager.
/// It is refused with a conflict if the object is no longer the one given.
pub async fn readmit(api: &Api, url: &Url, object: &Value, dry_run: bool) -> Result<Value> {
    let url = url.clone().with("fieldManager", BACKFILL_MANAGER).dry_run(dry_run);
    api.patch(&url, &json!({"metadata": {"resourceVersion": object["metadata"]["resourceVersion"]}})).await
}

/// Whether two versions of an object differ outside their metadata.
pub fn differ_in_content(a: &Value, b: &Value) -> bool {
    let mut keys = [a, b].into_iter().filter_map(Value::as_object).flat_map(|fields| fields.keys());
    keys.any(|key| key != "metadata" && a[key] != b[key])
}
