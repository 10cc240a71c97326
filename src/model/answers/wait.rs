//! The answer of `wait`: may the old credential be revoked?
//!
//! ```text
//! provider ──sync──> Secret ──copy──> other Secrets
//!                       └───────────────────┴──> running and draining containers
//! ```
//!
//! The new value must have come the whole way. No opt-out, coverage flag or accepted finding counts here.

pub mod pods;
mod sync;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Serialize, Serializer};

use crate::model::credential::secrets::{Lag, MatchedSecrets};
use crate::model::findings::fix::Fix;
use crate::model::index::Index;
use crate::model::resource::id::Id;
use crate::model::staleness::history::History;
use crate::model::staleness::stamp::{self, Change};
use crate::model::text::some_of;

/// When the provider got the new value.
#[derive(Clone, Copy)]
pub enum Since {
    Given(Timestamp),
    /// No later than the latest change among the Secrets that fetch it.
    LatestChange,
    /// The Secrets are taken to have the newest value.
    Unknown,
}

pub struct WaitRequest<'a> {
    pub index: &'a Index,
    pub matched: &'a MatchedSecrets,
    /// The source of each copy.
    pub copies: &'a BTreeMap<Id, Id>,
    pub lags: &'a BTreeMap<Id, Lag>,
    pub since: Since,
    /// The flags that make kubectl talk to the same cluster.
    pub connection: &'a str,
    pub now: Timestamp,
}

#[derive(Default, Serialize)]
pub struct WaitResult {
    pub secrets: Vec<FollowedSecret>,
    pub since: Option<Timestamp>,
    /// How many pods hold data of these Secrets.
    pub pods: usize,
    pub blockers: Vec<Blocker>,
    /// What could not be seen.
    #[serde(skip)]
    pub unseen: BTreeSet<String>,
}

#[derive(Serialize)]
pub struct FollowedSecret {
    #[serde(flatten)]
    pub id: Id,
    /// The latest that the data can have changed.
    pub last_change: Option<Timestamp>,
    /// It did change then.
    pub change_proven: bool,
    pub copy_of: Option<Id>,
}

/// Something that may still have the old value, or hand it out.
#[derive(Clone, Serialize)]
pub struct Blocker {
    #[serde(flatten)]
    pub id: Id,
    pub state: BlockerState,
    pub secret: Arc<str>,
    pub pods: Vec<Arc<str>>,
    pub keys: Vec<Box<str>>,
    pub message: String,
    #[serde(serialize_with = "in_words")]
    pub fix: Fix,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum BlockerState {
    NotSynced,
    LaggingCopy,
    Stale,
    PossiblyStale,
    Draining,
    /// It rereads its files, and the kubelet may not have updated them yet.
    Refreshing,
    /// Its container may have started with the old value, and its status may not say so yet.
    Starting,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Clear,
    Held,
    Unknown,
}

impl BlockerState {
    pub fn name(self) -> &'static str {
        match self {
            Self::NotSynced => "not-synced",
            Self::LaggingCopy => "lagging-copy",
            Self::Stale => "stale",
            Self::PossiblyStale => "possibly-stale",
            Self::Draining => "draining",
            Self::Refreshing => "refreshing",
            Self::Starting => "starting",
        }
    }
}

impl Serialize for BlockerState {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

fn in_words<S: Serializer>(fix: &Fix, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(fix)
}

impl Blocker {
    fn new(id: &Id, state: BlockerState, secret: &Arc<str>, message: String, fix: Fix) -> Self {
        Self { id: id.clone(), state, secret: secret.clone(), pods: Vec::new(), keys: Vec::new(), message, fix }
    }
}

impl FollowedSecret {
    fn of(id: &Id, index: &Index, now: Timestamp) -> Self {
        let stored = index.namespace(&id.namespace).secret(&id.name).stored;
        let last_change = stored.as_ref().and_then(|stored| stamp::last_change(stored, now));
        Self {
            id: id.clone(),
            last_change: last_change.map(Change::time),
            change_proven: matches!(last_change, Some(Change::At(_))),
            copy_of: stored.and_then(|stored| stored.copy_of.as_deref().cloned()),
        }
    }
}

impl WaitResult {
    /// Only whether the Secret's data has reached its pods. What its provider and its copies have is not asked.
    pub fn of_pods(secret: &Id, index: &Index, now: Timestamp) -> Self {
        let found = pods::of(&FollowedSecret::of(secret, index, now), None, index, now);
        let unseen = found.unseen.into_iter().collect();
        Self { pods: found.holders.len(), blockers: found.blockers, unseen, ..Self::default() }
    }

    pub fn of(request: &WaitRequest) -> Self {
        Self::knowing(request, &BTreeMap::new())
    }

    /// `seen` has the history of the Secrets whose change the caller saw for itself.
    pub fn knowing(request: &WaitRequest, seen: &BTreeMap<Id, History>) -> Self {
        let WaitRequest { index, matched, copies, now, .. } = request;
        let mut result = Self { unseen: matched.unfollowed().collect(), ..Self::default() };
        for id in matched.secrets.iter().filter(|id| !copies.contains_key(id)).chain(copies.keys()) {
            result.secrets.push(FollowedSecret::of(id, index, *now));
        }
        result.since = match request.since {
            Since::Given(time) => Some(time),
            Since::LatestChange => result
                .secrets
                .iter()
                .filter(|secret| secret.copy_of.is_none())
                .filter_map(|secret| secret.last_change)
                .max(),
            Since::Unknown => None,
        };
        let mut holders = BTreeSet::new();
        for secret in &result.secrets {
            result.blockers.extend(sync::blockers(secret, result.since, request));
            match (&secret.copy_of, request.lags.get(&secret.id)) {
                (Some(source), Some(lag)) => result.blockers.extend(lagging(&secret.id, source, lag)),
                (Some(source), None) => {
                    result.unseen.insert(format!(
                        "{}: it is a copy of {source}, which is not in sight; ask about that one, with -A",
                        secret.id
                    ));
                }
                (None, _) => {}
            }
            let found = pods::of(secret, seen.get(&secret.id), index, *now);
            holders.extend(found.holders);
            result.blockers.extend(found.blockers);
            result.unseen.extend(found.unseen);
        }
        result.pods = holders.len();
        result.blockers.sort_by(|a, b| (a.state, &a.id).cmp(&(b.state, &b.id)));
        result
    }

    pub fn verdict(&self) -> Verdict {
        if !self.blockers.is_empty() {
            Verdict::Held
        } else if self.unseen.is_empty() {
            Verdict::Clear
        } else {
            Verdict::Unknown
        }
    }

    pub fn latest_change(&self) -> Option<Timestamp> {
        self.secrets.iter().filter_map(|secret| secret.last_change).max()
    }
}

fn lagging(copy: &Id, source: &Id, lag: &Lag) -> Option<Blocker> {
    if lag.keys.is_empty() {
        return None;
    }
    let message = format!("it is a copy of {source}, and lags in {}", some_of(&lag.keys));
    Some(Blocker {
        keys: lag.keys.clone(),
        ..Blocker::new(copy, BlockerState::LaggingCopy, &copy.name, message, Fix::AwaitCopy)
    })
}

#[cfg(test)]
mod tests;
