//! Finding the cluster, as kubectl does.

use std::path::Path;

use anyhow::{Context, Result};
use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig};

/// Reads the given kubeconfig, else those in `KUBECONFIG`, else the user's own, else the pod's service account.
pub async fn config(kubeconfig: Option<&Path>, context: Option<&str>) -> Result<Config> {
    let is_chosen =
        kubeconfig.is_some() || context.is_some() || std::env::var_os("KUBECONFIG").is_some_and(|v| !v.is_empty());
    let file = match kubeconfig {
        Some(path) => Kubeconfig::read_from(path),
        None => Kubeconfig::read(),
    };
    let file = match file {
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
    let options = KubeConfigOptions { context: context.map(str::to_owned), ..KubeConfigOptions::default() };
    Config::from_custom_kubeconfig(file, &options).await.context("cannot use the kubeconfig")
}
