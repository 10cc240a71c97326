//! Kinds, identities, and the way from JSON to a view.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize};

use super::external_secret::ExternalSecret;
use super::marks::{Keys, Marks};
use super::pod::Pod;
use super::raw::Metadata;
use super::secret::Secret;
use super::selector::Labels;
use super::workload::Workload;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Kind {
    Deployment,
    StatefulSet,
    DaemonSet,
    Rollout,
    DeploymentConfig,
    Job,
    CronJob,
    Pod,
    Secret,
    ExternalSecret,
    ClusterExternalSecret,
    Namespace,
}

/// Where the API server serves a kind.
pub struct Api {
    pub name: &'static str,
    pub group: &'static str,
    /// The preferred one first.
    pub versions: &'static [&'static str],
    pub plural: &'static str,
}

impl Kind {
    /// The kinds that `--workloads` may name.
    pub const WIRABLE: &[Self] = &[Self::Deployment, Self::StatefulSet, Self::DaemonSet, Self::Rollout];

    const ALL: &[Self] = &[
        Self::Deployment,
        Self::StatefulSet,
        Self::DaemonSet,
        Self::Rollout,
        Self::DeploymentConfig,
        Self::Job,
        Self::CronJob,
        Self::Pod,
        Self::Secret,
        Self::ExternalSecret,
        Self::ClusterExternalSecret,
        Self::Namespace,
    ];

    pub fn api(self) -> Api {
        let (name, group, versions, plural): (_, _, &[&str], _) = match self {
            Self::Deployment => ("Deployment", "apps", &["v1"], "deployments"),
            Self::StatefulSet => ("StatefulSet", "apps", &["v1"], "statefulsets"),
            Self::DaemonSet => ("DaemonSet", "apps", &["v1"], "daemonsets"),
            Self::Rollout => ("Rollout", "argoproj.io", &["v1alpha1"], "rollouts"),
            Self::DeploymentConfig => ("DeploymentConfig", "apps.openshift.io", &["v1"], "deploymentconfigs"),
            Self::Job => ("Job", "batch", &["v1"], "jobs"),
            Self::CronJob => ("CronJob", "batch", &["v1"], "cronjobs"),
            Self::Pod => ("Pod", "", &["v1"], "pods"),
            Self::Secret => ("Secret", "", &["v1"], "secrets"),
            Self::ExternalSecret => ("ExternalSecret", "external-secrets.io", &["v1", "v1beta1"], "externalsecrets"),
            Self::ClusterExternalSecret => {
                ("ClusterExternalSecret", "external-secrets.io", &["v1", "v1beta1"], "clusterexternalsecrets")
            }
            Self::Namespace => ("Namespace", "", &["v1"], "namespaces"),
        };
        Api { name, group, versions, plural }
    }

    pub fn find(group: &str, name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|kind| kind.api().name == name && kind.api().group == group)
    }

    pub fn is_job(self) -> bool {
        matches!(self, Self::Job | Self::CronJob)
    }

    /// Whether a cluster may lack this kind.
    pub fn is_custom(self) -> bool {
        self.api().group.contains('.')
    }
}

impl Api {
    pub fn api_version(&self, version: &str) -> String {
        if self.group.is_empty() { version.to_owned() } else { format!("{}/{version}", self.group) }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.api().name)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Id {
    pub namespace: Arc<str>,
    pub kind: Kind,
    pub name: Arc<str>,
}

impl Id {
    pub fn new(kind: Kind, namespace: &str, name: &str) -> Self {
        Self { kind, namespace: namespace.into(), name: name.into() }
    }

    pub fn of(kind: Kind, metadata: &Metadata) -> Self {
        match metadata.name.as_str() {
            "" => Self::new(kind, &metadata.namespace, &format!("{}*", *metadata.generate_name)),
            name => Self::new(kind, &metadata.namespace, name),
        }
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &*self.namespace {
            "" => write!(f, "{} {}", self.kind, self.name),
            namespace => write!(f, "{} {namespace}/{}", self.kind, self.name),
        }
    }
}

/// What views keep of an object's metadata. Views made through one lens are no good under another.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Lens {
    pub keys: Keys,
    /// The Secret labels that some Reloader selects by.
    pub secret_labels: BTreeSet<String>,
}

#[derive(Debug, PartialEq)]
pub struct NamespaceLabels {
    pub id: Id,
    pub labels: Arc<Labels>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Object {
    Workload(Arc<Workload>),
    Secret(Arc<Secret>),
    ExternalSecret(Arc<ExternalSecret>),
    Namespace(Arc<NamespaceLabels>),
    Pod(Arc<Pod>),
}

impl Object {
    pub fn from_json(kind: Kind, json: &str, lens: &Lens) -> serde_json::Result<Self> {
        Self::decode(kind, &mut serde_json::Deserializer::from_str(json), lens)
    }

    pub fn decode<'de, D: Deserializer<'de>>(kind: Kind, input: D, lens: &Lens) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Bare {
            metadata: Metadata,
        }

        Ok(match kind {
            Kind::Secret => Self::Secret(Secret::decode(input, lens)?.into()),
            Kind::ExternalSecret => Self::ExternalSecret(ExternalSecret::decode(input, lens)?.into()),
            Kind::ClusterExternalSecret => {
                Self::ExternalSecret(ExternalSecret::decode_cluster_wide(input, lens)?.into())
            }
            Kind::Pod => Self::Pod(Pod::decode(input)?.into()),
            Kind::Namespace => {
                let metadata = Bare::deserialize(input)?.metadata;
                let labels = metadata.labels.pairs().map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
                let id = Id::new(kind, "", &metadata.name);
                Self::Namespace(NamespaceLabels { id, labels: Arc::new(labels) }.into())
            }
            _ => Self::Workload(Workload::decode(kind, input, lens)?.into()),
        })
    }

    pub fn id(&self) -> &Id {
        match self {
            Self::Workload(view) => &view.id,
            Self::Secret(view) => &view.id,
            Self::ExternalSecret(view) => &view.id,
            Self::Namespace(view) => &view.id,
            Self::Pod(view) => &view.id,
        }
    }

    /// The same object in another namespace.
    pub fn moved_to(&self, namespace: &str) -> Self {
        let id = Id { namespace: namespace.into(), ..self.id().clone() };
        match self {
            _ if id == *self.id() => self.clone(),
            Self::Workload(view) => Self::Workload(Workload { id, ..Workload::clone(view) }.into()),
            Self::Secret(view) => Self::Secret(Secret { id, ..Secret::clone(view) }.into()),
            Self::ExternalSecret(view) => {
                Self::ExternalSecret(ExternalSecret { id, ..ExternalSecret::clone(view) }.into())
            }
            Self::Namespace(_) | Self::Pod(_) => self.clone(),
        }
    }

    pub fn marks(&self) -> Option<&Marks> {
        match self {
            Self::Workload(view) => Some(&view.marks),
            Self::Secret(view) => Some(&view.marks),
            Self::ExternalSecret(view) => Some(&view.marks),
            _ => None,
        }
    }

    pub fn uid(&self) -> &str {
        match self {
            Self::Workload(view) => &view.uid,
            Self::Secret(view) => &view.uid,
            Self::ExternalSecret(view) => &view.uid,
            Self::Namespace(_) | Self::Pod(_) => "",
        }
    }
}
