//! Under which keys an object's `search` or `match` is ours.
//!
//! `secretwire.dev/wired` is always `"true"`, which every release reads alike. Where a key is not Reloader's usual one,
//! `secretwire.dev/wired-keys` lists them all. A new key is added beside the old, so that replicas that know different
//! keys come to rest with both, and all go together.

use std::collections::BTreeSet;

use super::Plan;
use crate::model::resource::annotations::{Annotation, AnnotationKeys, Annotations};
use crate::model::resource::object::Object;

/// The value of `wired-keys` for an object whose `search` or `match` is ours under the present key.
pub fn listing(annotations: &Annotations, pair_key: Annotation, keys: &AnnotationKeys) -> Option<String> {
    let present = keys.of(pair_key);
    if present == pair_key.usual_key() && annotations.former_keys(pair_key).next().is_none() {
        return None;
    }
    let ours: BTreeSet<_> = annotations.former_keys(pair_key).chain([present]).collect();
    Some(Vec::from_iter(ours).join(","))
}

/// What a plan changes besides its own edits: each key to set, or with `None` to remove.
pub fn edits<'a>(plan: &Plan, object: &'a Object, keys: &AnnotationKeys) -> Vec<(&'a str, Option<String>)> {
    let Some((annotations, pair_key)) = pair_key_of(object) else { return Vec::new() };
    let (mut edits, listing) = match plan {
        Plan::Wire { .. } | Plan::ListKeys { .. } => (Vec::new(), listing(annotations, pair_key, keys)),
        Plan::Withdraw { .. } => (annotations.former_keys(pair_key).map(|key| (key, None)).collect(), None),
    };
    if listing.as_deref() != annotations.get(Annotation::WiredKeys) {
        edits.push((Annotation::WiredKeys.usual_key(), listing));
    }
    edits
}

/// The keys of our annotations on an object.
pub fn ours<'a>(object: &'a Object, keys: &'a AnnotationKeys) -> Vec<&'a str> {
    let Some((annotations, pair_key)) = pair_key_of(object) else { return Vec::new() };
    let held = [
        (pair_key, annotations.is_ours(pair_key)),
        (Annotation::Wired, annotations.is_set(Annotation::Wired)),
        (Annotation::WiredKeys, annotations.has(Annotation::WiredKeys)),
        (Annotation::Stamp, annotations.has(Annotation::Stamp)),
    ];
    let present = held.into_iter().filter_map(|(annotation, held)| held.then_some(keys.of(annotation)));
    present.chain(annotations.former_keys(pair_key)).collect()
}

/// Whether the object has `wired`, and its `search` or `match` stands under no key that we know.
pub fn has_unknown_key(object: &Object) -> bool {
    pair_key_of(object).is_some_and(|(annotations, pair_key)| {
        annotations.is_set(Annotation::Wired)
            && !annotations.has(pair_key)
            && annotations.former_keys(pair_key).next().is_none()
    })
}

/// Of all the annotations of such an object, those that could be its `search` or `match` under a former key.
pub fn possible_keys<'a>(annotations: impl Iterator<Item = (&'a str, &'a str)>, keys: &AnnotationKeys) -> Vec<&'a str> {
    annotations.filter(|&(key, value)| value == "true" && keys.annotation(key).is_none()).map(|(key, _)| key).collect()
}

fn pair_key_of(object: &Object) -> Option<(&Annotations, Annotation)> {
    match object {
        Object::Workload(workload) => Some((&workload.annotations, Annotation::Search)),
        Object::Secret(secret) => Some((&secret.annotations, Annotation::Match)),
        _ => None,
    }
}
