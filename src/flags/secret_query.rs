//! Choosing Secrets by the provider's key that they hold, in place of by name.

use anyhow::{Result, bail};
use clap::builder::NonEmptyStringValueParser;

use super::cluster::ClusterFlags;
use super::cluster::Selection;
use super::resource::Resource;
use crate::model::credential::secrets::SecretQuery;
use crate::model::resource::kind::Kind;
use crate::model::text::shell_word;

/// The command also has a positional argument `resource`, which is required unless `--remote-key` is given.
#[derive(clap::Args)]
pub struct SecretFlags {
    /// Take every ExternalSecret that fetches this key from its provider, in place of one by name
    #[arg(long, value_name = "KEY", conflicts_with = "resource", value_parser = NonEmptyStringValueParser::new())]
    remote_key: Option<String>,
    /// With --remote-key, only those that fetch it from the SecretStore or ClusterSecretStore of this name
    #[arg(long, value_name = "NAME", requires = "remote_key", conflicts_with = "resource")]
    store: Option<String>,
    /// Every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
}

impl SecretFlags {
    /// A ClusterExternalSecret is in no namespace, so its name stands for all of them unless `-n` says otherwise.
    pub fn selection(&self, resource: Option<&Resource>, cluster: &ClusterFlags) -> Selection {
        let is_cluster_wide =
            cluster.namespace.is_none() && resource.is_some_and(|resource| resource.kind.is_cluster_scoped());
        Selection { all_namespaces: self.all_namespaces || is_cluster_wide, selector: None }
    }

    /// `None` when neither a name nor a remote key is given.
    pub fn optional_question(&self, resource: Option<&Resource>) -> Result<Option<SecretQuery>> {
        (resource.is_some() || self.remote_key.is_some()).then(|| self.question(resource)).transpose()
    }

    pub fn question(&self, resource: Option<&Resource>) -> Result<SecretQuery> {
        Ok(match (&self.remote_key, resource) {
            (Some(key), _) => SecretQuery::RemoteKey { key: key.clone(), store: self.store.clone() },
            (None, Some(Resource { kind: Kind::Secret, name })) => SecretQuery::Secret(name.as_str().into()),
            (None, Some(Resource { kind, name })) if !kind.is_wirable() => {
                SecretQuery::Writer(*kind, name.as_str().into())
            }
            _ => bail!(
                "expected secret/NAME, externalsecret/NAME, clusterexternalsecret/NAME, pushsecret/NAME or --remote-key KEY"
            ),
        })
    }
}

/// The arguments that put the same question to another command.
pub fn repeated(question: &SecretQuery) -> String {
    match question {
        SecretQuery::Secret(name) => shell_word(&format!("secret/{name}")),
        SecretQuery::Writer(kind, name) => shell_word(&format!("{}/{name}", kind.name().to_lowercase())),
        SecretQuery::RemoteKey { key, store: None } => format!("--remote-key {}", shell_word(key)),
        SecretQuery::RemoteKey { key, store: Some(store) } => {
            format!("--remote-key {} --store {}", shell_word(key), shell_word(store))
        }
    }
}
