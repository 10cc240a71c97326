//! Programs other than Reloader that restart a workload when a Secret changes, told by the workload's annotations.

use crate::model::resource::json::Metadata;

pub const WAVE_ANNOTATION: &str = "wave.pusher.com/update-on-config-change";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum OtherRestarter {
    /// It acts on every Secret that the workload consumes.
    Wave,
    /// It acts on its own Secrets, and shows only once it has restarted the workload.
    VaultSecretsOperator,
}

impl OtherRestarter {
    pub fn find(workload: &Metadata, pod_template: &Metadata) -> Box<[Self]> {
        let mut found = Vec::new();
        if workload.annotations.value(WAVE_ANNOTATION) == Some("true") {
            found.push(Self::Wave);
        }
        if pod_template.annotations.contains_key("vso.secrets.hashicorp.com/restartedAt") {
            found.push(Self::VaultSecretsOperator);
        }
        found.into()
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Wave => "Wave",
            Self::VaultSecretsOperator => "Vault Secrets Operator",
        }
    }
}
