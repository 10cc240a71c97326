//! Whether a credential's new value is untried, works or fails, by what all of its consumers show.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::graph::Ancestor;
use super::key::Key;
use super::source::Sameness;
use crate::model::resource::id::Id;
use crate::model::staleness::trial::TrialStatus;

/// The value that one key has had since its last change, with the sources that tell which credential it is of.
#[derive(Clone, Debug)]
pub struct KeyVersion {
    pub key: Arc<Key>,
    pub ancestors: Vec<Ancestor>,
}

impl KeyVersion {
    /// Whether a trial of this version says anything of the other. Under unknown stores, only a change in step does.
    pub fn bears_on(&self, other: &Self) -> bool {
        let verified = self.ancestors.iter().filter(|ancestor| ancestor.is_verified);
        let pairs = verified.flat_map(|ours| other.ancestors.iter().map(|theirs| ours.source.compare(&theirs.source)));
        match pairs.max() {
            Some(Sameness::Same) => true,
            Some(Sameness::Unknown) => self.key.changed_in_step_with(&other.key),
            Some(Sameness::Different) | None => false,
        }
    }
}

/// What one consumer shows of one version.
pub struct Showing {
    pub consumer: Id,
    /// It serves the credential to the others.
    pub is_server: bool,
    pub version: KeyVersion,
}

#[derive(Default)]
pub struct Trials {
    /// By the name of each source, and by status.
    by_source: BTreeMap<(Arc<str>, TrialStatus), Vec<Arc<Showing>>>,
}

impl Trials {
    pub fn is_empty(&self) -> bool {
        self.by_source.is_empty()
    }

    pub fn note(&mut self, consumer: &Id, is_server: bool, version: &KeyVersion, status: TrialStatus) {
        let showing = Arc::new(Showing { consumer: consumer.clone(), is_server, version: version.clone() });
        for ancestor in &version.ancestors {
            self.by_source.entry((ancestor.source.name.clone(), status)).or_default().push(showing.clone());
        }
    }

    /// The consumers of the same credential that have this status, on whatever value of it.
    pub fn those<'a>(&'a self, version: &'a KeyVersion, status: TrialStatus) -> impl Iterator<Item = &'a Showing> {
        let named =
            version.ancestors.iter().filter_map(move |each| self.by_source.get(&(each.source.name.clone(), status)));
        named.flatten().map(Arc::as_ref).filter(move |showing| showing.version.bears_on(version))
    }

    /// A consumer on which this very value works.
    pub fn witness<'a>(&'a self, version: &'a KeyVersion) -> Option<&'a Id> {
        let has_it = |showing: &&Showing| showing.version.key.has_value_of(&version.key);
        self.those(version, TrialStatus::Works).find(has_it).map(|showing| &showing.consumer)
    }

    /// The failing consumer that forbids a restart onto this value. A failure on a surely older one forbids nothing. Once
    /// the value works somewhere, one failure stops only the consumers of the same Secret, and a second stops all.
    /// Clients fail until their server has the value, so they cannot stop that server.
    pub fn halt<'a>(&'a self, version: &'a KeyVersion, is_server: bool) -> Option<&'a Id> {
        let is_untried = self.witness(version).is_none();
        let may_be_on_it = |showing: &&Showing| {
            let key = &showing.version.key;
            !key.is_behind(&version.key) || (is_untried && key.may_have_value_of(&version.key))
        };
        let failing = self.those(version, TrialStatus::Fails).filter(may_be_on_it);
        let failing = Vec::from_iter(failing.filter(|showing| showing.is_server || !is_server));
        let first = failing.iter().map(|showing| &showing.consumer).min()?;
        let beside_it = failing.iter().filter(|showing| showing.version.key.secret == version.key.secret);
        let halts_everywhere = is_untried || failing.iter().any(|showing| showing.consumer != *first);
        beside_it.map(|showing| &showing.consumer).min().or(halts_everywhere.then_some(first))
    }
}
