//! A command's connection to a cluster, and the part of the cluster that it was asked about.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use indicatif::{ProgressBar, ProgressStyle};
use jiff::Timestamp;

use crate::cluster::api::Api;
use crate::cluster::installation::{self, Installed};
use crate::cluster::snapshot::{Snapshot, SnapshotScope};
use crate::flags::cluster::{ClusterFlags, Selection, SeveralClusters};
use crate::flags::coverage::Coverage;
use crate::flags::inherited::{GivenCoverage, mode_of_container, pace_of_container};
use crate::model::answers::scope::Scope;
use crate::model::credential::ClusterView;
use crate::model::credential::graph::Graph;
use crate::model::credential::secrets;
use crate::model::credential::status::Status;
use crate::model::findings::command::{Action, Command};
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
    pub cluster: String,
    /// The cluster's name in the kubeconfig.
    pub context: String,
}

/// The coverage of a command that only reads.
pub struct Inherited {
    pub policy: Policy,
    pub from_installation: bool,
    /// What is taken on trust of the installation, in words.
    pub doubt: Option<String>,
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
        Ok(Self {
            api,
            namespace,
            labels,
            connection: cluster.repeated(),
            cluster: address,
            context: cluster.context_name(),
        })
    }

    pub async fn open_all(clusters: &SeveralClusters, selection: &Selection) -> Result<Vec<Self>> {
        let (each, mut sessions) = (clusters.each(), Vec::new());
        for flags in &each {
            let session = Self::open(flags, selection).await;
            sessions.push(if each.len() == 1 {
                session?
            } else {
                session.with_context(|| format!("context {}", flags.context_name()))?
            });
        }
        Ok(sessions)
    }

    /// Takes the flags that were not given from the installed secretwire, where the user may read its Deployment.
    pub async fn inherit(&self, given: &GivenCoverage, inject: Inject) -> Result<Inherited> {
        let Some(installed) = installation::find(&self.api).await.context("cannot look for an installed secretwire")?
        else {
            return Ok(Inherited {
                policy: given.parse()?.for_command(inject)?,
                from_installation: false,
                doubt: None,
            });
        };
        let Installed { namespace, container, is_in_service, has_ready_pod } = installed;
        let its_own = GivenCoverage::of_container(&container);
        let is_newer = || format!("the secretwire in namespace {namespace} may be a newer release");
        let mut policy =
            given.or(its_own.clone()).parse().with_context(is_newer)?.policy(&namespace, inject, Validate::Warn)?;

        // The user's flags may stand in for one that this release cannot read.
        if let (Ok(coverage), true) = (its_own.parse(), is_in_service) {
            let inject = mode_of_container(&container, "inject", "SECRETWIRE_INJECT").unwrap_or(Inject::On);
            let pace = pace_of_container(&container);
            policy.webhook = Some(Arc::new(Policy { pace, ..coverage.policy(&namespace, inject, Validate::Warn)? }));
        }
        let doubt = (policy.webhook.is_some() && !has_ready_pod).then(|| {
            format!("whether the webhook annotates each write: secretwire has no ready pod in namespace {namespace}")
        });
        Ok(Inherited { policy, from_installation: true, doubt })
    }

    /// A command that writes keeps its own defaults, and only takes note of what the installed webhook does.
    pub async fn policy_for_writing(&self, coverage: Coverage) -> Result<Policy> {
        let inherited = self.inherit(&GivenCoverage::default(), Inject::Off).await.ok();
        Ok(Policy {
            webhook: inherited.and_then(|inherited| inherited.policy.webhook),
            ..coverage.for_command(Inject::Off)?
        })
    }

    /// The flags of an installation that covers more.
    pub fn wider_coverage(&self, own: &Policy) -> Option<String> {
        let installed = own.webhook.as_ref().filter(|installed| installed.covers_more_than(own))?;
        Some(installed.flags.clone())
    }

    /// Where and when a report was made, and what it covers.
    pub fn origin(&self, policy: &Policy, from_installation: bool, now: Timestamp) -> Origin {
        let (namespace, selector) = (self.namespace.clone(), self.labels.clone());
        let scope = Scope { namespace, selector, from_installation, ..Scope::of(policy) };
        Origin { generated_at: now, cluster: self.cluster.clone(), context: self.context.clone(), scope }
    }

    /// These kinds, with no values, and with a search for Reloader.
    pub fn scope(&self, mut policy: Policy, kinds: impl IntoIterator<Item = Kind>) -> SnapshotScope {
        policy.connection = self.connection.as_str().into();
        let (namespace, labels) = (self.namespace.clone(), self.labels.clone());
        SnapshotScope {
            policy: Arc::new(policy),
            namespace,
            labels,
            kinds: kinds.into_iter().collect(),
            finds_reloader: true,
            reads_every_namespace: false,
            values: None,
        }
    }

    /// All that wiring and staleness are judged by, and these kinds too.
    pub fn full_scope(&self, policy: Policy, more: impl IntoIterator<Item = Kind>) -> SnapshotScope {
        let always = [
            Kind::Secret,
            Kind::ExternalSecret,
            Kind::PushSecret,
            Kind::Pod,
            Kind::SecretStore,
            Kind::ClusterSecretStore,
        ];
        let kinds: Vec<_> = always.into_iter().chain(policy.workloads.iter().copied()).chain(more).collect();
        self.scope(policy, kinds)
    }

    pub async fn snapshot(&self, scope: &SnapshotScope) -> Result<Snapshot> {
        let snapshot = Snapshot::load(&self.api, scope, &spinner()).await?;
        snapshot.ensure_namespace()?;
        Ok(snapshot)
    }

    /// The same for a scope from `full_scope`, which fails if too little of it can be seen.
    pub async fn full_snapshot(&self, scope: &SnapshotScope) -> Result<Snapshot> {
        let snapshot = self.snapshot(scope).await?;
        let are_hidden = |kinds: &[Kind]| kinds.iter().all(|kind| snapshot.hidden.contains(kind));
        if are_hidden(&scope.policy.workloads) || are_hidden(&[Kind::Secret, Kind::ExternalSecret]) {
            bail!("nothing can be checked in {}: {}", self.namespace, Vec::from_iter(snapshot.unchecked()).join("; "));
        }
        Ok(snapshot)
    }

    /// What other namespaces show may be why a Secret lags or a restart is halted. `None` if the user may not read them.
    pub async fn snapshot_of_every_namespace(&self, scope: &SnapshotScope) -> Result<Option<Snapshot>> {
        let whole = self.snapshot(&SnapshotScope { reads_every_namespace: true, ..scope.clone() }).await?;
        Ok(whole.hidden.iter().all(|&kind| kind == Kind::Namespace).then_some(whole))
    }

    /// A `full_snapshot` that takes in the other namespaces only if one of them fetches a remote key of this one.
    pub async fn snapshot_with_siblings(&self, scope: &SnapshotScope) -> Result<Snapshot> {
        let own = self.full_snapshot(scope).await?;
        let Namespaces::One(name) = &self.namespace else { return Ok(own) };
        let (kinds, labels) = (BTreeSet::from([Kind::ExternalSecret, Kind::PushSecret]), String::new());
        let of_writers = SnapshotScope { kinds, labels, finds_reloader: false, values: None, ..scope.clone() };
        match self.snapshot_of_every_namespace(&of_writers).await? {
            Some(writers) if secrets::shares_a_remote_key(&writers.index, name) => {
                Ok(self.snapshot_of_every_namespace(scope).await?.unwrap_or(own))
            }
            _ => Ok(own),
        }
    }

    /// For a command that reads only this cluster.
    pub fn graph<'a>(&'a self, snapshot: &'a Snapshot) -> Graph<'a> {
        let view =
            ClusterView { index: &snapshot.index, values: &snapshot.values, address: &self.cluster, context: "" };
        Graph::new(vec![view], Timestamp::now())
    }

    pub fn status<'a>(&'a self, snapshot: &'a Snapshot) -> Status<'a> {
        Status::new(self.graph(snapshot))
    }

    /// One of our own commands, for the same cluster.
    pub fn command(&self, subcommand: &'static str, arguments: String) -> Command {
        Command { action: Action::Secretwire { subcommand, arguments }, connection: self.connection.as_str().into() }
    }

    /// The flags that choose the same objects in another command.
    pub fn selection(&self) -> String {
        let place = match &self.namespace {
            Namespaces::All => "-A".to_owned(),
            Namespaces::One(name) => format!("-n {}", shell_word(name)),
        };
        let labels = if self.labels.is_empty() { String::new() } else { format!(" -l {}", shell_word(&self.labels)) };
        format!("{place}{labels}")
    }
}

/// It shows only when standard error is a terminal.
pub fn spinner() -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} Reading the cluster: {human_pos} objects, {elapsed}");
    let progress = ProgressBar::new_spinner().with_style(style.expect("it is valid"));
    progress.enable_steady_tick(Duration::from_millis(200));
    progress.with_finish(indicatif::ProgressFinish::AndClear)
}
