//! A root and all that it deploys, through any number of Flux and Argo CD objects.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::job::{DeployedSource, RenderFailure, RenderJob, first_set};
use super::part::{Part, Stage};
use super::referents::Referents;
use super::repository::Repository;
use super::runner::Runner;
use super::{argo, flux, trace};
use crate::check::definition::Place;
use crate::check::deployer::Deployer;
use crate::check::discover::SourceFile;
use crate::yaml::read;

/// Ends a chain of deployers that differ at each turn, as a chart can make them.
const MAX_DEPTH: usize = 10;

pub struct Tree {
    pub parts: Vec<Part>,
    /// The deployers that could not be followed: where each is, its name, and why.
    pub obstacles: Vec<(Place, Arc<str>, RenderFailure)>,
    root: Root,
    /// What its parts render, and for where.
    seen: HashSet<(RenderJob, String, Option<String>)>,
}

enum Root {
    /// A kustomization's or a chart's.
    Folder(PathBuf),
    File(PathBuf),
    /// A stream, or all the loose files together.
    Loose,
}

impl Part {
    pub fn root(job: RenderJob, file: &SourceFile, number: usize) -> Self {
        let folder =
            Path::new(&file.name).parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let by = match job {
            RenderJob::Kustomize(_) => format!("kustomization {}", folder.display()),
            RenderJob::Helm(_) => format!("chart {}", folder.display()),
            RenderJob::File(_) | RenderJob::Stream(_) => file.name.clone(),
        };
        let mut first_key = 0..0;
        if matches!(job, RenderJob::Kustomize(_) | RenderJob::Helm(_)) {
            read::objects(&file.text, |root| {
                first_key = root.entries().first().map_or(0..0, |entry| entry.key_span.clone())
            });
        }
        let place = Place::of_span(number, first_key);
        Self {
            job,
            namespace: String::new(),
            cluster: None,
            doubt: None,
            by: by.into(),
            place,
            depth: 0,
            followed: Vec::new(),
        }
    }

    /// Whether it is a file that nothing deploys, which is judged as it is written.
    pub fn is_loose_file(&self) -> bool {
        self.depth == 0 && matches!(self.job, RenderJob::File(_) | RenderJob::Stream(_))
    }
}

/// Gives the trees that no other deploys, with the loose files as one.
pub fn grow(mut trees: Vec<Tree>, repository: &mut Repository, runner: &mut Runner) -> Vec<Tree> {
    while follow(&mut trees, Stage::Folders, repository, runner) {}
    let (loose, mut trees): (Vec<_>, Vec<_>) =
        without_deployed_roots(trees, repository).into_iter().partition(Tree::is_loose);
    trees.push(Tree::of_loose(loose));
    while follow(&mut trees, Stage::Releases, repository, runner) {
        while follow(&mut trees, Stage::Folders, repository, runner) {}
    }
    without_deployed_roots(trees, repository)
}

/// Whether any tree gained a part.
fn follow(trees: &mut [Tree], stage: Stage, repository: &mut Repository, runner: &mut Runner) -> bool {
    runner.run(trees.iter().flat_map(|tree| &tree.parts).map(|part| &part.job), repository);
    let mut has_grown = false;
    for tree in trees {
        let before = tree.parts.len();
        let mut children = Vec::new();
        for n in 0..before {
            if !tree.parts[n].followed.contains(&stage) {
                tree.parts[n].followed.push(stage);
                children.extend(tree.children_of(n, stage, repository, runner));
            }
        }
        children.into_iter().for_each(|child| tree.add(child));
        has_grown |= tree.parts.len() > before;
    }
    has_grown
}

/// Of two roots that deploy each other, the first stays.
fn without_deployed_roots(trees: Vec<Tree>, repository: &Repository) -> Vec<Tree> {
    let mut deployed_by = HashMap::<PathBuf, HashSet<usize>>::new();
    for (number, tree) in trees.iter().enumerate() {
        for part in tree.parts.iter().filter(|part| part.depth > 0) {
            for path in repository.read_by(&part.job) {
                deployed_by.entry(path).or_default().insert(number);
            }
        }
    }
    let nobody = HashSet::new();
    let deployers: Vec<_> =
        trees.iter().map(|tree| tree.path().and_then(|path| deployed_by.get(path)).unwrap_or(&nobody)).collect();
    let mut kept = Vec::new();
    for (number, mut tree) in trees.into_iter().enumerate() {
        let yields_to = |&other: &usize| other < number || !deployers[other].contains(&number);
        if deployers[number].iter().any(yields_to) {
            continue;
        }
        // Flux and Argo CD often deploy the folder that they are themselves declared in.
        if deployers[number].contains(&number) {
            tree.parts.retain(|part| part.depth > 0);
            tree.root = Root::Folder(tree.path().map(Path::to_owned).unwrap_or_default());
        }
        kept.push(tree);
    }
    kept
}

impl Tree {
    pub fn new(root: Part) -> Self {
        let kind = match (&root.job, root.job.inputs().pop()) {
            (RenderJob::File(_), Some(path)) => Root::File(path),
            (_, Some(path)) => Root::Folder(path),
            (_, None) => Root::Loose,
        };
        Self { parts: vec![root], obstacles: Vec::new(), root: kind, seen: HashSet::new() }
    }

    fn of_loose(trees: Vec<Self>) -> Self {
        let mut all = Self { parts: Vec::new(), obstacles: Vec::new(), root: Root::Loose, seen: HashSet::new() };
        for tree in trees {
            all.obstacles.extend(tree.obstacles);
            tree.parts.into_iter().for_each(|part| all.add(part));
        }
        all
    }

    pub fn is_loose(&self) -> bool {
        !matches!(self.root, Root::Folder(_))
    }

    fn path(&self) -> Option<&Path> {
        match &self.root {
            Root::Folder(path) | Root::File(path) => Some(path),
            Root::Loose => None,
        }
    }

    fn add(&mut self, part: Part) {
        if self.seen.insert((part.job.clone(), part.namespace.clone(), part.cluster.clone())) {
            self.parts.push(part);
        }
    }

    fn children_of(&mut self, n: usize, stage: Stage, repository: &mut Repository, runner: &Runner) -> Vec<Part> {
        let part = &self.parts[n];
        let Ok(manifests) = runner.result(&part.job) else { return Vec::new() };
        if manifests.documents.iter().all(|manifest| manifest.deployer.is_none()) {
            return Vec::new();
        }
        let surroundings = Referents { parts: &self.parts, cluster: &part.cluster, runner };
        let mut children = Vec::new();
        for (manifest, trace) in manifests.documents.iter().zip(trace::all(part, manifests, repository)) {
            // An encrypted one is reported where it is read.
            let (Some((deployer, by)), false) = (&manifest.deployer, manifest.content.is_null()) else { continue };
            let namespace = first_set(&[&manifest.namespace, &part.namespace, &repository.options.default_namespace]);
            let object = &manifest.content;
            let targets = match (deployer, stage) {
                (Deployer::FluxKustomization, Stage::Folders) => {
                    vec![flux::kustomization(object, namespace, &surroundings, repository)]
                }
                (Deployer::Application, Stage::Folders) => argo::application(object, repository),
                (Deployer::HelmRelease, Stage::Releases) => {
                    vec![flux::helm_release(object, namespace, &surroundings, repository)]
                }
                _ => continue,
            };
            for target in targets {
                let too_deep =
                    || RenderFailure::failed(format!("it is deployed through over {MAX_DEPTH} other objects"));
                let (by, place) = (by.clone(), trace.place.clone());
                match if part.depth < MAX_DEPTH { target } else { Err(too_deep()) } {
                    Ok(DeployedSource { job, namespace, cluster, doubt }) => {
                        let (cluster, doubt) = (cluster.or(part.cluster.clone()), doubt.or(part.doubt));
                        children.push(Part {
                            job,
                            namespace,
                            cluster,
                            doubt,
                            by,
                            place,
                            depth: part.depth + 1,
                            followed: Vec::new(),
                        });
                    }
                    Err(obstacle) => self.obstacles.push((place, by, obstacle)),
                }
            }
        }
        children
    }
}
