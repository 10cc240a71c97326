//! The checkout that is being rendered: its files, and what the paths and URLs in deployers mean in it.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use super::charts;
use super::job::{Chart, RenderFailure, RenderJob};
use super::options::Options;
use crate::check::definition::Place;
use crate::check::discover::{SourceFile, top_of_repository};
use crate::check::kustomize::Kustomizations;
use crate::model::resource::annotations::AnnotationKeys;

/// An object as a file has it, before any render.
pub struct WrittenObject {
    pub kind: String,
    pub name: String,
    pub namespace: String,
    pub place: Place,
}

pub struct Repository<'a> {
    pub files: &'a mut Vec<SourceFile>,
    pub options: &'a Options,
    pub keys: &'a AnnotationKeys,
    pub kustomizations: Kustomizations,
    /// What deployers' paths start from.
    pub top: PathBuf,
    /// By file, its objects, once some render has been traced to it.
    pub written: HashMap<usize, Vec<WrittenObject>>,
    /// The files in a deployer's folder that it is told to leave out.
    pub passed_over: HashSet<usize>,
    numbers: HashMap<PathBuf, usize>,
    /// The names of the repositories that the checkout was cloned from.
    remotes: Vec<String>,
    working_folder: PathBuf,
}

impl<'a> Repository<'a> {
    pub fn new(files: &'a mut Vec<SourceFile>, options: &'a Options, keys: &'a AnnotationKeys) -> io::Result<Self> {
        let working_folder = std::env::current_dir()?.canonicalize()?;
        let first = options.paths.iter().find_map(|path| path.canonicalize().ok()).unwrap_or(working_folder.clone());
        let top = match top_of_repository(&first) {
            Some(top) => top.to_owned(),
            None if first.is_dir() && !first.starts_with(&working_folder) => first,
            None => working_folder.clone(),
        };
        let config = std::fs::read_to_string(top.join(".git/config")).unwrap_or_default();
        let urls = config.lines().filter_map(|line| line.trim().strip_prefix("url = "));
        // A clone of a folder says nothing about the repository's name.
        let remotes = urls.filter(|url| url.contains(':') && !url.starts_with("file:")).map(repository_name).collect();
        let numbers =
            files.iter().enumerate().filter_map(|(number, file)| Some((file.path.clone()?, number))).collect();
        let kustomizations = Kustomizations::around(files, keys);
        Ok(Self {
            files,
            options,
            keys,
            kustomizations,
            top,
            written: HashMap::new(),
            passed_over: HashSet::new(),
            numbers,
            remotes,
            working_folder,
        })
    }

    /// The file's place in the list, to which it is added if need be.
    pub fn number_of(&mut self, path: &Path) -> Option<usize> {
        if let Some(&number) = self.numbers.get(path) {
            return Some(number);
        }
        let mut file = SourceFile::open(path.strip_prefix(&self.working_folder).unwrap_or(path)).ok()?;
        file.is_given = false;
        self.numbers.insert(path.to_owned(), self.files.len());
        self.files.push(file);
        Some(self.files.len() - 1)
    }

    /// Forks and mirrors keep a repository's name and change the rest of its URL, so only names are compared. Where
    /// either is unknown, it is taken to be this repository.
    pub fn ensure_is_this(&self, url: &str) -> Result<(), RenderFailure> {
        if url.is_empty()
            || url.contains("${")
            || self.remotes.is_empty()
            || self.remotes.contains(&repository_name(url))
        {
            return Ok(());
        }
        Err(RenderFailure::elsewhere(format!("its source is the repository {}; run check there", repository_name(url))))
    }

    /// What a deployer's path means. A path that begins with a slash starts from the top too.
    pub fn resolve(&self, from: &Path, path: &str) -> Result<PathBuf, RenderFailure> {
        let joined = if path.starts_with('/') { self.top.join(path.trim_start_matches('/')) } else { from.join(path) };
        match joined.canonicalize() {
            Ok(real) if real.starts_with(&self.top) => Ok(real),
            _ => Err(RenderFailure::elsewhere(format!("{path} is not in this repository"))),
        }
    }

    /// The same, but `None` for an optional path that is not there.
    pub fn find(&self, from: &Path, path: &str, is_optional: bool) -> Result<Option<PathBuf>, RenderFailure> {
        let resolved = self.resolve(from, path);
        if is_optional { Ok(resolved.ok()) } else { resolved.map(Some) }
    }

    /// Reads the kustomizations that a job will build, which may lie outside the paths to check.
    pub fn prepare(&mut self, job: &RenderJob) {
        match job {
            RenderJob::Kustomize(_) => job.inputs().iter().for_each(|path| self.kustomizations.load(path, self.keys)),
            RenderJob::File(path) => drop(self.number_of(path)),
            RenderJob::Stream(_) | RenderJob::Helm(_) => {}
        }
    }

    /// The files and folders that a job's objects come from.
    pub fn read_by(&self, job: &RenderJob) -> Vec<PathBuf> {
        match job {
            RenderJob::Kustomize(_) => {
                self.kustomizations.closure(&job.inputs()).into_iter().map(Path::to_owned).collect()
            }
            RenderJob::Helm(_) => self.charts_of(job),
            RenderJob::File(_) | RenderJob::Stream(_) => job.inputs(),
        }
    }

    /// The charts on this machine that a job renders.
    pub fn charts_of(&self, job: &RenderJob) -> Vec<PathBuf> {
        match job {
            RenderJob::Kustomize(build) => {
                let inputs = build.inputs();
                let kustomizations = self.kustomizations.reached_from(&inputs);
                kustomizations.into_iter().flat_map(|each| &each.helm_charts).flatten().cloned().collect()
            }
            RenderJob::Helm(release) => match &release.chart {
                Chart::Local(folder) => vec![folder.clone()],
                Chart::Remote(remote) => Vec::from_iter(charts::supplied(remote, self.options)),
            },
            RenderJob::File(_) | RenderJob::Stream(_) => Vec::new(),
        }
    }

    pub fn text_of(&self, path: &Path) -> Option<&str> {
        Some(&self.files[*self.numbers.get(path)?].text)
    }
}

fn repository_name(url: &str) -> String {
    let url = url.trim().trim_end_matches('/');
    let last = url.rsplit(['/', ':']).next().unwrap_or(url);
    last.strip_suffix(".git").unwrap_or(last).to_lowercase()
}
