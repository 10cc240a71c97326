//! The way from the JSON of any kind to its view.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Deserializer};

use crate::model::resource::annotations::{AnnotationKeys, Annotations};
use crate::model::resource::external_secret::ExternalSecret;
use crate::model::resource::id::Id;
use crate::model::resource::json::Metadata;
use crate::model::resource::kind::Kind;
use crate::model::resource::pod::{Pod, PodOwner};
use crate::model::resource::secret::Secret;
use crate::model::resource::selector::Labels;
use crate::model::resource::store::Store;
use crate::model::resource::workload::Workload;

/// Which annotations and labels a view keeps. When these change, every object must be decoded again.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DecodeOptions {
    pub keys: AnnotationKeys,
    /// The Secret labels that some Reloader selects by.
    pub secret_labels: BTreeSet<String>,
    /// Deployments that are Reloader, whatever they look like.
    pub reloader_deployments: Vec<Id>,
    /// The namespaces whose Reloaders call for other options than the cluster's.
    pub exceptions: Arc<BTreeMap<String, Arc<DecodeOptions>>>,
}

impl DecodeOptions {
    pub fn in_namespace(&self, namespace: &str) -> &Self {
        self.exceptions.get(namespace).map_or(self, Arc::as_ref)
    }

    pub fn agrees_but_for_exceptions(&self, other: &Self) -> bool {
        self.keys == other.keys && self.secret_labels == other.secret_labels
    }

    /// `None` when that is no change.
    pub fn with_exception(&self, namespace: &str, exception: Option<Arc<Self>>) -> Option<Self> {
        if self.exceptions.get(namespace) == exception.as_ref() {
            return None;
        }
        let mut exceptions = BTreeMap::clone(&self.exceptions);
        match exception {
            Some(exception) => exceptions.insert(namespace.to_owned(), exception),
            None => exceptions.remove(namespace),
        };
        Some(Self { exceptions: Arc::new(exceptions), ..self.clone() })
    }

    /// The namespaces that have an exception in only one of the two, or a different one in each.
    pub fn differing_exceptions<'a>(&'a self, other: &'a Self) -> BTreeSet<&'a str> {
        let names = self.exceptions.keys().chain(other.exceptions.keys()).map(String::as_str);
        names.filter(|&name| self.exceptions.get(name) != other.exceptions.get(name)).collect()
    }
}

#[derive(Debug, PartialEq)]
pub struct NamespaceView {
    pub id: Id,
    pub labels: Arc<Labels>,
    pub annotations: Annotations,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Object {
    Workload(Arc<Workload>),
    Secret(Arc<Secret>),
    ExternalSecret(Arc<ExternalSecret>),
    Namespace(Arc<NamespaceView>),
    Pod(Arc<Pod>),
    Store(Arc<Store>),
    /// Stands for some pods whose workload we do not have.
    PodOwner(Arc<PodOwner>),
}

impl Object {
    pub fn from_json(kind: Kind, json: &str, decode_options: &DecodeOptions) -> serde_json::Result<Self> {
        Self::decode(kind, &mut serde_json::Deserializer::from_str(json), decode_options)
    }

    pub fn decode<'de, D: Deserializer<'de>>(
        kind: Kind,
        input: D,
        decode_options: &DecodeOptions,
    ) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Bare {
            metadata: Metadata,
        }

        Ok(match kind {
            Kind::Secret => Self::Secret(Secret::decode(input, decode_options)?.into()),
            Kind::ExternalSecret => Self::ExternalSecret(ExternalSecret::decode(input, decode_options)?.into()),
            Kind::ClusterExternalSecret => {
                Self::ExternalSecret(ExternalSecret::decode_cluster_wide(input, decode_options)?.into())
            }
            Kind::PushSecret => Self::ExternalSecret(ExternalSecret::decode_push(input, decode_options)?.into()),
            Kind::Pod => Self::Pod(Pod::decode(input, decode_options)?.into()),
            Kind::SecretStore | Kind::ClusterSecretStore => Self::Store(Store::decode(kind, input)?.into()),
            Kind::Namespace => {
                let metadata = Bare::deserialize(input)?.metadata;
                let labels = metadata.labels.pairs().map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
                let id = Id::new(kind, "", &metadata.name);
                let annotations = Annotations::read(&metadata.annotations, &decode_options.keys);
                Self::Namespace(NamespaceView { id, labels: Arc::new(labels), annotations }.into())
            }
            _ => Self::Workload(Workload::decode(kind, input, decode_options)?.into()),
        })
    }

    pub fn id(&self) -> &Id {
        match self {
            Self::Workload(view) => &view.id,
            Self::Secret(view) => &view.id,
            Self::ExternalSecret(view) => &view.id,
            Self::Namespace(view) => &view.id,
            Self::Pod(view) => &view.id,
            Self::Store(view) => &view.id,
            Self::PodOwner(view) => &view.id,
        }
    }

    /// The same object in another namespace.
    pub fn moved_to(&self, namespace: &str) -> Self {
        let id = Id { namespace: namespace.into(), ..self.id().clone() };
        match self {
            _ if id == *self.id() => self.clone(),
            Self::Workload(view) => Self::Workload(Workload { id, ..Workload::clone(view) }.into()),
            Self::Secret(view) => Self::Secret(Secret { id, ..Secret::clone(view) }.into()),
            Self::ExternalSecret(view) => {
                Self::ExternalSecret(ExternalSecret { id, ..ExternalSecret::clone(view) }.into())
            }
            Self::Namespace(_) | Self::Store(_) | Self::Pod(_) | Self::PodOwner(_) => self.clone(),
        }
    }

    pub fn annotations(&self) -> Option<&Annotations> {
        match self {
            Self::Workload(view) => Some(&view.annotations),
            Self::Secret(view) => Some(&view.annotations),
            Self::ExternalSecret(view) => Some(&view.annotations),
            _ => None,
        }
    }

    pub fn uid(&self) -> &str {
        match self {
            Self::Workload(view) => &view.uid,
            Self::Secret(view) => &view.uid,
            Self::ExternalSecret(view) => &view.uid,
            Self::PodOwner(view) => &view.uid,
            Self::Namespace(_) | Self::Store(_) | Self::Pod(_) => "",
        }
    }
}
