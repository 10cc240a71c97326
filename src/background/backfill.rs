//! Brings one existing object's annotations into line, by sending it through admission.

use std::fmt;

use jiff::Timestamp;
use serde_json::Value;

use crate::cluster::api::{self, Api};
use crate::cluster::cache::Cache;
use crate::cluster::event::Event;
use crate::cluster::write;
use crate::model::object::{Id, Object};
use crate::model::wiring::{self, Plan};

pub enum Failure {
    Api(api::Error),
    NotAdmitted,
    WouldChangeContent,
}

impl Failure {
    pub fn label(&self) -> &'static str {
        match self {
            Self::Api(error) if error.is(409) => "conflict",
            Self::Api(_) => "error",
            Self::NotAdmitted => "missed",
            Self::WouldChangeContent => "unsafe",
        }
    }
}

impl From<api::Error> for Failure {
    fn from(error: api::Error) -> Self {
        Self::Api(error)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Api(error) => error.fmt(f),
            Self::NotAdmitted => f.write_str("the API server did not call the mutating webhook, or the call failed"),
            Self::WouldChangeContent => f.write_str(
                "another webhook or policy would change more than its metadata, so it waits for its next update",
            ),
        }
    }
}

struct Needed {
    object: Object,
    plan: Plan,
    description: String,
}

fn needed(cache: &Cache, object: Object) -> Option<Needed> {
    let index = cache.read();
    let namespace = object.id().namespace.clone();
    let cx = index.context(&namespace, Timestamp::now())?;
    let plan = wiring::plan(&object, &index.namespace(&namespace).sources_for(&object), &cx)?;
    Some(Needed { description: plan.describe(&cx), plan, object })
}

/// Gives the Event to record if it changed the object.
pub async fn backfill(api: &Api, cache: &Cache, id: &Id) -> Result<Option<Event>, Failure> {
    let needed_by = |json: &Value| -> api::Result<_> {
        let lens = cache.lens.borrow().clone();
        Ok(needed(cache, Object::decode(id.kind, json, &lens)?))
    };
    let indexed = cache.read().get(id).cloned();
    if indexed.and_then(|object| needed(cache, object)).is_none() {
        return Ok(None);
    }
    let Some((url, before)) = api.find(id).await? else { return Ok(None) };
    let Some(Needed { object, plan, description }) = needed_by(&before)? else { return Ok(None) };

    // The patch passes every mutating webhook in the cluster. One that is newer than the object may rewrite its pod
    // template, and wiring must restart nothing. So it is tried as a dry run first.
    for dry_run in [true, false] {
        let after = write::readmit(api, &url, &before, dry_run).await?;
        if dry_run && write::differ_in_content(&before, &after) {
            return Err(Failure::WouldChangeContent);
        }
        if needed_by(&after)?.is_some_and(|still| still.plan == plan) {
            return Err(Failure::NotAdmitted);
        }
    }
    tracing::info!(object = %id, "{description}");
    let reason = if matches!(plan, Plan::Wire { .. }) { "Wired" } else { "Unwired" };
    let version = before["metadata"]["resourceVersion"].as_str().unwrap_or_default();
    Ok(Some(Event::normal(&object, reason, &description, version)))
}
