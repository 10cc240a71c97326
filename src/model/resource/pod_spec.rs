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
    /// A `secret` or `projected` volume names it. That is enough for Reloader v2, whether or not anything mounts it.
    pub in_volume: bool,
    /// The keys without which a pod does not start.
    pub required_keys: Box<[Box<str>]>,
    /// What its containers read, all together.
    pub keys: KeysRead,
    /// Every container that has it has it only as files that the kubelet keeps up to date.
    pub only_refreshed_files: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum KeysRead {
    /// As by `envFrom` or a whole volume, so a key that is added or removed counts too.
    All,
    /// In order, and each once.
    Named(Arc<[Box<str>]>),
}

impl KeysRead {
    pub fn named<'a>(keys: impl IntoIterator<Item = &'a str>) -> Self {
        Self::Named(BTreeSet::from_iter(keys).into_iter().map(Into::into).collect())
    }

    pub fn union<'a>(all: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut names = Vec::new();
        for keys in all {
            match keys {
                Self::All => return Self::All,
                Self::Named(keys) => names.extend(keys.iter().map(|key| &**key)),
            }
        }
        Self::named(names)
    }

    /// The keys that both have. `None` when there are none.
    pub fn among(&self, other: &Self) -> Option<Self> {
        match (self, other) {
            (Self::All, keys) | (keys, Self::All) => Some(keys.clone()),
            (Self::Named(keys), _) => {
                let common: Arc<[_]> = keys.iter().filter(|key| other.includes(key)).cloned().collect();
                (!common.is_empty()).then_some(Self::Named(common))
            }
        }
    }

    pub fn includes(&self, key: &str) -> bool {
        match self {
            Self::All => true,
            Self::Named(keys) => keys.iter().any(|name| **name == *key),
        }
    }
}

/// How a Secret's data gets into a container.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Delivery {
    /// Only a new container gets new data.
    Variables,
    /// A new container gets the file as the pod's volume then has it, and keeps that.
    SubPath,
    /// As files that the kubelet keeps up to date.
    RefreshedFiles,
    /// As files of an init container that runs to its end, and so never reads them again.
    InitFiles,
    /// A volume's driver is given it when the pod is set up.
    Driver,
}

pub struct Read<'a> {
    pub secret: &'a str,
    pub delivery: Delivery,
    pub keys: KeysRead,
    /// The container starts without the Secret.
    pub is_optional: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    pub containers: List<Container>,
    pub service_account_name: Text,
    pub restart_policy: Text,
    pub image_pull_secrets: List<SecretRef>,
    init_containers: List<Container>,
    ephemeral_containers: List<Container>,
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
    restart_policy: Text,
    pub readiness_probe: Option<Probe>,
    startup_probe: Option<Probe>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Probe {
    // A manifest may have a variable in each.
    initial_delay_seconds: serde_json::Value,
    period_seconds: serde_json::Value,
    failure_threshold: serde_json::Value,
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
    pub name: Text,
    optional: OrEmpty<bool>,
    key: Text,
    items: List<Item>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Item {
    key: Text,
    path: Text,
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
    /// How many seconds its probes give it to start, up to a day.
    pub fn probe_allowance(&self) -> i64 {
        const DAY: i64 = 86_400;
        let number = |value: &serde_json::Value, default| value.as_i64().unwrap_or(default).clamp(0, DAY);
        let of_startup = |probe: &Probe| {
            number(&probe.initial_delay_seconds, 0)
                + number(&probe.period_seconds, 10) * number(&probe.failure_threshold, 3)
        };
        let delay = self.readiness_probe.as_ref().map_or(0, |probe| number(&probe.initial_delay_seconds, 0));
        self.startup_probe.as_ref().map_or(0, of_startup).max(delay).min(DAY)
    }

    fn variables(&self) -> impl Iterator<Item = &SecretRef> {
        self.env.secrets().chain(self.env_from.iter().filter_map(|from| from.secret_ref.as_ref()))
    }
}

impl Volume {
    fn driver_secrets(&self) -> impl Iterator<Item = &str> {
        let names = self.csi.iter().flat_map(|driver| [&driver.secret_ref.name, &driver.secret_name]);
        names.map(|name| name.as_str()).filter(|name| !name.is_empty())
    }

    fn secrets(&self) -> impl Iterator<Item = &SecretRef> {
        self.secret.iter().chain(self.projected.sources.iter().filter_map(|source| source.secret.as_ref()))
    }
}

impl SecretRef {
    fn keys_as_variables(&self) -> KeysRead {
        if self.key.is_empty() { KeysRead::All } else { KeysRead::named([self.key.as_str()]) }
    }

    /// `None` when the mount shows no file of this Secret.
    fn keys_through(&self, mount: &Mount) -> Option<KeysRead> {
        let sub_path = mount.sub_path.trim_start_matches("./").trim_end_matches('/');
        // The kubelet keeps the files in a folder whose name begins with two dots.
        let is_whole_volume = sub_path.is_empty() || sub_path == "." || sub_path.starts_with("..");
        if self.items.is_empty() {
            return Some(if is_whole_volume { KeysRead::All } else { KeysRead::named([sub_path]) });
        }
        let is_shown = |item: &&Item| {
            let below = item.path.trim_start_matches("./").strip_prefix(sub_path);
            is_whole_volume || below.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        let keys: Vec<_> = self.items.iter().filter(is_shown).map(|item| item.key.as_str()).collect();
        (!keys.is_empty()).then(|| KeysRead::named(keys))
    }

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
        for name in self.volumes.iter().flat_map(Volume::driver_secrets) {
            found.entry(name).or_default();
        }
        for secret in self.all_containers().flat_map(Container::variables) {
            let (seen, keys) = found.entry(&secret.name).or_default();
            *seen = true;
            keys.extend(secret.required_keys());
        }
        found.remove("");
        let mut reads = BTreeMap::<&str, Vec<Read>>::new();
        for read in self.all_containers().flat_map(|container| self.read_by(container)) {
            reads.entry(read.secret).or_default().push(read);
        }
        let reference = |(name, (seen, required_keys)): (&str, (bool, BTreeSet<&str>))| {
            let reads = reads.get(name).map_or(&[][..], Vec::as_slice);
            Reference {
                secret: name.into(),
                seen,
                in_volume: self.volumes.iter().flat_map(Volume::secrets).any(|secret| *secret.name == name),
                required_keys: required_keys.into_iter().map(Into::into).collect(),
                keys: KeysRead::union(reads.iter().map(|read| &read.keys)),
                only_refreshed_files: !reads.is_empty()
                    && reads.iter().all(|read| read.delivery == Delivery::RefreshedFiles),
            }
        };
        found.into_iter().map(reference).collect()
    }

    /// Those that Reloader looks at, and those that `kubectl debug` has added.
    pub fn every_container(&self) -> impl Iterator<Item = &Container> {
        self.all_containers().chain(self.ephemeral_containers.iter())
    }

    /// A sidecar is an init container too, but it keeps running.
    fn ends_before_the_others(&self, container: &Container) -> bool {
        *container.restart_policy != "Always" && self.init_containers.iter().any(|init| std::ptr::eq(init, container))
    }

    /// One entry for each Secret that a container reads and each way in which it gets it.
    pub fn read_by<'a>(&'a self, container: &'a Container) -> Vec<Read<'a>> {
        let mut found = BTreeMap::<(&str, Delivery), Vec<KeysRead>>::new();
        for secret in container.variables() {
            found.entry((&secret.name, Delivery::Variables)).or_default().push(secret.keys_as_variables());
        }
        for mount in container.volume_mounts.iter() {
            let has_sub_path = !mount.sub_path.is_empty() || !mount.sub_path_expr.is_empty();
            let delivery = if has_sub_path {
                Delivery::SubPath
            } else if self.ends_before_the_others(container) {
                Delivery::InitFiles
            } else {
                Delivery::RefreshedFiles
            };
            for volume in self.volumes.iter().filter(|volume| *volume.name == *mount.name) {
                for secret in volume.secrets() {
                    if let Some(keys) = secret.keys_through(mount) {
                        found.entry((&secret.name, delivery)).or_default().push(keys);
                    }
                }
                for name in volume.driver_secrets() {
                    found.entry((name, Delivery::Driver)).or_default().push(KeysRead::All);
                }
            }
        }
        let references = || container.variables().chain(self.volumes.iter().flat_map(Volume::secrets));
        let is_optional = |name: &str| references().all(|secret| *secret.name != name || *secret.optional);
        let read = |((secret, delivery), keys)| Read {
            secret,
            delivery,
            keys: KeysRead::union(&keys),
            is_optional: delivery != Delivery::Driver && is_optional(secret),
        };
        found.into_iter().map(read).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_mount_reads_the_keys_whose_files_it_shows() {
        let items = json!([{"key": "a", "path": "tls/a.pem"}, {"key": "b", "path": "tls-b"}]);
        let table = [
            (json!(null), json!({}), Some(KeysRead::All)),
            (json!(null), json!({"subPath": "a"}), Some(KeysRead::named(["a"]))),
            (json!(null), json!({"subPath": "..data"}), Some(KeysRead::All)),
            (json!(null), json!({"subPathExpr": "$(KEY)"}), Some(KeysRead::All)),
            (items.clone(), json!({}), Some(KeysRead::named(["a", "b"]))),
            (items.clone(), json!({"subPath": "tls"}), Some(KeysRead::named(["a"]))),
            (items, json!({"subPath": "other"}), None),
        ];
        for (items, mount, expected) in table {
            let secret: SecretRef = serde_json::from_value(json!({"name": "db", "items": items})).unwrap();
            assert_eq!(secret.keys_through(&serde_json::from_value(mount.clone()).unwrap()), expected, "{mount}");
        }
    }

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
