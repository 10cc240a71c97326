//! The objects that the shipped manifests install.

use serde_json::Value;

use super::api::Url;

/// Of the Service and of both webhook configurations. A cluster has one installation.
pub const NAME: &str = "secretwire";

/// The mutating collection, then the validating one.
pub fn webhook_configurations() -> [Url; 2] {
    ["mutatingwebhookconfigurations", "validatingwebhookconfigurations"]
        .map(|plural| Url::collection("admissionregistration.k8s.io/v1", plural, ""))
}

pub fn webhooks(configuration: &Value) -> impl Iterator<Item = &Value> {
    configuration["webhooks"].as_array().into_iter().flatten()
}
