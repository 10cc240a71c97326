//! Runs jobs on every core, each once, and keeps what came of them.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::PathBuf;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use rayon::prelude::*;
use tempfile::TempDir;

use super::charts::Charts;
use super::job::{RenderFailure, RenderJob};
use super::manifests::Manifests;
use super::options::Options;
use super::repository::Repository;
use super::{helm, staging};
use crate::check::interrupt;

pub struct Runner<'a> {
    options: &'a Options,
    /// All that is written is below it, and goes when this is dropped.
    _temporary: TempDir,
    scratch: PathBuf,
    charts: Charts<'a>,
    /// It shows only when standard error is a terminal.
    progress: ProgressBar,
    results: HashMap<RenderJob, Result<Manifests, RenderFailure>>,
}

impl<'a> Runner<'a> {
    pub fn new(options: &'a Options) -> io::Result<Self> {
        let temporary = tempfile::Builder::new()
            .prefix("secretwire-")
            .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))
            .tempdir()?;
        let scratch = temporary.path().canonicalize()?;
        let style =
            ProgressStyle::with_template("{spinner} Rendering: {pos} of {len}, {elapsed}").map_err(io::Error::other)?;
        let progress = ProgressBar::new(0).with_style(style).with_finish(ProgressFinish::AndClear);
        progress.enable_steady_tick(std::time::Duration::from_millis(200));
        let charts = Charts::new(options, &scratch);
        Ok(Self { options, _temporary: temporary, scratch, charts, progress, results: HashMap::new() })
    }

    pub fn run<'j>(&mut self, jobs: impl Iterator<Item = &'j RenderJob>, repository: &mut Repository) {
        let new: HashSet<_> = jobs.filter(|job| !self.results.contains_key(job)).collect();
        for job in &new {
            repository.prepare(job);
        }
        let repository = &*repository;
        let runs_a_program = |job: &RenderJob| matches!(job, RenderJob::Kustomize(_) | RenderJob::Helm(_));
        self.progress.inc_length(new.iter().filter(|job| runs_a_program(job)).count() as u64);
        let run = |job: &RenderJob| {
            let result = self.run_one(job, repository);
            self.progress.inc(u64::from(runs_a_program(job)));
            (job.clone(), result)
        };
        let results: Vec<_> = new.into_par_iter().map(run).collect();
        self.results.extend(results);
    }

    fn run_one(&self, job: &RenderJob, repository: &Repository) -> Result<Manifests, RenderFailure> {
        if interrupt::is_pending() {
            return Err(RenderFailure::failed("secretwire was interrupted"));
        }
        match job {
            RenderJob::Stream(number) => Ok(Manifests::parse(&repository.files[*number].text, |_| None)),
            RenderJob::File(path) => match repository.text_of(path) {
                Some(text) => Ok(Manifests::parse(text, |_| Some(path.clone()))),
                None => Err(RenderFailure::failed(format!("cannot read {}", path.display()))),
            },
            RenderJob::Kustomize(build) => staging::build(build, repository, &self.charts, &self.scratch),
            RenderJob::Helm(release) => helm::template(release, &self.charts, &self.scratch, self.options),
        }
    }

    /// Gives each path in a program's message from the top of the repository, so that it reads the same on each run.
    pub fn shorten_paths(&self, message: &str, repository: &Repository) -> String {
        let (top, scratch) = (format!("{}/", repository.top.display()), format!("{}/", self.scratch.display()));
        let shorten = |word: &str| {
            // A temporary folder has a random name. The way up to the root is that of `kustomize::relative`.
            let mut pieces = word.split(&scratch);
            let before = pieces.next().unwrap_or_default();
            let rests = pieces.map(|rest| rest.trim_start_matches(|c: char| c == '.' || c.is_ascii_alphanumeric()));
            let word: String = [before].into_iter().chain(rests).collect();
            match word.split_once(&top) {
                Some((before, below)) if top != "//" => [before.trim_end_matches(['.', '/']), below].concat(),
                _ => word,
            }
        };
        message.split_inclusive(['\'', '"']).map(shorten).collect()
    }

    /// The job has been run.
    pub fn result(&self, job: &RenderJob) -> &Result<Manifests, RenderFailure> {
        &self.results[job]
    }

    pub fn all_manifests(&self) -> impl Iterator<Item = &Manifests> {
        self.results.values().flatten()
    }
}
