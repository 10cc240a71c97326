//! One render job, with the cluster that its objects go to and the object that asks for it.

use std::sync::Arc;

use super::job::RenderJob;
use crate::check::definition::{Doubt, Place};

pub struct Part {
    pub job: RenderJob,
    pub namespace: String,
    /// `None` for the root's own.
    pub cluster: Option<String>,
    pub doubt: Option<Doubt>,
    /// What asks for it, in words, and where that is written.
    pub by: Arc<str>,
    pub place: Place,
    /// How many deployers lie between it and the root.
    pub depth: usize,
    /// The stages whose deployers have been followed.
    pub followed: Vec<Stage>,
}

/// A HelmRelease refers to sources and values that any folder of its cluster may give, so folders are followed first.
#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Folders,
    Releases,
}
