//! Tells whole Kubernetes objects from the other YAML that a repository holds.

use std::path::Path;

use super::discover::SourceFile;
use super::kustomize::is_kustomization;
use super::templating;
use crate::model::resource::kind::{Kind, Role};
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
    pub fn of_file(file: &SourceFile) -> Option<Self> {
        if file.text.contains("{{") && file.path.as_deref().is_some_and(is_in_chart) {
            return Some(Self::HelmTemplate);
        }
        let is_other_json = file.found_in_folder && file.name.ends_with(".json") && !file.text.contains("apiVersion");
        is_other_json.then_some(Self::NoObject)
    }

    /// Why a file's faults are no errors. A template need not be valid YAML, and none of its documents can be trusted
    /// to be whole.
    pub fn of_faults(file: &SourceFile, faults: &[Fault]) -> Option<Self> {
        let text = &file.text;
        let fault = faults.iter().find(|fault| matches!(fault.kind, FaultKind::Syntax | FaultKind::Foreign))?;
        let is_foreign = fault.kind == FaultKind::Foreign || text.starts_with('%');
        if is_foreign && file.found_in_folder && !text.contains("apiVersion") {
            return Some(Self::NoObject);
        }
        templating::explains(text, file.line_of(fault.at).1, fault.at).then_some(Self::Template)
    }

    pub fn of_document(file: &SourceFile, node: &Node, kind: Option<Kind>) -> Option<Self> {
        let has = |path| !node.text_at(path).is_empty();
        let is_object = has("apiVersion") && has("kind") && (has("metadata.name") || has("metadata.generateName"));
        let has_kustomize_version = node.text_at("apiVersion").starts_with("kustomize.config.k8s.io/");
        if has_kustomize_version || file.path.as_deref().is_some_and(is_kustomization) {
            Some(Self::Kustomization)
        } else if node.at("sops").is_some_and(|sops| !sops.entries().is_empty()) {
            Some(Self::Encrypted)
        } else if !is_object {
            Some(Self::NoObject)
        } else if has_templated_name(node, kind) {
            Some(Self::Template)
        } else if kind.is_some_and(|kind| is_partial(node, kind)) {
            Some(Self::Partial)
        } else {
            None
        }
    }
}

fn is_in_chart(path: &Path) -> bool {
    path.ancestors().any(|folder| folder.ends_with("templates") && folder.with_file_name("Chart.yaml").is_file())
}

/// Its own, or for a workload that of something which it references.
fn has_templated_name(node: &Node, kind: Option<Kind>) -> bool {
    let own_names = ["metadata.name", "metadata.generateName", "metadata.namespace"];
    if own_names.iter().any(|path| node.text_at(path).contains("{{")) {
        return true;
    }
    let is_templated_name = |entry: &Entry| {
        matches!(&*entry.key, "name" | "secretName" | "namespace")
            && entry.value.scalar().is_some_and(|text| text.contains("{{"))
    };
    kind.is_some_and(Kind::is_wirable) && node.at("spec").is_some_and(|spec| spec.has_entry(&is_templated_name))
}

/// Whether it lacks what the API server requires, as a strategic merge patch does.
fn is_partial(node: &Node, kind: Kind) -> bool {
    if node.has_entry(&|entry| entry.key.starts_with("$patch") || entry.key.starts_with("$setElementOrder")) {
        return true;
    }
    let has = |path| node.at(path).is_some();
    match kind.info().role {
        // It takes its pod template from another workload.
        Role::Workload(_) if has("spec.workloadRef") => false,
        Role::Workload(_) => !has("spec.selector") || !has_whole_containers(node),
        Role::Job => !has_whole_containers(node.at("spec.jobTemplate").unwrap_or(node)),
        Role::Other if kind == Kind::ExternalSecret => {
            !has("spec.data") && !has("spec.dataFrom") && !has("spec.secretStoreRef")
        }
        Role::UnsupportedWorkload | Role::Other => false,
    }
}

fn has_whole_containers(workload: &Node) -> bool {
    let containers = workload.items_at("spec.template.spec.containers");
    !containers.is_empty() && containers.iter().all(|container| container.entry("image").is_some())
}
