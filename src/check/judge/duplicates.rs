//! Names that are defined more than once, as they are in the folders of several environments.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use super::secret_id;
use crate::check::definition::{Definition, Doubt};
use crate::check::discover::SourceFile;
use crate::model::index::namespace::secret_names;
use crate::model::resource::id::Id;
use crate::model::resource::object::Object;

/// The first definition of each name, then the second of those that have one, and so on.
pub fn rounds(definitions: &[Definition]) -> Vec<Vec<&Definition>> {
    let mut rounds = Vec::<Vec<_>>::new();
    let mut times_seen = HashMap::<&Id, usize>::new();
    for definition in definitions {
        let round = times_seen.entry(definition.object.id()).or_default();
        if *round == rounds.len() {
            rounds.push(Vec::new());
        }
        rounds[*round].push(definition);
        *round += 1;
    }
    rounds
}

/// The Secrets whose definitions disagree, or may not be what reaches the cluster, each with the reason.
pub fn doubtful_secrets(definitions: &[Definition]) -> HashMap<Id, Doubt> {
    let mut doubtful = HashMap::new();
    let mut first_definitions = HashMap::<&Id, &Object>::new();
    for Definition { object, doubt, .. } in definitions {
        if matches!(object, Object::Workload(_)) {
            continue;
        }
        let first = *first_definitions.entry(object.id()).or_insert(object);
        let reason = match doubt {
            Some(doubt) => *doubt,
            None if give_the_same_secret(first, object) => continue,
            None => Doubt::DefinedTwice,
        };
        for name in secret_names(first).chain(secret_names(object)) {
            doubtful.insert(secret_id(object.id(), name), reason);
        }
    }
    doubtful
}

fn give_the_same_secret(a: &Object, b: &Object) -> bool {
    match (a, b) {
        (Object::ExternalSecret(a), Object::ExternalSecret(b)) => {
            a.target == b.target
                && a.copied == b.copied
                && a.data_keys == b.data_keys
                && a.has_all_keys == b.has_all_keys
                && a.computes_annotations == b.computes_annotations
                && a.writes.unrepeatable == b.writes.unrepeatable
                && (a.writes.unrepeatable.is_empty() || a.refresh == b.refresh)
        }
        (Object::Secret(a), Object::Secret(b)) => {
            a.annotations == b.annotations && a.producers == b.producers && a.data_keys == b.data_keys
        }
        _ => true,
    }
}

/// The Secrets that have a consumer whose definitions differ. No one index holds all of their consumers.
pub fn secrets_with_varying_consumers(definitions: &[Definition]) -> HashSet<Id> {
    let mut secrets = HashSet::new();
    let mut first_definitions = HashMap::<&Id, &Object>::new();
    for Definition { object, .. } in definitions.iter().filter(|each| matches!(each.object, Object::Workload(_))) {
        let first = *first_definitions.entry(object.id()).or_insert(object);
        if first != object {
            secrets.extend(secret_names(first).chain(secret_names(object)).map(|name| secret_id(object.id(), name)));
        }
    }
    secrets
}

/// The definitions in one folder of one Secret or ExternalSecret, with the consumers to which no other is nearer.
#[derive(Default)]
pub struct Neighbours<'a> {
    pub definitions: Vec<&'a Definition>,
    pub consumers: Vec<&'a Object>,
}

/// The definitions of one Secret or ExternalSecret, under each folder that has some in it or below it.
#[derive(Default)]
struct DefinitionsByFolder<'a> {
    folders: BTreeMap<&'a Path, Neighbours<'a>>,
}

impl<'a> DefinitionsByFolder<'a> {
    fn add_definition(&mut self, definition: &'a Definition, folders: impl Iterator<Item = &'a Path>) {
        for folder in folders {
            self.folders.entry(folder).or_default().definitions.push(definition);
        }
    }

    /// `folders` go from the consumer's own upwards.
    fn add_consumer(&mut self, consumer: &'a Object, mut folders: impl Iterator<Item = &'a Path>) {
        let nearest = folders.find(|folder| self.folders.contains_key(folder));
        if let Some(neighbours) = nearest.and_then(|folder| self.folders.get_mut(folder))
            && !neighbours.consumers.contains(&consumer)
        {
            neighbours.consumers.push(consumer);
        }
    }
}

/// Gives each consumer of these Secrets to their nearest definitions: `prod/app.yaml` goes with `prod/secret.yaml` if
/// there is one, and else with whatever the folder above holds.
pub fn neighbours<'a>(
    definitions: &'a [Definition],
    secrets: &HashSet<Id>,
    files: &'a [SourceFile],
) -> Vec<Neighbours<'a>> {
    // A stream has no folder, and the empty path stands above everything.
    let folders = |definition: &Definition| {
        let path = files[definition.place.origin.file].path.as_deref();
        path.into_iter().flat_map(Path::ancestors).chain([Path::new("")])
    };
    let wanted = |object: &'a Object| {
        secret_names(object).map(|name| secret_id(object.id(), name)).filter(|id| secrets.contains(id))
    };
    let (workloads, definers): (Vec<_>, Vec<_>) =
        definitions.iter().partition(|each| matches!(each.object, Object::Workload(_)));

    let mut by_secret = BTreeMap::<Id, BTreeMap<&Id, DefinitionsByFolder>>::new();
    for definer in definers {
        for secret in wanted(&definer.object) {
            let of_definer = by_secret.entry(secret).or_default().entry(definer.object.id()).or_default();
            of_definer.add_definition(definer, folders(definer));
        }
    }
    for workload in workloads {
        for secret in wanted(&workload.object) {
            for of_definer in by_secret.get_mut(&secret).into_iter().flat_map(BTreeMap::values_mut) {
                of_definer.add_consumer(&workload.object, folders(workload));
            }
        }
    }
    by_secret.into_values().flat_map(BTreeMap::into_values).flat_map(|each| each.folders.into_values()).collect()
}
