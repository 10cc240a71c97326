//! Finding the cluster, as kubectl does.

use std::path::Path;

use anyhow::{Context, Result, bail};
use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};

use crate::model::text::some_of;

fn read(kubeconfig: Option<&Path>) -> Result<Kubeconfig, KubeconfigError> {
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
        // The parser's message quotes the file, credentials and all.
        Err(KubeconfigError::Parse(_)) => bail!("the kubeconfig is not valid; try kubectl config view"),
        Err(_) if !is_chosen && let Ok(in_cluster) = Config::incluster() => return Ok(in_cluster),
        Err(KubeconfigError::ReadConfig(cause, path)) => {
            bail!("no cluster to connect to; pass --kubeconfig: cannot read the kubeconfig {}: {cause}", path.display())
        }
        Err(error) => bail!("no cluster to connect to: {error}"),
    };
    if let Some(name) = context.filter(|name| file.contexts.iter().all(|known| known.name != *name)) {
        bail!(
            "the kubeconfig has no context {name}; it has {}",
            some_of(file.contexts.iter().map(|known| &known.name))
        );
    }
    let options = KubeConfigOptions { context: context.map(str::to_owned), ..KubeConfigOptions::default() };
    Config::from_custom_kubeconfig(file, &options).await.context("cannot use the kubeconfig")
}
