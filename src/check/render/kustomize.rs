//! `kustomize build`, always of a temporary kustomization around the real one. That has Kustomize note the file which
//! each object comes from, and takes Flux's and Argo CD's additions, with no write to the repository.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use super::job::{Build, RenderFailure};
use super::manifests::Manifests;
use super::options::Options;
use super::{program, substitute};
use crate::yaml::node::Node;
use crate::yaml::read;

const ORIGIN: &str = "config.kubernetes.io/origin";

/// `scratch` has no links in its path.
pub fn build(build: &Build, scratch: &Path, options: &Options) -> Result<Manifests, RenderFailure> {
    let folder = tempfile::tempdir_in(scratch)?;
    let folder = folder.path();
    let entries = |paths: &[PathBuf]| -> Value { paths.iter().map(|path| relative(folder, path)).collect() };
    let mut kustomization = build.fields.clone();
    kustomization.insert("resources".to_owned(), entries(&build.resources));
    kustomization.insert("components".to_owned(), entries(&build.components));
    kustomization.insert("buildMetadata".to_owned(), json!(["originAnnotations"]));
    std::fs::write(folder.join("kustomization.yaml"), Value::Object(kustomization).to_string())?;

    let mut command = command()?;
    if build.may_load_any_file {
        command.arg("--load-restrictor=LoadRestrictionsNone");
    }
    // Remote bases are looked for beforehand. This stops one that was missed, and Git's transports that run commands.
    command
        .arg(".")
        .env("GIT_ALLOW_PROTOCOL", if options.pull { "https:http:ssh" } else { "" })
        .env("GIT_TERMINAL_PROMPT", "0");
    let mut text = program::run(command, folder, options).map_err(innermost_cause)?;
    if let Some(variables) = &build.variables {
        text = substitute::in_documents(&text, variables);
    }
    Ok(Manifests::parse(&text, |object| folder.join(origin(object)?).canonicalize().ok()))
}

/// Kustomize takes no absolute path of a folder. A path that begins with dots is no URL and no option, either.
pub fn relative(from: &Path, to: &Path) -> Value {
    let up_to_root = PathBuf::from_iter(from.ancestors().skip(1).map(|_| ".."));
    format!("{}{}", up_to_root.display(), to.display()).into()
}

/// Neither runs a plugin without a flag that allows it.
fn command() -> Result<Command, RenderFailure> {
    let mut choices = [("kustomize", "build"), ("kubectl", "kustomize")].into_iter();
    let Some((name, verb)) = choices.find(|(name, _)| program::is_installed(name)) else {
        return Err(RenderFailure::failed("neither kustomize nor kubectl is on PATH"));
    };
    let mut command = Command::new(name);
    // A user's kuberc may add flags of its own.
    command.arg(verb).env("KUBERC", "off");
    Ok(command)
}

/// The path, from the kustomization that was built, of the local file that an object was read from.
fn origin(object: &Node) -> Option<String> {
    let mut path = None;
    read::objects(object.at("metadata.annotations")?.entry(ORIGIN)?.value.scalar()?, |origin| {
        if origin.at("repo").is_none() {
            path = origin.at("path").and_then(Node::scalar).map(str::to_owned);
        }
    });
    path
}

/// Kustomize repeats a long preamble for each level that it went through, ours among them.
fn innermost_cause(obstacle: RenderFailure) -> RenderFailure {
    let program = obstacle.message.split(':').next().unwrap_or_default();
    match obstacle.message.rsplit_once("recursed accumulation of ") {
        Some((_, cause)) => RenderFailure::failed(format!("{program}: {cause}")),
        None => obstacle,
    }
}
