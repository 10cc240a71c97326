//! What the kustomizations around some files plainly do to them. It is no `kustomize build`: a change that could alter a
//! finding is only noticed, so that the finding can be withheld.

mod remote;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

pub use self::remote::is_url;
use super::discover::SourceFile;
use super::skip::is_chart;
use crate::model::reloader::pattern;
use crate::model::resource::annotations::AnnotationKeys;
use crate::model::resource::id::Id;
use crate::yaml::node::{Entry, Node};
use crate::yaml::read;

const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
pub const INCLUDE_FIELDS: [&str; 3] = ["resources", "bases", "components"];
/// Past this many folders from a file, a kustomization is unlikely to be its own.
const MAX_LEVELS_UP: usize = 8;

/// The objects that a patch may change in a way that matters. An empty field stands for any.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct PatchTarget {
    kind: String,
    name: String,
}

/// The fields through which a patch changes what a workload references, and what a Secret holds or is called.
const REFERENCE_FIELDS: [&str; 5] = ["secretRef", "secretKeyRef", "secretName", "secret", "envFrom"];
const SECRET_FIELDS: [&str; 5] = ["target", "data", "dataFrom", "stringData", "externalSecretName"];

impl PatchTarget {
    /// `None` when the patch touches nothing that a finding depends on.
    pub fn of(patch: &Node, target: Option<&Node>, keys: &AnnotationKeys) -> Option<Self> {
        let (kind, name) = match target {
            Some(target) => (target.text_at("kind"), target.text_at("name")),
            None => (patch.text_at("kind"), patch.text_at("metadata.name")),
        };
        let fields = if kind.ends_with("Secret") { SECRET_FIELDS } else { REFERENCE_FIELDS };
        let matters = |key: &str| keys.annotation(key).is_some() || fields.contains(&key) || key == "$patch";
        let in_path = |path: &str| path.split('/').any(|step| matters(&step.replace("~1", "/")));
        let changes =
            |entry: &Entry| matters(&entry.key) || (&*entry.key == "path" && entry.value.scalar().is_some_and(in_path));
        patch.has_entry(&changes).then(|| Self { kind: kind.to_owned(), name: name.to_owned() })
    }

    /// The inline patches and common annotations among the Kustomize settings of Flux or Argo CD.
    pub fn of_settings(settings: &Node, keys: &AnnotationKeys) -> Vec<Self> {
        let annotations = settings.at("commonMetadata.annotations").or(settings.at("commonAnnotations"));
        let mut patches = Vec::from_iter(annotations.and_then(|map| Self::of(map, None, keys)));
        for patch in settings.items_at("patches") {
            read::objects(patch.text_at("patch"), |body| patches.extend(Self::of(body, patch.at("target"), keys)));
        }
        patches
    }

    pub fn exactly(id: &Id) -> Self {
        Self { kind: id.kind.to_string(), name: id.name.to_string() }
    }

    /// A target's name may be a regular expression, and may have the prefix or suffix that a lower level adds.
    pub fn covers(&self, id: &Id) -> bool {
        let is_named = self.name.is_empty() || self.name.contains(&*id.name) || pattern::matches(&self.name, &id.name);
        (self.kind.is_empty() || pattern::matches(&self.kind, id.kind.name())) && is_named
    }
}

pub struct Kustomization {
    pub file: PathBuf,
    pub namespace: String,
    pub is_component: bool,
    /// For each entry of `helmCharts`, the chart's folder if Kustomize would find it in the repository.
    pub helm_charts: Vec<Option<PathBuf>>,
    pub has_remote_resources: bool,
    /// Whether it names a component, a patch or anything else but a resource by a URL.
    pub names_other_url: bool,
    patches: BTreeSet<PatchTarget>,
    components: Vec<PathBuf>,
    /// The files and folders that its objects come from.
    pub included: Vec<PathBuf>,
    /// The files and folders that configure its generators and transformers.
    configuration: Vec<PathBuf>,
}

impl Kustomization {
    pub fn folder(&self) -> &Path {
        self.file.parent().unwrap_or(&self.file)
    }

    pub fn named(&self) -> impl Iterator<Item = &PathBuf> {
        self.included.iter().chain(&self.configuration)
    }
}

/// What the kustomizations that include a file do to it.
#[derive(Clone, Default)]
pub struct Transformations {
    /// One for each way in which it is built. An empty one leaves objects their own.
    pub namespaces: BTreeSet<String>,
    pub patches: BTreeSet<PatchTarget>,
}

impl Transformations {
    pub fn none() -> Self {
        Self { namespaces: BTreeSet::from([String::new()]), patches: BTreeSet::new() }
    }
}

#[derive(Default)]
pub struct Kustomizations {
    by_folder: HashMap<PathBuf, Kustomization>,
    /// By file or folder, the folders of the kustomizations that include it.
    parents: HashMap<PathBuf, Vec<PathBuf>>,
    patch_files: HashSet<PathBuf>,
    transformations: HashMap<PathBuf, Transformations>,
}

pub fn is_kustomization(path: &Path) -> bool {
    path.file_name().is_some_and(|name| FILE_NAMES.iter().any(|known| name == *known))
}

pub fn file_in(folder: &Path) -> Option<PathBuf> {
    FILE_NAMES.iter().map(|name| folder.join(name)).find(|path| path.is_file())
}

/// The path, with no links in it, that a kustomization in this folder means. An inline patch is no path.
fn resolve(folder: &Path, name: &str) -> Option<PathBuf> {
    if name.is_empty() || name.contains('\n') {
        return None;
    }
    folder.join(name).canonicalize().ok()
}

fn local_chart(folder: &Path, kustomization: &Node, entry: &Node) -> Option<PathBuf> {
    let home = kustomization.at("helmGlobals.chartHome").and_then(Node::scalar).unwrap_or("charts");
    let path = match ["name", "version", "repo"].map(|key| entry.text_at(key)) {
        [name, "", _] | [name, _, ""] => format!("{home}/{name}"),
        [name, version, _] => format!("{home}/{name}-{version}/{name}"),
    };
    resolve(folder, &path).filter(|path| is_chart(path))
}

impl Kustomizations {
    /// Those beside and above the files, named or not, up to the top of their repository, and those that they include.
    pub fn around(files: &[SourceFile], keys: &AnnotationKeys) -> Self {
        let (mut folders, mut visited) = (Vec::new(), HashSet::new());
        for path in files.iter().filter_map(|file| file.path.as_ref()) {
            for folder in path.ancestors().skip(1).take(MAX_LEVELS_UP) {
                if !visited.insert(folder.to_owned()) {
                    break;
                }
                folders.push(folder.to_owned());
                if folder.join(".git").exists() {
                    break;
                }
            }
        }
        let mut all = Self::default();
        for folder in folders {
            all.load(&folder, keys);
        }
        all
    }

    /// Reads the kustomization in this folder, if there is one, and those that it names.
    pub fn load(&mut self, folder: &Path, keys: &AnnotationKeys) {
        let mut folders = vec![folder.to_owned()];
        while let Some(folder) = folders.pop() {
            if self.by_folder.contains_key(&folder) {
                continue;
            }
            let Some(path) = file_in(&folder) else { continue };
            let Ok(file) = SourceFile::open(&path) else { continue };
            // A fault in it is reported where it is among the files to check.
            read::objects(&file.text, |root| self.add(&folder, &path, root, keys));
            if let Some(added) = self.by_folder.get(&folder) {
                folders.extend(added.included.iter().chain(&added.configuration).filter(|path| path.is_dir()).cloned());
            }
        }
    }

    pub fn reached_from<'a>(&'a self, paths: impl IntoIterator<Item = &'a PathBuf>) -> Vec<&'a Kustomization> {
        self.closure(paths).into_iter().filter_map(|path| self.get(path)).collect()
    }

    /// Whether Kustomize would fetch something that may change the objects of these files and folders. A remote resource
    /// only adds objects.
    pub fn needs_fetch(&self, paths: &[PathBuf]) -> bool {
        let kustomizations = self.reached_from(paths);
        let configuration = self.closure(kustomizations.iter().flat_map(|each| &each.configuration));
        let configures_fetch = |path: &Path| match self.get(path) {
            Some(kustomization) => kustomization.has_remote_resources,
            None => SourceFile::open(path).is_ok_and(|file| remote::in_plugins(&file.text)),
        };
        kustomizations.iter().any(|each| each.names_other_url) || configuration.into_iter().any(configures_fetch)
    }

    pub fn get(&self, folder: &Path) -> Option<&Kustomization> {
        self.by_folder.get(folder)
    }

    /// The kustomization that this file is.
    pub fn in_file(&self, path: &Path) -> Option<&Kustomization> {
        if is_kustomization(path) { self.get(path.parent()?) } else { None }
    }

    /// These files and folders, and all that the kustomizations among them name, at any depth.
    pub fn closure<'a>(&'a self, paths: impl IntoIterator<Item = &'a PathBuf>) -> BTreeSet<&'a Path> {
        let (mut reached, mut next) = (BTreeSet::new(), Vec::from_iter(paths));
        while let Some(path) = next.pop() {
            if reached.insert(path.as_path())
                && let Some(kustomization) = self.get(path)
            {
                reached.insert(&kustomization.file);
                next.extend(kustomization.named());
            }
        }
        reached
    }

    fn add(&mut self, folder: &Path, file: &Path, root: &Node, keys: &AnnotationKeys) {
        let paths = |field| -> Vec<_> {
            root.items_at(field).iter().filter_map(Node::scalar).filter_map(|name| resolve(folder, name)).collect()
        };
        let components = paths("components");
        let included = INCLUDE_FIELDS.map(paths).concat();
        for path in &included {
            self.parents.entry(path.clone()).or_default().push(folder.to_owned());
        }
        let mut patches = BTreeSet::new();
        patches.extend(root.at("commonAnnotations").and_then(|map| PatchTarget::of(map, None, keys)));
        for field in ["patches", "patchesStrategicMerge", "patchesJson6902", "transformers"] {
            for patch in root.items_at(field) {
                patches.extend(self.read_patch(folder, patch, keys));
            }
        }
        let configuration = [paths("generators"), paths("transformers"), paths("validators")].concat();
        let kustomization = Kustomization {
            file: file.to_owned(),
            namespace: root.text_at("namespace").to_owned(),
            is_component: root.text_at("kind") == "Component",
            helm_charts: root.items_at("helmCharts").iter().map(|entry| local_chart(folder, root, entry)).collect(),
            has_remote_resources: remote::in_resources(root),
            names_other_url: remote::outside_resources(root),
            patches,
            components,
            included,
            configuration,
        };
        self.by_folder.insert(folder.to_owned(), kustomization);
    }

    /// A patch is a file's name or its own text, given bare or under `path` or `patch`.
    fn read_patch(&mut self, folder: &Path, patch: &Node, keys: &AnnotationKeys) -> Vec<PatchTarget> {
        let name = patch.scalar().unwrap_or(patch.text_at("path"));
        let file = resolve(folder, name).and_then(|path| SourceFile::open(&path).ok());
        let text = match &file {
            Some(file) => &file.text,
            None => patch.scalar().unwrap_or(patch.text_at("patch")),
        };
        let mut targets = Vec::new();
        read::objects(text, |body| {
            let Some(target) = PatchTarget::of(body, patch.at("target"), keys) else { return };
            // A transformer's kind and name are its own, and it may change any object.
            let is_transformer = body.text_at("kind").ends_with("Transformer");
            targets.push(if is_transformer { PatchTarget::default() } else { target });
        });
        self.patch_files.extend(file.and_then(|file| file.path));
        targets
    }

    pub fn is_patch(&self, path: &Path) -> bool {
        self.patch_files.contains(path) && !self.parents.contains_key(path)
    }

    /// A kustomization, then the components that act on its resources, at any depth.
    fn with_components(&self, folder: &Path) -> Vec<&Kustomization> {
        let (mut found, mut folders, mut seen) = (Vec::new(), vec![folder], HashSet::new());
        while let Some(folder) = folders.pop() {
            if seen.insert(folder)
                && let Some(kustomization) = self.by_folder.get(folder)
            {
                folders.extend(kustomization.components.iter().map(PathBuf::as_path));
                found.push(kustomization);
            }
        }
        found
    }

    /// The outermost `namespace` wins, and the patches of every level apply.
    pub fn transformations(&mut self, path: &Path) -> Transformations {
        if let Some(known) = self.transformations.get(path) {
            return known.clone();
        }
        // This entry ends a cycle of inclusions.
        self.transformations.insert(path.to_owned(), Transformations::default());
        let mut all = Transformations::default();
        for folder in self.parents.get(path).cloned().unwrap_or_default() {
            let outer = self.transformations(&folder);
            let level = self.with_components(&folder);
            let own_namespace = level.iter().map(|each| each.namespace.as_str()).find(|name| !name.is_empty());
            for outer_namespace in outer.namespaces {
                all.namespaces.insert(match own_namespace {
                    Some(own) if outer_namespace.is_empty() => own.to_owned(),
                    _ => outer_namespace,
                });
            }
            all.patches.extend(outer.patches);
            all.patches.extend(level.iter().flat_map(|each| each.patches.iter().cloned()));
        }
        if all.namespaces.is_empty() {
            all.namespaces.insert(String::new());
        }
        self.transformations.insert(path.to_owned(), all.clone());
        all
    }
}
