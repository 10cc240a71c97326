//! What `explain` tells of a Secret and each of its consumers. `-o json` prints them as they are.

pub mod consumer;
pub mod keys;
pub mod objects;
pub mod order;
mod reason;

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;

use self::consumer::Consumer;
use self::keys::ExplainedKey;
use crate::model::credential::follow::Relation;
use crate::model::credential::status::Status;
use crate::model::resource::annotations::Annotation;
use crate::model::resource::external_secret::sync::SyncProblem;
use crate::model::resource::external_secret::{ExternalSecret, Refresh};
use crate::model::resource::id::Id;
use crate::model::resource::pod_spec::KeysRead;
use crate::model::resource::remote_key::Fetch;
use crate::model::staleness::stamp::{self, Change};

#[derive(Serialize)]
pub struct Explained {
    #[serde(flatten)]
    pub id: Id,
    pub exists: bool,
    /// Secrets cannot be listed, so nothing here is known but what the ExternalSecrets say.
    pub hidden: bool,
    pub managed: bool,
    pub has_match: bool,
    pub immutable: bool,
    /// The latest that the data can have changed.
    pub last_change: Option<Timestamp>,
    /// It did change then.
    pub change_proven: bool,
    /// The Secret that some controller copies into this one.
    pub copy_of: Option<Id>,
    /// Present for a Secret that was not asked about, and holds the same credential.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub followed_because: Option<Relation>,
    /// Whether it is behind that Secret, or another with the same credential. `None` when it was compared with none.
    pub lags: Option<bool>,
    /// The Secret that has the newer value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lags_behind: Option<Id>,
    #[serde(skip)]
    pub remote_keys: BTreeSet<Arc<str>>,
    pub external_secrets: Vec<Writer>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub pushed_to: BTreeSet<PushedTo>,
    pub keys: Vec<ExplainedKey>,
    pub consumers: Vec<Consumer>,
}

#[derive(Serialize)]
pub struct Writer {
    pub name: Arc<str>,
    pub refresh: String,
    pub last_sync: Option<Timestamp>,
    pub failure: Option<Box<str>>,
    pub fetches: Box<[Fetch]>,
    /// Why a new value at the provider would not reach the Secret, in a few words.
    #[serde(skip)]
    pub problem: Option<&'static str>,
}

/// A remote key that a PushSecret writes from the Secret.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct PushedTo {
    pub push_secret: Arc<str>,
    pub remote_key: Arc<str>,
}

impl Explained {
    pub fn of(id: &Id, consumers: Vec<Consumer>, status: &Status) -> Self {
        let (secret, cx) = (&status.graph.secret(0, id), status.context(0, &id.namespace));
        let stored = secret.stored.as_deref();
        let old_key = status.old_key(0, id, &KeysRead::All);
        let keys = status.graph.keys(0, id, &KeysRead::All);
        let sources = keys.iter().flat_map(|key| &key.origins).filter_map(|origin| origin.source.as_ref());
        let pushes = keys.iter().flat_map(|key| status.graph.pushes_of(key));
        let original = sources.flat_map(|source| status.graph.keys_in(source)).next();
        let is_compared = original.as_ref().is_some_and(|key| status.graph.value(key).is_some());
        let change = stored.and_then(|stored| stamp::last_change(stored, cx.now));
        Self {
            id: id.clone(),
            hidden: cx.is_hidden(secret),
            exists: stored.is_some(),
            managed: secret.is_managed(cx.policy.producers),
            has_match: secret.annotations().is_set(Annotation::Match),
            immutable: secret.is_immutable(),
            last_change: change.map(Change::time),
            change_proven: matches!(change, Some(Change::At(_))),
            copy_of: original
                .map(|key| key.secret.clone())
                .or(stored.and_then(|stored| stored.copy_of.as_deref().cloned())),
            followed_because: None,
            lags: (old_key.is_some() || is_compared).then_some(old_key.is_some()),
            lags_behind: old_key.map(|old| old.lag.ahead.secret.clone()),
            remote_keys: remote_keys(status, id),
            external_secrets: secret.writers.iter().map(|writer| Writer::of(writer, cx.now)).collect(),
            pushed_to: pushes
                .map(|push| PushedTo { push_secret: push.pusher.id.name.clone(), remote_key: push.to.name })
                .collect(),
            keys: keys::of(secret, &consumers, cx.now),
            consumers,
        }
    }
}

/// Those that a Secret's data comes from, even by way of other Secrets.
pub fn remote_keys(status: &Status, secret: &Id) -> BTreeSet<Arc<str>> {
    let keys = status.graph.keys(0, secret, &KeysRead::All);
    let sources = keys.iter().flat_map(|key| status.graph.ancestors(key, &key.origins)).map(|above| above.source);
    let writers = status.graph.secret(0, secret).writers;
    let fetched = writers.iter().flat_map(|writer| &writer.fetches).filter_map(Fetch::remote_key).map(Arc::from);
    sources.filter(|source| source.store.is_some()).map(|source| source.name).chain(fetched).collect()
}

impl Writer {
    fn of(writer: &ExternalSecret, now: Timestamp) -> Self {
        Self {
            problem: writer.sync_problem(now).map(|problem| match problem {
                SyncProblem::Failing(_) => "sync failing",
                SyncProblem::NeverSynced => "never synced",
                SyncProblem::SpecPending => "edit not synced",
                SyncProblem::Overdue(_) => "sync overdue",
            }),
            name: writer.id.name.clone(),
            refresh: match &writer.refresh {
                Refresh::Every(interval, _) => format!("every {interval}"),
                Refresh::OnChange => "when it is changed".to_owned(),
                Refresh::Never(setting) => format!("never ({setting})"),
            },
            last_sync: writer.synced_at,
            failure: writer.failure.clone(),
            fetches: writer.fetches.clone(),
        }
    }
}
