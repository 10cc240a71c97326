//! The file that carries the record of an old value from one run to the next.

use std::collections::BTreeSet;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::value_file::STDIN;
use crate::model::answers::wait::record::Record;
use crate::model::credential::search::Search;
use crate::model::text::some_of;

const VERSION: u64 = 1;
const ANOTHER: &str = "move it away, or name another file with --record";

pub struct RecordFile {
    pub path: PathBuf,
    /// `None` for a pipe.
    value_files: Vec<Option<ValueFile>>,
    /// A name may equal one of these, and is then stored as a placeholder.
    values: Vec<String>,
    /// What is on disk, if that is of these values.
    stored: Option<Record>,
    /// The file on disk is from before the values' files were last written, or is of other files.
    pub is_outdated: bool,
    /// What it has then, if it may still be of the same values.
    pub earlier: Option<Record>,
}

/// It tells one value from another, with no digest.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ValueFile {
    name: String,
    written_at: Timestamp,
}

#[derive(Serialize, Deserialize)]
struct Contents {
    secretwire_record: u64,
    value_files: Vec<Option<ValueFile>>,
    #[serde(flatten)]
    record: Record,
}

impl ValueFile {
    pub fn at(path: &Path) -> Option<Self> {
        let is_stream = path == Path::new(STDIN) || path.starts_with("/dev/fd") || path == Path::new("/dev/stdin");
        let metadata = path.metadata().ok().filter(|metadata| metadata.is_file() && !is_stream)?;
        let written_at = metadata.modified().ok()?.try_into().ok()?;
        Some(Self { name: path.file_name()?.to_string_lossy().into_owned(), written_at })
    }
}

impl RecordFile {
    pub fn new(path: PathBuf, value_files: Vec<Option<ValueFile>>, search: &Search) -> Self {
        let values = search.spellings().map(|value| String::from_utf8_lossy(value).into_owned()).collect();
        let mut file = Self { path, value_files: Vec::new(), values, stored: None, is_outdated: false, earlier: None };
        let hidden = |each: ValueFile| ValueFile { name: file.hide(&each.name), ..each };
        file.value_files = value_files.into_iter().map(|each| each.map(hidden)).collect();
        file
    }

    /// Gives a new record if there is none of these values. `clusters` are the API servers' addresses.
    pub fn load(&mut self, clusters: &BTreeSet<String>) -> Result<Record> {
        let path = self.path.display();
        let bytes = match self.path.metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Record::of(clusters)),
            Ok(metadata) if !metadata.is_file() => bail!("the record {path} is not a file"),
            _ => std::fs::read(&self.path).with_context(|| format!("cannot read the record {path}"))?,
        };
        // serde's own message could quote the file, which may be a value's by mistake.
        let damaged = || anyhow::anyhow!("the record {path} is damaged, or is no record; {ANOTHER}");
        let json: serde_json::Value = serde_json::from_slice(&bytes).map_err(|_| damaged())?;
        let version = json["secretwire_record"].as_u64().ok_or_else(damaged)?;
        ensure!(version <= VERSION, "the record {path} has format {version}, which needs a newer secretwire");
        let Contents { value_files, mut record, .. } = serde_json::from_value(json).map_err(|_| damaged())?;
        record.rename(|name| self.restore(name));
        if value_files != self.value_files {
            let is_alike = value_files.len() == self.value_files.len() && record.clusters.keys().eq(clusters);
            (self.is_outdated, self.earlier) = (true, is_alike.then_some(record));
            return Ok(Record::of(clusters));
        }
        let recorded = some_of(record.clusters.keys());
        ensure!(
            record.clusters.keys().eq(clusters),
            "the record {path} is for other clusters ({recorded}); give the same contexts as before, and check any other cluster in a run of its own, with another --record"
        );
        Ok(self.stored.insert(record).clone())
    }

    /// Writes it whole or not at all, and only once the value has been seen. Says whether it made a new file.
    pub fn save(&mut self, record: &Record) -> Result<bool> {
        if self.stored.as_ref() == Some(record) || !record.has_seen_a_value() {
            return Ok(false);
        }
        let mut contents =
            Contents { secretwire_record: VERSION, value_files: self.value_files.clone(), record: record.clone() };
        contents.record.rename(|name| self.hide(name));
        let mut new = tempfile::NamedTempFile::new_in(self.path.parent().unwrap_or(Path::new(".")))?;
        new.write_all((serde_json::to_string_pretty(&contents)? + "\n").as_bytes())?;
        new.as_file().sync_all()?;
        if self.is_outdated && self.stored.is_none() {
            std::fs::copy(&self.path, self.path.with_added_extension("previous"))?;
        }
        new.persist(&self.path)?;
        Ok(self.stored.replace(record.clone()).is_none())
    }

    /// A pipe has no name or time by which to tell that it is the recorded value.
    pub fn rests_on_a_pipe(&self) -> bool {
        self.stored.is_some() && self.value_files.contains(&None)
    }

    /// No name has such a character. It stands for a value by its place in the list.
    fn placeholders(&self) -> impl Iterator<Item = (&String, String)> {
        self.values.iter().zip(1..).map(|(value, count)| (value, format!("<{}>", "*".repeat(count))))
    }

    fn hide(&self, name: &str) -> String {
        self.placeholders().fold(name.to_owned(), |name, (value, placeholder)| name.replace(value, &placeholder))
    }

    fn restore(&self, name: &str) -> String {
        self.placeholders().fold(name.to_owned(), |name, (value, placeholder)| name.replace(&placeholder, value))
    }
}
