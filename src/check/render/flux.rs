//! What Flux's controllers render for a Kustomization and for a HelmRelease.

use std::path::{Path, PathBuf};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::job::{
    Build, Chart, DeployedSource, Release, RemoteChart, RenderFailure, RenderJob, Substitutions, Values, first_set,
    items, scalar, text,
};
use super::referents::Referents;
use super::repository::Repository;
use super::source_ignore::SourceIgnore;
use crate::check::definition::Doubt;
use crate::check::discover::{SourceFile, is_manifest};
use crate::check::kustomize;

/// Helm takes no longer name. Flux shortens one too, though with a hash at its end.
const MAX_RELEASE_NAME: usize = 53;

pub fn kustomization(
    object: &Value,
    namespace: &str,
    around: &Referents,
    repository: &mut Repository,
) -> Result<DeployedSource, RenderFailure> {
    let spec = &object["spec"];
    let source = source_spec(&spec["sourceRef"], namespace, around);
    repository.ensure_is_this(text(&source["url"]))?;
    let ignore = SourceIgnore::new(&repository.top, source)?;
    let folder = repository.resolve(&repository.top, text(&spec["path"]))?;
    let build = match kustomize::file_in(&folder) {
        Some(_) => Build::of_folder(&folder),
        None => Build { resources: resources_in(&folder, &ignore), ..Build::default() },
    };
    let variables = variables(&spec["postBuild"], namespace, around);
    let mut build = Build { may_load_any_file: true, variables, ..build.with_fields_of(spec) };
    for component in items(&spec["components"]) {
        build.components.extend(repository.find(&folder, text(component), spec["ignoreMissingComponents"] == true)?);
    }
    for path in build.inputs() {
        repository.kustomizations.load(&path, repository.keys);
    }
    ignore.ensure_has(repository.kustomizations.closure(&build.inputs()))?;
    for (number, file) in repository.files.iter().enumerate() {
        if file.path.as_ref().is_some_and(|path| path.starts_with(&folder) && ignore.leaves_out(path)) {
            repository.passed_over.insert(number);
        }
    }
    build.set("namespace", text(&spec["targetNamespace"]));
    add_common_annotations(&mut build, spec);
    Ok(DeployedSource {
        job: RenderJob::Kustomize(build),
        namespace: String::new(),
        cluster: cluster(spec, namespace),
        doubt: None,
    })
}

/// Where a folder has no kustomization, Flux makes one of the manifests and kustomizations below it.
fn resources_in(folder: &Path, ignore: &SourceIgnore) -> Vec<PathBuf> {
    if kustomize::file_in(folder).is_some_and(|file| !ignore.leaves_out(&file)) {
        return vec![folder.to_owned()];
    }
    let mut entries: Vec<_> = std::fs::read_dir(folder).into_iter().flatten().flatten().collect();
    entries.sort_by_key(std::fs::DirEntry::file_name);
    let mut resources = Vec::new();
    for entry in entries {
        let path = entry.path();
        let is_yaml = path.extension().is_some_and(|extension| extension == "yaml" || extension == "yml");
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) && !entry.file_name().to_string_lossy().starts_with(".git")
        {
            resources.extend(resources_in(&path, ignore));
        } else if is_yaml
            && !ignore.leaves_out(&path)
            && SourceFile::open(&path).is_ok_and(|file| file.text.contains("apiVersion"))
        {
            resources.extend(path.canonicalize());
        }
    }
    resources
}

/// Unlike Kustomize's `commonAnnotations`, these do not reach pod templates.
fn add_common_annotations(build: &mut Build, spec: &Value) {
    if let annotations @ Value::Object(_) = &spec["commonMetadata"]["annotations"] {
        let patch = json!({"apiVersion": "v1", "kind": "Any", "metadata": {"name": "any", "annotations": annotations}});
        build.add_patch(&patch.to_string(), &json!({"name": ".*"}));
    }
}

fn variables(post_build: &Value, namespace: &str, around: &Referents) -> Option<Substitutions> {
    post_build.as_object()?;
    let mut variables = Substitutions { are_complete: true, ..Substitutions::default() };
    for reference in items(&post_build["substituteFrom"]) {
        // A Secret's values would show in names, and so in the report.
        let config_map = match text(&reference["kind"]) {
            "ConfigMap" => around.get("ConfigMap", namespace, text(&reference["name"])),
            _ => None,
        };
        match config_map {
            Some(config_map) => variables.values.extend(strings(&config_map["data"])),
            None => variables.are_complete = false,
        }
    }
    variables.values.extend(strings(&post_build["substitute"]));
    Some(variables)
}

/// Flux takes the line breaks out of each.
fn strings(map: &Value) -> impl Iterator<Item = (String, String)> {
    map.as_object().into_iter().flatten().map(|(key, value)| (key.clone(), scalar(value).replace('\n', "")))
}

fn cluster(spec: &Value, namespace: &str) -> Option<String> {
    let config = spec["kubeConfig"].as_object()?;
    Some(format!("{namespace}/{}", Value::from(config.clone())))
}

fn source_spec<'a>(reference: &Value, namespace: &str, around: &Referents<'a>) -> &'a Value {
    let namespace = first_set(&[text(&reference["namespace"]), namespace]);
    around.source(text(&reference["kind"]), namespace, text(&reference["name"])).unwrap_or(&Value::Null)
}

pub fn helm_release(
    object: &Value,
    namespace: &str,
    around: &Referents,
    repository: &Repository,
) -> Result<DeployedSource, RenderFailure> {
    let spec = &object["spec"];
    let name = match (text(&spec["releaseName"]), text(&spec["targetNamespace"]), text(&object["metadata"]["name"])) {
        ("", "", own) => own.to_owned(),
        ("", target, own) => format!("{target}-{own}"),
        (given, ..) => given.to_owned(),
    };
    let name = name[..name.floor_char_boundary(MAX_RELEASE_NAME)].trim_end_matches(['-', '.']);
    let target_namespace = first_set(&[text(&spec["targetNamespace"]), namespace]);

    let reference = &spec["chartRef"];
    let release = |chart| Release::new(chart, name, target_namespace);
    let mut release = match text(&reference["kind"]) {
        "" => from_chart_spec(&spec["chart"]["spec"], namespace, around, repository, release)?,
        "HelmChart" => {
            let chart_namespace = first_set(&[text(&reference["namespace"]), namespace]);
            from_chart_spec(source_spec(reference, namespace, around), chart_namespace, around, repository, release)?
        }
        _ => release(oci_chart(reference, source_spec(reference, namespace, around))?),
    };

    let mut doubt = None;
    for reference in items(&spec["valuesFrom"]) {
        match referenced_values(reference, namespace, around) {
            Some(values) => release.values.push(values),
            None => doubt = Some(Doubt::UnknownValues),
        }
    }
    if spec["values"].is_object() {
        release.values.push(Values::Yaml(spec["values"].to_string()));
    }
    let patches = items(&spec["postRenderers"]).iter().map(|renderer| post_renderer(&renderer["kustomize"]));
    let mut annotations = Build::default();
    add_common_annotations(&mut annotations, spec);
    release.post_renderers = patches.chain([annotations]).filter(|build| !build.fields.is_empty()).collect();
    Ok(DeployedSource {
        job: RenderJob::Helm(release),
        namespace: target_namespace.to_owned(),
        cluster: cluster(spec, namespace),
        doubt,
    })
}

/// `spec` is that of a HelmChart, or of a HelmRelease's template for one.
fn from_chart_spec(
    spec: &Value,
    namespace: &str,
    around: &Referents,
    repository: &Repository,
    release: impl Fn(Chart) -> Release,
) -> Result<Release, RenderFailure> {
    let (name, reference) = (text(&spec["chart"]), &spec["sourceRef"]);
    if name.is_empty() {
        return Err(RenderFailure::elsewhere("no manifest names its chart in a form that Flux 2 takes".to_owned()));
    }
    let source = source_spec(reference, namespace, around);
    let files: Vec<_> = items(&spec["valuesFiles"]).iter().chain(spec.get("valuesFile")).map(text).collect();
    let is_optional = spec["ignoreMissingValuesFiles"] == true;
    let mut release = if reference["kind"] == "HelmRepository" {
        let (repository, version) = (text(&source["url"]).to_owned(), scalar(&spec["version"]));
        let chart = RemoteChart { repository, name: name.to_owned(), version, plain_http: source["insecure"] == true };
        let values = files.iter().map(|&path| Values::FileInChart { path: path.to_owned(), is_optional }).collect();
        Release { values, ..release(Chart::Remote(chart)) }
    } else {
        repository.ensure_is_this(text(&source["url"]))?;
        let folder = repository.resolve(&repository.top, name)?;
        let in_chart = ignore::WalkBuilder::new(&folder).standard_filters(false).build().flatten();
        let manifests = in_chart.map(ignore::DirEntry::into_path).filter(|path| is_manifest(path));
        SourceIgnore::new(&repository.top, source)?.ensure_has(manifests)?;
        let mut release = release(Chart::Local(folder));
        for file in &files {
            release.values.extend(repository.find(&repository.top, file, is_optional)?.map(Values::File));
        }
        release
    };
    release.replaces_default_values = !files.is_empty();
    Ok(release)
}

fn oci_chart(reference: &Value, source: &Value) -> Result<Chart, RenderFailure> {
    let Some((repository, name)) = text(&source["url"]).rsplit_once('/') else {
        let (kind, name) = (text(&reference["kind"]), text(&reference["name"]));
        return Err(RenderFailure::elsewhere(format!("no manifest gives the URL of {kind} {name}")));
    };
    if !text(&source["ref"]["digest"]).is_empty() {
        return Err(RenderFailure::failed(format!(
            "chart {name} is pinned by a digest, which secretwire does not follow"
        )));
    }
    let version = first_set(&[&scalar(&source["ref"]["semver"]), &scalar(&source["ref"]["tag"])]).to_owned();
    let (repository, name) = (repository.to_owned(), name.to_owned());
    Ok(Chart::Remote(RemoteChart { repository, name, version, plain_http: source["insecure"] == true }))
}

/// `None` where no manifest gives them. The cluster may have them all the same, even if they are optional.
fn referenced_values(reference: &Value, namespace: &str, around: &Referents) -> Option<Values> {
    let kind = text(&reference["kind"]);
    let object = around.get(kind, namespace, text(&reference["name"]))?;
    let key = first_set(&[text(&reference["valuesKey"]), "values.yaml"]);
    let content = match (kind, object["stringData"][key].as_str()) {
        ("Secret", Some(content)) => content.to_owned(),
        ("Secret", None) => String::from_utf8(BASE64_STANDARD.decode(object["data"][key].as_str()?).ok()?).ok()?,
        _ => object["data"][key].as_str()?.to_owned(),
    };
    const QUOTES: [char; 2] = ['"', '\''];
    let is_quoted = QUOTES.iter().any(|&quote| content.starts_with(quote) && content.ends_with(quote));
    Some(match text(&reference["targetPath"]) {
        "" => Values::Yaml(content),
        path if is_quoted => Values::SetFromFile { key: path.to_owned(), content: content.trim_matches(QUOTES).into() },
        // As text, "false" would count as true.
        path if kind == "Secret" && !matches!(&*content, "true" | "false") => {
            Values::SetFromFile { key: path.to_owned(), content }
        }
        path => Values::Set { key: path.to_owned(), value: content, is_string: false },
    })
}

/// Earlier versions of the API have two more fields for patches, whose bodies are not in strings.
fn post_renderer(spec: &Value) -> Build {
    let mut build = Build::default().with_fields_of(spec);
    for patch in items(&spec["patchesStrategicMerge"]) {
        build.add_patch(&patch.to_string(), &json!({"kind": patch["kind"], "name": patch["metadata"]["name"]}));
    }
    for patch in items(&spec["patchesJson6902"]) {
        build.add_patch(&patch["patch"].to_string(), &patch["target"]);
    }
    build
}
