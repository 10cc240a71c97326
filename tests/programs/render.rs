//! `check --render`, with the real Helm and Kustomize.

pub mod charts;
pub mod deployers;
mod fixture;
pub mod layouts;
pub mod safety;
pub mod sources;
