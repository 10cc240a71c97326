//! What is known of a SecretStore or a ClusterSecretStore: which provider it stands for.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::id::Id;
use super::json::Metadata;
use super::kind::Kind;

#[derive(Debug, PartialEq)]
pub struct Store {
    pub id: Id,
    /// Equal for two stores whose `spec.provider` differs only in how they log in. It never leaves the process.
    pub provider: u64,
    /// Present for ESO's `kubernetes` provider, whose remote keys are the names of Secrets.
    pub kubernetes: Option<KubernetesProvider>,
}

#[derive(Debug, PartialEq)]
pub struct KubernetesProvider {
    pub namespace: Box<str>,
    /// The API server's address. `None` where the store names the cluster that it is in.
    pub server: Option<Box<str>>,
}

#[derive(Deserialize)]
struct RawStore {
    metadata: Metadata,
    #[serde(default)]
    spec: Value,
}

impl Store {
    pub fn decode<'de, D: Deserializer<'de>>(kind: Kind, input: D) -> Result<Self, D::Error> {
        let RawStore { metadata, spec } = RawStore::deserialize(input)?;
        let kubernetes = spec["provider"].get("kubernetes").map(KubernetesProvider::of);
        let provider = BuildHasherDefault::<DefaultHasher>::default().hash_one(without_login(spec["provider"].clone()));
        Ok(Self { id: Id::of(kind, &metadata), provider, kubernetes })
    }
}

impl KubernetesProvider {
    fn of(provider: &Value) -> Self {
        let url = provider["server"]["url"].as_str().unwrap_or("kubernetes.default");
        let is_own = url.trim_start_matches("https://").starts_with("kubernetes.default");
        // With `authRef`, the address is in a kubeconfig that we do not read.
        let server = if provider.get("authRef").is_some() { Some("") } else { (!is_own).then_some(url) };
        Self {
            namespace: provider["remoteNamespace"].as_str().unwrap_or("default").into(),
            server: server.map(Into::into),
        }
    }
}

fn without_login(mut value: Value) -> Value {
    let is_for_login = |key: &str| {
        (key.starts_with("auth") && key != "authRef")
            || key.ends_with("SecretRef")
            || ["serviceAccountRef", "identityId", "caBundle", "caProvider"].contains(&key)
    };
    if let Value::Object(fields) = &mut value {
        fields.retain(|key, _| !is_for_login(key));
        fields.values_mut().for_each(|field| *field = without_login(field.take()));
    }
    value
}
