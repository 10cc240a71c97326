//! `--old-value-file`

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::value_file::{self, MAX_BYTES, STDIN};
use crate::model::credential::search::Search;

#[derive(clap::Args)]
pub struct OldValueFlags {
    /// A file with the value to revoke, to search for in every Secret, ConfigMap and pod spec; - is standard input; may be repeated
    #[arg(long, value_name = "FILE")]
    old_value_file: Vec<PathBuf>,
}

pub struct OldValues {
    pub search: Search,
    /// Some value is too short to be found inside another.
    pub has_short: bool,
}

impl OldValueFlags {
    pub fn read(&self) -> Result<OldValues> {
        let from_stdin = self.old_value_file.iter().filter(|path| *path == Path::new(STDIN)).count();
        ensure!(from_stdin <= 1, "only one --old-value-file can be standard input");
        let mut values = OldValues { search: Search::default(), has_short: false };
        for (n, path) in (1..).zip(&self.old_value_file) {
            // What was given as a path may have been meant as the value, so it is never repeated.
            let flag = if self.old_value_file.len() == 1 {
                "the --old-value-file".to_owned()
            } else {
                format!("--old-value-file number {n}")
            };
            let bytes = value_file::read(path).with_context(|| format!("cannot read {flag}"))?;
            ensure!(bytes.len() <= MAX_BYTES, "{flag} is over the limit of 1 MiB");
            let length = values.search.add_saved(&bytes).with_context(|| format!("{flag} is empty"))?;
            values.has_short |= length < crate::model::credential::search::MIN_SEARCHED_BYTES;
        }
        Ok(values)
    }
}
