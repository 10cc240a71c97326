//! Reads what a command compares: the data of Secrets and ConfigMaps, and the literal values in pod specs.

use std::collections::BTreeMap;

use base64::Engine;
use memchr::memmem;
use serde::Deserialize;
use serde_json::Value;

use crate::model::credential::search::{Search, is_common};
use crate::model::credential::values::{ConfigMap, OtherReferences, SecretValues, Sighting, Values, claim_name};
use crate::model::resource::history::History;
use crate::model::resource::id::Id;
use crate::model::resource::json::{List, Metadata, OrEmpty, Strings, Text};
use crate::model::resource::kind::Kind;
use crate::model::resource::object::{DecodeOptions, Object};
use crate::model::resource::pod::{Pod, SecretUse};
use crate::model::resource::pod_spec::{Delivery, KeysRead};

/// A pod names a ConfigMap just as it does a Secret, in fields with these other names.
const SOURCE_FIELDS: [(&str, &str); 3] =
    [("secret", "configMap"), ("secretRef", "configMapRef"), ("secretKeyRef", "configMapKeyRef")];

type Data = OrEmpty<BTreeMap<Box<str>, String>>;

/// A Secret or a ConfigMap.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WithData {
    metadata: Version,
    data: Data,
    binary_data: Data,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Version {
    resource_version: Box<str>,
}

#[derive(Deserialize)]
struct WithMetadata {
    metadata: Metadata,
}

/// A pod, a workload, or a template within one.
#[derive(Default, Deserialize)]
#[serde(default)]
struct WithSpec {
    metadata: OrEmpty<Annotated>,
    spec: OrEmpty<Spec>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Annotated {
    annotations: Strings,
}

/// Only the fields in which a value can live. Names and images are none of them.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    #[serde(alias = "jobTemplate")]
    template: Option<Box<WithSpec>>,
    containers: List<Container>,
    init_containers: List<Container>,
    ephemeral_containers: List<Container>,
    image_pull_secrets: List<Named>,
    volumes: List<Volume>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    name: Text,
    command: List<Text>,
    args: List<Text>,
    env: List<Named>,
    liveness_probe: Value,
    readiness_probe: Value,
    startup_probe: Value,
    lifecycle: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Volume {
    name: Text,
    persistent_volume_claim: OrEmpty<Named>,
    ephemeral: Value,
    #[serde(alias = "flexVolume", alias = "gitRepo")]
    csi: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Named {
    #[serde(alias = "claimName")]
    name: Text,
    value: Text,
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
            let WithData { metadata, data, .. } = serde_json::from_slice(json)?;
            let data = Vec::from_iter(decoded(data));
            let sighting = search_data(&data, metadata, old);
            values.secrets.insert(secret.id.clone(), SecretValues::new(data, &sighting));
            values.note(&secret.id, sighting);
            Ok(())
        }
        Object::Pod(pod) => read_spec(values, &pod.id, Some(pod), json, old),
        Object::Workload(workload) => read_spec(values, &workload.id, None, json, old),
        _ => Ok(()),
    }
}

fn search_data(data: &[(Box<str>, Vec<u8>)], Version { resource_version }: Version, old: &Search) -> Sighting {
    let mut sighting = Sighting { resource_version, ..Sighting::default() };
    data.iter().for_each(|(key, bytes)| sighting.search(key, bytes, old));
    sighting
}

pub fn read_config_map(values: &mut Values, json: &[u8], old: &Search) -> serde_json::Result<Id> {
    let WithData { metadata: version, data, binary_data } = serde_json::from_slice(json)?;
    let WithMetadata { metadata } = serde_json::from_slice(json)?;
    let data =
        Vec::from_iter(data.0.into_iter().map(|(key, text)| (key, text.into_bytes())).chain(decoded(binary_data)));
    let (id, sighting) = (Id::of(Kind::ConfigMap, &metadata), search_data(&data, version, old));
    let parts = data.iter().filter(|(_, value)| old.has_as_part(value) && !is_common(value));
    let config_map = ConfigMap {
        parts: parts.map(|(key, _)| key.clone()).collect(),
        keys: data.into_iter().map(|(key, _)| key).collect(),
        history: History::of_last_write(&metadata),
        created: metadata.creation_timestamp,
        resource_version: sighting.resource_version.clone(),
    };
    values.config_maps.insert(id.clone(), config_map);
    values.note(&id, sighting);
    Ok(id)
}

/// Each kind of volume has its own fields for Secrets, all named alike.
pub fn read_volume(values: &mut Values, json: &[u8]) -> serde_json::Result<Id> {
    let volume: Value = serde_json::from_slice(json)?;
    let (mut secrets, mut is_mounted_with_one) = (Vec::new(), false);
    for source in volume["spec"].as_object().into_iter().flat_map(|spec| spec.values()).filter_map(Value::as_object) {
        let references = source.iter().filter(|(field, _)| field.to_lowercase().ends_with("secretref"));
        let is_for_mounting = |field: &String| !field.starts_with("controller") && !field.contains("Expand");
        is_mounted_with_one |=
            source.contains_key("secretName") || references.clone().any(|(field, _)| is_for_mounting(field));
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
        let [namespace, claim] = ["namespace", "name"].map(|field| volume["spec"]["claimRef"][field].as_str());
        let claim = namespace.zip(claim).filter(|_| is_mounted_with_one);
        let claim = claim.map(|(namespace, claim)| (namespace.to_owned(), claim_name(claim)));
        values.references.insert(id.clone(), OtherReferences { secrets, claim });
    }
    Ok(id)
}

fn read_spec(values: &mut Values, id: &Id, pod: Option<&Pod>, json: &[u8], old: &Search) -> serde_json::Result<()> {
    // Most specs have nothing of interest, and a search of the bytes is much faster than decoding them again.
    let mentions = |word: &str| memmem::find_iter(json, word.as_bytes()).count();
    if old.is_empty() && ["\"imagePullSecrets\"", "\"claimName\"", "\"ephemeral\""].map(mentions) == [0; 3] {
        return Ok(());
    }
    let mut whole: &WithSpec = &serde_json::from_slice(json)?;
    while let Some(template) = &whole.spec.template {
        whole = template;
    }
    values.note(id, Sighting { owner: pod.map(Pod::subject), ..search_spec(whole, old) });
    let pull_secrets =
        whole.spec.image_pull_secrets.iter().map(|named| Id::new(Kind::Secret, &id.namespace, &named.name));
    let secrets = Vec::from_iter(pull_secrets);
    if !secrets.is_empty() {
        values.references.insert(id.clone(), OtherReferences { secrets, claim: None });
    }
    let Some(pod) = pod else { return Ok(()) };
    let claims = Vec::from_iter(whole.spec.volumes.iter().filter_map(|volume| mounted_claim(volume, pod)));
    // Every pod has the cluster's CA.
    let reads_config_maps = !old.is_empty() && mentions("\"configMap") > mentions("\"kube-root-ca.crt\"");
    let is_out_of_index = !old.is_empty() && pod.secrets().next().is_none();
    if reads_config_maps || is_out_of_index || !claims.is_empty() {
        let mut reader = as_reader_of_config_maps(json)?;
        let is_config_map = |used: &SecretUse| used.delivery != Delivery::Driver && *used.secret != *"kube-root-ca.crt";
        reader.secret_uses = reader.secret_uses.into_iter().filter(is_config_map).chain(claims).collect();
        values.other_readers.insert(id.clone(), reader.into());
    }
    Ok(())
}

fn search_spec(WithSpec { metadata, spec }: &WithSpec, old: &Search) -> Sighting {
    let mut sighting = Sighting::default();
    let mut search = |place: &dyn Fn() -> String, text: &str| {
        if old.finds(text.as_bytes()) {
            sighting.search(&place(), text.as_bytes(), old);
        }
    };
    for container in spec.containers.iter().chain(spec.init_containers.iter()).chain(spec.ephemeral_containers.iter()) {
        let Container { name, liveness_probe, readiness_probe, startup_probe, lifecycle, .. } = container;
        container.env.iter().for_each(|variable| search(&|| format!("variable {}", *variable.name), &variable.value));
        for word in container.command.iter().chain(container.args.iter()) {
            search(&|| format!("the command of container {}", **name), word);
        }
        for text in [liveness_probe, readiness_probe, startup_probe, lifecycle].into_iter().flat_map(strings_in) {
            search(&|| format!("a probe or a hook of container {}", **name), text);
        }
    }
    for volume in spec.volumes.iter() {
        strings_in(&volume.csi).into_iter().for_each(|text| search(&|| format!("volume {}", *volume.name), text));
    }
    // A container can read these through the downward API, or an injector can. None reads kubectl's record.
    for (key, text) in metadata.annotations.pairs().filter(|(key, _)| !key.ends_with("/last-applied-configuration")) {
        search(&|| format!("annotation {key}"), text);
    }
    sighting
}

fn strings_in(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(strings_in).collect(),
        Value::Object(fields) => {
            let is_name = |field: &str| ["name", "port", "driver"].contains(&field);
            fields.iter().filter(|(field, _)| !is_name(field)).flat_map(|(_, value)| strings_in(value)).collect()
        }
        _ => Vec::new(),
    }
}

/// The pod as if its ConfigMaps were its Secrets, so that the same rules judge it. Within a string, JSON escapes each
/// quote, so only fields are renamed.
fn as_reader_of_config_maps(json: &[u8]) -> serde_json::Result<Pod> {
    let mut json = String::from_utf8_lossy(json).into_owned();
    for (secret, config_map) in SOURCE_FIELDS.map(|(a, b)| (format!("\"{a}\":"), format!("\"{b}\":"))) {
        json = json.replace(&secret, "\"\":").replace(&config_map, &secret);
    }
    Pod::decode(&mut serde_json::Deserializer::from_str(&json), &DecodeOptions::default())
}

fn mounted_claim(volume: &Volume, pod: &Pod) -> Option<SecretUse> {
    let claim = match volume.persistent_volume_claim.name.as_str() {
        "" if volume.ephemeral.is_null() => return None,
        "" => format!("{}-{}", pod.id.name, *volume.name),
        name => name.to_owned(),
    };
    Some(SecretUse {
        secret: claim_name(&claim).into(),
        container: "".into(),
        started: Some(pod.health.first_start?),
        is_restarted: false,
        is_optional: false,
        delivery: Delivery::Driver,
        keys: KeysRead::All,
    })
}

#[cfg(test)]
mod simulation;
