//! A workload's earlier pod templates, by which a rollback is told from a new fault.

use serde_json::Value;

use super::api::{Api, JSON, Result, Url};
use super::list;
use crate::model::object::Kind;

/// Whether one of the workload's revisions has the pod template that it is being given.
pub async fn has_revision(api: &Api, kind: Kind, namespace: &str, workload: &Value) -> Result<bool> {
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

/// Labels are left out, as each controller adds its own hash to them.
fn is_same(kind: Kind, template: &Value, earlier: &Value) -> bool {
    let (spec, earlier_spec) = (&template["spec"], &earlier["spec"]);
    template["metadata"]["annotations"] == earlier["metadata"]["annotations"]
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
