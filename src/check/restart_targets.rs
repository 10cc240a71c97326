//! The `rolloutRestartTargets` of Vault Secrets Operator: the workloads that it restarts itself when it changes a Secret.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::definition::{Definition, Doubt};
use crate::model::findings::code::Code;
use crate::model::findings::finding::Finding;
use crate::model::pairing::excluded_by;
use crate::model::resource::annotation_source::VAULT_GROUP;
use crate::model::resource::annotations::Annotation;
use crate::model::resource::id::Id;
use crate::model::resource::json::group_of;
use crate::model::resource::kind::Kind;
use crate::model::resource::object::Object;
use crate::yaml::node::Node;

/// What one definition of one of the operator's resources says.
pub struct RestartTargets {
    cluster: usize,
    secret: Id,
    workloads: BTreeSet<Id>,
}

impl RestartTargets {
    /// `None` for any other object. The operator restarts them whether or not it also creates the Secret.
    pub fn of(node: &Node, cluster: usize, namespace: &str) -> Option<Self> {
        if group_of(node.text_at("apiVersion")) != VAULT_GROUP {
            return None;
        }
        let secret = Id::new(Kind::Secret, namespace, node.at("spec.destination.name")?.scalar()?);
        let workload = |target: &Node| {
            let kind = match target.text_at("kind") {
                "argo.Rollout" => Kind::Rollout,
                name => Kind::find("apps", name)?,
            };
            Some(Id::new(kind, namespace, target.text_at("name")))
        };
        // Without the HMAC the operator cannot tell a change, and ignores its targets.
        let is_heeded = node.text_at("spec.hmacSecretData") != "false";
        let workloads = node.items_at("spec.rolloutRestartTargets").iter().filter(|_| is_heeded).filter_map(workload);
        Some(Self { cluster, secret, workloads: workloads.collect() })
    }
}

/// Tells each workload for which Secrets it is a target. Where only some definitions of a Secret name it, that is in doubt.
pub fn note_on_workloads(all: &[RestartTargets], definitions: &mut [Definition]) {
    let mut by_secret = HashMap::<_, Vec<_>>::new();
    for targets in all {
        by_secret.entry((targets.cluster, &targets.secret)).or_default().push(&targets.workloads);
    }
    for definition in definitions {
        let Object::Workload(workload) = &mut definition.object else { continue };
        let mut secrets = Vec::new();
        for reference in &workload.references {
            let secret = Id::new(Kind::Secret, &workload.id.namespace, &reference.secret);
            let Some(lists) = by_secret.get(&(definition.cluster, &secret)) else { continue };
            if lists.iter().all(|list| list.contains(&workload.id)) {
                secrets.push(secret.name);
            } else if lists.iter().any(|list| list.contains(&workload.id)) {
                definition.doubt = Some(Doubt::TargetOfSomeDefinitions);
                secrets.push(secret.name);
            }
        }
        if !secrets.is_empty() {
            Arc::make_mut(workload).restarted_by_producer_of = secrets.into();
        }
    }
}

/// The objects, each with its cluster, that must not get the `search` or `match` that some other pair needs, as Reloader
/// would then restart a target too. Where both halves are missing, it is enough to withhold `match`.
pub fn would_double(definitions: &[&Definition], findings: &[(&Definition, Finding)]) -> HashSet<(usize, Id)> {
    let lacks_search = findings.iter().filter(|(_, finding)| finding.code == Code::MissingSearch);
    let lacks_search: HashSet<_> = lacks_search.map(|(each, finding)| (each.cluster, &finding.subject)).collect();
    let has_match = |each: &&&Definition| each.object.annotations().is_some_and(|own| own.is_set(Annotation::Match));
    let with_match: HashSet<_> =
        definitions.iter().filter(has_match).map(|each| (each.cluster, each.object.id())).collect();
    let mut withheld = HashSet::new();
    for &&Definition { cluster, ref object, .. } in definitions {
        let Object::Workload(workload) = object else { continue };
        let maps = [&workload.annotations, &workload.template_annotations];
        let will_search =
            lacks_search.contains(&(cluster, &workload.id)) || maps.iter().any(|map| map.is_set(Annotation::Search));
        for name in &workload.restarted_by_producer_of {
            if will_search && workload.consumes(name) && excluded_by(workload, name).is_none() {
                let secret = Id::new(Kind::Secret, &workload.id.namespace, name);
                let subject = if with_match.contains(&(cluster, &secret)) { workload.id.clone() } else { secret };
                withheld.insert((cluster, subject));
            }
        }
    }
    withheld
}
