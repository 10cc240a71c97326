//! The container of a Deployment that looks like Reloader. `reloader::installation` says what its flags mean.

use crate::model::resource::pod_spec::{Container, PodSpec};
use crate::model::resource::variables::Name;

#[derive(Clone, Debug, PartialEq)]
pub struct ReloaderContainer {
    /// Its command and arguments.
    pub words: Vec<String>,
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
        let watched_namespace = match container.env.get(Name::WatchedNamespace) {
            // The chart fills this from the downward API.
            Some(variable) if variable.value_from.is_some() => namespace,
            Some(variable) => variable.value.as_str(),
            None => "",
        };
        let account = spec.service_account_name.as_str();
        Self {
            words: container.command.iter().chain(container.args.iter()).map(|word| word.to_string()).collect(),
            watched_namespace: watched_namespace.to_owned(),
            service_account: if account.is_empty() { "default" } else { account }.to_owned(),
            has_ready_pod,
        }
    }
}

fn is_reloader(container: &Container) -> bool {
    let repository = container.image.split('@').next().unwrap_or_default();
    let (path, last) = repository.rsplit_once('/').unwrap_or(("", repository));
    let named = last.split(':').next() == Some("reloader") && path.ends_with("stakater");
    // A mirrored image may have any name, but Reloader's chart sets this since v1.4.6.
    named || container.env.get(Name::OwnNamespace).is_some()
}
