//! What an ExternalSecret does to the data of its Secret at each refresh.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use super::Spec;
use super::template::{UnrepeatableCall, unrepeatable_call};

/// Stands for the part of a spec that makes some data. Equal parts make equal data. It never leaves the process.
type Recipe = u64;

/// Stands in for the templates of `templateFrom`, which may be kept where we cannot see them.
const READS_EVERYTHING: &str = "{{ . }}";

/// A key of the Secret. `None` stands for the keys that only a sync can name.
pub type Key = Option<Box<str>>;

#[derive(Clone, Debug, PartialEq)]
pub struct Writes {
    pub policy: WritePolicy,
    /// Sorted.
    recipes: Box<[(Key, Recipe)]>,
    pub unrepeatable: Box<[(Key, UnrepeatableCall)]>,
}

/// What `creationPolicy` means for the data of other writers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WritePolicy {
    /// It owns the Secret, and ESO then refuses every other ExternalSecret.
    Own,
    /// It drops the keys of others.
    Replace,
    Merge,
}

impl Writes {
    pub(super) fn of(spec: &Spec) -> Self {
        let origins = origins(spec);
        let mut recipes = BTreeMap::<Key, Recipe>::new();
        let mut unrepeatable = Vec::new();
        let template = spec.data_template();
        if template.is_none_or(|template| *template.merge_policy == "Merge") {
            recipes.clone_from(&origins);
        }
        if let Some(template) = template {
            for (key, text) in template.data.iter() {
                let (key, text) = (Some(key.as_str().into()), text.as_str().unwrap_or_default());
                unrepeatable.extend(unrepeatable_call(text).map(|call| (key.clone(), call)));
                recipes.insert(key, recipe((text, inputs(text, &origins))));
            }

            for from in template.template_from.iter().filter(|from| from.is_for_data()) {
                unrepeatable.extend(unrepeatable_call(&from.literal).map(|call| (None, call)));
                recipes.insert(None, recipe((&*template.template_from, inputs(READS_EVERYTHING, &origins))));
            }
        }
        let policy = match spec.target.creation_policy.as_str() {
            "Merge" | "CreateOrMerge" => WritePolicy::Merge,
            "Orphan" => WritePolicy::Replace,
            _ => WritePolicy::Own,
        };
        Self { policy, recipes: recipes.into_iter().collect(), unrepeatable: unrepeatable.into() }
    }

    /// The keys of another writer that this one drops, or gives other data.
    pub fn overwritten<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a Key> {
        let is_overwritten = |(key, theirs): &&(Key, Recipe)| match self.policy {
            WritePolicy::Own | WritePolicy::Replace => self.recipe_of(key) != Some(*theirs),
            // Keys that cannot be named may well be different ones.
            WritePolicy::Merge => key.is_some() && self.recipe_of(key).is_some_and(|ours| ours != *theirs),
        };
        other.recipes.iter().filter(is_overwritten).map(|(key, _)| key)
    }

    fn recipe_of(&self, key: &Key) -> Option<Recipe> {
        let at = self.recipes.binary_search_by(|(other, _)| other.cmp(key)).ok()?;
        Some(self.recipes[at].1)
    }
}

/// What a template renders: the entries whose keys it names, or all of them if it names none. Plain text needs none.
fn inputs(template: &str, origins: &BTreeMap<Key, Recipe>) -> Option<Recipe> {
    if !template.contains("{{") {
        return None;
    }
    let is_named = |key: &Key| key.as_deref().is_some_and(|key| template.contains(key));
    let names_some = origins.keys().any(is_named);
    let read = origins.iter().filter(|(key, _)| !names_some || key.is_none() || is_named(key));
    Some(recipe(Vec::from_iter(read)))
}

/// Where each fetched key comes from.
fn origins(spec: &Spec) -> BTreeMap<Key, Recipe> {
    let mut origins = BTreeMap::new();
    for entry in spec.data.iter().chain(spec.data_from.iter()) {
        let Some(origin) = entry.origin(&spec.secret_store_ref) else { continue };
        if entry.secret_key.is_empty() {
            origins.insert(None, recipe((origins.get(&None), origin)));
        } else {
            origins.insert(Some(entry.secret_key.as_str().into()), recipe(origin));
        }
    }
    origins
}

fn recipe(parts: impl Hash) -> Recipe {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(parts)
}
