//! Telling a rollback from a new fault.

use serde_json::Value;

use super::api::{Api, JSON, METADATA_LIST, Result, Url};
use super::list;
use crate::model::marks::is_valid_key;
use crate::model::object::Kind;

/// The labels by which controllers tell their revisions apart.
const HASH_LABELS: [&str; 2] = ["pod-template-hash", "rollouts-pod-template-hash"];

pub async fn is_rollback(api: &Api, kind: Kind, namespace: &str, new: &Value, old: Option<&Value>) -> Result<bool> {
    let changes_template = old.is_some_and(|old| old["spec"]["template"] != new["spec"]["template"]);
    Ok(helm_rolls_back(api, new).await? || (changes_template && has_revision(api, kind, namespace, new).await?))
}

/// Helm labels a release's record for as long as it is rolling back.
async fn helm_rolls_back(api: &Api, object: &Value) -> Result<bool> {
    let annotation = |key: &str| object["metadata"]["annotations"][key].as_str().filter(|name| is_valid_key(name));
    let (Some(name), Some(namespace)) =
        (annotation("meta.helm.sh/release-name"), annotation("meta.helm.sh/release-namespace"))
    else {
        return Ok(false);
    };
    let labels = format!("owner=helm,status=pending-rollback,name={}", name.replace('/', ""));
    let mut found = false;
    list::items(
        api,
        &Url::collection("v1", "secrets", namespace).with("labelSelector", &labels),
        METADATA_LIST,
        |_| found = true,
    )
    .await?;
    Ok(found)
}

/// Whether one of the workload's revisions has the pod template that it is being given.
async fn has_revision(api: &Api, kind: Kind, namespace: &str, workload: &Value) -> Result<bool> {
    let (plural, at) = match kind {
        Kind::StatefulSet | Kind::DaemonSet => ("controllerrevisions", "/data/spec/template"),
        _ => ("replicasets", "/spec/template"),
    };
    let labels = workload["spec"]["selector"]["matchLabels"].as_object().into_iter().flatten();
    let labels: Vec<_> = labels.map(|(key, value)| format!("{key}={}", value.as_str().unwrap_or_default())).collect();
    let url = Url::collection("apps/v1", plural, namespace).with("labelSelector", &labels.join(","));
    let mut found = false;
    list::items(api, &url, JSON, |json| {
        let Ok(revision) = serde_json::from_slice::<Value>(json) else { return };
        let mut owners = revision["metadata"]["ownerReferences"].as_array().into_iter().flatten();
        found |= owners.any(|owner| owner["uid"] == workload["metadata"]["uid"])
            && revision.pointer(at).is_some_and(|earlier| is_same(kind, &workload["spec"]["template"], earlier));
    })
    .await?;
    Ok(found)
}

fn is_same(kind: Kind, template: &Value, earlier: &Value) -> bool {
    let (spec, earlier_spec) = (&template["spec"], &earlier["spec"]);
    let labels = |template: &Value| {
        let mut labels = template["metadata"]["labels"].as_object().cloned().unwrap_or_default();
        labels.retain(|key, _| !HASH_LABELS.contains(&key.as_str()));
        labels
    };
    labels(template) == labels(earlier)
        && template["metadata"]["annotations"] == earlier["metadata"]["annotations"]
        && if kind.is_custom() { is_within(spec, earlier_spec) } else { spec == earlier_spec }
}

/// A custom resource's template lacks the defaults that its ReplicaSet's was given.
fn is_within(part: &Value, whole: &Value) -> bool {
    match (part, whole) {
        (Value::Object(fields), _) => fields.iter().all(|(key, value)| is_within(value, &whole[key])),
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_within(a, b)),
        _ => part == whole,
    }
}
