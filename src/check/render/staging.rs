//! A temporary tree of links to the repository, for kustomizations that cannot be built as they are written.
//!
//! With `--enable-helm`, Kustomize would pull charts into the repository and hand Helm whatever the file says. So each
//! of `helmCharts` is rendered here, and becomes a file among the resources. A chart or a remote resource that cannot be
//! had is left out and reported, so that it does not hide the rest of the build. Flux and Argo CD write their components,
//! prefix and suffix into a folder's own kustomization, and so does this, in the tree.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::charts::Charts;
use super::job::{Build, Chart, Release, RemoteChart, RenderFailure, Values, first_set, items, scalar, text};
use super::manifests::Manifests;
use super::repository::Repository;
use super::{helm, kustomize};
use crate::check::discover::SourceFile;
use crate::check::kustomize::{INCLUDE_FIELDS, Kustomization, is_url};
use crate::yaml::encoding::Encoding;
use crate::yaml::read;

/// A deployer's value takes the place of the folder's own.
const REPLACED_FIELDS: [&str; 2] = ["namePrefix", "nameSuffix"];

/// Builds in the repository itself where it can.
pub fn build(
    build: &Build,
    repository: &Repository,
    charts: &Charts,
    scratch: &Path,
) -> Result<Manifests, RenderFailure> {
    let options = repository.options;
    let inputs = build.inputs();
    if !options.pull && repository.kustomizations.needs_fetch(&inputs) {
        return Err(RenderFailure::fetch_needed("a kustomization names a URL, which needs --pull".to_owned()));
    }
    let kustomizations = repository.kustomizations.reached_from(&inputs);
    let has_edits = !build.components.is_empty() || REPLACED_FIELDS.iter().any(|name| build.fields.contains_key(*name));
    let edited = build.own_folder.as_deref().filter(|_| has_edits);
    let is_whole = |each: &&Kustomization| each.helm_charts.is_empty() && (options.pull || !each.has_remote_resources);
    let cut_short = files_cut_short(kustomizations.iter().flat_map(|each| &each.included).chain(&build.resources));
    if edited.is_none() && kustomizations.iter().all(is_whole) {
        return Ok(Manifests { left_out: cut_short, ..kustomize::build(build, scratch, options)? });
    }

    let root = tempfile::tempdir_in(scratch)?;
    let mut stage =
        Stage { root: root.path(), repository, charts, scratch, sources: HashMap::new(), left_out: cut_short };
    stage.link(&kustomizations)?;
    for kustomization in kustomizations {
        stage.rewrite(kustomization, (edited == Some(kustomization.folder())).then_some(build))?;
    }
    let components = if edited.is_some() { &[][..] } else { &build.components };
    let staged = Build {
        resources: build.resources.iter().map(|path| stage.path_to_build(path)).collect(),
        components: components.iter().map(|path| stage.path_to_build(path)).collect(),
        // The links lead out of each kustomization's folder.
        may_load_any_file: true,
        ..build.clone()
    };
    let mut manifests =
        kustomize::build(&staged, scratch, options).map_err(|failure| match stage.left_out.first() {
            // A patch may have lost its target.
            Some((_, first)) => RenderFailure { message: format!("{}; {}", first.message, failure.message), ..*first },
            None => failure,
        })?;
    for manifest in &mut manifests.documents {
        if let Some(source) = manifest.file.as_ref().and_then(|file| stage.sources.get(file)) {
            manifest.file = Some(source.clone());
        }
    }
    manifests.left_out = stage.left_out;
    Ok(manifests)
}

/// Kustomize does not see where the documents of a UTF-16 file part.
fn files_cut_short<'a>(files: impl Iterator<Item = &'a PathBuf>) -> Vec<(PathBuf, RenderFailure)> {
    let is_cut_short = |file: SourceFile| {
        let mut documents = 0;
        if matches!(file.encoding, Encoding::Utf16Le | Encoding::Utf16Be) {
            read::objects(&file.text, |_| documents += 1);
        }
        documents > 1
    };
    let failure =
        || RenderFailure::failed("Kustomize reads only the first document of a UTF-16 file; save it as UTF-8");

    files.filter(|path| SourceFile::open(path).is_ok_and(is_cut_short)).map(|path| (path.clone(), failure())).collect()
}

struct Stage<'a> {
    root: &'a Path,
    repository: &'a Repository<'a>,
    charts: &'a Charts<'a>,
    scratch: &'a Path,
    /// By the file that holds a chart's output, the kustomization that asked for it.
    sources: HashMap<PathBuf, PathBuf>,
    left_out: Vec<(PathBuf, RenderFailure)>,
}

impl Stage<'_> {
    fn staged(&self, path: &Path) -> PathBuf {
        self.root.join(path.strip_prefix("/").unwrap_or(path))
    }

    fn path_to_build(&self, path: &Path) -> PathBuf {
        if self.repository.kustomizations.get(path).is_some() { self.staged(path) } else { path.to_owned() }
    }

    /// The kustomizations' folders and those above them are real ones, so that `..` stays in the tree.
    fn link(&self, kustomizations: &[&Kustomization]) -> std::io::Result<()> {
        let own: BTreeSet<_> = kustomizations.iter().map(|each| each.folder()).collect();
        let above = own.iter().flat_map(|folder| folder.ancestors());
        let folders: BTreeSet<_> =
            above.filter(|folder| own.contains(folder) || folder.starts_with(&self.repository.top)).collect();
        for folder in &folders {
            fs::create_dir_all(self.staged(folder))?;
        }
        for folder in &folders {
            for entry in fs::read_dir(folder)? {
                let path = entry?.path();
                if !self.staged(&path).exists() {
                    symlink(&path, self.staged(&path))?;
                }
            }
        }
        Ok(())
    }

    fn rewrite(&mut self, kustomization: &Kustomization, edits: Option<&Build>) -> Result<(), RenderFailure> {
        let (file, folder) = (&kustomization.file, kustomization.folder());
        let mut content = None;
        read::objects(&SourceFile::open(file)?.text, |root| content = Value::deserialize(root).ok());
        let Some(Value::Object(mut content)) = content else {
            return Err(RenderFailure::failed(format!("{} is not a kustomization", file.display())));
        };
        for field in INCLUDE_FIELDS {
            if let Some(Value::Array(names)) = content.get_mut(field) {
                *names = names.iter().filter_map(|name| self.include(kustomization, text(name))).collect();
            }
        }

        if let Some(edits) = edits {
            content.retain(|name, _| !(REPLACED_FIELDS.contains(&name.as_str()) && edits.fields.contains_key(name)));
            let mut components = content.get("components").map(items).unwrap_or_default().to_vec();
            for path in &edits.components {
                let entry = kustomize::relative(&self.staged(folder), &self.path_to_build(path));
                if !components.contains(&entry) {
                    components.push(entry);
                }
            }
            content.insert("components".to_owned(), components.into());
        }

        let entries = content.remove("helmCharts").unwrap_or_default();
        let mut resources = content.get("resources").map(items).unwrap_or_default().to_vec();
        for (entry, local) in items(&entries).iter().zip(&kustomization.helm_charts) {
            let release = release(entry, local.as_deref(), kustomization, self.repository);
            let options = self.repository.options;
            match release.and_then(|release| helm::template(&release, self.charts, self.scratch, options)) {
                Ok(manifests) => {
                    let output = self.root.join(format!("chart-{}.yaml", self.sources.len()));
                    fs::write(&output, &*manifests.text)?;
                    resources.push(kustomize::relative(&self.staged(folder), &output));
                    self.sources.insert(output, file.clone());
                }
                Err(obstacle) => self.left_out.push((file.clone(), obstacle)),
            }
        }
        content.insert("resources".to_owned(), resources.into());
        // Kustomize refuses a kustomization with nothing in it.
        content.entry("buildMetadata").or_insert(serde_json::json!(["originAnnotations"]));

        // It is a link, and to write through it would change the repository.
        fs::remove_file(self.staged(file))?;
        Ok(fs::write(self.staged(file), Value::Object(content).to_string())?)
    }

    /// The entry that includes the same thing in the tree. `None` for one that is left out.
    fn include(&mut self, kustomization: &Kustomization, name: &str) -> Option<Value> {
        if is_url(name) && !self.repository.options.pull {
            let obstacle = RenderFailure::fetch_needed("it includes a URL, which needs --pull".to_owned());
            self.left_out.push((kustomization.file.clone(), obstacle));
            return None;
        }
        // A link on the way would lead back to the repository's own kustomization.
        match kustomization.folder().join(name).canonicalize() {
            Ok(path) if path.is_dir() => {
                Some(kustomize::relative(&self.staged(kustomization.folder()), &self.path_to_build(&path)))
            }
            _ => Some(name.into()),
        }
    }
}

/// What one entry of `helmCharts` asks for.
fn release(
    entry: &Value,
    local: Option<&Path>,
    kustomization: &Kustomization,
    repository: &Repository,
) -> Result<Release, RenderFailure> {
    let chart = match local {
        Some(folder) => Chart::Local(folder.to_owned()),
        None => Chart::Remote(RemoteChart {
            repository: text(&entry["repo"]).to_owned(),
            name: text(&entry["name"]).to_owned(),
            version: scalar(&entry["version"]),
            plain_http: false,
        }),
    };
    let name = first_set(&[text(&entry["releaseName"]), "release-name"]);
    let mut release = Release::new(chart, name, first_set(&[text(&entry["namespace"]), &kustomization.namespace]));
    let file = |name: &Value| repository.resolve(kustomization.folder(), text(name)).map(Values::File);
    let from_file = entry.get("valuesFile").map(file).transpose()?;
    let inline = entry.get("valuesInline").map(|values| Values::Yaml(values.to_string()));
    let weak_then_strong = match text(&entry["valuesMerge"]) {
        "replace" if inline.is_some() => [None, inline],
        "merge" => {
            let defaults = Values::FileInChart { path: "values.yaml".to_owned(), is_optional: true };
            [inline, from_file.or(Some(defaults))]
        }
        _ => [from_file, inline],
    };
    release.values.extend(weak_then_strong.into_iter().flatten());
    for name in items(&entry["additionalValuesFiles"]) {
        release.values.push(file(name)?);
    }
    Ok(release)
}
