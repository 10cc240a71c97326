//! A place from which a key gets its value, and whether two such places are one.

use std::sync::Arc;

use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::store::{AccountPart, Login, Store};

/// A remote key, or a Secret.
#[derive(Clone, Debug)]
pub struct Source {
    /// A place in the list of clusters.
    pub cluster: usize,
    /// The Secret's namespace, or that of the ExternalSecret which uses the store.
    pub namespace: Arc<str>,
    /// `None` for a Secret.
    pub store: Option<StoreInUse>,
    pub name: Arc<str>,
    /// A property of the remote value, or a key of the Secret. Empty for the whole, and where it is not known.
    pub part: Box<str>,
}

#[derive(Clone, Debug)]
pub struct StoreInUse {
    pub id: Id,
    /// `None` when it cannot be read.
    pub spec: Option<Arc<Store>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sameness {
    Different,
    Unknown,
    Same,
}

impl Source {
    pub fn secret(cluster: usize, secret: &Id, key: &str) -> Self {
        Self { cluster, namespace: secret.namespace.clone(), store: None, name: secret.name.clone(), part: key.into() }
    }

    /// The Secret that it is, or may be: the `kubernetes` provider's address may be this cluster's, under another name.
    pub fn as_secret(&self) -> Option<Id> {
        let namespace = match &self.store {
            None => &*self.namespace,
            Some(store) => &store.spec.as_ref()?.kubernetes.as_ref()?.namespace,
        };
        Some(Id::new(Kind::Secret, namespace, &self.name))
    }

    /// Whether it has all that the other has, given that the two are in one place.
    pub fn includes(&self, other: &Self) -> bool {
        self.part.is_empty() || self.part == other.part
    }

    pub fn compare(&self, other: &Self) -> Sameness {
        if self.name != other.name || !(self.includes(other) || other.includes(self)) {
            return Sameness::Different;
        }
        let (in_one_cluster, in_one_namespace) = (self.cluster == other.cluster, self.namespace == other.namespace);
        match (&self.store, &other.store) {
            (None, None) if in_one_cluster && in_one_namespace => Sameness::Same,
            (None, None) => Sameness::Different,
            (Some(ours), Some(theirs)) => match (&ours.spec, &theirs.spec) {
                (Some(ours), Some(theirs)) => compare_stores(ours, theirs, in_one_cluster, in_one_namespace),
                _ if in_one_cluster && ours.id == theirs.id => Sameness::Same,
                _ => Sameness::Unknown,
            },
            _ if self.as_secret() == other.as_secret() => Sameness::Unknown,
            _ => Sameness::Different,
        }
    }
}

fn compare_stores(ours: &Store, theirs: &Store, in_one_cluster: bool, in_one_namespace: bool) -> Sameness {
    if ours.provider != theirs.provider {
        return Sameness::Different;
    }
    let parts = ours.account.iter().zip(&theirs.account);
    let by_account = parts.map(|(ours, theirs)| compare_parts(ours.as_ref(), theirs.as_ref(), in_one_cluster)).min();
    let has_one_login = match ours.login {
        Login::Anywhere => in_one_cluster || !ours.account.iter().flatten().any(|part| part.is_in_cluster),
        Login::InCluster => in_one_cluster,
        Login::InNamespace => in_one_cluster && in_one_namespace,
    };
    if ours.spec == theirs.spec && has_one_login { Sameness::Same } else { by_account.unwrap_or(Sameness::Unknown) }
}

fn compare_parts(ours: Option<&AccountPart>, theirs: Option<&AccountPart>, in_one_cluster: bool) -> Sameness {
    let Some((ours, theirs)) = ours.zip(theirs) else { return Sameness::Unknown };
    match (ours.is_in_cluster, theirs.is_in_cluster) {
        // A server inside a cluster may have an address outside it too.
        (true, false) | (false, true) => Sameness::Unknown,
        (true, true) if !in_one_cluster => Sameness::Unknown,
        _ if ours.text == theirs.text => Sameness::Same,
        _ => Sameness::Different,
    }
}
