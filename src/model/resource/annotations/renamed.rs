//! What an object's annotations hold only where Reloader's keys are, or were, renamed.

use std::collections::BTreeSet;

use super::{Annotation, AnnotationKeys, Annotations};
use crate::model::resource::json::Strings;

const PAIR_KEYS: [Annotation; 2] = [Annotation::Search, Annotation::Match];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Renamed {
    /// One for each of the keys' `others`, or none if they would all be empty.
    pub views: Vec<OtherView>,
    /// Each `search` or `match` that we added under another key than the present one.
    pub former_keys: Vec<(Annotation, Box<str>)>,
    /// The halves that someone else set under the present key, on an object that we wired under another.
    pub not_ours: Vec<Annotation>,
}

/// The annotations as a Reloader with other keys reads them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OtherView {
    pub annotations: Annotations,
    /// That Reloader would see a `search` that we add.
    pub shares_search: bool,
}

impl Renamed {
    /// `None` when there is nothing to hold.
    pub fn read(map: &Strings, keys: &AnnotationKeys, known: &Annotations) -> Option<Box<Self>> {
        let mut renamed = Self::default();
        for other in &keys.others {
            let shares_search = other.of(Annotation::Search) == keys.of(Annotation::Search);
            renamed.views.push(OtherView { annotations: Annotations::read(map, other), shares_search });
        }
        if renamed.views.iter().all(|view| view.annotations == Annotations::default()) {
            renamed.views = Vec::new();
        }
        if known.is_set(Annotation::Wired) && (known.has(Annotation::WiredKeys) || !keys.renamed.is_empty()) {
            renamed.read_marker(map, keys, known);
        }
        (renamed != Self::default()).then(|| Box::new(renamed))
    }

    /// `wired-keys` names what is ours. `wired` alone stands for the usual key and the present one. An older release
    /// may remove our keys and leave this list. Ignore a list whose keys are all gone.
    fn read_marker(&mut self, map: &Strings, keys: &AnnotationKeys, known: &Annotations) {
        let is_set = |key: &&str| map.value(key) == Some("true") && !key.starts_with("secretwire.dev/");
        let listed = known.get(Annotation::WiredKeys).unwrap_or_default();
        let listed: BTreeSet<_> = listed.split(',').map(str::trim).filter(is_set).collect();
        for pair_key in PAIR_KEYS {
            let present = keys.of(pair_key);
            let mut ours = listed.clone();
            if ours.is_empty() {
                ours.extend([pair_key.usual_key(), present].into_iter().filter(is_set));
            }
            if !ours.remove(present) && known.is_set(pair_key) {
                self.not_ours.push(pair_key);
            }
            self.former_keys.extend(ours.into_iter().map(|key| (pair_key, key.into())));
        }
    }
}
