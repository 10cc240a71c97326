//! The credentials whose new value has broken a workload. Restarting another of their consumers would break that too.

use jiff::Timestamp;

use super::share::Share;
use crate::model::index::Index;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::pod_spec::KeysRead;
use crate::model::staleness::Freshness;
use crate::model::staleness::history::History;
use crate::model::staleness::pods::{PodStaleness, staleness_by_secret};
use crate::model::staleness::trial::{Trial, keys_read};

/// A workload that was well, and fails on a Secret's new data.
pub struct Failure {
    pub workload: Id,
    shares: Vec<Share>,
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
                    let mut shares = last_changed(index, &secret, &keys_read(&group, &secret.name), now);
                    shares.retain(|share| share.is_verified);
                    all.push(Failure { workload: group.id.clone(), shares });
                }
            }
        }
        all
    }

    /// The failing workload that speaks against restarting these pods for one Secret. A restart would also bring them
    /// every other Secret that they are behind on.
    pub fn against_restart(&self, namespace: &str, wanted: &PodStaleness, all: &[PodStaleness]) -> Option<&Id> {
        let mut behind = all.iter().filter(|staleness| staleness.worst() >= Freshness::PossiblyStale);
        let on = |staleness: &PodStaleness| self.on(&Id::new(Kind::Secret, namespace, &staleness.secret.name));
        on(wanted).or_else(|| behind.find_map(on)).map(|failure| &failure.workload)
    }

    /// A failure on the credential that this Secret last got.
    fn on(&self, secret: &Id) -> Option<&Failure> {
        if self.all.is_empty() {
            return None;
        }
        let ours = last_changed(self.index, secret, &KeysRead::All, self.now);
        let is_shared = |theirs: &Share| ours.iter().any(|share| share.is_same_credential(theirs));
        self.all.iter().find(|failure| failure.shares.iter().any(is_shared))
    }
}

/// The shares of those among the keys that changed last.
fn last_changed(index: &Index, secret: &Id, keys: &KeysRead, now: Timestamp) -> Vec<Share> {
    let stored = index.namespace(&secret.namespace).secret(&secret.name).stored;
    let Some(history) = stored.and_then(|stored| History::of(&stored, now)) else { return Vec::new() };
    let last = history.last_change_of(keys);
    let changes = history.changes(keys).into_iter().filter(|&(_, change)| Some(change) == last);
    changes.flat_map(|(key, change)| Share::of_key(index, secret, key, change.time())).collect()
}
