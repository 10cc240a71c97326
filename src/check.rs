//! Manifests judged with no cluster. This is the edge that turns files into an index, for the evaluator that the
//! webhook uses, and turns its findings back into places in those files.
//!
//! ```text
//! paths ─ discover ─> files ─ collect (skip, kustomize, spans) ─> definitions ─ judge ─> findings ─ locate ─> lines
//! ```

mod cluster_external_secret;
mod collect;
pub mod discover;
pub mod judge;
mod kustomize;
pub mod locate;
mod produced_secret;
mod skip;
mod spans;
mod templating;
