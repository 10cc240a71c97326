//! What is known of a SecretStore or a ClusterSecretStore: whose secrets it gives out.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::id::Id;
use super::json::Metadata;
use super::kind::Kind;

#[derive(Debug, PartialEq)]
pub struct Store {
    pub id: Id,
    /// The one field of `spec.provider`, such as `vault`.
    pub provider: Box<str>,
    /// What names the account at the provider. `None` stands for a part that only the login decides.
    pub account: Box<[Option<AccountPart>]>,
    /// Equal for equal specs. It never leaves the process.
    pub spec: u64,
    pub login: Login,
    /// Present for ESO's `kubernetes` provider, whose remote keys are the names of Secrets.
    pub kubernetes: Option<KubernetesProvider>,
}

#[derive(Debug, PartialEq)]
pub struct AccountPart {
    pub text: Box<str>,
    /// An address that means something only inside its cluster.
    pub is_in_cluster: bool,
}

/// Where two equal specs log in as the same user.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Login {
    /// The spec refers to no other object.
    Anywhere,
    InCluster,
    /// It refers to an object in the namespace of each ExternalSecret.
    InNamespace,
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
        let only = spec["provider"].as_object().and_then(|providers| providers.iter().next());
        let (provider, settings) = only.map_or(("", &Value::Null), |(name, settings)| (name, settings));
        Ok(Self {
            id: Id::of(kind, &metadata),
            provider: provider.into(),
            account: account(provider, settings).into(),
            spec: BuildHasherDefault::<DefaultHasher>::default().hash_one(settings),
            login: login(kind, settings),
            kubernetes: (provider == "kubernetes").then(|| KubernetesProvider::of(settings)),
        })
    }
}

/// The table of what names an account. Any other provider's is unknown.
fn account(provider: &str, settings: &Value) -> Vec<Option<AccountPart>> {
    let given = |field: &str| settings[field].as_str().filter(|text| !text.is_empty());
    let part = |text: &str| AccountPart { text: text.trim_matches('/').into(), is_in_cluster: false };
    let or_empty = |field| Some(part(given(field).unwrap_or_default()));
    match provider {
        "vault" | "openBao" => vec![given("server").map(address), or_empty("namespace"), or_empty("path")],
        "azurekv" => vec![given("vaultUrl").map(address)],
        "gcpsm" => vec![given("projectID").map(part), or_empty("location")],
        "aws" => {
            let account_of_role = given("role").and_then(|arn| arn.split(':').nth(4));
            vec![given("region").map(part), account_of_role.map(part), or_empty("service"), or_empty("prefix")]
        }
        "kubernetes" => vec![settings["server"]["url"].as_str().map(address), or_empty("remoteNamespace")],
        _ => vec![None],
    }
}

/// The host and the port, without the parts that may be left out.
fn address(url: &str) -> AccountPart {
    let url = url.to_lowercase();
    let authority = url.rsplit("://").next().unwrap_or_default().trim_end_matches('/').trim_end_matches(":443");
    let (host, port) = authority.split_once(':').unwrap_or((authority, ""));
    let service = host.trim_end_matches(".cluster.local").trim_end_matches(".svc");
    let is_ip = host.chars().all(|c| c.is_ascii_digit() || c == '.');
    AccountPart {
        text: format!("{service}:{port}").into(),
        is_in_cluster: is_ip || service != host || host.split('.').count() <= 2,
    }
}

/// Whatever has a `name` refers to another object, such as a Secret or a service account.
fn login(kind: Kind, settings: &Value) -> Login {
    let Value::Object(fields) = settings else { return Login::Anywhere };
    let own = match (settings["name"].is_string(), settings["namespace"].is_string()) {
        (false, _) => Login::Anywhere,
        (true, true) if kind == Kind::ClusterSecretStore => Login::InCluster,
        (true, _) => Login::InNamespace,
    };
    fields.values().map(|field| login(kind, field)).fold(own, Ord::max)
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
