//! What the kustomizations around some files plainly do to them. It is no `kustomize build`: a change that could alter a
//! verdict is only noticed, so that the verdict can be withheld.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::discover::Source;
use crate::model::reloader::pattern;
use crate::model::resource::annotations::AnnotationKeys;
use crate::model::resource::id::Id;
use crate::yaml::node::{Entry, Node};
use crate::yaml::read;

const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
/// Past this many folders from a file, a kustomization is unlikely to be its own.
const REACH: usize = 8;

/// The objects that a patch may change in a way that matters. An empty field stands for any.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Patched {
    kind: String,
    name: String,
}

/// The fields through which a patch changes what a workload references, and what a Secret holds or is called.
const REFERENCE_FIELDS: [&str; 5] = ["secretRef", "secretKeyRef", "secretName", "secret", "envFrom"];
const SECRET_FIELDS: [&str; 5] = ["target", "data", "dataFrom", "stringData", "externalSecretName"];

impl Patched {
    /// `None` when the patch touches nothing that a verdict depends on.
    pub fn by(patch: &Node, target: Option<&Node>, keys: &AnnotationKeys) -> Option<Self> {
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
    pub fn by_flux(spec: &Node, keys: &AnnotationKeys) -> Vec<Self> {
        let mut patched =
            Vec::from_iter(spec.at("commonMetadata.annotations").and_then(|map| Self::by(map, None, keys)));
        for patch in spec.items_at("patches") {
            read::objects(patch.text_at("patch"), |body| patched.extend(Self::by(body, patch.at("target"), keys)));
        }
        patched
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
    patched: BTreeSet<Patched>,
    components: Vec<PathBuf>,
    included: Vec<PathBuf>,
}

/// How one file ends up.
#[derive(Clone, Default)]
pub struct Treatment {
    /// One for each way in which it is built. An empty one leaves objects their own.
    pub namespaces: BTreeSet<String>,
    pub patched: BTreeSet<Patched>,
}

#[derive(Default)]
pub struct Kustomizations {
    by_folder: HashMap<PathBuf, Kustomization>,
    /// By file or folder, the folders of the kustomizations that include it.
    parents: HashMap<PathBuf, Vec<PathBuf>>,
    patch_files: HashSet<PathBuf>,
    treatments: HashMap<PathBuf, Treatment>,
}

pub fn is_kustomization(path: &Path) -> bool {
    path.file_name().is_some_and(|name| FILE_NAMES.iter().any(|known| name == *known))
}

impl Kustomizations {
    /// Those beside and above the files, named or not, up to the top of their repository.
    pub fn around(sources: &[Source], keys: &AnnotationKeys) -> Self {
        let (mut all, mut visited) = (Self::default(), HashSet::new());
        let mut folders = Vec::new();
        for path in sources.iter().filter_map(|source| source.path.as_ref()) {
            for folder in path.ancestors().skip(1).take(REACH).take_while(|folder| visited.insert(folder.to_path_buf()))
            {
                folders.push(folder.to_owned());
                if folder.join(".git").exists() {
                    break;
                }
            }
        }
        while let Some(folder) = folders.pop() {
            let Some(source) = FILE_NAMES.iter().find_map(|name| Source::open(&folder.join(name)).ok()) else {
                continue;
            };
            // A fault in it is reported where it is among the files to check.
            read::objects(&source.text, |root| {
                let included = all.add(&folder, root, keys);
                folders.extend(included.into_iter().filter(|path| path.is_dir() && visited.insert(path.clone())));
            });
        }
        all
    }

    /// Gives what it includes.
    fn add(&mut self, folder: &Path, root: &Node, keys: &AnnotationKeys) -> Vec<PathBuf> {
        let resolve =
            |name: &str| folder.join(name).canonicalize().ok().filter(|_| !name.is_empty() && !name.contains('\n'));
        let paths = |field| root.items_at(field).iter().filter_map(|item| resolve(item.scalar()?)).collect::<Vec<_>>();
        let mut own = Kustomization {
            namespace: root.text_at("namespace").to_owned(),
            components: paths("components"),
            ..Default::default()
        };
        own.patched.extend(root.at("commonAnnotations").and_then(|map| Patched::by(map, None, keys)));
        for patch in ["patches", "patchesStrategicMerge", "patchesJson6902", "transformers"]
            .into_iter()
            .flat_map(|field| root.items_at(field))
        {
            let named = patch.scalar().unwrap_or(patch.text_at("path"));
            let file = resolve(named).and_then(|path| Source::open(&path).ok());
            let text = file.as_ref().map_or(patch.scalar().unwrap_or(patch.text_at("patch")), |file| &file.text);
            read::objects(text, |body| {
                let is_transformer = body.text_at("kind").ends_with("Transformer");
                own.patched.extend(
                    Patched::by(body, patch.at("target"), keys)
                        .map(|p| if is_transformer { Patched::default() } else { p }),
                );
            });
            self.patch_files.extend(file.and_then(|file| file.path));
        }
        let included = [paths("resources"), paths("bases"), own.components.clone()].concat();
        included.iter().for_each(|path| self.parents.entry(path.clone()).or_default().push(folder.to_owned()));
        self.by_folder.insert(folder.to_owned(), Kustomization { included: included.clone(), ..own });
        included
    }

    pub fn is_patch(&self, path: &Path) -> bool {
        self.patch_files.contains(path) && !self.parents.contains_key(path)
    }

    /// What the kustomization in this file includes.
    pub fn included_by(&self, path: &Path) -> &[PathBuf] {
        path.parent()
            .filter(|_| is_kustomization(path))
            .and_then(|folder| self.by_folder.get(folder))
            .map_or(&[], |own| &own.included)
    }

    /// A kustomization, then the components that act on its resources, at any depth.
    fn with_components(&self, folder: &Path) -> Vec<&Kustomization> {
        let (mut level, mut folders, mut seen) = (Vec::new(), vec![folder], HashSet::new());
        while let Some(folder) = folders.pop() {
            if let Some(own) = self.by_folder.get(folder).filter(|_| seen.insert(folder)) {
                folders.extend(own.components.iter().map(PathBuf::as_path));
                level.push(own);
            }
        }
        level
    }

    /// The outermost `namespace` wins, and the patches of every level apply.
    pub fn treatment(&mut self, path: &Path) -> Treatment {
        if let Some(known) = self.treatments.get(path) {
            return known.clone();
        }
        // This entry ends a cycle of inclusions.
        self.treatments.insert(path.to_owned(), Treatment::default());
        let mut treatment = Treatment::default();
        for folder in self.parents.get(path).cloned().unwrap_or_default() {
            let mut outer = self.treatment(&folder);
            let level = self.with_components(&folder);
            let set =
                level.iter().map(|each| &each.namespace).find(|name| !name.is_empty()).cloned().unwrap_or_default();
            treatment
                .namespaces
                .extend(outer.namespaces.into_iter().map(|name| if name.is_empty() { set.clone() } else { name }));
            treatment.patched.append(&mut outer.patched);
            treatment.patched.extend(level.iter().flat_map(|each| each.patched.iter().cloned()));
        }
        treatment.namespaces.extend(treatment.namespaces.is_empty().then(String::new));
        self.treatments.insert(path.to_owned(), treatment.clone());
        treatment
    }
}
