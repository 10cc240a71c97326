//! Who writes a Secret, told from the markers that each producer leaves. The webhook configuration's match
//! conditions (`manifests/chart/templates/_helpers.tpl`) test the same markers.

use strum::{EnumIter, EnumString, IntoEnumIterator, IntoStaticStr, VariantNames};

use crate::model::resource::id::Id;
use crate::model::resource::json::Metadata;
use crate::model::resource::kind::Kind;

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumIter, EnumString, IntoStaticStr, VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum Producer {
    Eso,
    CertManager,
    SealedSecrets,
    VaultSecretsOperator,
    Reflector,
    SecretsStoreCsi,
    #[strum(serialize = "cloudnative-pg")]
    CloudNativePg,
    All,
}

impl Producer {
    /// As `--secrets` takes it.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// As its makers write it.
    pub fn title(self) -> &'static str {
        match self {
            Self::Eso => "External Secrets Operator",
            Self::CertManager => "cert-manager",
            Self::SealedSecrets => "Sealed Secrets",
            Self::VaultSecretsOperator => "Vault Secrets Operator",
            Self::Reflector => "Reflector",
            Self::SecretsStoreCsi => "the Secrets Store CSI driver",
            Self::CloudNativePg => "CloudNativePG",
            Self::All => "no known producer",
        }
    }

    /// `secret_type` is empty for a metadata-only read. Those filter by type on the server, except for service
    /// account tokens, which workloads do reference and which always carry the annotation tested here.
    fn has_marked(self, metadata: &Metadata, secret_type: &str) -> bool {
        let annotated = |key| metadata.annotations.contains_key(key);
        match self {
            Self::Eso => {
                annotated("reconcile.external-secrets.io/data-hash")
                    || metadata.is_owned_by("external-secrets.io", "ExternalSecret")
            }
            Self::CertManager => annotated("cert-manager.io/certificate-name"),
            Self::SealedSecrets => metadata.is_owned_by("bitnami.com", "SealedSecret"),
            Self::VaultSecretsOperator => {
                metadata.labels.value("app.kubernetes.io/managed-by") == Some("hashicorp-vso")
            }
            Self::Reflector => annotated(REFLECTS),
            Self::SecretsStoreCsi => metadata.labels.value("secrets-store.csi.k8s.io/managed") == Some("true"),
            Self::CloudNativePg => metadata.is_owned_by("postgresql.cnpg.io", "Cluster"),
            Self::All => !SYSTEM_TYPES.contains(&secret_type) && !annotated("kubernetes.io/service-account.name"),
        }
    }
}

const REFLECTS: &str = "reflector.v1.k8s.emberstack.com/reflects";
const REFLECTION_ALLOWED: &str = "reflector.v1.k8s.emberstack.com/reflection-allowed";
const SYSTEM_TYPES: [&str; 3] =
    ["kubernetes.io/service-account-token", "bootstrap.kubernetes.io/token", "helm.sh/release.v1"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Producers(u16);

impl Producers {
    pub fn of(metadata: &Metadata, secret_type: &str) -> Self {
        Producer::iter().filter(|producer| producer.has_marked(metadata, secret_type)).collect()
    }

    /// A named producer comes before `All`.
    pub fn iter(self) -> impl Iterator<Item = Producer> {
        let named = Producer::iter().filter(|&producer| producer != Producer::All);
        named.chain([Producer::All]).filter(move |&producer| self.has(producer))
    }

    pub fn has(self, producer: Producer) -> bool {
        self.0 & (1 << producer as u8) != 0
    }

    /// Whether this choice of `--secrets` takes in a Secret with these markers.
    pub fn covers(self, markers: Self) -> bool {
        if self.has(Producer::All) { markers.0 != 0 } else { self.0 & markers.0 != 0 }
    }

    pub fn covers_eso(self) -> bool {
        self.has(Producer::Eso) || self.has(Producer::All)
    }
}

impl FromIterator<Producer> for Producers {
    fn from_iter<I: IntoIterator<Item = Producer>>(producers: I) -> Self {
        Self(producers.into_iter().fold(0, |bits, producer| bits | (1 << producer as u8)))
    }
}

/// The source of one of Reflector's mirrors, or of Flagger's copy for a primary workload.
pub fn copied_from(metadata: &Metadata) -> Option<Id> {
    if let Some(source) = metadata.annotations.value(REFLECTS) {
        let (namespace, name) = source.trim().split_once('/').unwrap_or((&metadata.namespace, source.trim()));
        return Some(Id::new(Kind::Secret, namespace, name));
    }
    let name = metadata.name.strip_suffix("-primary")?;
    metadata.is_owned_by("flagger.app", "Canary").then(|| Id::new(Kind::Secret, &metadata.namespace, name))
}

pub fn mirrors_allowed_in(metadata: &Metadata) -> Option<&str> {
    let is_allowed = metadata.annotations.value(REFLECTION_ALLOWED)?.trim().eq_ignore_ascii_case("true");
    is_allowed
        .then(|| metadata.annotations.value(&format!("{REFLECTION_ALLOWED}-namespaces")).unwrap_or_default().trim())
}
