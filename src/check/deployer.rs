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
}

/// Such as "HelmRelease shop/app".
pub fn describe(object: &Node) -> String {
    let (kind, name) = (object.text_at("kind"), object.text_at("metadata.name"));
    match object.text_at("metadata.namespace") {
        "" => format!("{kind} {name}"),
        namespace => format!("{kind} {namespace}/{name}"),
    }
}
