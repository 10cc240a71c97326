//! A workload's earlier revisions, and telling a rollback from a new fault.

use serde_json::Value;

use super::api::{Api, JSON, METADATA_LIST, Result, Url};
use super::list;
use crate::model::resource::annotations::is_valid_key;
use crate::model::resource::kind::Kind;
use crate::model::resource::revision::Revision;
use crate::model::resource::selector::Selector;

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
    let revisions = revisions(api, kind, namespace, workload).await?;
    Ok(revisions.iter().any(|revision| is_same(kind, &workload["spec"]["template"], &revision.template)))
}

/// A workload's ReplicaSets or ControllerRevisions, newest first.
pub async fn revisions(api: &Api, kind: Kind, namespace: &str, workload: &Value) -> Result<Vec<Revision>> {
    let plural = if kind.hash_label().is_some() { "replicasets" } else { "controllerrevisions" };
    let labels = Selector::from_json(&workload["spec"]["selector"]).to_string();
    let mut revisions = Vec::new();
    list::items(api, &Url::collection("apps/v1", plural, namespace).with("labelSelector", &labels), JSON, |json| {
        let object: Value = serde_json::from_slice(json).unwrap_or_default();
        let mut owners = object["metadata"]["ownerReferences"].as_array().into_iter().flatten();
        if owners.any(|owner| owner["uid"] == workload["metadata"]["uid"]) {
            revisions.push(Revision::of(&object));
        }
    })
    .await?;
    revisions.sort_by_key(|revision| std::cmp::Reverse(revision.number));
    Ok(revisions)
}

fn is_same(kind: Kind, template: &Value, earlier: &Value) -> bool {
    let (spec, earlier_spec) = (&template["spec"], &earlier["spec"]);
    ["labels", "annotations"].iter().all(|map| template["metadata"][map] == earlier["metadata"][map])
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
