//! The objects that have a controller deploy other objects.

use crate::model::resource::json::group_of;
use crate::yaml::node::Node;

#[derive(Clone, Copy, PartialEq)]
pub enum Deployer {
    FluxKustomization,
    HelmRelease,
    Application,
    /// An ApplicationSet, a ResourceSet or k3s's HelmChart, whose objects only its controller can work out.
    Generator,
}

impl Deployer {
    pub fn of(object: &Node) -> Option<Self> {
        match (group_of(object.text_at("apiVersion")), object.text_at("kind")) {
            ("kustomize.toolkit.fluxcd.io", "Kustomization") => Some(Self::FluxKustomization),
            ("helm.toolkit.fluxcd.io" | "helm.fluxcd.io", "HelmRelease") => Some(Self::HelmRelease),
            ("argoproj.io", "Application") => Some(Self::Application),
            ("argoproj.io", "ApplicationSet")
            | ("fluxcd.controlplane.io", "ResourceSet")
            | ("helm.cattle.io", "HelmChart") => Some(Self::Generator),
            _ => None,
        }
    }

    /// The parts of the object that tell Kustomize what to change.
    pub fn kustomize_settings(self, object: &Node) -> Vec<&Node> {
        match self {
            Self::FluxKustomization => Vec::from_iter(object.at("spec")),
            Self::Application => {
                let sources = object.at("spec.source").into_iter().chain(object.items_at("spec.sources"));
                sources.filter_map(|source| source.at("kustomize")).collect()
            }
            Self::HelmRelease | Self::Generator => Vec::new(),
        }
    }
}

/// Such as "HelmRelease shop/app".
pub fn describe(object: &Node) -> String {
    let (kind, name) = (object.text_at("kind"), object.text_at("metadata.name"));
    match object.text_at("metadata.namespace") {
        "" => format!("{kind} {name}"),
        namespace => format!("{kind} {namespace}/{name}"),
    }
}
