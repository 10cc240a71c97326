//! `--render`: runs Kustomize and Helm on what the files hold, as Flux and Argo CD would.
//!
//! ```text
//! roots ─> job ─ runner (kustomize | helm) ─> manifests ─ trace ─> outputs
//!           ^                                     │
//!           └───────── flux, argo <── deployers ──┘
//! ```
//!
//! Every kustomization that no other includes, every chart and every loose file is a root, and grows a `tree` of what
//! it deploys. A root that another tree deploys is dropped, and each tree that is left is a cluster.

mod argo;
mod charts;
mod flux;
mod helm;
mod job;
mod kustomize;
mod manifests;
mod options;
mod part;
mod program;
mod redact;
mod referents;
mod repository;
mod runner;
mod source_ignore;
mod staging;
mod substitute;
mod trace;
mod tree;

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use self::job::{Build, Release, RenderJob};
pub use self::options::Options;
use self::part::Part;
use self::repository::Repository;
use self::runner::Runner;
use self::trace::Trace;
use self::tree::Tree;
use super::definition::{Doubt, Place, UNRENDERED_CLUSTER};
use super::discover::SourceFile;
use super::unchecked::Unchecked;
use super::{interrupt, skip};
use crate::model::resource::annotations::AnnotationKeys;

/// Files are given by their place in the list of files. The default is that of a run without `--render`.
#[derive(Default)]
pub struct Rendering {
    pub outputs: Vec<Output>,
    pub unchecked: Vec<Unchecked>,
    /// The files whose objects are in the outputs, or that their deployer leaves out. All others are judged as they are written.
    pub rendered_files: HashSet<usize>,
    /// The others whose HelmReleases, Applications and Flux Kustomizations were followed.
    pub followed_files: HashSet<usize>,
    pub attempted_charts: HashSet<PathBuf>,
}

pub struct Output {
    pub text: Arc<str>,
    pub cluster: usize,
    /// For objects that have none.
    pub namespace: String,
    pub doubt: Option<Doubt>,
    /// What rendered it, such as "HelmRelease shop/app", and where that is written.
    pub by: Arc<str>,
    pub place: Place,
    /// One for each document.
    pub traces: Vec<Trace>,
}

/// Files that findings may point at, and that are not among those given, are added to `files`.
pub fn render(files: &mut Vec<SourceFile>, options: &Options, keys: &AnnotationKeys) -> io::Result<Rendering> {
    interrupt::hold_back(|| {
        let mut repository = Repository::new(files, options, keys)?;
        let mut runner = Runner::new(options)?;
        let roots = roots(&mut repository);
        let trees = tree::grow(roots, &mut repository, &mut runner);
        Ok(gather(&trees, &mut repository, &runner))
    })
}

fn roots(repository: &mut Repository) -> Vec<Tree> {
    let given = || repository.files.iter().filter(|file| file.is_given);
    let kustomizations = &repository.kustomizations;
    let own: Vec<_> = given().filter_map(|file| kustomizations.in_file(file.path.as_deref()?)).collect();
    let included = kustomizations.closure(own.iter().flat_map(|kustomization| kustomization.named()));
    let charts: HashSet<_> = given().filter_map(|file| skip::installable_chart(file)).collect();

    // These are rendered with the values of what uses them.
    let in_helm_charts: HashSet<_> = own.iter().flat_map(|each| &each.helm_charts).flatten().collect();

    // No other would build these, and Kustomize says what is wrong with them.
    let includes_itself = |path: &Path| {
        kustomizations.in_file(path).is_some_and(|own| kustomizations.closure(own.named()).contains(own.folder()))
    };

    let mut roots = Vec::new();
    for (number, file) in repository.files.iter().enumerate().filter(|(_, file)| file.is_given) {
        let Some(path) = file.path.as_deref() else {
            roots.push((number, RenderJob::Stream(number)));
            continue;
        };
        let folder = path.parent().unwrap_or(path);
        if let Some(chart) = skip::installable_chart(file) {
            if !in_helm_charts.contains(&chart.to_owned()) {
                roots.push((
                    number,
                    RenderJob::Helm(Release::with_defaults(chart, &repository.options.default_namespace)),
                ));
            }
        } else if includes_itself(path) {
            roots.push((number, RenderJob::Kustomize(Build::of_folder(folder))));
        } else if included.contains(path) || is_in_a_chart(path, &charts) || kustomizations.is_patch(path) {
            continue;
        } else if let Some(kustomization) = kustomizations.in_file(path) {
            if !kustomization.is_component {
                roots.push((number, RenderJob::Kustomize(Build::of_folder(folder))));
            }
        } else {
            roots.push((number, RenderJob::File(path.to_owned())));
        }
    }
    roots.into_iter().map(|(number, job)| Tree::new(Part::root(job, &repository.files[number], number))).collect()
}

fn is_in_a_chart(path: &Path, charts: &HashSet<&Path>) -> bool {
    let in_folder = |name: &str| {
        path.ancestors()
            .any(|folder| folder.ends_with(name) && folder.parent().is_some_and(|chart| charts.contains(chart)))
    };
    in_folder("templates") || in_folder("charts") || in_folder("crds")
}

fn gather(trees: &[Tree], repository: &mut Repository, runner: &Runner) -> Rendering {
    let mut rendering = Rendering::default();
    let (mut rendered, mut not_rendered) = (HashSet::new(), HashSet::new());
    for part in trees.iter().flat_map(|tree| &tree.parts).filter(|part| !part.is_loose_file()) {
        let paths = if runner.result(&part.job).is_ok() { &mut rendered } else { &mut not_rendered };
        paths.extend(repository.read_by(&part.job));
        paths.extend(repository.charts_of(&part.job));
        rendering.attempted_charts.extend(repository.charts_of(&part.job));
    }

    let mut obstacles = Vec::new();
    let mut clusters = HashMap::new();
    for (number, tree) in trees.iter().enumerate() {
        obstacles.extend(tree.obstacles.iter().cloned());
        for part in &tree.parts {
            let manifests = match runner.result(&part.job) {
                Ok(manifests) => manifests,
                Err(obstacle) => {
                    obstacles.push((part.place.clone(), part.by.clone(), obstacle.clone()));
                    continue;
                }
            };
            for (path, obstacle) in &manifests.left_out {
                let owner = repository.number_of(path).map(|n| Part::root(part.job.clone(), &repository.files[n], n));
                let owner = owner.as_ref().unwrap_or(part);
                obstacles.push((owner.place.clone(), owner.by.clone(), obstacle.clone()));
            }
            if part.is_loose_file() {
                rendering.followed_files.insert(part.place.origin.file);
                continue;
            }
            let next_cluster = UNRENDERED_CLUSTER + 1 + clusters.len();
            let cluster = if tree.is_loose() && part.cluster.is_none() {
                UNRENDERED_CLUSTER
            } else {
                *clusters.entry((number, &part.cluster)).or_insert(next_cluster)
            };
            let mut traces = trace::all(part, manifests, repository);
            for trace in &mut traces {
                let file = &repository.files[trace.place.origin.file];
                trace.is_editable &=
                    file.is_given && file.path.as_ref().is_some_and(|path| !not_rendered.contains(path));
            }
            rendering.outputs.push(Output {
                text: manifests.text.clone(),
                cluster,
                namespace: part.namespace.clone(),
                doubt: part.doubt,
                by: part.by.clone(),
                place: part.place.clone(),
                traces,
            });
        }
    }
    let redact = redact::redactor(repository.files);
    for (place, by, obstacle) in obstacles {
        let message = format!("{by}: {}", redact(&runner.shorten_paths(&obstacle.message, repository)));
        rendering.unchecked.push(obstacle.cause.of(place.remark(repository.files, message)));
    }

    let charts: HashSet<_> =
        rendered.iter().map(PathBuf::as_path).filter(|path| rendering.attempted_charts.contains(*path)).collect();
    for (number, file) in repository.files.iter().enumerate() {
        let is_passed_over = repository.passed_over.contains(&number) || file.text.contains(argo::SKIP_MARK);
        if is_passed_over
            || file.path.as_ref().is_some_and(|path| rendered.contains(path) || is_in_a_chart(path, &charts))
        {
            rendering.rendered_files.insert(number);
        }
    }
    rendering
}
