//! Puts each ClusterExternalSecret into the namespaces where it matters, as ESO would.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::definition::{Definition, Doubt};
use crate::model::resource::json::{List, Text};
use crate::model::resource::object::Object;
use crate::model::resource::selector::{Labels, Selector};

const NAME_LABEL: &str = "kubernetes.io/metadata.name";
/// No other object can be in a namespace of this name.
pub const NO_NAMESPACE: &str = "*";

/// The fields of a ClusterExternalSecret's spec that choose namespaces.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NamespaceSelection {
    namespaces: List<Text>,
    namespace_selector: Option<Value>,
    namespace_selectors: List<Value>,
}

impl NamespaceSelection {
    /// `None` when it depends on a name or on labels that no manifest gives.
    fn includes(&self, namespace: &str, labels: Option<&Labels>) -> Option<bool> {
        let has_name = !namespace.is_empty();
        if has_name && self.namespaces.iter().any(|name| **name == namespace) {
            return Some(true);
        }
        let mut is_certain = has_name || self.namespaces.is_empty();
        let mut known_labels = labels.cloned().unwrap_or_default();
        known_labels.insert(NAME_LABEL.to_owned(), namespace.to_owned());
        for selector in self.namespace_selector.iter().chain(self.namespace_selectors.iter()).map(Selector::from_json) {
            let can_tell = labels.is_some() || selector.keys().all(|key| key == NAME_LABEL && has_name);
            if !can_tell {
                is_certain = false;
            } else if selector.matches(&known_labels) {
                return Some(true);
            }
        }
        is_certain.then_some(false)
    }
}

/// Replaces each ClusterExternalSecret by a copy in each namespace where a workload references its Secret.
pub fn copy_to_namespaces(definitions: Vec<Definition>) -> Vec<Definition> {
    let mut labels = HashMap::<Arc<str>, Arc<Labels>>::new();
    let mut referenced_in = HashMap::<Arc<str>, BTreeSet<Arc<str>>>::new();
    for definition in &definitions {
        match &definition.object {
            Object::Namespace(namespace) => {
                labels.insert(namespace.id.name.clone(), namespace.labels.clone());
            }
            Object::Workload(workload) => {
                for reference in &workload.references {
                    referenced_in.entry(reference.secret.clone()).or_default().insert(workload.id.namespace.clone());
                }
            }
            _ => {}
        }
    }

    let mut result = Vec::new();
    for original in definitions {
        let (Some(selection), Object::ExternalSecret(writer)) = (&original.selection, &original.object) else {
            result.push(original);
            continue;
        };
        let mut has_certain_copy = false;
        for namespace in writer.target.iter().filter_map(|target| referenced_in.get(target)).flatten() {
            let doubt = match selection.includes(namespace, labels.get(namespace).map(Arc::as_ref)) {
                Some(false) => continue,
                Some(true) => original.doubt,
                None => Some(Doubt::UnknownNamespaceView),
            };
            has_certain_copy |= doubt.is_none();
            result.push(Definition { object: original.object.moved_to(namespace), doubt, ..original.clone() });
        }
        // It is still judged for its own faults.
        if !has_certain_copy {
            result.push(Definition { object: original.object.moved_to(NO_NAMESPACE), ..original });
        }
    }
    result
}
