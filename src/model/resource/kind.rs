//! The table of kinds. A workload whose spec and status are shaped like a built-in one needs only a row here.

use std::fmt;

use serde::{Deserialize, Serialize, Serializer};

use super::other_kind::OtherKind;

pub struct KindInfo {
    pub group: &'static str,
    /// The preferred one first.
    pub versions: &'static [&'static str],
    pub plural: &'static str,
    /// What kubectl takes in place of the name, or nothing.
    pub short_name: &'static str,
    pub role: Role,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// We can wire it and restart it, and `--workloads` can name it.
    Workload(WorkloadInfo),
    /// It runs pods, and we only report on it.
    UnsupportedWorkload,
    /// It runs pods to completion. Reloader would run it again, so it is never wired.
    Job,
    Other,
}

#[derive(Clone, Copy, PartialEq)]
pub struct WorkloadInfo {
    pub covered_by_default: bool,
    pub pods: PodOwnership,
    pub restart: RestartMethod,
    /// Whether `spec.replicas` sets the number of pods. Otherwise there is one on each node.
    pub has_replicas: bool,
    /// A flag without which Reloader does not look at this kind.
    pub reloader_flag: Option<&'static str>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum PodOwnership {
    /// It owns its pods, and keeps its history in ControllerRevisions.
    Direct,
    /// It owns ReplicaSets, each named after it and the value of this label of their pods.
    ThroughReplicaSets { hash_label: &'static str },
}

#[derive(Clone, Copy, PartialEq)]
pub enum RestartMethod {
    TemplateAnnotation,
    /// `spec.restartAt`, for a kind that would take a new pod template through its canary steps.
    RestartAt,
}

/// Makes the enum from the rows, so that no kind can lack its row. Reports list kinds in the order of the rows.
macro_rules! kinds {
    ($($name:ident: $group:literal, $versions:tt, $plural:literal, $short_name:literal, $role:expr;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
        pub enum Kind {
            $($name,)*
            /// We know it only as the owner of some pod, and never read or write one.
            #[serde(skip)]
            Other(&'static OtherKind),
        }

        impl Kind {
            pub const ALL: &[Self] = &[$(Self::$name,)*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$name => stringify!($name),)*
                    Self::Other(other) => &other.name,
                }
            }

            pub fn info(self) -> &'static KindInfo {
                match self {
                    $(Self::$name => &KindInfo {
                        group: $group,
                        versions: &$versions,
                        plural: $plural,
                        short_name: $short_name,
                        role: $role,
                    },)*
                    Self::Other(_) => &KindInfo { group: "", versions: &[], plural: "", short_name: "", role: Role::Other },
                }
            }
        }
    };
}

// Kind: API group, versions, plural, short name, role.
kinds! {
    Deployment: "apps", ["v1"], "deployments", "deploy", Role::Workload(WorkloadInfo {
        covered_by_default: true,
        pods: PodOwnership::ThroughReplicaSets { hash_label: "pod-template-hash" },
        restart: RestartMethod::TemplateAnnotation,
        has_replicas: true,
        reloader_flag: None,
    });
    StatefulSet: "apps", ["v1"], "statefulsets", "sts", Role::Workload(WorkloadInfo {
        covered_by_default: true,
        pods: PodOwnership::Direct,
        restart: RestartMethod::TemplateAnnotation,
        has_replicas: true,
        reloader_flag: None,
    });
    DaemonSet: "apps", ["v1"], "daemonsets", "ds", Role::Workload(WorkloadInfo {
        covered_by_default: true,
        pods: PodOwnership::Direct,
        restart: RestartMethod::TemplateAnnotation,
        has_replicas: false,
        reloader_flag: None,
    });
    Rollout: "argoproj.io", ["v1alpha1"], "rollouts", "ro", Role::Workload(WorkloadInfo {
        covered_by_default: false,
        pods: PodOwnership::ThroughReplicaSets { hash_label: "rollouts-pod-template-hash" },
        restart: RestartMethod::RestartAt,
        has_replicas: true,
        reloader_flag: Some("is-Argo-Rollouts"),
    });
    DeploymentConfig: "apps.openshift.io", ["v1"], "deploymentconfigs", "dc", Role::UnsupportedWorkload;
    Job: "batch", ["v1"], "jobs", "", Role::Job;
    CronJob: "batch", ["v1"], "cronjobs", "cj", Role::Job;
    Pod: "", ["v1"], "pods", "po", Role::Other;
    Secret: "", ["v1"], "secrets", "", Role::Other;
    ExternalSecret: "external-secrets.io", ["v1", "v1beta1"], "externalsecrets", "es", Role::Other;
    ClusterExternalSecret: "external-secrets.io", ["v1", "v1beta1"], "clusterexternalsecrets", "ces", Role::Other;
    PushSecret: "external-secrets.io", ["v1alpha1"], "pushsecrets", "ps", Role::Other;
    Namespace: "", ["v1"], "namespaces", "ns", Role::Other;
    SecretStore: "external-secrets.io", ["v1", "v1beta1"], "secretstores", "ss", Role::Other;
    ClusterSecretStore: "external-secrets.io", ["v1", "v1beta1"], "clustersecretstores", "css", Role::Other;
    ConfigMap: "", ["v1"], "configmaps", "cm", Role::Other;
    PersistentVolume: "", ["v1"], "persistentvolumes", "pv", Role::Other;
}

impl Kind {
    pub fn find(group: &str, name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|kind| kind.name() == name && kind.info().group == group)
    }

    /// As kubectl takes it.
    pub fn is_called(self, word: &str) -> bool {
        let names = [self.name(), self.info().plural, self.info().short_name];
        names.iter().any(|name| !name.is_empty() && name.eq_ignore_ascii_case(word))
    }

    /// With its preferred version.
    pub fn api_version(self) -> String {
        match self {
            Self::Other(other) => other.api_version.to_string(),
            _ => self.info().api_version(self.info().versions[0]),
        }
    }

    /// The kinds that `--workloads` may name.
    pub fn wirable() -> impl Iterator<Item = Self> {
        Self::ALL.iter().copied().filter(|kind| kind.is_wirable())
    }

    /// Every kind that has a pod template, whether or not we can wire it.
    pub fn with_pod_template() -> impl Iterator<Item = Self> {
        Self::ALL.iter().copied().filter(|kind| kind.info().role != Role::Other)
    }

    pub fn workload_info(self) -> Option<WorkloadInfo> {
        match self.info().role {
            Role::Workload(info) => Some(info),
            Role::UnsupportedWorkload | Role::Job | Role::Other => None,
        }
    }

    pub fn is_wirable(self) -> bool {
        self.workload_info().is_some()
    }

    pub fn is_covered_by_default(self) -> bool {
        self.workload_info().is_some_and(|info| info.covered_by_default)
    }

    pub fn is_job(self) -> bool {
        self.info().role == Role::Job
    }

    pub fn is_store(self) -> bool {
        matches!(self, Self::SecretStore | Self::ClusterSecretStore)
    }

    pub fn is_cluster_scoped(self) -> bool {
        matches!(
            self,
            Self::Namespace | Self::ClusterExternalSecret | Self::ClusterSecretStore | Self::PersistentVolume
        )
    }

    /// It is read for what it tells of a credential, and is never judged.
    pub fn is_only_consulted(self) -> bool {
        self.is_store() || matches!(self, Self::ConfigMap | Self::PersistentVolume)
    }

    /// Whether `check` reads manifests of this kind.
    pub fn is_checked_in_files(self) -> bool {
        !self.is_only_consulted() && !matches!(self, Self::Pod | Self::PushSecret)
    }

    /// Whether a cluster may lack this kind.
    pub fn is_custom(self) -> bool {
        self.info().group.contains('.')
    }

    /// For a kind that owns ReplicaSets, the label that tells their pods apart.
    pub fn hash_label(self) -> Option<&'static str> {
        match self.workload_info()?.pods {
            PodOwnership::ThroughReplicaSets { hash_label } => Some(hash_label),
            PodOwnership::Direct => None,
        }
    }

    pub fn restarts_by(self, method: RestartMethod) -> bool {
        self.workload_info().is_some_and(|info| info.restart == method)
    }

    pub fn has_replicas(self) -> bool {
        self.workload_info().is_none_or(|info| info.has_replicas)
    }
}

impl KindInfo {
    pub fn api_version(&self, version: &str) -> String {
        if self.group.is_empty() { version.to_owned() } else { format!("{}/{version}", self.group) }
    }
}

impl Serialize for Kind {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.name())
    }
}
