//! How a pod spec uses Secrets, and which of those uses Reloader sees.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use serde::Deserialize;

use super::raw::{List, OrEmpty, Text};

#[derive(Clone, Debug, PartialEq)]
pub struct Reference {
    pub secret: Arc<str>,
    /// Reloader finds it, so the workload consumes the Secret.
    pub seen: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    pub containers: List<Container>,
    init_containers: List<Container>,
    volumes: List<Volume>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    pub image: Text,
    pub command: List<Text>,
    pub args: List<Text>,
    pub env: List<Variable>,
    env_from: List<EnvFrom>,
    volume_mounts: List<Mount>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Variable {
    pub name: Text,
    pub value: Text,
    pub value_from: Option<ValueFrom>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ValueFrom {
    secret_key_ref: Option<SecretRef>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct EnvFrom {
    secret_ref: Option<SecretRef>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Mount {
    name: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SecretRef {
    #[serde(alias = "secretName")]
    name: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Volume {
    name: Text,
    secret: Option<SecretRef>,
    projected: OrEmpty<Projected>,
    #[serde(alias = "azureFile", alias = "cephfs", alias = "cinder", alias = "flexVolume", alias = "iscsi")]
    #[serde(alias = "rbd", alias = "scaleIO", alias = "storageos")]
    csi: Option<Box<Driver>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Projected {
    sources: List<Projection>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Projection {
    secret: Option<SecretRef>,
}

/// A volume whose driver is handed a Secret.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Driver {
    #[serde(alias = "nodePublishSecretRef")]
    secret_ref: OrEmpty<SecretRef>,
    secret_name: Text,
}

impl PodSpec {
    /// One entry for each Secret, by name. Image pull Secrets are left out, as a new one needs no restart.
    pub fn references(&self) -> Vec<Reference> {
        let containers = || self.containers.iter().chain(self.init_containers.iter());
        let mounted: HashSet<&str> =
            containers().flat_map(|container| container.volume_mounts.iter()).map(|m| m.name.as_str()).collect();
        let mut seen = BTreeMap::<&str, bool>::new();
        for volume in self.volumes.iter() {
            let projected = volume.projected.sources.iter().filter_map(|source| source.secret.as_ref());
            for secret in volume.secret.iter().chain(projected) {
                // Reloader tries only the first volume that names a Secret.
                seen.entry(&secret.name).or_insert(mounted.contains(volume.name.as_str()));
            }
        }
        for driver in self.volumes.iter().filter_map(|volume| volume.csi.as_ref()) {
            for name in [&driver.secret_ref.name, &driver.secret_name] {
                seen.entry(name).or_insert(false);
            }
        }
        for container in containers() {
            let keyed =
                container.env.iter().filter_map(|variable| variable.value_from.as_ref()?.secret_key_ref.as_ref());
            for secret in keyed.chain(container.env_from.iter().filter_map(|from| from.secret_ref.as_ref())) {
                seen.insert(&secret.name, true);
            }
        }
        seen.remove("");
        seen.into_iter().map(|(name, seen)| Reference { secret: name.into(), seen }).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn sees_what_reloader_sees() {
        let spec: PodSpec = serde_json::from_value(json!({
            "containers": [{
                "env": [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "env", "key": "k"}}}, {"name": "B"}],
                "envFrom": null,
                "volumeMounts": [{"name": "v"}, {"name": "second"}, {"name": "csi"}],
            }],
            "initContainers": [{"envFrom": [{"secretRef": {"name": "init"}}], "volumeMounts": [{"name": "p"}]}],
            "imagePullSecrets": [{"name": "pull"}],
            "volumes": [
                {"name": "v", "secret": {"secretName": "volume"}},
                {"name": "p", "projected": {"sources": [{"configMap": {"name": "c"}}, {"secret": {"name": "projected"}}]}},
                {"name": "first", "secret": {"secretName": "twice"}},
                {"name": "second", "secret": {"secretName": "twice"}},
                {"name": "idle", "secret": {"secretName": "unmounted"}},
                {"name": "csi", "csi": {"nodePublishSecretRef": {"name": "driver"}}},
                {"name": "az", "azureFile": {"secretName": "azure"}},
            ],
        }))
        .unwrap();
        let references = spec.references();
        let names = |seen| references.iter().filter(|r| r.seen == seen).map(|r| &*r.secret).collect::<Vec<_>>();
        assert_eq!(names(true), ["env", "init", "projected", "volume"]);
        assert_eq!(names(false), ["azure", "driver", "twice", "unmounted"]);
    }
}
