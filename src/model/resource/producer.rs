//! Who writes a Secret, told from the markers that each producer leaves. The webhook configuration's match
//! conditions (`manifests/chart/templates/_helpers.tpl`) test the same markers.

use crate::model::resource::json::Metadata;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Producer {
    Eso,
    CertManager,
    SealedSecrets,
    VaultSecretsOperator,
    All,
}

impl Producer {
    pub const ALL: &[Self] =
        &[Self::Eso, Self::CertManager, Self::SealedSecrets, Self::VaultSecretsOperator, Self::All];

    /// As `--secrets` takes it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Eso => "eso",
            Self::CertManager => "cert-manager",
            Self::SealedSecrets => "sealed-secrets",
            Self::VaultSecretsOperator => "vault-secrets-operator",
            Self::All => "all",
        }
    }
}

const SYSTEM_TYPES: [&str; 3] =
    ["kubernetes.io/service-account-token", "bootstrap.kubernetes.io/token", "helm.sh/release.v1"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Producers(u8);

impl Producers {
    /// `secret_type` is empty for a metadata-only read. Those filter by type on the server, except for service
    /// account tokens, which workloads do reference and which always carry the annotation tested here.
    pub fn of(metadata: &Metadata, secret_type: &str) -> Self {
        let annotated = |key| metadata.annotations.contains_key(key);
        let markers = [
            (
                Producer::Eso,
                annotated("reconcile.external-secrets.io/data-hash")
                    || metadata.is_owned_by("external-secrets.io", "ExternalSecret"),
            ),
            (Producer::CertManager, annotated("cert-manager.io/certificate-name")),
            (Producer::SealedSecrets, metadata.is_owned_by("bitnami.com", "SealedSecret")),
            (
                Producer::VaultSecretsOperator,
                metadata.labels.value("app.kubernetes.io/managed-by") == Some("hashicorp-vso"),
            ),
            (Producer::All, !SYSTEM_TYPES.contains(&secret_type) && !annotated("kubernetes.io/service-account.name")),
        ];
        markers.into_iter().filter(|&(_, found)| found).map(|(producer, _)| producer).collect()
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
