//! The objects that have findings, as the reconciler last saw them. Metrics and report objects are made from these.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use tokio_util::sync::CancellationToken;

use crate::model::answers::monitoring::ObjectState;
use crate::model::resource::id::Id;

pub type ByNamespace = BTreeMap<Arc<str>, BTreeMap<Id, ObjectState>>;

#[derive(Default)]
pub struct States {
    by_namespace: RwLock<ByNamespace>,
    changed: Mutex<BTreeSet<Arc<str>>>,
    /// Fires once every object has been looked at.
    pub complete: CancellationToken,
}

impl States {
    pub fn read(&self) -> RwLockReadGuard<'_, ByNamespace> {
        self.by_namespace.read()
    }

    /// Empty for an object that has no findings.
    pub fn get(&self, id: &Id) -> ObjectState {
        self.read().get(&id.namespace).and_then(|states| states.get(id)).cloned().unwrap_or_default()
    }

    pub fn set(&self, id: &Id, state: ObjectState) {
        let mut by_namespace = self.by_namespace.write();
        let states = by_namespace.entry(id.namespace.clone()).or_default();
        let is_change = match states.get(id) {
            _ if state.is_empty() => states.remove(id).is_some(),
            Some(old) if *old == state => false,
            _ => {
                states.insert(id.clone(), state);
                true
            }
        };
        if states.is_empty() {
            by_namespace.remove(&id.namespace);
        }
        if is_change {
            self.changed.lock().insert(id.namespace.clone());
        }
    }

    pub fn with_old_data(&self) -> Vec<Id> {
        self.read()
            .values()
            .flatten()
            .filter(|(_, state)| !state.old_data.is_empty())
            .map(|(id, _)| id.clone())
            .collect()
    }

    /// The namespaces whose findings have changed since the last call.
    pub fn take_changed(&self) -> BTreeSet<Arc<str>> {
        std::mem::take(&mut self.changed.lock())
    }
}
