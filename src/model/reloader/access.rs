//! What a Reloader's service account may do, which is how a real one is told from a Deployment that only looks like it.

use std::sync::Arc;

use crate::model::resource::namespaces::Namespaces;

/// Whether a service account may watch for changes and patch Deployments in one namespace, or in all.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct AccessQuestion {
    pub account: ServiceAccount,
    pub namespace: Namespaces,
    /// `secrets`, or `configmaps` for a Reloader that ignores Secrets.
    pub watched: &'static str,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ServiceAccount {
    pub namespace: Arc<str>,
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    Allowed,
    Denied,
    /// `serve` got no answer. It writes for the whole cluster, so it takes nobody's word.
    Unknown,
    /// A command got no answer. It heeds the Reloader, and says that it could not check.
    Presumed,
}
