//! Tells whole Kubernetes objects from the other YAML that a repository holds.

use std::path::Path;

use super::discover::Source;
use super::kustomize::is_kustomization;
use super::templating;
use crate::model::resource::kind::Kind;
use crate::yaml::node::{Entry, Node};
use crate::yaml::read::{Fault, FaultKind};

#[derive(Clone, Copy, PartialEq)]
pub enum Skip {
    NoObject,
    Kustomization,
    Patch,
    Partial,
    HelmTemplate,
    Template,
    Encrypted,
}

impl Skip {
    pub fn reason(self) -> &'static str {
        match self {
            Self::NoObject => "not a Kubernetes object",
            Self::Kustomization => "a kustomization",
            Self::Patch => "a Kustomize patch",
            Self::Partial => "only part of an object, such as a patch",
            Self::HelmTemplate => "a Helm template that is not rendered",
            Self::Template => "a template that is not rendered",
            Self::Encrypted => "encrypted with SOPS",
        }
    }

    /// What shows without parsing the file.
    pub fn of_file(source: &Source) -> Option<Self> {
        if source.text.contains("{{") && source.path.as_deref().is_some_and(is_in_chart) {
            return Some(Self::HelmTemplate);
        }
        let is_other_json =
            source.is_incidental && source.name.ends_with(".json") && !source.text.contains("apiVersion");
        is_other_json.then_some(Self::NoObject)
    }

    /// Why a file's faults are no errors. A template need not be valid YAML, and none of its documents can be trusted
    /// to be whole.
    pub fn of_faults(source: &Source, faults: &[Fault]) -> Option<Self> {
        let text = &source.text;
        let fault = faults.iter().find(|fault| matches!(fault.kind, FaultKind::Syntax | FaultKind::Foreign))?;
        let is_foreign = fault.kind == FaultKind::Foreign || text.starts_with('%');
        if is_foreign && source.is_incidental && !text.contains("apiVersion") {
            return Some(Self::NoObject);
        }
        templating::explains(text, source.line_of(fault.at).1, fault.at).then_some(Self::Template)
    }

    pub fn of_document(source: &Source, node: &Node, kind: Option<Kind>) -> Option<Self> {
        let (api_version, name) = (node.text_at("apiVersion"), ["metadata.name", "metadata.generateName"]);
        if source.path.as_deref().is_some_and(is_kustomization) || api_version.starts_with("kustomize.config.k8s.io/") {
            Some(Self::Kustomization)
        } else if node.at("sops").is_some_and(|sops| !sops.entries().is_empty()) {
            Some(Self::Encrypted)
        } else if api_version.is_empty()
            || node.text_at("kind").is_empty()
            || name.iter().all(|path| node.text_at(path).is_empty())
        {
            Some(Self::NoObject)
        } else if has_templated_name(node, kind) {
            Some(Self::Template)
        } else {
            kind.is_some_and(|kind| is_partial(node, kind)).then_some(Self::Partial)
        }
    }
}

fn is_in_chart(path: &Path) -> bool {
    path.ancestors().any(|folder| folder.ends_with("templates") && folder.with_file_name("Chart.yaml").is_file())
}

/// Its own, or for a workload that of something which it references.
fn has_templated_name(node: &Node, kind: Option<Kind>) -> bool {
    let is_templated = |entry: &Entry| {
        ["name", "secretName", "namespace"].contains(&&*entry.key)
            && entry.value.scalar().is_some_and(|text| text.contains("{{"))
    };
    let spec = node.at("spec").filter(|_| kind.is_some_and(|kind| kind.is_wirable()));
    ["metadata.name", "metadata.generateName", "metadata.namespace"]
        .iter()
        .any(|path| node.text_at(path).contains("{{"))
        || spec.is_some_and(|spec| spec.has_entry(&is_templated))
}

/// Whether it lacks what the API server requires, as a strategic merge patch does.
fn is_partial(node: &Node, kind: Kind) -> bool {
    let is_directive =
        node.has_entry(&|entry| entry.key.starts_with("$patch") || entry.key.starts_with("$setElementOrder"));
    let has_pods = |spec: &str| {
        let containers = node.items_at(&format!("{spec}.template.spec.containers"));
        !containers.is_empty() && containers.iter().all(|container| container.entry("image").is_some())
    };
    is_directive
        || match kind {
            Kind::Rollout if node.at("spec.workloadRef").is_some() => false,
            _ if kind.is_wirable() => node.at("spec.selector").is_none() || !has_pods("spec"),
            Kind::Job => !has_pods("spec"),
            Kind::CronJob => !has_pods("spec.jobTemplate.spec"),
            Kind::ExternalSecret => {
                ["data", "dataFrom", "secretStoreRef"].iter().all(|field| node.at(&format!("spec.{field}")).is_none())
            }
            _ => false,
        }
}
