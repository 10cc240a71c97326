//! A job's output, with what is needed of each document to trace it and to follow what it deploys.

use std::path::PathBuf;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::job::RenderFailure;
use crate::check::deployer::{self, Deployer};
use crate::model::resource::json::group_of;
use crate::yaml::node::Node;
use crate::yaml::read;

pub struct Manifests {
    pub text: Arc<str>,
    pub documents: Vec<Manifest>,
    /// What a build went without, each with the kustomization that names it.
    pub left_out: Vec<(PathBuf, RenderFailure)>,
}

pub struct Manifest {
    pub kind: String,
    pub name: String,
    pub namespace: String,
    /// The file that it was made from, if the program tells.
    pub file: Option<PathBuf>,
    /// With words that name it.
    pub deployer: Option<(Deployer, Arc<str>)>,
    /// All of a deployer, or of an object that one may refer to. Null for any other.
    pub content: Value,
}

impl Manifests {
    pub fn parse(text: &str, file_of: impl Fn(&Node) -> Option<PathBuf>) -> Self {
        let mut documents = Vec::new();
        // The faults are reported where the text is judged.
        read::objects(text, |node| {
            let deployer = Deployer::of(node).map(|deployer| (deployer, deployer::describe(node).into()));
            let may_be_referred_to = matches!(
                (group_of(node.text_at("apiVersion")), node.text_at("kind")),
                ("source.toolkit.fluxcd.io", _) | ("", "ConfigMap" | "Secret")
            );
            let is_readable = node.at("sops").is_none();
            let is_kept = is_readable && (deployer.is_some() || may_be_referred_to);
            documents.push(Manifest {
                kind: node.text_at("kind").to_owned(),
                name: node.text_at("metadata.name").to_owned(),
                namespace: node.text_at("metadata.namespace").to_owned(),
                file: file_of(node),
                deployer,
                content: if is_kept { Value::deserialize(node).unwrap_or_default() } else { Value::Null },
            });
        });
        Self { text: text.into(), documents, left_out: Vec::new() }
    }
}
