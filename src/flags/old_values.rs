//! `--old-value-file` and `--record`

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::record_file::{RecordFile, ValueFile};
use super::value_file::{self, MAX_BYTES, STDIN};
use crate::model::credential::search::{Search, Unusable};

#[derive(clap::Args)]
pub struct OldValueFlags {
    /// A file with the value to revoke, to search for in the whole cluster; - is standard input; may be repeated
    #[arg(long, value_name = "FILE")]
    old_value_file: Vec<PathBuf>,
    /// Where to keep what each run saw of the old value, which is never the value [default: the value's file, with .record.json added]
    #[arg(long, value_name = "FILE", requires = "old_value_file")]
    record: Option<PathBuf>,
}

impl OldValueFlags {
    /// There is no record without a value, or where it has no place.
    pub fn read(&self) -> Result<(Search, Option<RecordFile>)> {
        let from_stdin = self.old_value_file.iter().filter(|path| *path == Path::new(STDIN)).count();
        ensure!(from_stdin <= 1, "only one --old-value-file can be standard input");
        let (mut search, mut files) = (Search::default(), Vec::new());
        for (number, path) in self.old_value_file.iter().enumerate() {
            // What was given as a path may have been meant as the value, so it is never repeated.
            let flag = if self.old_value_file.len() == 1 {
                "the --old-value-file".to_owned()
            } else {
                format!("--old-value-file number {}", number + 1)
            };
            let bytes = value_file::read(path).with_context(|| format!("cannot read {flag}"))?;
            ensure!(bytes.len() <= MAX_BYTES, "{flag} is over the limit of 1 MiB");
            match search.add_saved(number, &bytes) {
                Ok(()) => files.push(ValueFile::at(path)),
                Err(Unusable::Empty) => bail!("{flag} is empty"),
                Err(Unusable::SeveralPasswords(count)) => {
                    bail!("{flag} has {count} passwords or keys; save each one that leaked in a file of its own")
                }
            }
        }
        let first_file = self.old_value_file.iter().zip(&files).find(|(_, file)| file.is_some());
        let beside_it = first_file.map(|(path, _)| path.with_added_extension("record.json"));
        let record = self.record.clone().or(beside_it).map(|path| RecordFile::new(path, files, &search));
        Ok((search, record))
    }
}
