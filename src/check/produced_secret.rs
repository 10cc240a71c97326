//! Reads a SealedSecret, or a resource of Vault Secrets Operator, as the Secret that it makes.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::definition::Definition;
use crate::model::resource::annotation_source::{SEALED_SECRET_PATH, VAULT_GROUP, VAULT_PATH};
use crate::model::resource::json::group_of;
use crate::model::resource::kind::Kind;
use crate::model::resource::object::{DecodeOptions, Object};
use crate::model::resource::producer::Producers;
use crate::yaml::node::Node;

/// The map from which the Secret gets its annotations. `None` for an object that makes no Secret.
pub fn annotations_path(node: &Node) -> Option<&'static str> {
    match group_of(node.text_at("apiVersion")) {
        "bitnami.com" if node.text_at("kind") == "SealedSecret" => Some(SEALED_SECRET_PATH),
        VAULT_GROUP if node.text_at("spec.destination.create") == "true" => Some(VAULT_PATH),
        _ => None,
    }
}

/// The Secret, with the markers that its producer leaves and with no word of its keys.
pub fn decode(node: &Node, decode_options: &DecodeOptions) -> Option<Object> {
    let path = annotations_path(node)?;
    let own_name = node.text_at("metadata.name");
    let (name, labels) = match path {
        VAULT_PATH => (node.text_at("spec.destination.name"), json!({"app.kubernetes.io/managed-by": "hashicorp-vso"})),
        _ => (own_name, Value::Null),
    };
    let entries = node.at(path).map_or(&[][..], Node::entries).iter();
    let annotations: Value = entries.map(|entry| (&*entry.key, entry.value.scalar().unwrap_or_default())).collect();
    let owner = json!({"apiVersion": node.text_at("apiVersion"), "kind": node.text_at("kind"), "name": own_name});
    let metadata = json!({"name": name, "annotations": annotations, "labels": labels, "ownerReferences": [owner]});
    Object::decode(Kind::Secret, &json!({"metadata": metadata}), decode_options).ok()
}

/// Drops those that `--secrets` does not cover. Where the input has both a Secret and what makes it, as a dump of a
/// cluster does, it drops the Secret.
pub fn keep_covered(definitions: &mut Vec<Definition>, covered: Producers) {
    definitions.retain(|each| match &each.object {
        Object::Secret(secret) if each.is_producer => covered.covers(secret.producers),
        _ => true,
    });
    let made: HashSet<_> =
        definitions.iter().filter(|each| each.is_producer).map(|each| each.object.id().clone()).collect();
    definitions.retain(|each| match &each.object {
        Object::Secret(secret) if !each.is_producer => secret.annotation_source.is_none() || !made.contains(&secret.id),
        _ => true,
    });
}
