//! Finding the cluster, as kubectl does.

use std::path::Path;

use anyhow::{Context, Result};
use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig};

use crate::model::text::some_of;

fn read(kubeconfig: Option<&Path>) -> Result<Kubeconfig, kube::config::KubeconfigError> {
    kubeconfig.map_or_else(Kubeconfig::read, Kubeconfig::read_from)
}

/// The current context, and all of them. There are none where the file cannot be read, which `config` reports.
pub fn contexts(kubeconfig: Option<&Path>) -> (Option<String>, Vec<String>) {
    let file = read(kubeconfig).unwrap_or_default();
    (file.current_context, file.contexts.into_iter().map(|context| context.name).collect())
}

/// Reads the given kubeconfig, else those in `KUBECONFIG`, else the user's own, else the pod's service account.
pub async fn config(kubeconfig: Option<&Path>, context: Option<&str>) -> Result<Config> {
    let is_chosen =
        kubeconfig.is_some() || context.is_some() || std::env::var_os("KUBECONFIG").is_some_and(|v| !v.is_empty());
    let file = match read(kubeconfig) {
        Ok(file) => file,
        Err(kube::config::KubeconfigError::ReadConfig(cause, path)) => {
            let missing = || format!("cannot read the kubeconfig {}: {cause}", path.display());
            let in_cluster = if is_chosen { None } else { Config::incluster().ok() };
            return in_cluster.with_context(missing).context("no cluster to connect to; pass --kubeconfig");
        }
        // The parser's message quotes the file, credentials and all.
        Err(kube::config::KubeconfigError::Parse(_)) => {
            anyhow::bail!("the kubeconfig is not valid; try kubectl config view")
        }
        Err(error) => {
            let in_cluster = if is_chosen { None } else { Config::incluster().ok() };
            return in_cluster.context(error).context("no cluster to connect to");
        }
    };
    if let Some(name) = context.filter(|name| file.contexts.iter().all(|known| known.name != *name)) {
        anyhow::bail!(
            "the kubeconfig has no context {name}; it has {}",
            some_of(file.contexts.iter().map(|known| &known.name))
        );
    }
    let options = KubeConfigOptions { context: context.map(str::to_owned), ..KubeConfigOptions::default() };
    Config::from_custom_kubeconfig(file, &options).await.context("cannot use the kubeconfig")
}
