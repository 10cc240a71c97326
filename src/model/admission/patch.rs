//! JSON patches for annotations. One that does not apply fails the user's request even under
//! `failurePolicy: Ignore`, so each is built for the map that the object really has.

use json_patch::jsonptr::PointerBuf;
use json_patch::{AddOperation, Patch, PatchOperation, RemoveOperation};
use serde_json::Value;

/// An annotation is removed only where the object has it.
pub fn annotations(edits: &[(&str, Option<&str>)], has_annotations: bool) -> Patch {
    let map = || PointerBuf::from_tokens(["metadata", "annotations"]);
    if !has_annotations {
        let added = edits.iter().filter_map(|&(key, value)| Some((key, value?)));
        return Patch(vec![PatchOperation::Add(AddOperation { path: map(), value: Value::from_iter(added) })]);
    }
    let operation = |&(key, value): &(&str, Option<&str>)| {
        let mut path = map();
        path.push_back(key);
        match value {
            Some(value) => PatchOperation::Add(AddOperation { path, value: value.into() }),
            None => PatchOperation::Remove(RemoveOperation { path }),
        }
    };
    Patch(edits.iter().map(operation).collect())
}

#[cfg(test)]
mod tests;
