//! The objects that a deployer can refer to.

use serde_json::Value;

use super::job::first_set;
use super::manifests::Manifest;
use super::part::Part;
use super::runner::Runner;

pub struct Referents<'a> {
    pub parts: &'a [Part],
    pub cluster: &'a Option<String>,
    pub runner: &'a Runner<'a>,
}

impl<'a> Referents<'a> {
    /// An object in the deployer's cluster. One with no namespace is taken to be in any.
    pub fn get(&self, kind: &str, namespace: &str, name: &str) -> Option<&'a Value> {
        self.parts.iter().filter(|part| part.cluster == *self.cluster).find_map(|part| {
            let is_it = |manifest: &&Manifest| {
                is_named(manifest, kind, name)
                    && [namespace, ""].contains(&first_set(&[&manifest.namespace, &part.namespace]))
            };
            Some(&self.runner.result(&part.job).as_ref().ok()?.documents.iter().find(is_it)?.content)
        })
    }

    /// The spec of a Flux source. Sources often have a root of their own, so any will do if all of that name agree.
    pub fn source(&self, kind: &str, namespace: &str, name: &str) -> Option<&'a Value> {
        if let Some(source) = self.get(kind, namespace, name) {
            return Some(&source["spec"]);
        }
        let everything = self.runner.all_manifests().flat_map(|manifests| &manifests.documents);
        let mut specs =
            everything.filter(|manifest| is_named(manifest, kind, name)).map(|manifest| &manifest.content["spec"]);
        let first = specs.next()?;
        specs.all(|spec| spec == first).then_some(first)
    }
}

fn is_named(manifest: &Manifest, kind: &str, name: &str) -> bool {
    manifest.name == name && manifest.kind == kind && !manifest.content.is_null()
}
