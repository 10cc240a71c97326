//! A workload's earlier revisions, and the state of a Helm release.

use serde_json::Value;

use super::api::{Api, JSON, METADATA_LIST, Result, Url};
use super::list;
use crate::model::admission::rollback::HelmRelease;
use crate::model::resource::kind::Kind;
use crate::model::resource::revision::Revision;
use crate::model::resource::selector::Selector;

pub async fn is_rolling_back(api: &Api, release: &HelmRelease<'_>) -> Result<bool> {
    let records =
        Url::collection("v1", "secrets", release.namespace).with("labelSelector", &release.rollback_selector());
    let mut found = false;
    list::items(api, &records, METADATA_LIST, |_| found = true).await?;
    Ok(found)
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
