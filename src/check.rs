//! Manifests judged with no cluster. This is the edge that turns files into an index, for the evaluator that the
//! webhook uses, and turns its findings back into places in those files.
//!
//! ```text
//! paths ─ discover ─> files ─┬───────────────────────┬─ collect ─> definitions ─ judge ─> findings ─ locate ─> lines
//!                            └─ render ─> outputs ───┘
//! ```

mod cluster_external_secret;
mod collect;
mod definition;
mod deployer;
pub mod discover;
pub mod interrupt;
pub mod judge;
mod kustomize;
pub mod locate;
mod near_miss;
mod produced_secret;
mod reader;
pub mod render;
mod restart_targets;
mod skip;
mod spans;
mod templating;
pub mod unchecked;
