//! JSON patches for annotations. One that does not apply fails the user's request even under
//! `failurePolicy: Ignore`, so each is built for the map that the object really has.

use json_patch::jsonptr::PointerBuf;
use json_patch::{AddOperation, Patch, PatchOperation, RemoveOperation};
use serde_json::Value;

use crate::model::resource::annotations::{Annotation, AnnotationKeys};

/// An annotation is removed only where the object has it.
pub fn annotations(edits: &[(Annotation, Option<&str>)], keys: &AnnotationKeys, has_annotations: bool) -> Patch {
    let map = || PointerBuf::from_tokens(["metadata", "annotations"]);
    if !has_annotations {
        let added = edits.iter().filter_map(|&(annotation, value)| Some((keys.of(annotation), value?)));
        return Patch(vec![PatchOperation::Add(AddOperation { path: map(), value: Value::from_iter(added) })]);
    }
    let operation = |&(annotation, value): &(Annotation, Option<&str>)| {
        let mut path = map();
        path.push_back(keys.of(annotation));
        match value {
            Some(value) => PatchOperation::Add(AddOperation { path, value: value.into() }),
            None => PatchOperation::Remove(RemoveOperation { path }),
        }
    };
    Patch(edits.iter().map(operation).collect())
}

#[cfg(test)]
mod tests;
