//! What caused a workload's last rollout, told from its two newest revisions.

use jiff::Timestamp;
use serde_json::Value;

use crate::cluster::api::{self, Api};
use crate::cluster::history;
use crate::model::resource::kind::RestartMethod;
use crate::model::resource::revision::{self, RolloutCause};
use crate::model::resource::workload::Workload;
use crate::model::text::span;

pub async fn last_rollout(api: &Api, workload: &Workload, now: Timestamp) -> api::Result<String> {
    let Some((_, json)) = api.find(&workload.id).await? else { return Ok("unknown".to_owned()) };
    let revisions = history::revisions(api, workload.id.kind, &workload.id.namespace, &json).await?;
    let created = revisions.first().and_then(|revision| revision.created);
    let ago = |time: Option<Timestamp>| {
        time.map(|time| format!(", {} ago", span(now.duration_since(time)))).unwrap_or_default()
    };
    if workload.id.kind.restarts_by(RestartMethod::RestartAt) && workload.restarted_at > created {
        return Ok(format!("a restart by {}{}", manager_of(&json, "f:restartAt"), ago(workload.restarted_at)));
    }
    let cause = match revision::last_cause(&revisions) {
        None => return Ok("unknown, as no earlier revision is kept".to_owned()),
        Some(RolloutCause::Rollback) => return Ok("a rollback".to_owned()),
        Some(RolloutCause::Creation) => "its creation".to_owned(),
        Some(RolloutCause::Reloader) => "Reloader".to_owned(),
        Some(RolloutCause::Secretwire) => "secretwire".to_owned(),
        Some(RolloutCause::Kubectl) => "kubectl rollout restart".to_owned(),
        Some(RolloutCause::Other) => {
            format!("another change, such as a GitOps sync (last written by {})", manager_of(&json, "f:template"))
        }
    };
    Ok(cause + &ago(created))
}

/// The latest writer among those that own this field of the spec.
fn manager_of<'a>(workload: &'a Value, field: &str) -> &'a str {
    let entries = workload["metadata"]["managedFields"].as_array().into_iter().flatten();
    let owners = entries.filter(|entry| !entry["fieldsV1"]["f:spec"][field].is_null());
    owners.max_by_key(|entry| entry["time"].as_str()).and_then(|entry| entry["manager"].as_str()).unwrap_or("someone")
}
