//! What Argo CD renders for an Application.

use std::path::Path;

use globset::Glob;
use serde::Deserialize;
use serde_json::Value;

use super::job::{
    Build, Chart, DeployedSource, Release, RemoteChart, RenderFailure, RenderJob, Values, first_set, items, scalar,
    text,
};
use super::repository::Repository;
use crate::check::discover::{SourceFile, is_manifest};
use crate::check::{kustomize, skip};
use crate::yaml::read;

/// Argo CD passes over a file that holds this.
pub const SKIP_MARK: &str = "+argocd:skip-file-rendering";

/// One or more for each of its sources.
pub fn application(object: &Value, repository: &Repository) -> Vec<Result<DeployedSource, RenderFailure>> {
    let spec = &object["spec"];
    let sources = match items(&spec["sources"]) {
        [] => std::slice::from_ref(&spec["source"]),
        several => several,
    };
    let application = Application {
        name: text(&object["metadata"]["name"]),
        namespace: text(&spec["destination"]["namespace"]),
        sources,
        repository,
    };
    let cluster = match first_set(&[text(&spec["destination"]["name"]), text(&spec["destination"]["server"])]) {
        "" | "in-cluster" | "https://kubernetes.default.svc" => None,
        other => Some(other.to_owned()),
    };
    let target = |job| DeployedSource {
        job,
        namespace: application.namespace.to_owned(),
        cluster: cluster.clone(),
        doubt: None,
    };
    let mut targets = Vec::new();
    for source in sources {
        match application.jobs(source) {
            Ok(jobs) => targets.extend(jobs.into_iter().map(target).map(Ok)),
            Err(obstacle) => targets.push(Err(obstacle)),
        }
    }
    targets
}

struct Application<'a> {
    name: &'a str,
    namespace: &'a str,
    sources: &'a [Value],
    repository: &'a Repository<'a>,
}

impl Application<'_> {
    fn jobs(&self, source: &Value) -> Result<Vec<RenderJob>, RenderFailure> {
        let (url, path, chart) = (text(&source["repoURL"]), text(&source["path"]), text(&source["chart"]));
        if !source["plugin"].is_null() {
            return Err(RenderFailure::failed("it is rendered by a plugin, and secretwire runs none"));
        }
        if let Some((repository, name)) = remote_chart(url, chart) {
            let chart = RemoteChart {
                repository,
                name: name.to_owned(),
                version: scalar(&source["targetRevision"]),
                plain_http: false,
            };
            return Ok(vec![self.release(Chart::Remote(chart), &source["helm"])?]);
        }
        if path.is_empty() {
            // A source with a `ref` only supplies values files to the others.
            return if source["ref"].is_string() {
                Ok(Vec::new())
            } else {
                Err(RenderFailure::failed("it has no path and no chart"))
            };
        }
        self.repository.ensure_is_this(url)?;
        let folder = self.repository.resolve(&self.repository.top, path)?;
        let source = &self.with_overrides(source, &folder)?;
        // An explicit kind of source comes before what the folder holds.
        let has_kustomization = kustomize::file_in(&folder).is_some();
        if is_set(&source["directory"]) {
            files_in(&folder, &source["directory"])
        } else if is_set(&source["helm"]) || (skip::is_chart(&folder) && !has_kustomization) {
            Ok(vec![self.release(Chart::Local(folder), &source["helm"])?])
        } else if has_kustomization {
            Ok(vec![self.build(&folder, &source["kustomize"])?])
        } else {
            files_in(&folder, &Value::Null)
        }
    }

    /// Files in the source's folder override its settings. Argo CD's Image Updater writes them.
    fn with_overrides(&self, source: &Value, folder: &Path) -> Result<Value, RenderFailure> {
        let mut source = source.clone();
        for name in [".argocd-source.yaml".to_owned(), format!(".argocd-source-{}.yaml", self.name)] {
            let Ok(path) = self.repository.resolve(folder, &name) else { continue };
            let faults = read::objects(&SourceFile::open(&path)?.text, |overrides| {
                json_patch::merge(&mut source, &Value::deserialize(overrides).unwrap_or_default());
            });
            if let Some(fault) = faults.first() {
                return Err(RenderFailure::failed(format!("{name} does not parse: {}", fault.message)));
            }
        }
        Ok(source)
    }

    fn build(&self, folder: &Path, settings: &Value) -> Result<RenderJob, RenderFailure> {
        let mut build = Build::of_folder(folder).with_fields_of(settings);
        build.set("namespace", text(&settings["namespace"]));
        if settings["commonAnnotations"].is_object() {
            build.fields.insert("commonAnnotations".to_owned(), settings["commonAnnotations"].clone());
        }
        for component in items(&settings["components"]) {
            let is_optional = settings["ignoreMissingComponents"] == true;
            build.components.extend(self.repository.find(folder, text(component), is_optional)?);
        }
        Ok(RenderJob::Kustomize(build))
    }

    /// From the weakest to the strongest: files, `values` or else `valuesObject`, parameters.
    fn release(&self, chart: Chart, settings: &Value) -> Result<RenderJob, RenderFailure> {
        let name = first_set(&[text(&settings["releaseName"]), self.name]);
        let mut release = Release::new(chart, name, first_set(&[text(&settings["namespace"]), self.namespace]));
        let is_optional = settings["ignoreMissingValueFiles"] == true;
        for file in items(&settings["valueFiles"]) {
            release.values.extend(self.values_file(&release.chart, text(file), is_optional)?);
        }
        if settings["valuesObject"].is_object() {
            release.values.push(Values::Yaml(settings["valuesObject"].to_string()));
        } else if let Some(values) = settings["values"].as_str() {
            release.values.push(Values::Yaml(values.to_owned()));
        }
        for parameter in items(&settings["parameters"]) {
            let value = scalar(&parameter["value"]);
            if value.contains('$') {
                let name = text(&parameter["name"]);
                return Err(RenderFailure::failed(format!("its parameter {name} has a $, which Argo CD expands")));
            }
            // For Helm a comma would begin another parameter, except in a list.
            let value = if value.starts_with('{') { value } else { value.replace("\\,", ",").replace(',', "\\,") };
            let (key, is_string) = (text(&parameter["name"]).to_owned(), parameter["forceString"] == true);
            release.values.push(Values::Set { key, value, is_string });
        }
        if !items(&settings["fileParameters"]).is_empty() {
            return Err(RenderFailure::failed("secretwire does not follow fileParameters"));
        }
        Ok(RenderJob::Helm(release))
    }

    /// `None` for an optional file that is not there.
    fn values_file(&self, chart: &Chart, path: &str, is_optional: bool) -> Result<Option<Values>, RenderFailure> {
        if path.contains("://") {
            return Err(RenderFailure::failed("one of its values files is a URL, which secretwire does not fetch"));
        }
        let from_other_source = path.strip_prefix('$').and_then(|rest| rest.split_once('/'));
        let is_build_variable = path.starts_with("$ARGOCD_") || path.starts_with("${");
        if is_build_variable || from_other_source.map_or(path, |(_, path)| path).contains(['$', '*', '?', '[', '{']) {
            return Err(RenderFailure::failed(format!("its values file {path} is a pattern, which Argo CD expands")));
        }
        let found = match (from_other_source, chart) {
            (Some((name, path)), _) => {
                let source = self.sources.iter().find(|source| source["ref"] == name);
                let source =
                    source.ok_or_else(|| RenderFailure::failed(format!("it has no source with the ref {name}")))?;
                self.repository.ensure_is_this(text(&source["repoURL"]))?;
                self.repository.find(&self.repository.top, path, is_optional)?
            }
            (None, Chart::Local(folder)) => self.repository.find(folder, path, is_optional)?,
            (None, Chart::Remote(_)) => return Ok(Some(Values::FileInChart { path: path.to_owned(), is_optional })),
        };
        Ok(found.map(Values::File))
    }
}

/// Argo CD drops settings in which nothing is set.
fn is_set(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.values().any(is_set),
        Value::Array(items) => !items.is_empty(),
        _ => !value.is_null() && *value != false && *value != "",
    }
}

/// The repository and the name of a chart that is not in Git. Argo CD takes a URL with no scheme for an OCI registry.
fn remote_chart<'a>(url: &'a str, chart: &'a str) -> Option<(String, &'a str)> {
    if chart.is_empty() {
        let (registry, name) = url.strip_prefix("oci://")?.rsplit_once('/')?;
        return Some((format!("oci://{registry}"), name));
    }
    Some((if url.contains("://") { url.to_owned() } else { format!("oci://{url}") }, chart))
}

fn files_in(folder: &Path, settings: &Value) -> Result<Vec<RenderJob>, RenderFailure> {
    let glob = |field: &str| match text(&settings[field]) {
        "" => Ok(None),
        pattern => Glob::new(pattern)
            .map(|glob| Some(glob.compile_matcher()))
            .map_err(|error| RenderFailure::failed(error.to_string())),
    };
    let (include, exclude) = (glob("include")?, glob("exclude")?);
    let mut walker = ignore::WalkBuilder::new(folder);
    walker.standard_filters(false).filter_entry(|entry| entry.file_name() != ".git").sort_by_file_name(Ord::cmp);
    walker.max_depth(if settings["recurse"] == true { None } else { Some(1) });

    let mut jobs = Vec::new();
    for path in walker.build().flatten().map(ignore::DirEntry::into_path).filter(|path| path.is_file()) {
        let below = path.strip_prefix(folder).unwrap_or(&path);
        if !include.as_ref().is_none_or(|glob| glob.is_match(below))
            || exclude.as_ref().is_some_and(|glob| glob.is_match(below))
        {
            continue;
        }
        if path.extension().is_some_and(|extension| extension == "jsonnet") {
            return Err(RenderFailure::failed("its folder holds Jsonnet, which secretwire does not render"));
        }
        if is_manifest(&path) && !SourceFile::open(&path).is_ok_and(|file| file.text.contains(SKIP_MARK)) {
            jobs.push(RenderJob::File(path.canonicalize()?));
        }
    }
    Ok(jobs)
}
