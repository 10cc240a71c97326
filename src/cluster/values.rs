//! Reads what a command compares: the data of Secrets and ConfigMaps, and the literal values in pod specs.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use jiff::Timestamp;
use memchr::memmem;
use serde::Deserialize;
use serde_json::Value;

use crate::model::credential::search::{MIN_SEARCHED_BYTES, Search};
use crate::model::credential::values::{ConfigMapValues, OtherReferences, SecretValues, Values};
use crate::model::resource::history::History;
use crate::model::resource::id::Id;
use crate::model::resource::json::{List, Metadata, OrEmpty, Text};
use crate::model::resource::kind::Kind;
use crate::model::resource::object::Object;

type Data = OrEmpty<BTreeMap<Box<str>, String>>;

#[derive(Deserialize)]
struct RawSecret {
    #[serde(default)]
    data: Data,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RawConfigMap {
    metadata: Metadata,
    data: Data,
    binary_data: Data,
}

/// A pod, a workload, or a template within one.
#[derive(Default, Deserialize)]
#[serde(default)]
struct WithSpec {
    spec: OrEmpty<Spec>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    #[serde(alias = "jobTemplate")]
    template: Option<Box<WithSpec>>,
    containers: List<Container>,
    init_containers: List<Container>,
    ephemeral_containers: List<Container>,
    image_pull_secrets: List<Named>,
    volumes: List<Source>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    name: Text,
    command: List<Text>,
    args: List<Text>,
    env: List<Variable>,
    env_from: List<Source>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Variable {
    name: Text,
    value: Text,
    value_from: OrEmpty<Source>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Source {
    #[serde(rename = "configMap", alias = "configMapRef", alias = "configMapKeyRef")]
    config_map: Option<Named>,
    projected: Option<Projected>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Projected {
    sources: List<Source>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Named {
    name: Text,
    optional: OrEmpty<bool>,
}

fn decoded(data: Data) -> impl Iterator<Item = (Box<str>, Vec<u8>)> {
    // The API server stores only valid base64.
    data.0
        .into_iter()
        .map(|(key, text)| (key, base64::engine::general_purpose::STANDARD.decode(text).unwrap_or_default()))
}

pub fn read_view(values: &mut Values, object: &Object, json: &[u8], old: &Search) -> serde_json::Result<()> {
    match object {
        Object::Secret(secret) => {
            let RawSecret { data } = serde_json::from_slice(json)?;
            values.secrets.insert(secret.id.clone(), SecretValues::new(decoded(data), old));
            Ok(())
        }
        Object::Pod(pod) => read_spec(values, &pod.id, pod.health.first_start, json, old),
        Object::Workload(workload) => read_spec(values, &workload.id, None, json, old),
        _ => Ok(()),
    }
}

pub fn read_config_map(values: &mut Values, json: &[u8], old: &Search) -> serde_json::Result<Id> {
    let RawConfigMap { metadata, data, binary_data } = serde_json::from_slice(json)?;
    let data = data.0.into_iter().map(|(key, text)| (key, text.into_bytes())).chain(decoded(binary_data));
    let (id, history) = (Id::of(Kind::ConfigMap, &metadata), History::of_last_write(&metadata));
    let is_as_created =
        history.as_ref().is_some_and(|history| Some(history.latest().time()) == metadata.creation_timestamp);
    let values_of_map = SecretValues::new(data, old);
    values.config_maps.insert(id.clone(), ConfigMapValues { values: values_of_map, history, is_as_created });
    Ok(id)
}

/// Each kind of volume has its own fields for Secrets, all named alike.
pub fn read_volume(values: &mut Values, json: &[u8]) -> serde_json::Result<Id> {
    let volume: Value = serde_json::from_slice(json)?;
    let mut secrets = Vec::new();
    for source in volume["spec"].as_object().into_iter().flat_map(|spec| spec.values()).filter_map(Value::as_object) {
        let references = source.iter().filter(|(field, _)| field.to_lowercase().ends_with("secretref"));
        let named = references.map(|(_, reference)| (reference.get("namespace"), reference.get("name")));
        for (namespace, name) in named.chain([(source.get("secretNamespace"), source.get("secretName"))]) {
            let namespace = namespace.unwrap_or(&volume["spec"]["claimRef"]["namespace"]).as_str();
            secrets.extend(
                namespace
                    .zip(name.and_then(Value::as_str))
                    .map(|(namespace, name)| Id::new(Kind::Secret, namespace, name)),
            );
        }
    }
    let id = Id::new(Kind::PersistentVolume, "", volume["metadata"]["name"].as_str().unwrap_or_default());
    if !secrets.is_empty() {
        values.references.insert(id.clone(), OtherReferences { secrets, ..OtherReferences::default() });
    }
    Ok(id)
}

/// kubectl's record of an earlier apply is read by no container.
fn is_elsewhere_in_pod(mut object: &Value, old: &Search) -> bool {
    while let Some(template) = object["spec"].get("template").or(object["spec"].get("jobTemplate")) {
        object = template;
    }
    let annotations = object["metadata"]["annotations"].as_object().into_iter().flatten();
    let mut pending = Vec::from_iter(
        annotations.filter(|(key, _)| !key.ends_with("/last-applied-configuration")).map(|(_, value)| value),
    );
    pending.push(&object["spec"]);
    while let Some(value) = pending.pop() {
        match value {
            // A short value may also be a name or a keyword.
            Value::String(text) if text.len() >= MIN_SEARCHED_BYTES && old.finds(text.as_bytes()) => return true,
            Value::Array(items) => pending.extend(items),
            Value::Object(fields) => pending.extend(fields.values()),
            _ => {}
        }
    }
    false
}

fn read_spec(
    values: &mut Values,
    id: &Id,
    started: Option<Timestamp>,
    json: &[u8],
    old: &Search,
) -> serde_json::Result<()> {
    // Most specs have nothing of interest, and a search of the bytes is much faster than decoding them again.
    let mentions = |word: &str| memmem::find(json, word.as_bytes()).is_some();
    let reads_config_maps = !old.is_empty() && started.is_some() && mentions("\"configMap");
    if !reads_config_maps && !mentions("\"imagePullSecrets\"") && !old.may_find_in_json(json) {
        return Ok(());
    }
    let whole: WithSpec = serde_json::from_slice(json)?;
    let mut spec = &*whole.spec;
    while let Some(template) = &spec.template {
        spec = &template.spec;
    }

    let (mut places, mut sources) = (BTreeSet::new(), Vec::from_iter(spec.volumes.iter()));
    sources.extend(
        spec.volumes
            .iter()
            .filter_map(|volume| volume.projected.as_ref())
            .flat_map(|projected| projected.sources.iter()),
    );
    for container in spec.containers.iter().chain(spec.init_containers.iter()).chain(spec.ephemeral_containers.iter()) {
        let variables = container.env.iter().filter(|variable| old.finds(variable.value.as_bytes()));
        places.extend(variables.map(|variable| format!("variable {}", *variable.name)));
        if container.command.iter().chain(container.args.iter()).any(|word| old.finds(word.as_bytes())) {
            places.insert(format!("the command of container {}", *container.name));
        }
        sources.extend(container.env.iter().map(|variable| &*variable.value_from).chain(container.env_from.iter()));
    }
    if places.is_empty() && old.may_find_in_json(json) && is_elsewhere_in_pod(&serde_json::from_slice(json)?, old) {
        places.insert("a probe, a hook, an annotation or another field".to_owned());
    }
    if !places.is_empty() {
        values.in_specs.insert(id.clone(), places);
    }
    let beside = |kind, named: &Named| Id { kind, namespace: id.namespace.clone(), name: named.name.as_str().into() };
    let secrets: Vec<_> = spec.image_pull_secrets.iter().map(|named| beside(Kind::Secret, named)).collect();
    // Every pod has the cluster's CA.
    let config_maps = sources
        .iter()
        .filter_map(|source| source.config_map.as_ref())
        .filter(|named| reads_config_maps && *named.name != "kube-root-ca.crt");
    let config_maps: Vec<_> = config_maps.map(|named| (beside(Kind::ConfigMap, named), *named.optional)).collect();
    if !secrets.is_empty() || !config_maps.is_empty() {
        values.references.insert(id.clone(), OtherReferences { secrets, config_maps, started });
    }
    Ok(())
}
