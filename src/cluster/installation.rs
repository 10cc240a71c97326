//! The objects that the shipped manifests install.

use serde_json::Value;

use super::api::{Api, Result, Url};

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

/// Its namespace, unless the webhook configuration names another.
pub const USUAL_NAMESPACE: &str = "secretwire";

pub struct Installed {
    pub namespace: String,
    /// The container that runs `serve`.
    pub container: Value,
    /// It is not scaled to zero, and the API server is not known to lack its mutating configuration.
    pub is_in_service: bool,
    pub has_ready_pod: bool,
}

/// `None` when nothing is installed, or the user may not read it.
///
/// Only an administrator can write the webhook configuration, so a look-alike in a tenant's namespace is never taken.
pub async fn find(api: &Api) -> Result<Option<Installed>> {
    let [mutating, _] = webhook_configurations();
    let configuration = api.get(&mutating.join(NAME)).await;
    let is_registered = !configuration.as_ref().is_err_and(|error| error.is(404));
    let configuration = null_if_unseen(configuration)?;
    let named = webhooks(&configuration).find_map(|webhook| webhook["clientConfig"]["service"]["namespace"].as_str());
    let namespace = named.unwrap_or(USUAL_NAMESPACE).to_owned();
    let deployment = null_if_unseen(api.get(&Url::collection("apps/v1", "deployments", &namespace).join(NAME)).await)?;
    Ok(serve_container(&deployment["spec"]["template"]).map(|container| Installed {
        namespace,
        container: container.clone(),
        is_in_service: is_registered && deployment["spec"]["replicas"] != 0,
        has_ready_pod: deployment["status"]["readyReplicas"].as_u64() > Some(0),
    }))
}

/// The `serve` container of each pod that runs, even one that is terminating. Empty where the user may not list them.
pub async fn running_containers(api: &Api, namespace: &str) -> Result<Vec<Value>> {
    let url = Url::collection("v1", "pods", namespace).with("labelSelector", &format!("app.kubernetes.io/name={NAME}"));
    let pods = null_if_unseen(api.get(&url.with("fieldSelector", "status.phase=Running")).await)?;
    Ok(pods["items"].as_array().into_iter().flatten().filter_map(serve_container).cloned().collect())
}

fn serve_container(pod: &Value) -> Option<&Value> {
    pod["spec"]["containers"].as_array()?.iter().find(|container| container["name"] == NAME)
}

fn null_if_unseen(read: Result<Value>) -> Result<Value> {
    match read {
        Err(error) if error.is(403) || error.is(404) => Ok(Value::Null),
        read => read,
    }
}
