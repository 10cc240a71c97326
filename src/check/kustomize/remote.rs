//! Finds what Kustomize would fetch, since it has no flag that keeps it off the network.

use crate::yaml::node::Node;
use crate::yaml::read;

/// The fields from which Kustomize, or one of its built-in plugins, loads a file or a folder.
const PATH_FIELDS: &[&str] = &[
    "bases",
    "components",
    "configurations",
    "crds",
    "env",
    "envs",
    "files",
    "generators",
    "patches",
    "patchesStrategicMerge",
    "path",
    "paths",
    "resources",
    "targetFilePath",
    "transformers",
    "validators",
];

pub fn in_resources(kustomization: &Node) -> bool {
    let resources = ["resources", "bases"].into_iter().flat_map(|field| kustomization.items_at(field));
    resources.filter_map(Node::scalar).any(is_url)
}

pub fn outside_resources(kustomization: &Node) -> bool {
    let is_exempt = |key: &str| matches!(key, "resources" | "bases" | "helmCharts");
    kustomization.entries().iter().any(|entry| !is_exempt(&entry.key) && under_key(&entry.key, &entry.value))
}

fn in_map(map: &Node) -> bool {
    map.entries().iter().any(|entry| under_key(&entry.key, &entry.value))
}

/// `text` configures generators or transformers.
pub fn in_plugins(text: &str) -> bool {
    let mut found = false;
    read::objects(text, |plugin| found |= plugin.text_at("apiVersion") == "builtin" && in_map(plugin));
    found
}

fn under_key(key: &str, node: &Node) -> bool {
    match node.scalar() {
        // Kustomize reads its keys in any case.
        Some(_) if !PATH_FIELDS.iter().any(|field| field.eq_ignore_ascii_case(key)) => false,
        // It is given inline, and is no path.
        Some(text) if text.contains("apiVersion") && text.contains("kind") && text.contains(char::is_whitespace) => {
            in_plugins(text)
        }
        Some(text) => is_url(text),
        None => node.items().iter().any(|item| under_key(key, item)) || in_map(node),
    }
}

/// Git's short forms count: `user@host:path` and `github.com/path`.
pub fn is_url(text: &str) -> bool {
    let has_user = text.split_once('@').is_some_and(|(user, host)| !user.contains('/') && host.contains([':', '/']));
    has_user || text.contains("://") || text.to_ascii_lowercase().trim_start_matches("git::").starts_with("github.com")
}
