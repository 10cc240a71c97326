//! One thing to render, with all that its output depends on. Equal jobs are run once.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use crate::check::definition::Doubt;
use crate::check::unchecked::UncheckedCause;

/// Its paths have no links in them.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum RenderJob {
    /// A file that is applied as it is.
    File(PathBuf),
    /// Standard input or a pipe, by its place in the list of files.
    Stream(usize),
    Kustomize(Build),
    Helm(Release),
}

impl RenderJob {
    /// The files and folders that it names.
    pub fn inputs(&self) -> Vec<PathBuf> {
        match self {
            Self::File(path) => vec![path.clone()],
            Self::Stream(_) => Vec::new(),
            Self::Kustomize(build) => build.inputs(),
            Self::Helm(release) => release.chart.local_folder().map(Path::to_owned).into_iter().collect(),
        }
    }
}

/// A kustomization of our own, around what the repository has.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Build {
    pub resources: Vec<PathBuf>,
    /// The one among them whose kustomization a deployer would edit.
    pub own_folder: Option<PathBuf>,
    pub components: Vec<PathBuf>,
    /// Its other fields, such as `namespace` and `patches`. None of them names a file.
    pub fields: Map<String, Value>,
    /// Flux lets a kustomization name files outside its own folder.
    pub may_load_any_file: bool,
    pub variables: Option<Substitutions>,
}

impl Build {
    pub fn of_folder(folder: &Path) -> Self {
        Self { resources: vec![folder.to_owned()], own_folder: Some(folder.to_owned()), ..Self::default() }
    }

    pub fn inputs(&self) -> Vec<PathBuf> {
        [&self.resources[..], &self.components].concat()
    }

    /// Takes the fields that Flux's and Argo CD's objects share with a kustomization.
    pub fn with_fields_of(mut self, spec: &Value) -> Self {
        for field in ["namePrefix", "nameSuffix"] {
            self.set(field, text(&spec[field]));
        }
        for patch in items(&spec["patches"]) {
            self.add_patch(text(&patch["patch"]), &patch["target"]);
        }
        self
    }

    pub fn set(&mut self, field: &str, value: &str) {
        if !value.is_empty() {
            self.fields.insert(field.to_owned(), value.into());
        }
    }

    pub fn add_patch(&mut self, patch: &str, target: &Value) {
        if let Value::Array(patches) = self.fields.entry("patches").or_insert(Value::Array(Vec::new())) {
            patches.push(serde_json::json!({"patch": patch, "target": target}));
        }
    }
}

/// What Flux substitutes into a build's output.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Substitutions {
    pub values: BTreeMap<String, String>,
    /// Otherwise the cluster may have more, and no default can be trusted.
    pub are_complete: bool,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Release {
    pub chart: Chart,
    pub name: String,
    /// Empty for Helm's default.
    pub namespace: String,
    /// Later ones override earlier ones.
    pub values: Vec<Values>,
    /// Flux's `valuesFiles` stand in place of the chart's own values.yaml.
    pub replaces_default_values: bool,
    /// Each is applied to the output of the one before.
    pub post_renderers: Vec<Build>,
}

impl Release {
    pub fn new(chart: Chart, name: &str, namespace: &str) -> Self {
        let (name, namespace) = (name.to_owned(), namespace.to_owned());
        Self { chart, name, namespace, values: Vec::new(), replaces_default_values: false, post_renderers: Vec::new() }
    }

    /// It has the name that `helm template` gives.
    pub fn with_defaults(folder: &Path, namespace: &str) -> Self {
        Self::new(Chart::Local(folder.to_owned()), "release-name", namespace)
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Chart {
    Local(PathBuf),
    Remote(RemoteChart),
}

impl Chart {
    pub fn local_folder(&self) -> Option<&Path> {
        match self {
            Self::Local(folder) => Some(folder),
            Self::Remote(_) => None,
        }
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct RemoteChart {
    /// A URL, or empty where no manifest gives it.
    pub repository: String,
    pub name: String,
    /// A version, a range, or empty for the latest.
    pub version: String,
    pub plain_http: bool,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Values {
    File(PathBuf),
    /// A path below the chart's own folder, which may have to be pulled first.
    FileInChart {
        path: String,
        is_optional: bool,
    },
    Yaml(String),
    /// As for `--set`, or for `--set-string`.
    Set {
        key: String,
        value: String,
        is_string: bool,
    },
    /// As for `--set-file`, which keeps a Secret's value out of the list of processes.
    SetFromFile {
        key: String,
        content: String,
    },
}

/// What one source of a deployer comes to.
pub struct DeployedSource {
    pub job: RenderJob,
    /// For objects that have none.
    pub namespace: String,
    /// A name for the cluster that it goes to, unless that is the deployer's own.
    pub cluster: Option<String>,
    pub doubt: Option<Doubt>,
}

/// Why something was not rendered.
#[derive(Clone)]
pub struct RenderFailure {
    pub cause: UncheckedCause,
    pub message: String,
}

impl RenderFailure {
    pub fn failed(message: impl Into<String>) -> Self {
        Self { cause: UncheckedCause::RenderFailed, message: message.into() }
    }

    pub fn fetch_needed(message: String) -> Self {
        Self { cause: UncheckedCause::FetchNeeded, message }
    }

    pub fn elsewhere(message: String) -> Self {
        Self { cause: UncheckedCause::Elsewhere, message }
    }
}

impl From<std::io::Error> for RenderFailure {
    fn from(error: std::io::Error) -> Self {
        Self::failed(error.to_string())
    }
}

/// Empty for anything but a string.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// As `text`, but a number or a flag that lacks its quotes counts too.
pub fn scalar(value: &Value) -> String {
    match value {
        Value::Number(_) | Value::Bool(_) => value.to_string(),
        _ => text(value).to_owned(),
    }
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn first_set<'a>(choices: &[&'a str]) -> &'a str {
    choices.iter().copied().find(|choice| !choice.is_empty()).unwrap_or_default()
}
