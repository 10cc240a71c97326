//! Some controllers replace an object's annotations at each write. An annotation then lasts only in the field that
//! they copy from.

use std::fmt;

use crate::model::resource::json::{Metadata, group_of};
use crate::model::resource::producer::{Producer, Producers};

pub const SEALED_SECRET_PATH: &str = "spec.template.metadata.annotations";
pub const VAULT_PATH: &str = "spec.destination.annotations";
pub const VAULT_GROUP: &str = "secrets.hashicorp.com";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct AnnotationSource {
    /// The object that has the field, in words.
    pub object: Box<str>,
    pub path: &'static str,
}

impl AnnotationSource {
    /// `None` when annotations last on the Secret itself.
    pub fn of_secret(metadata: &Metadata, producers: Producers) -> Option<Self> {
        if producers.has(Producer::SealedSecrets) {
            let object = format!("SealedSecret {}", *metadata.name);
            return Some(Self { object: object.into(), path: SEALED_SECRET_PATH });
        }
        if !producers.has(Producer::VaultSecretsOperator) {
            return None;
        }
        let object = match metadata.owner_references.iter().find(|owner| group_of(&owner.api_version) == VAULT_GROUP) {
            Some(owner) => format!("{} {}", *owner.kind, *owner.name),
            None => "its Vault Secrets Operator resource".to_owned(),
        };
        Some(Self { object: object.into(), path: VAULT_PATH })
    }
}

impl fmt::Display for AnnotationSource {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} of {}", self.path, self.object)
    }
}
