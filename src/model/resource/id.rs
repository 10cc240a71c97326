//! What names an object.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::model::resource::json::Metadata;
use crate::model::resource::kind::Kind;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Id {
    pub namespace: Arc<str>,
    pub kind: Kind,
    pub name: Arc<str>,
}

impl Id {
    pub fn new(kind: Kind, namespace: &str, name: &str) -> Self {
        Self { kind, namespace: namespace.into(), name: name.into() }
    }

    /// Such as `configmap/shop/settings`, or `persistentvolume/data`.
    pub fn path(&self) -> String {
        format!("{}/{}/{}", self.kind.name().to_lowercase(), self.namespace, self.name).replace("//", "/")
    }

    pub fn of(kind: Kind, metadata: &Metadata) -> Self {
        match metadata.name.as_str() {
            "" => Self::new(kind, &metadata.namespace, &format!("{}*", *metadata.generate_name)),
            name => Self::new(kind, &metadata.namespace, name),
        }
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        // A finding about a Namespace is filed in that namespace.
        if self.namespace.is_empty() || self.kind == Kind::Namespace {
            write!(f, "{} {}", self.kind, self.name)
        } else {
            write!(f, "{} {}/{}", self.kind, self.namespace, self.name)
        }
    }
}
