//! How a pod spec uses Secrets, and which of those uses Reloader sees.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Deserialize;

use crate::model::resource::json::{List, OrEmpty, Text};
use crate::model::resource::variables::Variables;

#[derive(Clone, Debug, PartialEq)]
pub struct Reference {
    pub secret: Arc<str>,
    /// Reloader finds it, so the workload consumes the Secret.
    pub seen: bool,
    /// The keys without which a pod does not start.
    pub required_keys: Box<[Box<str>]>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    pub containers: List<Container>,
    pub service_account_name: Text,
    init_containers: List<Container>,
    volumes: List<Volume>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    pub name: Text,
    pub image: Text,
    pub command: List<Text>,
    pub args: List<Text>,
    pub env: OrEmpty<Variables>,
    env_from: List<EnvFrom>,
    volume_mounts: List<Mount>,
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
    sub_path: Text,
    sub_path_expr: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SecretRef {
    #[serde(alias = "secretName")]
    name: Text,
    optional: OrEmpty<bool>,
    key: Text,
    items: List<Item>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Item {
    key: Text,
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

impl Container {
    fn variables(&self) -> impl Iterator<Item = &SecretRef> {
        self.env.secrets().chain(self.env_from.iter().filter_map(|from| from.secret_ref.as_ref()))
    }
}

impl Volume {
    fn secrets(&self) -> impl Iterator<Item = &SecretRef> {
        self.secret.iter().chain(self.projected.sources.iter().filter_map(|source| source.secret.as_ref()))
    }
}

impl SecretRef {
    fn required_keys(&self) -> impl Iterator<Item = &str> {
        let keys = self.items.iter().map(|item| &item.key).chain([&self.key]);
        keys.map(|key| key.as_str()).filter(|key| !key.is_empty() && !*self.optional)
    }
}

impl PodSpec {
    fn all_containers(&self) -> impl Iterator<Item = &Container> {
        self.containers.iter().chain(self.init_containers.iter())
    }

    /// One entry for each Secret, by name. Image pull Secrets are left out, as a new one needs no restart.
    pub fn references(&self) -> Vec<Reference> {
        let mounts = self.all_containers().flat_map(|container| container.volume_mounts.iter());
        let mounted: BTreeSet<&str> = mounts.map(|mount| mount.name.as_str()).collect();
        let mut found = BTreeMap::<&str, (bool, BTreeSet<&str>)>::new();
        for volume in self.volumes.iter() {
            let is_mounted = mounted.contains(volume.name.as_str());
            for secret in volume.secrets() {
                // Reloader tries only the first volume that names a Secret.
                let (_, keys) = found.entry(&secret.name).or_insert((is_mounted, BTreeSet::new()));
                if is_mounted {
                    keys.extend(secret.required_keys());
                }
            }
        }
        for driver in self.volumes.iter().filter_map(|volume| volume.csi.as_ref()) {
            for name in [&driver.secret_ref.name, &driver.secret_name] {
                found.entry(name).or_default();
            }
        }
        for secret in self.all_containers().flat_map(Container::variables) {
            let (seen, keys) = found.entry(&secret.name).or_default();
            *seen = true;
            keys.extend(secret.required_keys());
        }
        found.remove("");
        let reference = |(name, (seen, keys)): (&str, (bool, BTreeSet<&str>))| Reference {
            secret: name.into(),
            seen,
            required_keys: keys.into_iter().map(Into::into).collect(),
        };
        found.into_iter().map(reference).collect()
    }

    /// The Secrets that a container reads, and for each whether it has it only as files that the kubelet refreshes.
    pub fn read_by(&self, container: &str) -> BTreeMap<&str, bool> {
        let mut read = BTreeMap::new();
        for container in self.all_containers().filter(|candidate| *candidate.name == container) {
            for mount in container.volume_mounts.iter() {
                for secret in self.volumes.iter().filter(|volume| *volume.name == *mount.name).flat_map(Volume::secrets)
                {
                    *read.entry(secret.name.as_str()).or_insert(true) &=
                        mount.sub_path.is_empty() && mount.sub_path_expr.is_empty();
                }
            }
            read.extend(container.variables().map(|secret| (secret.name.as_str(), false)));
        }
        read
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
