//! Tells a change of a Secret's data from other writes, and keeps its stamp. The data is compared here and dropped.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::Admission;
use crate::cluster::write::BACKFILL_MANAGER;
use crate::model::resource::annotations::{Annotation, AnnotationKeys};
use crate::model::resource::json::OrEmpty;
use crate::model::resource::object::Object;
use crate::model::staleness::stamp::{self, Write};
use crate::serve::metrics::Metrics;

#[derive(Deserialize)]
struct Version<'a> {
    #[serde(borrow, default)]
    data: OrEmpty<BTreeMap<String, &'a RawValue>>,
    metadata: Value,
    immutable: Option<bool>,
}

/// The stamp that the Secret should leave admission with. `edits` are those already decided on.
pub fn stamp(admission: &Admission, edits: &[(Annotation, Option<&str>)], metrics: &Metrics) -> Option<String> {
    let Admission { request, object: Object::Secret(new), facts } = admission else { return None };
    let arriving = new.annotations.get(Annotation::Stamp).map(str::to_owned);
    let cx = facts.context();
    if let Some(reason) = stamp::skip_reason(new, facts.secrets.first()?, &cx) {
        if !*request.dry_run {
            metrics.rotation_skipped(reason);
        }
        // A stamp that comes with a new Secret was copied from another.
        return arriving.filter(|_| request.old_object.is_some());
    }
    if request.old_object.is_none() {
        return stamp::next(new, None, cx.now);
    }
    let (Some(Object::Secret(old)), Some(write)) = (admission.old(), compare(admission, edits)) else {
        return arriving;
    };
    if !*request.dry_run {
        metrics.rotation_checks.inc();
        if write == Write::Data {
            metrics.rotation_detected("admission");
        }
    }
    stamp::next(new, Some((&old, write)), cx.now)
}

fn compare(admission: &Admission, edits: &[(Annotation, Option<&str>)]) -> Option<Write> {
    let (request, keys) = (admission.request, &admission.decode_options().keys);
    let [new, old] = request.versions().map(|json| serde_json::from_str::<Version>(json?.get()).ok());
    let (new, old) = (new?, old?);
    let is_same =
        |key: &String| new.data.get(key).map(|value| value.get()) == old.data.get(key).map(|value| value.get());
    Some(if !new.data.keys().chain(old.data.keys()).all(is_same) {
        Write::Data
    } else if *request.options.field_manager != BACKFILL_MANAGER
        && new.immutable == old.immutable
        && lasting(new.metadata, edits, keys) == lasting(old.metadata, &[], keys)
    {
        Write::Nothing
    } else {
        Write::Metadata
    })
}

/// The metadata by which the API server decides whether a write changes anything. An apply of `stringData` always
/// arrives with a new time in `managedFields`, which the API server takes back when nothing else differs.
fn lasting(metadata: Value, edits: &[(Annotation, Option<&str>)], keys: &AnnotationKeys) -> Option<[Value; 5]> {
    let Value::Object(mut metadata) = metadata else { return None };
    let mut annotations = metadata.get("annotations").and_then(Value::as_object).cloned().unwrap_or_default();
    for &(annotation, value) in edits.iter().chain(&[(Annotation::Stamp, None)]) {
        annotations.remove(keys.of(annotation));
        annotations.extend(value.map(|value| (keys.of(annotation).to_owned(), value.into())));
    }
    metadata.insert("annotations".to_owned(), annotations.into());
    for entry in metadata.get_mut("managedFields").and_then(Value::as_array_mut).into_iter().flatten() {
        entry.as_object_mut().and_then(|entry| entry.remove("time"));
    }
    let fields = ["annotations", "labels", "ownerReferences", "finalizers", "managedFields"];
    let mut lasting = fields.map(|field| metadata.remove(field).unwrap_or_default());
    // The entries are kept in the order of their times.
    lasting[4].as_array_mut().into_iter().for_each(|entries| entries.sort_by_key(Value::to_string));
    Some(lasting)
}
