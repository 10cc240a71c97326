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
