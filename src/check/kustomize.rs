//! What the kustomizations around some files plainly do to them. It is no `kustomize build`: a change that could alter a
//! finding is only noticed, so that the finding can be withheld.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::discover::SourceFile;
use crate::model::reloader::pattern;
use crate::model::resource::annotations::AnnotationKeys;
use crate::model::resource::id::Id;
use crate::yaml::node::{Entry, Node};
use crate::yaml::read;

const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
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

    /// The inline patches and common annotations in the spec of a Flux Kustomization.
    pub fn of_flux(spec: &Node, keys: &AnnotationKeys) -> Vec<Self> {
        let mut patches =
            Vec::from_iter(spec.at("commonMetadata.annotations").and_then(|map| Self::of(map, None, keys)));
        for patch in spec.items_at("patches") {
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

#[derive(Default)]
struct Kustomization {
    namespace: String,
    patches: BTreeSet<PatchTarget>,
    components: Vec<PathBuf>,
    included: Vec<PathBuf>,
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

/// The path, with no links in it, that a kustomization in this folder means. An inline patch is no path.
fn resolve(folder: &Path, name: &str) -> Option<PathBuf> {
    if name.is_empty() || name.contains('\n') {
        return None;
    }
    folder.join(name).canonicalize().ok()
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
        while let Some(folder) = folders.pop() {
            let Some(file) = FILE_NAMES.iter().find_map(|name| SourceFile::open(&folder.join(name)).ok()) else {
                continue;
            };
            // A fault in it is reported where it is among the files to check.
            read::objects(&file.text, |root| all.add(&folder, root, keys));
            for path in all.by_folder.get(&folder).into_iter().flat_map(|own| &own.included) {
                if path.is_dir() && visited.insert(path.clone()) {
                    folders.push(path.clone());
                }
            }
        }
        all
    }

    fn add(&mut self, folder: &Path, root: &Node, keys: &AnnotationKeys) {
        let paths = |field| -> Vec<_> {
            root.items_at(field).iter().filter_map(Node::scalar).filter_map(|name| resolve(folder, name)).collect()
        };
        let components = paths("components");
        let included = [paths("resources"), paths("bases"), components.clone()].concat();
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
        let namespace = root.text_at("namespace").to_owned();
        self.by_folder.insert(folder.to_owned(), Kustomization { namespace, patches, components, included });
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

    /// What the kustomization in this file includes.
    pub fn included_by(&self, path: &Path) -> &[PathBuf] {
        match path.parent().and_then(|folder| self.by_folder.get(folder)) {
            Some(kustomization) if is_kustomization(path) => &kustomization.included,
            _ => &[],
        }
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
