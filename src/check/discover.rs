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

pub struct Source {
    /// As the user would write it.
    pub name: String,
    /// With no links in it. `None` for standard input.
    pub path: Option<PathBuf>,
    pub text: String,
    pub encoding: Encoding,
    /// It was found in a folder, and not named.
    pub is_incidental: bool,
    line_starts: OnceLock<Vec<usize>>,
}

impl Source {
    pub fn new(name: String, path: Option<PathBuf>, bytes: Vec<u8>) -> Self {
        let (text, encoding) = encoding::decode(&bytes);
        Self { name, path, text, encoding, is_incidental: false, line_starts: OnceLock::new() }
    }

    pub fn open(path: &Path) -> io::Result<Self> {
        Self::open_at(path, path.canonicalize().ok())
    }

    fn open_at(path: &Path, real: Option<PathBuf>) -> io::Result<Self> {
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        let name = path.strip_prefix(".").unwrap_or(path).to_string_lossy().into_owned();
        // A pipe, as from `<(helm template)`, has no place of its own and cannot be written back.
        Ok(Self::new(name, real.filter(|_| metadata.is_file()), read_limited(file, metadata.len())?))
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

fn read_limited(input: impl Read, size: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if size <= MAX_BYTES {
        bytes.reserve_exact(size as usize + 1);
        input.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    }
    if size.max(bytes.len() as u64) > MAX_BYTES {
        Err(io::Error::other("it is over the limit of 1 GiB"))
    } else {
        Ok(bytes)
    }
}

/// The sources, each once and in a steady order, and a remark for each path that could not be read.
pub fn load(paths: &[PathBuf]) -> (Vec<Source>, Vec<Remark>) {
    let (mut sources, mut failures, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
    let mut add = |path: &Path, loaded: io::Result<Source>| match loaded {
        Ok(source) if source.path.as_ref().is_none_or(|path| seen.insert(path.clone())) => sources.push(source),
        Ok(_) => {}
        Err(error) => failures.push(Remark {
            file: path.display().to_string(),
            line: 0,
            message: format!("cannot read it: {error}"),
        }),
    };
    for path in paths {
        if path == Path::new("-") {
            add(path, read_limited(io::stdin(), 0).map(|bytes| Source::new("<stdin>".to_owned(), None, bytes)));
        } else if !path.is_dir() {
            add(path, Source::open(path));
        } else {
            walk(path, &mut add);
        }
    }
    (sources, failures)
}

/// Only the repository's own ignore files count, so that every machine sees the same files.
fn walk(folder: &Path, add: &mut impl FnMut(&Path, io::Result<Source>)) {
    let top = match folder.canonicalize() {
        Ok(top) => top,
        Err(error) => return add(folder, Err(error)),
    };
    let in_repository = top.ancestors().any(|above| above.join(".git").exists());
    let mut walker = ignore::WalkBuilder::new(folder);
    walker.standard_filters(false).git_ignore(true).parents(in_repository).require_git(in_repository);
    walker.filter_entry(|entry| entry.file_name() != ".git").sort_by_file_name(Ord::cmp);
    let open = |entry: Result<ignore::DirEntry, ignore::Error>| {
        let (kind, path) = match entry {
            Ok(entry) => (entry.file_type().filter(|_| is_manifest(entry.path()))?, entry.into_path()),
            Err(error) => return Some((Err(io::Error::other(error)), folder.to_owned())),
        };
        // The walk follows no link to a folder, so only a link to a file needs the many system calls that resolve it.
        let loaded = match path.strip_prefix(folder) {
            Ok(below) if kind.is_file() => Source::open_at(&path, Some(top.join(below))),
            _ => path.is_file().then(|| Source::open(&path))?,
        };
        Some((loaded.map(|source| Source { is_incidental: true, ..source }), path))
    };
    let entries: Vec<_> = walker.build().collect();
    for (loaded, path) in entries.into_par_iter().filter_map(open).collect::<Vec<_>>() {
        add(&path, loaded);
    }
}

fn is_manifest(path: &Path) -> bool {
    path.extension()
        .is_some_and(|ending| ["yaml", "yml", "json"].iter().any(|known| ending.eq_ignore_ascii_case(known)))
}
