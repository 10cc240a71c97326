//! The credentials whose new value has broken a workload. Restarting another of their consumers would break that too.
//!
//! No value is compared here, so `serve` and the commands agree.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::known_keys;
use super::origin::Origin;
use crate::model::index::Index;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::object::Object;
use crate::model::resource::remote_key::Remote;
use crate::model::staleness::history::History;
use crate::model::staleness::pods::staleness_by_secret;
use crate::model::staleness::trial::Trial;

/// A mirror of a mirror is as far as anyone goes, and a circle of them must end.
const MAX_COPIES: usize = 4;

/// What the latest change of a Secret came from.
#[derive(Clone, Debug, Default)]
pub struct Sources {
    /// The Secret itself, and those that it is a copy of.
    secrets: BTreeSet<Id>,
    origins: Vec<Origin>,
}

impl Sources {
    /// Only a copy that its source allows and a fetch that succeeds count, so a tenant shares no credential by
    /// merely naming it.
    pub fn of(index: &Index, secret: &Id, now: Timestamp) -> Self {
        let mut sources = Self::default();
        let mut next = vec![secret.clone()];
        while let Some(id) = next.pop().filter(|_| sources.secrets.len() <= MAX_COPIES) {
            let secret = index.namespace(&id.namespace).secret(&id.name);
            let history = secret.stored.as_ref().and_then(|stored| History::of(stored, now));
            let mut keys = known_keys(&secret, history.as_ref(), None);
            match history.as_ref().filter(|history| history.keys.values().any(|&time| time == history.latest().time()))
            {
                Some(history) => keys.retain(|key| history.keys.get(key) == Some(&history.latest().time())),
                // This stands for the keys that only the provider's answer names.
                None => drop(keys.insert(Box::default())),
            }
            for origin in keys.iter().flat_map(|key| Origin::of_key(index, &secret, key)) {
                if origin.writer.failure.is_none() && !origin.writer.awaits_sync() {
                    next.extend(copied_secret(index, &origin));
                    sources.origins.push(origin);
                }
            }
            let allows_it = |source: &&Id| {
                source.namespace == id.namespace
                    || matches!(index.get(source), Some(Object::Secret(source)) if source.may_be_mirrored)
            };
            next.extend(secret.stored.as_ref().and_then(|stored| stored.copy_of.as_deref()).filter(allows_it).cloned());
            next.retain(|other| *other != id && !sources.secrets.contains(other));
            sources.secrets.insert(id);
        }
        sources
    }

    pub fn is_shared_with(&self, other: &Self) -> bool {
        !self.secrets.is_disjoint(&other.secrets)
            || self.origins.iter().any(|ours| other.origins.iter().any(|theirs| ours.is_same_credential(theirs)))
    }
}

/// The Secret of this cluster that ESO's `kubernetes` provider reads.
fn copied_secret(index: &Index, origin: &Origin) -> Option<Id> {
    let fetch = origin.fetch()?;
    let provider = index.store_of(&origin.writer.id.namespace, fetch).1?.kubernetes.as_ref()?;
    match &fetch.remote {
        Remote::RemoteKey(name) if provider.server.is_none() => Some(Id::new(Kind::Secret, &provider.namespace, name)),
        _ => None,
    }
}

/// A workload that was well, and fails on a Secret's new data.
pub struct Failure {
    pub workload: Id,
    pub secret: Id,
    pub sources: Sources,
}

pub struct Failures<'a> {
    index: &'a Index,
    now: Timestamp,
    all: &'a [Failure],
}

impl<'a> Failures<'a> {
    pub fn new(index: &'a Index, all: &'a [Failure], now: Timestamp) -> Self {
        Self { index, now, all }
    }

    pub fn find(index: &Index, now: Timestamp) -> Vec<Failure> {
        let mut all = Vec::new();
        for subject in index.troubled() {
            let cx = index.context_for_report(&subject.id().namespace, now);
            let namespace = index.namespace(cx.namespace);
            let Some(group) = namespace.pod_group(subject) else { continue };
            for staleness in staleness_by_secret(&group, namespace, &cx) {
                if Trial::of(&group, &staleness, now).is_some_and(|trial| trial.blames_rotation) {
                    let secret = Id::new(Kind::Secret, cx.namespace, &staleness.secret.name);
                    all.push(Failure { workload: group.id.clone(), sources: Sources::of(index, &secret, now), secret });
                }
            }
        }
        all
    }

    /// A failure on the credential that this Secret last got.
    pub fn on(&self, secret: &Id) -> Option<&Failure> {
        if self.all.is_empty() {
            return None;
        }
        let sources = Sources::of(self.index, secret, self.now);
        self.all.iter().find(|failure| failure.sources.is_shared_with(&sources))
    }
}
