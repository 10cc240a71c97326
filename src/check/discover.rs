//! Finding and loading the files that the user named.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use rayon::prelude::*;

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
    line_starts: OnceLock<Vec<usize>>,
}

impl SourceFile {
    pub fn new(name: String, path: Option<PathBuf>, bytes: Vec<u8>) -> Self {
        let (text, encoding) = encoding::decode(&bytes);
        Self { name, path, text, encoding, found_in_folder: false, line_starts: OnceLock::new() }
    }

    pub fn open(path: &Path) -> io::Result<Self> {
        Self::open_at(path, path.canonicalize().ok())
    }

    fn open_at(path: &Path, real_path: Option<PathBuf>) -> io::Result<Self> {
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        let name = path.strip_prefix(".").unwrap_or(path).to_string_lossy().into_owned();
        // A pipe, as from `<(helm template)`, has no place of its own and cannot be written back.
        let real_path = if metadata.is_file() { real_path } else { None };
        Ok(Self::new(name, real_path, read_limited(file, metadata.len())?))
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

/// The files, each once and in a steady order, and a remark for each path that could not be read.
pub fn load(paths: &[PathBuf]) -> (Vec<SourceFile>, Vec<Remark>) {
    let (mut files, mut failures, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
    for (path, loaded) in paths.iter().flat_map(|path| load_path(path)) {
        match loaded {
            Ok(file) => {
                let is_new = file.path.as_ref().is_none_or(|path| seen.insert(path.clone()));
                if is_new {
                    files.push(file);
                }
            }
            Err(error) => {
                let message = format!("cannot read it: {error}");
                failures.push(Remark { file: path.display().to_string(), line: 0, message });
            }
        }
    }
    (files, failures)
}

type Loaded = (PathBuf, io::Result<SourceFile>);

fn load_path(path: &Path) -> Vec<Loaded> {
    let loaded = if path == Path::new("-") {
        read_limited(io::stdin(), 0).map(|bytes| SourceFile::new("<stdin>".to_owned(), None, bytes))
    } else if path.is_dir() {
        return load_folder(path);
    } else {
        SourceFile::open(path)
    };
    vec![(path.to_owned(), loaded)]
}

/// Only the repository's own ignore files count, so that every machine sees the same files.
fn load_folder(folder: &Path) -> Vec<Loaded> {
    let real_folder = match folder.canonicalize() {
        Ok(real_folder) => real_folder,
        Err(error) => return vec![(folder.to_owned(), Err(error))],
    };
    let in_repository = real_folder.ancestors().any(|above| above.join(".git").exists());
    let mut walker = ignore::WalkBuilder::new(folder);
    walker.standard_filters(false).git_ignore(true).parents(in_repository).require_git(in_repository);
    walker.filter_entry(|entry| entry.file_name() != ".git").sort_by_file_name(Ord::cmp);
    let entries: Vec<_> = walker.build().collect();
    let load = |entry: Result<ignore::DirEntry, ignore::Error>| match entry {
        Ok(entry) => load_entry(&entry, folder, &real_folder),
        Err(error) => Some((folder.to_owned(), Err(io::Error::other(error)))),
    };
    entries.into_par_iter().filter_map(load).collect()
}

fn load_entry(entry: &ignore::DirEntry, folder: &Path, real_folder: &Path) -> Option<Loaded> {
    let path = entry.path();
    if !is_manifest(path) {
        return None;
    }
    // The walk follows no link to a folder, so only a link to a file needs the many system calls that resolve it.
    let loaded = if entry.file_type()?.is_file() {
        SourceFile::open_at(path, Some(real_folder.join(path.strip_prefix(folder).ok()?)))
    } else if path.is_file() {
        SourceFile::open(path)
    } else {
        return None;
    };
    Some((path.to_owned(), loaded.map(|file| SourceFile { found_in_folder: true, ..file })))
}

fn is_manifest(path: &Path) -> bool {
    path.extension()
        .is_some_and(|ending| ["yaml", "yml", "json"].iter().any(|known| ending.eq_ignore_ascii_case(known)))
}
