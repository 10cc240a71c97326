//! Finding and loading the files that the user named.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use rayon::prelude::*;

use super::kustomize::is_kustomization;
use super::skip::{Skip, chart_of_template};
use super::templating;
use super::unchecked::{Unchecked, UncheckedCause};
use crate::yaml::encoding::{self, Encoding};
use crate::yaml::location::Remark;

const MAX_BYTES: u64 = 1 << 30;

pub struct SourceFile {
    /// As the user would write it.
    pub name: String,
    /// With no links in it. `None` for standard input.
    pub path: Option<PathBuf>,
    pub text: String,
    pub encoding: Encoding,
    /// It was found in a folder, and not named.
    pub found_in_folder: bool,
    /// It is among the paths to check. Any other file is opened only to show a line of it.
    pub is_given: bool,
    line_starts: OnceLock<Vec<usize>>,
}

impl SourceFile {
    pub fn new(name: String, path: Option<PathBuf>, bytes: Vec<u8>) -> Self {
        let (text, encoding) = encoding::decode(bytes);
        Self { name, path, text, encoding, found_in_folder: false, is_given: true, line_starts: OnceLock::new() }
    }

    pub fn open(path: &Path) -> io::Result<Self> {
        Self::open_at(path, path.canonicalize().ok())
    }

    fn open_at(path: &Path, real_path: Option<PathBuf>) -> io::Result<Self> {
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        // A pipe, as from `<(helm template)`, has no place of its own and cannot be written back.
        let real_path = if metadata.is_file() { real_path } else { None };
        Ok(Self::new(name_of(path), real_path, read_limited(file, metadata.len())?))
    }

    pub fn replace_text(&mut self, text: String) {
        (self.text, self.line_starts) = (text, OnceLock::new());
    }

    /// The number of the line that an offset is on, and where that line starts.
    pub fn line_of(&self, at: usize) -> (usize, usize) {
        let bytes = self.text.as_bytes();
        let starts = self.line_starts.get_or_init(|| {
            let breaks = memchr::memchr2_iter(b'\n', b'\r', bytes).filter(|&at| !bytes[at..].starts_with(b"\r\n"));
            [0].into_iter().chain(breaks.map(|at| at + 1)).collect()
        });
        let line = starts.partition_point(|&start| start <= at);
        (line, starts[line - 1])
    }

    pub fn remark(&self, at: Option<usize>, message: impl Into<String>) -> Remark {
        Remark { file: self.name.clone(), line: at.map_or(0, |at| self.line_of(at).0), message: message.into() }
    }
}

/// `size` is what the file system says, or zero for a stream.
fn read_limited(input: impl Read, size: u64) -> io::Result<Vec<u8>> {
    let too_large = || io::Error::other("it is over the limit of 1 GiB");
    if size > MAX_BYTES {
        return Err(too_large());
    }
    let mut bytes = Vec::with_capacity(size as usize + 1);
    input.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(too_large());
    }
    Ok(bytes)
}

#[derive(Default)]
pub struct FoundFiles {
    /// Each once, and in a steady order.
    pub files: Vec<SourceFile>,
    pub failures: Vec<Remark>,
    pub unchecked: Vec<Unchecked>,
}

enum Found {
    File(SourceFile),
    Unreadable(io::Error),
    /// Of manifests, in a file that is no YAML or JSON by its name.
    Template,
    DanglingLink,
    /// With where it leads.
    LinkToFolder(PathBuf),
}

impl From<io::Result<SourceFile>> for Found {
    fn from(loaded: io::Result<SourceFile>) -> Self {
        loaded.map_or_else(Self::Unreadable, Self::File)
    }
}

pub fn load(paths: &[PathBuf]) -> FoundFiles {
    let given = GivenPaths::of(paths);
    let (mut all, mut seen) = (FoundFiles::default(), HashSet::new());
    for (path, found) in paths.iter().flat_map(|path| load_path(path)) {
        let remark = |message: &str| Remark { file: name_of(&path), line: 0, message: message.to_owned() };
        match found {
            Found::File(file) => {
                let is_new = file.path.as_ref().is_none_or(|path| seen.insert(path.clone()));
                if is_new {
                    all.files.push(file);
                }
            }
            Found::Unreadable(error) => all.failures.push(remark(&format!("cannot read it: {error}"))),
            Found::Template => all.unchecked.push(UncheckedCause::Template.of(remark(&Skip::Template.to_string()))),
            Found::DanglingLink => {
                all.unchecked.push(UncheckedCause::Link.of(remark("it is a link that leads nowhere")))
            }
            Found::LinkToFolder(target) if given.contains(&target) => {}
            Found::LinkToFolder(_) => {
                all.unchecked.push(
                    UncheckedCause::Link
                        .of(remark("it is a link to a folder; to check that folder, add it to the paths")),
                );
            }
        }
    }
    all
}

/// The folders that the user named, and the files, but not what a link among those files leads to.
pub struct GivenPaths(Vec<PathBuf>);

impl GivenPaths {
    pub fn of(paths: &[PathBuf]) -> Self {
        let real_path = |path: &PathBuf| {
            if path.is_dir() {
                return path.canonicalize().ok();
            }
            Some(std::path::absolute(path).ok()?.parent()?.canonicalize().ok()?.join(path.file_name()?))
        };
        Self(paths.iter().filter_map(real_path).collect())
    }

    /// `path` has no links in it.
    pub fn contains(&self, path: &Path) -> bool {
        self.0.iter().any(|given| path.starts_with(given))
    }
}

fn name_of(path: &Path) -> String {
    match path.strip_prefix(".") {
        Ok(below) if !below.as_os_str().is_empty() => below.to_string_lossy().into_owned(),
        _ => path.to_string_lossy().into_owned(),
    }
}

fn load_path(path: &Path) -> Vec<(PathBuf, Found)> {
    let loaded = if path == Path::new("-") {
        read_limited(io::stdin(), 0).map(|bytes| SourceFile::new("<stdin>".to_owned(), None, bytes))
    } else if path.is_dir() {
        return load_folder(path);
    } else {
        SourceFile::open(path)
    };
    vec![(path.to_owned(), loaded.into())]
}

/// Only the repository's own ignore files count, so that every machine sees the same files.
fn load_folder(folder: &Path) -> Vec<(PathBuf, Found)> {
    let real_folder = match folder.canonicalize() {
        Ok(real_folder) => real_folder,
        Err(error) => return vec![(folder.to_owned(), Found::Unreadable(error))],
    };
    let in_repository = top_of_repository(&real_folder).is_some();
    let mut walker = ignore::WalkBuilder::new(folder);
    walker.standard_filters(false).git_ignore(true).parents(in_repository).require_git(in_repository);
    walker.filter_entry(|entry| entry.file_name() != ".git").sort_by_file_name(Ord::cmp);
    let entries: Vec<_> = walker.build().collect();
    let load = |entry: Result<ignore::DirEntry, ignore::Error>| match entry {
        Ok(entry) => load_entry(&entry, folder, &real_folder).map(|found| (entry.into_path(), found)),
        Err(error) => Some((folder.to_owned(), Found::Unreadable(io::Error::other(error)))),
    };
    entries.into_par_iter().filter_map(load).collect()
}

fn load_entry(entry: &ignore::DirEntry, folder: &Path, real_folder: &Path) -> Option<Found> {
    let path = entry.path();
    // The walk follows no link to a folder, so only a link needs the many system calls that resolve a path.
    let real_path = if entry.path_is_symlink() {
        match path.canonicalize() {
            Ok(target) if target.is_dir() => return Some(Found::LinkToFolder(target)),
            Ok(target) => target,
            // With no extension, it may have led to a folder.
            Err(_) if is_manifest(path) || path.extension().is_none() => return Some(Found::DanglingLink),
            Err(_) => return None,
        }
    } else {
        real_folder.join(path.strip_prefix(folder).ok()?)
    };
    if !(entry.file_type()?.is_file() || real_path.is_file()) {
        return None;
    }
    if is_template(path) {
        return Some(Found::Template);
    }
    if !is_manifest(path) {
        return None;
    }
    Some(SourceFile::open_at(path, Some(real_path)).map(|file| SourceFile { found_in_folder: true, ..file }).into())
}

fn is_template(path: &Path) -> bool {
    let has_objects = || SourceFile::open(path).is_ok_and(|file| file.text.contains("apiVersion"));
    // A chart is listed as a whole.
    let is_on_its_own = || chart_of_template(path).is_none();
    templating::is_helmfile(path) || (templating::has_template_name(path) && is_on_its_own() && has_objects())
}

pub fn top_of_repository(path: &Path) -> Option<&Path> {
    path.ancestors().find(|above| above.join(".git").exists())
}

pub fn is_manifest(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    ["yaml", "yml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known)) || is_kustomization(path)
}
