//! What `--render` was asked to do.

use std::path::PathBuf;
use std::time::Duration;

pub struct Options {
    /// The files and folders to check.
    pub paths: Vec<PathBuf>,
    pub default_namespace: String,
    /// Folders with no links in their paths.
    pub chart_dirs: Vec<PathBuf>,
    pub pull: bool,
    pub kube_version: Option<String>,
    /// For each run of a program.
    pub timeout: Duration,
}
