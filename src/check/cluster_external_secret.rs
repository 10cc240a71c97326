//! Puts each ClusterExternalSecret into the namespaces where it matters, as ESO would.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::collect::Placed;
use crate::model::resource::json::{List, Text};
use crate::model::resource::object::Object;
use crate::model::resource::selector::{Labels, Selector};

const NAME_LABEL: &str = "kubernetes.io/metadata.name";

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Reach {
    namespaces: List<Text>,
    namespace_selector: Option<Value>,
    namespace_selectors: List<Value>,
}

impl Reach {
    /// `None` when it depends on labels that no manifest gives.
    fn includes(&self, namespace: &str, labels: Option<&Labels>) -> Option<bool> {
        let mut all = labels.cloned().unwrap_or_default();
        all.insert(NAME_LABEL.to_owned(), namespace.to_owned());
        let mut answer = Some(self.namespaces.iter().any(|name| **name == namespace));
        answer = answer.filter(|_| !namespace.is_empty() || self.namespaces.is_empty());
        for selector in self.namespace_selector.iter().chain(self.namespace_selectors.iter()).map(Selector::from_json) {
            let is_decidable =
                labels.is_some() || selector.keys().all(|key| key == NAME_LABEL && !namespace.is_empty());
            answer = match (answer, is_decidable.then(|| selector.matches(&all))) {
                (Some(true), _) | (_, Some(true)) => Some(true),
                (so_far, this) => so_far.and(this),
            };
        }
        answer
    }
}

/// Adds a copy for each namespace in which a workload references its Secret.
pub fn spread(placed: &mut Vec<Placed>) {
    let mut labels = HashMap::<Arc<str>, Arc<Labels>>::new();
    let mut wanted_in = HashMap::<Arc<str>, BTreeSet<Arc<str>>>::new();
    for Placed { object, .. } in placed.iter() {
        match object {
            Object::Namespace(view) => drop(labels.insert(view.id.name.clone(), view.labels.clone())),
            Object::Workload(workload) => workload.references.iter().for_each(|reference| {
                wanted_in.entry(reference.secret.clone()).or_default().insert(workload.id.namespace.clone());
            }),
            _ => {}
        }
    }
    let mut spread = Vec::new();
    for original in std::mem::take(placed) {
        let (Some(reach), Object::ExternalSecret(writer)) = (&original.reach, &original.object) else {
            spread.push(original);
            continue;
        };
        let before = spread.len();
        for namespace in writer.target.iter().filter_map(|target| wanted_in.get(target)).flatten() {
            let doubt = match reach.includes(namespace, labels.get(namespace).map(|labels| &**labels)) {
                Some(false) => continue,
                Some(true) => original.doubt,
                None => Some(
                    "only the cluster can tell whether this ClusterExternalSecret selects its consumers' namespace",
                ),
            };
            spread.push(Placed { object: original.object.moved_to(namespace), doubt, ..original.clone() });
        }
        // It is still judged for its own faults, in a namespace that no other object can be in.
        if spread[before..].iter().all(|copy| copy.doubt.is_some()) {
            spread.push(Placed { object: original.object.moved_to("*"), ..original });
        }
    }
    *placed = spread;
}
