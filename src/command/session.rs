//! A command's connection to a cluster, and the part of the cluster that it was asked about.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use indicatif::{ProgressBar, ProgressStyle};

use crate::cluster::api::Api;
use crate::cluster::snapshot::{Snapshot, SnapshotRequest};
use crate::flags::cluster::{ClusterFlags, Selection};
use crate::model::policy::Policy;
use crate::model::resource::kind::Kind;
use crate::model::text::shell_word;

pub struct Session {
    pub api: Api,
    /// Empty for all namespaces.
    pub namespace: String,
    pub labels: String,
    /// The flags that chose the cluster.
    pub connection: String,
}

impl Session {
    pub async fn open(cluster: &ClusterFlags, selection: &Selection) -> Result<Self> {
        let config = cluster.config().await?;
        let namespace = match &cluster.namespace {
            _ if selection.all_namespaces => String::new(),
            Some(name) if !name.is_empty() => name.clone(),
            _ => config.default_namespace.clone(),
        };
        let labels = selection.selector.clone().unwrap_or_default();
        Ok(Self { api: Api::new(config)?, namespace, labels, connection: cluster.repeated() })
    }

    /// Shows progress when standard error is a terminal.
    pub async fn snapshot(&self, policy: Policy, kinds: impl IntoIterator<Item = Kind>) -> Result<Snapshot> {
        let style = ProgressStyle::with_template("{spinner} Reading the cluster: {human_pos} objects, {elapsed}")?;
        let progress = ProgressBar::new_spinner().with_style(style).with_finish(indicatif::ProgressFinish::AndClear);
        progress.enable_steady_tick(Duration::from_millis(200));
        let Self { api, namespace, labels, .. } = self;
        let request = SnapshotRequest { api, namespace, labels, kinds: kinds.into_iter().collect(), progress };
        Snapshot::load(&request, Arc::new(policy)).await
    }

    /// All that wiring and staleness are judged by, and these kinds too.
    pub async fn full_snapshot(&self, mut policy: Policy, more: impl IntoIterator<Item = Kind>) -> Result<Snapshot> {
        policy.flags += &self.connection;
        let workloads = policy.workloads.clone();
        let kinds = [Kind::Secret, Kind::ExternalSecret, Kind::Pod].into_iter().chain(workloads.clone()).chain(more);
        let snapshot = self.snapshot(policy, kinds).await?;
        let are_hidden = |kinds: &[Kind]| kinds.iter().all(|kind| snapshot.hidden.contains(kind));
        if are_hidden(&workloads) || are_hidden(&[Kind::Secret, Kind::ExternalSecret]) {
            bail!("nothing can be checked in {}: {}", self.place(), Vec::from_iter(snapshot.unchecked).join("; "));
        }
        Ok(snapshot)
    }

    /// The flags that choose the same objects in another command.
    pub fn selection(&self) -> String {
        let place = if self.namespace.is_empty() { "-A".to_owned() } else { format!("-n {}", self.namespace) };
        let labels = if self.labels.is_empty() { String::new() } else { format!(" -l {}", shell_word(&self.labels)) };
        format!("{place}{labels}")
    }

    /// Where it looked, for a message.
    pub fn place(&self) -> String {
        if self.namespace.is_empty() { "the cluster".to_owned() } else { format!("namespace {}", self.namespace) }
    }
}
