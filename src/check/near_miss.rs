//! Notices an object that was meant to be of one of our kinds, and would otherwise be passed over as another's.

use crate::model::resource::json::group_of;
use crate::model::resource::kind::Kind;
use crate::model::text::quote;
use crate::yaml::node::Node;

/// What is wrong with a document that is of no kind of ours as it stands.
pub fn describe(document: &Node) -> Option<String> {
    let Some((kind_key, name)) = loosely(document, "kind") else { return without_kind(document) };
    let (version_key, api_version) = loosely(document, "apiVersion").unwrap_or(("apiVersion", ""));
    let is_meant = |kind: &Kind| is_near(name, kind.name()) && is_near_group(group_of(api_version), kind.info().group);
    let kind = Kind::ALL.iter().copied().filter(|kind| kind.is_checked_in_files()).find(is_meant)?;
    if (kind_key, version_key) != ("kind", "apiVersion") {
        return Some(format!(
            "its keys must be apiVersion and kind, and are {} and {}",
            quote(version_key),
            quote(kind_key)
        ));
    }
    // Other tools' configuration has a `kind` too, but no metadata.
    document.at("metadata")?;
    let expected = kind.info().api_version(kind.info().versions[0]);
    Some(format!(
        "it has kind {} and apiVersion {}; kind {kind} has apiVersion {expected}",
        quote(name),
        quote(api_version)
    ))
}

fn without_kind(document: &Node) -> Option<String> {
    let group = group_of(document.at("apiVersion")?.scalar()?);
    let is_ours = Kind::ALL.iter().any(|kind| kind.info().group == group);
    (is_ours && document.at("metadata.name").is_some())
        .then(|| "it has an apiVersion and a name, and no kind".to_owned())
}

/// The key as it is spelt, and its value.
fn loosely<'a>(document: &'a Node, key: &str) -> Option<(&'a str, &'a str)> {
    let entry = document.entry(key).or_else(|| document.entries().iter().find(|entry| is_near(&entry.key, key)))?;
    Some((&entry.key, entry.value.scalar()?))
}

fn is_near(written: &str, meant: &str) -> bool {
    let typos = if meant.len() > 8 { 2 } else { 1 };
    written.len().abs_diff(meant.len()) <= typos
        && strsim::osa_distance(&written.to_ascii_lowercase(), &meant.to_ascii_lowercase()) <= typos
}

/// A custom resource's group has a dot in it, and may well have a kind of the same name as ours.
fn is_near_group(written: &str, meant: &str) -> bool {
    !written.contains('.') || is_near(written, meant)
}
