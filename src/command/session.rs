//! A command's connection to a cluster, and the part of the cluster that it was asked about.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use indicatif::{ProgressBar, ProgressStyle};
use jiff::Timestamp;

use crate::cluster::api::Api;
use crate::cluster::installation::{self, Installed};
use crate::cluster::snapshot::{Snapshot, SnapshotRequest};
use crate::flags::cluster::{ClusterFlags, Selection};
use crate::flags::inherited::GivenCoverage;
use crate::model::answers::scope::Scope;
use crate::model::policy::{Inject, Policy, Validate};
use crate::model::resource::kind::Kind;
use crate::model::resource::namespaces::Namespaces;
use crate::model::text::shell_word;
use crate::report::Origin;

pub struct Session {
    pub api: Api,
    pub namespace: Namespaces,
    pub labels: String,
    /// The flags that chose the cluster.
    pub connection: String,
    /// The API server's address.
    cluster: String,
}

/// The coverage of a command that only reads.
pub struct Inherited {
    pub policy: Policy,
    pub from_installation: bool,
}

impl Session {
    pub async fn open(cluster: &ClusterFlags, selection: &Selection) -> Result<Self> {
        let config = cluster.config().await?;
        let namespace = match &cluster.namespace {
            _ if selection.all_namespaces => Namespaces::All,
            Some(name) if !name.is_empty() => Namespaces::One(name.clone()),
            _ => Namespaces::One(config.default_namespace.clone()),
        };
        let labels = selection.selector.clone().unwrap_or_default();
        // The address may have a user and a password before it.
        let authority = config.cluster_url.authority().and_then(|authority| authority.as_str().rsplit('@').next());
        let scheme = config.cluster_url.scheme_str().unwrap_or("https");
        let path = config.cluster_url.path().trim_end_matches('/');
        let address = format!("{scheme}://{}{path}", authority.unwrap_or_default());
        let api = Api::new(config)?.with_request_timeout(cluster.request_timeout());
        Ok(Self { api, namespace, labels, connection: cluster.repeated(), cluster: address })
    }

    /// Takes the flags that were not given from the installed secretwire, where the user may read its Deployment.
    pub async fn inherit(&self, given: &GivenCoverage, inject: Inject) -> Result<Inherited> {
        let Some(Installed { namespace, container }) = self.installation().await? else {
            return Ok(Inherited { policy: given.parse()?.for_command(inject)?, from_installation: false });
        };
        let coverage = given.or(GivenCoverage::of_container(&container)).parse();
        let coverage =
            coverage.with_context(|| format!("the secretwire in namespace {namespace} may be a newer release"))?;
        Ok(Inherited { policy: coverage.policy(&namespace, inject, Validate::Warn)?, from_installation: true })
    }

    /// For a command that writes, and so keeps its own defaults: the flags of an installation that covers more.
    pub async fn wider_coverage(&self, own: &Policy) -> Option<String> {
        let Inherited { policy, from_installation } = self.inherit(&GivenCoverage::default(), own.inject).await.ok()?;
        (from_installation && policy.covers_more_than(own)).then(|| policy.flags + &self.connection)
    }

    async fn installation(&self) -> Result<Option<Installed>> {
        installation::find(&self.api).await.context("cannot look for an installed secretwire")
    }

    /// Where and when a report was made, and what it covers.
    pub fn origin(&self, policy: &Policy, from_installation: bool, now: Timestamp) -> Origin {
        let (namespace, selector) = (self.namespace.clone(), self.labels.clone());
        let scope = Scope { namespace, selector, from_installation, ..Scope::of(policy) };
        Origin { generated_at: now, cluster: self.cluster.clone(), scope }
    }

    /// Shows progress when standard error is a terminal.
    pub async fn snapshot(&self, policy: Policy, kinds: impl IntoIterator<Item = Kind>) -> Result<Snapshot> {
        let style = ProgressStyle::with_template("{spinner} Reading the cluster: {human_pos} objects, {elapsed}")?;
        let progress = ProgressBar::new_spinner().with_style(style).with_finish(indicatif::ProgressFinish::AndClear);
        progress.enable_steady_tick(Duration::from_millis(200));
        self.snapshot_with(policy, kinds, progress).await
    }

    pub async fn snapshot_with(
        &self,
        policy: Policy,
        kinds: impl IntoIterator<Item = Kind>,
        progress: ProgressBar,
    ) -> Result<Snapshot> {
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
            bail!("nothing can be checked in {}: {}", self.namespace, Vec::from_iter(snapshot.unchecked).join("; "));
        }
        Ok(snapshot)
    }

    /// The flags that choose the same objects in another command.
    pub fn selection(&self) -> String {
        let place = match &self.namespace {
            Namespaces::All => "-A".to_owned(),
            Namespaces::One(name) => format!("-n {name}"),
        };
        let labels = if self.labels.is_empty() { String::new() } else { format!(" -l {}", shell_word(&self.labels)) };
        format!("{place}{labels}")
    }
}
