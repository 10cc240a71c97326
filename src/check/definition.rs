//! An object, with where it is written.

use std::ops::Range;
use std::sync::Arc;

use super::cluster_external_secret::NamespaceSelection;
use super::discover::SourceFile;
use super::spans::Spans;
use crate::model::findings::finding::Finding;
use crate::model::resource::object::Object;
use crate::yaml::location::Remark;

/// The cluster of all the files that are judged as they are written.
pub const UNRENDERED_CLUSTER: usize = 0;

/// An object in one of the clusters and namespaces that it ends up in.
#[derive(Clone)]
pub struct Definition {
    pub object: Object,
    pub cluster: usize,
    pub place: Place,
    /// `None` for an object that is judged as it is written.
    pub rendered: Option<Rendered>,
    /// What only the text shows: values that the API server would refuse.
    pub unquoted: Vec<Finding>,
    pub doubt: Option<Doubt>,
    /// Whether it stands for a Secret that it makes, as a SealedSecret does.
    pub is_producer: bool,
    /// For a ClusterExternalSecret.
    pub selection: Option<NamespaceSelection>,
}

#[derive(Clone)]
pub struct Rendered {
    /// Such as "HelmRelease shop/app".
    pub by: Arc<str>,
    /// Whether its place is the object's own text, so that an annotation added there would reach it.
    pub is_editable: bool,
}

/// Which file, and which object in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DocumentId {
    pub file: usize,
    pub ordinal: usize,
}

/// What a finding points at: the object's own text, or else that of what renders it.
#[derive(Clone)]
pub struct Place {
    pub origin: DocumentId,
    /// The offset in the file at which it begins.
    pub at: usize,
    pub spans: Arc<Spans>,
}

impl Place {
    /// For a file that is no object of ours, such as a template.
    pub fn of_span(file: usize, span: Range<usize>) -> Self {
        Self { origin: DocumentId { file, ordinal: 0 }, at: span.start, spans: Arc::new(Spans::only(span)) }
    }

    pub fn remark(&self, files: &[SourceFile], message: impl Into<String>) -> Remark {
        files[self.origin.file].remark(Some(self.at), message)
    }
}

/// Why an object's text may not be what reaches the cluster.
#[derive(Clone, Copy, PartialEq, strum::Display)]
pub enum Doubt {
    #[strum(to_string = "a Kustomize patch or annotation may change it; check the output of kustomize build")]
    Patched,
    #[strum(to_string = "an annotation's value is filled in later")]
    AnnotationFilledLater,
    #[strum(
        to_string = "its name is ambiguous, as it is defined more than once and differently; check each folder on its own"
    )]
    DefinedTwice,
    #[strum(
        to_string = "only the cluster can tell whether this ClusterExternalSecret selects its consumers' namespace"
    )]
    UnknownNamespaceView,
    #[strum(
        to_string = "only some definitions of its Secret name it in rolloutRestartTargets; check each folder on its own"
    )]
    TargetOfSomeDefinitions,
    #[strum(to_string = "its chart also takes values that no manifest gives")]
    UnknownValues,
}
