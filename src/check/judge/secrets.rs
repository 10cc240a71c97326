//! Accounts for Secrets: those that nothing in sight consumes, and those that nothing in sight defines.

use std::collections::{HashMap, HashSet};

use super::secret_id;
use crate::check::definition::Definition;
use crate::model::index::Index;
use crate::model::index::namespace::secret_names;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::object::Object;

pub struct ManagedSecret<'a> {
    pub id: Id,
    /// The first Secret or ExternalSecret that gives it.
    pub definition: &'a Definition,
    pub consumers: usize,
}

pub fn managed<'a>(definitions: &'a [Definition], index: &Index) -> Vec<ManagedSecret<'a>> {
    let (mut secrets, mut seen) = (Vec::new(), HashSet::new());
    let mut consumers = HashMap::<Id, HashSet<&Id>>::new();
    for definition in definitions {
        let object = &definition.object;
        for id in secret_names(object).map(|name| secret_id(object.id(), name)) {
            if matches!(object, Object::Workload(_)) {
                consumers.entry(id).or_default().insert(object.id());
            } else if index.namespace(&id.namespace).secret(&id.name).is_managed(index.policy.producers)
                && seen.insert(id.clone())
            {
                secrets.push(ManagedSecret { id, definition, consumers: 0 });
            }
        }
    }
    for secret in &mut secrets {
        secret.consumers = consumers.get(&secret.id).map_or(0, HashSet::len);
    }
    secrets
}

/// A workload, and a Secret that it references and its cluster does not define.
pub struct UndefinedSecret<'a> {
    pub workload: &'a Definition,
    pub secret: Id,
}

#[derive(Default)]
pub struct Missing<'a> {
    pub undefined: Vec<UndefinedSecret<'a>>,
    /// A manifest may well define these, in a namespace that one of the two does not name.
    pub ambiguous: Vec<UndefinedSecret<'a>>,
}

pub fn missing<'a>(definitions: &'a [Definition], managed: &[ManagedSecret], index: &Index) -> Missing<'a> {
    let mut namespaces = HashMap::<&str, HashSet<&str>>::new();
    for secret in managed.iter().filter(|secret| secret.definition.object.id().kind != Kind::ClusterExternalSecret) {
        namespaces.entry(&secret.id.name).or_default().insert(&secret.id.namespace);
    }
    let mut missing = Missing::default();
    for workload in definitions.iter().filter(|each| index.policy.workloads.contains(&each.object.id().kind)) {
        let id = workload.object.id();
        for name in
            secret_names(&workload.object).filter(|name| !index.namespace(&id.namespace).secret(name).is_known())
        {
            if namespaces.get(&**name).is_some_and(|namespaces| id.namespace.is_empty() || namespaces.contains("")) {
                missing.ambiguous.push(UndefinedSecret { workload, secret: secret_id(id, name) });
            } else {
                missing.undefined.push(UndefinedSecret { workload, secret: secret_id(id, name) });
            }
        }
    }
    missing
}
