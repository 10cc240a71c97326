//! The container of a Deployment that looks like Reloader. `reloader::installation` says what its flags mean.

use crate::model::resource::pod_spec::{Container, PodSpec};
use crate::model::resource::variables::{OWN_NAMESPACE, WATCHED_NAMESPACE};

#[derive(Clone, Debug, PartialEq)]
pub struct ReloaderContainer {
    /// Its command and arguments.
    pub words: Vec<String>,
    pub variables: Vec<(&'static str, String)>,
    /// Its image's tag, or empty.
    pub tag: String,
    /// The value of `KUBERNETES_NAMESPACE`, or empty.
    pub watched_namespace: String,
    pub service_account: String,
    pub has_ready_pod: bool,
}

impl ReloaderContainer {
    pub fn find(spec: &PodSpec) -> Option<&Container> {
        spec.containers.iter().find(|container| is_reloader(container))
    }

    /// For a Deployment that we were told is Reloader.
    pub fn likeliest(spec: &PodSpec) -> Option<&Container> {
        let by_name = || spec.containers.iter().find(|container| container.name.contains("reloader"));
        Self::find(spec).or_else(by_name).or(spec.containers.first())
    }

    pub fn of(container: &Container, spec: &PodSpec, namespace: &str, has_ready_pod: bool) -> Self {
        let watched_namespace = match container.env.get(WATCHED_NAMESPACE) {
            // The chart fills this from the downward API.
            Some(variable) if variable.value_from.is_some() => namespace,
            Some(variable) => variable.value.as_str(),
            None => "",
        };
        let account = spec.service_account_name.as_str();
        Self {
            words: container.command.iter().chain(container.args.iter()).map(|word| word.to_string()).collect(),
            variables: container.env.of_reloader().collect(),
            tag: split_image(&container.image).1.to_owned(),
            watched_namespace: watched_namespace.to_owned(),
            service_account: if account.is_empty() { "default" } else { account }.to_owned(),
            has_ready_pod,
        }
    }
}

/// The repository and the tag. A registry's port is no tag, and a digest is dropped.
fn split_image(image: &str) -> (&str, &str) {
    let name = image.split('@').next().unwrap_or_default();
    name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((name, ""))
}

fn is_reloader(container: &Container) -> bool {
    let named = split_image(&container.image).0.ends_with("stakater/reloader");
    // A mirrored image may have any name, but Reloader's chart sets this since v1.4.6.
    named || container.env.get(OWN_NAMESPACE).is_some()
}
