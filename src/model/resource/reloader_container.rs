//! The container of a Deployment that looks like Reloader. `reloader::installation` says what its flags mean.

use crate::model::resource::pod_spec::Container;
use crate::model::resource::variables::Name;

#[derive(Clone, Debug, PartialEq)]
pub struct ReloaderContainer {
    /// Its command and arguments.
    pub words: Vec<String>,
    /// The value of `KUBERNETES_NAMESPACE`, or empty.
    pub watched_namespace: String,
    pub has_replicas: bool,
}

impl ReloaderContainer {
    pub fn find(namespace: &str, containers: &[Container], has_replicas: bool) -> Option<Self> {
        let container = containers.iter().find(|container| is_reloader(container))?;
        let watched_namespace = match container.env.get(Name::WatchedNamespace) {
            // The chart fills this from the downward API.
            Some(variable) if variable.value_from.is_some() => namespace,
            Some(variable) => variable.value.as_str(),
            None => "",
        };
        Some(Self {
            words: container.command.iter().chain(container.args.iter()).map(|word| word.to_string()).collect(),
            watched_namespace: watched_namespace.to_owned(),
            has_replicas,
        })
    }
}

fn is_reloader(container: &Container) -> bool {
    let repository = container.image.split('@').next().unwrap_or_default();
    let (path, last) = repository.rsplit_once('/').unwrap_or(("", repository));
    let named = last.split(':').next() == Some("reloader") && path.ends_with("stakater");
    // A mirrored image may have any name, but Reloader's chart always sets this.
    named || container.env.get(Name::OwnNamespace).is_some()
}
