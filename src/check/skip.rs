//! Tells whole Kubernetes objects from the other YAML that a repository holds.

use std::path::Path;

use super::discover::SourceFile;
use super::kustomize::is_kustomization;
use super::templating;
use crate::model::resource::kind::{Kind, Role};
use crate::yaml::node::{Entry, Node};
use crate::yaml::read::{self, Fault, FaultKind};

#[derive(Clone, Copy, PartialEq, strum::Display)]
pub enum Skip {
    #[strum(to_string = "not a Kubernetes object")]
    NoObject,
    #[strum(to_string = "a kustomization")]
    Kustomization,
    #[strum(to_string = "a Kustomize patch")]
    Patch,
    #[strum(to_string = "only part of an object, such as a patch")]
    Partial,
    #[strum(to_string = "a Helm template that is not rendered")]
    HelmTemplate,
    #[strum(to_string = "a template that is not rendered")]
    Template,
    #[strum(to_string = "encrypted with SOPS")]
    Encrypted,
    #[strum(to_string = "it does not parse, and does not look like a Kubernetes object")]
    Unparsed,
}

impl Skip {
    /// What shows without parsing the file.
    pub fn of_file(file: &SourceFile) -> Option<Self> {
        if file.text.contains("{{") && file.path.as_deref().and_then(chart_of_template).is_some() {
            return Some(Self::HelmTemplate);
        }
        let is_other_json = file.found_in_folder && file.name.ends_with(".json") && !file.text.contains("apiVersion");
        is_other_json.then_some(Self::NoObject)
    }

    /// Why a file's faults are no errors. A template need not be valid YAML, and none of its documents can be trusted
    /// to be whole.
    pub fn of_faults(file: &SourceFile, faults: &[Fault]) -> Option<Self> {
        let text = &file.text;
        let fault = faults.iter().find(|fault| fault.kind != FaultKind::Ignored)?;
        let is_foreign = fault.kind == FaultKind::Foreign || text.starts_with('%');
        let is_named_and_too_large = fault.kind == FaultKind::Limit && !file.found_in_folder;
        if fault.kind != FaultKind::Limit && is_template(file, fault) {
            Some(Self::Template)
        } else if is_foreign && file.found_in_folder && !text.contains("apiVersion") {
            Some(Self::NoObject)
        } else if is_named_and_too_large || may_be_manifest(text) || file.path.as_deref().is_none_or(is_kustomization) {
            None
        } else {
            Some(Self::Unparsed)
        }
    }

    pub fn of_document(path: Option<&Path>, node: &Node, kind: Option<Kind>) -> Option<Self> {
        let has = |path| !node.text_at(path).is_empty();
        let is_object = has("apiVersion") && has("kind") && (has("metadata.name") || has("metadata.generateName"));
        let has_kustomize_version = node.text_at("apiVersion").starts_with("kustomize.config.k8s.io/");
        if has_kustomize_version || path.is_some_and(is_kustomization) {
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

pub fn is_template(file: &SourceFile, fault: &Fault) -> bool {
    templating::explains(&file.text, file.line_of(fault.at).1, fault.at)
}

/// Whether a text that does not parse has a key of a Kubernetes object where an object would have it.
fn may_be_manifest(text: &str) -> bool {
    let is_content =
        |line: &&str| !line.starts_with("---") && !matches!(line.trim_start().chars().next(), None | Some('#'));
    let indent = |line: &str| line.len() - line.trim_start().len();
    let Some(outermost) = text.lines().filter(is_content).map(indent).min() else { return false };
    let mut top_level = text.lines().filter(is_content).filter(|line| indent(line) == outermost);
    let has_type = text.contains("apiVersion") && text.contains("kind");
    top_level.any(|line| {
        let line = line.trim_start().trim_start_matches(['"', '\'']);
        // JSON and flow style may have their keys anywhere.
        let is_flow_object = line.starts_with('{') && (text.contains("apiVersion") || text.contains("kind"));
        let key = line.split(|c: char| !c.is_ascii_alphanumeric()).next();
        is_flow_object
            || matches!(key, Some("apiVersion" | "kind"))
            || (has_type && matches!(key, Some("metadata" | "spec")))
    })
}

/// The folder of the chart among whose templates this file is.
pub fn chart_of_template(path: &Path) -> Option<&Path> {
    let mut parents = path.ancestors().filter(|folder| folder.ends_with("templates")).filter_map(Path::parent);
    parents.find(|folder| is_chart(folder))
}

pub fn is_chart(folder: &Path) -> bool {
    folder.join("Chart.yaml").is_file()
}

/// The folder of the chart that this file declares, unless that is a library or a part of another chart.
pub fn installable_chart(file: &SourceFile) -> Option<&Path> {
    let path = file.path.as_deref()?;
    if !path.ends_with("Chart.yaml") {
        return None;
    }
    let folder = path.parent()?;
    let parent = folder.parent()?;
    let is_subchart = parent.ends_with("charts") && parent.parent().is_some_and(is_chart);
    let mut is_library = false;
    read::objects(&file.text, |chart| is_library = chart.text_at("type") == "library");
    (!is_subchart && !is_library).then_some(folder)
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
