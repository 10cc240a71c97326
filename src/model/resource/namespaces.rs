//! The part of a cluster that a command was asked about.

use std::fmt;

use serde::{Serialize, Serializer};

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Namespaces {
    #[default]
    All,
    One(String),
}

impl Namespaces {
    pub fn is_all(&self) -> bool {
        *self == Self::All
    }

    pub fn contains(&self, namespace: &str) -> bool {
        match self {
            Self::All => true,
            Self::One(name) => name == namespace,
        }
    }

    /// As Kubernetes' API and our JSON have it, where an empty name stands for all of them.
    pub fn api_name(&self) -> &str {
        match self {
            Self::All => "",
            Self::One(name) => name,
        }
    }
}

impl fmt::Display for Namespaces {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::All => f.write_str("the cluster"),
            Self::One(name) => write!(f, "namespace {name}"),
        }
    }
}

impl Serialize for Namespaces {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.api_name())
    }
}
