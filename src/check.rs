//! Manifests judged with no cluster. This is the edge that turns files into an index, for the evaluator that the
//! webhook uses, and turns its findings back into places in those files.
//!
//! ```text
//! discover ─> collect (skip, kustomize, landmarks) ─> spread ─> judge ─> locate
//! ```

mod cluster_external_secret;
mod collect;
pub mod discover;
pub mod judge;
mod kustomize;
pub mod locate;
mod skip;
mod spans;
mod templating;

use crate::model::text::printable;

/// Something said about a file, or about a line of it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub struct Remark {
    pub file: String,
    /// Zero for the whole file.
    pub line: usize,
    pub message: String,
}

impl std::fmt::Display for Remark {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let line = if self.line == 0 { String::new() } else { format!(":{}", self.line) };
        write!(f, "{}{line}: {}", printable(&self.file), self.message)
    }
}
