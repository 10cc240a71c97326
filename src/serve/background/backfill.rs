//! Brings one existing object's annotations into line, by sending it through admission.

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::Value;

use crate::cluster::api::{self, Api};
use crate::cluster::cache::Cache;
use crate::cluster::event::Event;
use crate::cluster::write;
use crate::model::admission::helm_labels;
use crate::model::index::namespace::Namespace;
use crate::model::policy::Context;
use crate::model::resource::id::Id;
use crate::model::resource::object::Object;
use crate::model::staleness::stamp::{self, Condition};
use crate::model::wiring::contest::Contests;
use crate::model::wiring::{self, Plan};

pub enum PatchFailure {
    Api(api::Error),
    NotAdmitted,
    /// The webhook was called, and decided otherwise: a replica with other settings answers, as in a rolling update.
    OtherSettings,
    WouldChangeContent,
    /// Another replica keeps undoing the change.
    Contested,
}

impl PatchFailure {
    pub fn label(&self) -> &'static str {
        match self {
            Self::Api(error) if error.is(409) => "conflict",
            Self::Api(_) => "error",
            Self::NotAdmitted | Self::OtherSettings => "missed",
            Self::WouldChangeContent => "unsafe",
            Self::Contested => "contested",
        }
    }

    /// The API server has understood the request, and will not have it.
    pub fn is_refusal(&self) -> bool {
        matches!(self, Self::Api(error) if [400, 403, 404, 422].into_iter().any(|code| error.is(code)))
    }

    /// How long a job may go on failing like this before anyone is told, as later tries often mend it.
    pub fn grace(&self) -> Duration {
        match self {
            Self::WouldChangeContent | Self::Contested => Duration::ZERO,
            Self::Api(_) | Self::NotAdmitted => Duration::from_secs(10),
            // Kubernetes' default deadline for a Deployment's rollout.
            Self::OtherSettings => Duration::from_mins(10),
        }
    }
}

impl From<api::Error> for PatchFailure {
    fn from(error: api::Error) -> Self {
        Self::Api(error)
    }
}

impl fmt::Display for PatchFailure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Api(error) => error.fmt(f),
            Self::NotAdmitted => f.write_str("the API server did not call the mutating webhook, or the call failed"),
            Self::OtherSettings => f.write_str("the API server calls a replica of secretwire that has other settings"),
            Self::Contested => f.write_str("the change keeps being undone; give every replica the same Reloader flags"),
            Self::WouldChangeContent => f.write_str(
                "another webhook or policy would change more than its metadata, so it waits for its next update",
            ),
        }
    }
}

/// What admission would change in an object, were it sent through.
pub struct Needed {
    plan: Option<Plan>,
    stamp: Option<Condition>,
}

impl Needed {
    pub fn of(object: &Object, namespace: &Namespace, cx: &Context) -> Option<Self> {
        let secrets = namespace.secrets_of(object);
        let plan = wiring::plan(object, &secrets, cx);
        let stamp = match (object, secrets.first()) {
            (Object::Secret(_), Some(secret)) => stamp::needs_repair(secret, namespace.name_use(&secret.name), cx),
            _ => None,
        };
        (plan.is_some() || stamp.is_some()).then_some(Self { plan, stamp })
    }

    fn event(&self, object: &Object, version: &str, cx: &Context) -> Option<Event> {
        let (reason, message) = match (&self.plan, self.stamp) {
            (Some(plan @ Plan::Wire { .. }), _) => ("Wired", plan.describe(cx)),
            (Some(Plan::ListKeys { .. }), _) => return None,
            (Some(plan), _) => ("Unwired", plan.describe(cx)),
            (None, Some(Condition::Missed)) => {
                ("WriteMissed", "it was written unseen, so its consumers may be stale".into())
            }
            (None, Some(Condition::Corrupt)) => {
                ("StampRepaired", "replaced a rotation stamp that could not be read".into())
            }
            (None, _) => return None,
        };
        tracing::info!(object = %object.id(), "{message}");
        Some(Event::normal(object, reason, &message, version))
    }
}

/// What was done to an object.
pub struct Done {
    pub event: Option<Event>,
    pub missed_write: bool,
}

fn in_context<T>(cache: &Cache, id: &Id, read: impl FnOnce(&Namespace, &Context) -> Option<T>) -> Option<T> {
    let index = cache.read();
    read(index.namespace(&id.namespace), &index.context(&id.namespace, Timestamp::now())?)
}

/// Differs after a write by anyone but us, as ours have no field manager, and after a change of keys or of mode.
fn owners_version(object: &Value, cache: &Cache, id: &Id) -> u64 {
    let managers = object["metadata"]["managedFields"].as_array().into_iter().flatten();
    let writes: Vec<_> = managers.filter(|manager| manager["subresource"] != "status").collect();
    let mut hasher = DefaultHasher::new();
    let delivers = in_context(cache, id, |_, cx| Some(cx.delivers()));
    (&object["metadata"]["uid"], writes, delivers, cache.read().reloader.keys_in(&id.namespace)).hash(&mut hasher);
    hasher.finish()
}

pub async fn backfill(
    api: &Api,
    cache: &Cache,
    contests: &Mutex<Contests>,
    id: &Id,
) -> Result<Option<Done>, PatchFailure> {
    let decode = |json: &Value| Object::decode(id.kind, json, &cache.decode_options.borrow()).map_err(api::Error::from);
    let needed_by = |object: &Object| in_context(cache, id, |namespace, cx| Needed::of(object, namespace, cx));
    let indexed = cache.read().get(id).cloned();
    if indexed.as_ref().and_then(needed_by).is_none() {
        return Ok(None);
    }
    let Some((url, before)) = api.find(id).await? else { return Ok(None) };
    let object = decode(&before)?;
    let Some(needed) = needed_by(&object) else { return Ok(None) };
    let owners_version = owners_version(&before, cache, id);
    if needed.plan.as_ref().is_some_and(|plan| !contests.lock().allows(id, owners_version, plan, Timestamp::now())) {
        return Err(PatchFailure::Contested);
    }
    let in_place_of_admission = helm_labels::annotations_for(&object, &before, &cache.read(), Timestamp::now());

    // The patch passes every mutating webhook in the cluster. One that is newer than the object may rewrite its pod
    // template, and wiring must restart nothing. So it is tried as a dry run first.
    for dry_run in [true, false] {
        let after = match &in_place_of_admission {
            Some(annotations) => write::annotate(api, &url, &before, annotations, dry_run).await?,
            None => write::readmit(api, &url, &before, dry_run).await?,
        };
        if dry_run && write::differ_in_content(&before, &after) {
            return Err(PatchFailure::WouldChangeContent);
        }
        if needed_by(&decode(&after)?).is_some_and(|still| still.plan == needed.plan) {
            let was_called = write::reaches_webhook(api, &url).await.unwrap_or(false);
            return Err(if was_called { PatchFailure::OtherSettings } else { PatchFailure::NotAdmitted });
        }
    }
    if needed.plan.is_some() {
        contests.lock().note_change(id, owners_version);
    }
    let version = before["metadata"]["resourceVersion"].as_str().unwrap_or_default();
    let event = in_context(cache, id, |_, cx| needed.event(&object, version, cx));
    Ok(Some(Done { event, missed_write: needed.stamp == Some(Condition::Missed) }))
}
