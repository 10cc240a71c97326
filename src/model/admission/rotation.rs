//! Tells a change of a Secret's data from other writes, and keeps its stamp. The data is compared here and dropped.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::Review;
use super::surroundings::Surroundings;
use crate::model::index::compared_writes::ComparedWrite;
use crate::model::policy::Restarts;
use crate::model::resource::annotations::{Annotation, AnnotationKeys};
use crate::model::resource::json::OrEmpty;
use crate::model::resource::object::Object;
use crate::model::resource::secret::Secret;
use crate::model::staleness::stamp::{self, Write};

/// The webhook for Secrets lets through whatever this manager sends, markers or none. It never comes to own a field.
pub const BACKFILL_MANAGER: &str = "secretwire-backfill";

#[derive(Clone, Debug, PartialEq)]
pub enum StampCheck {
    /// It gets no stamp. `write` is there for a managed Secret that is updated.
    Skipped {
        reason: &'static str,
        write: Option<ComparedWrite>,
    },
    Compared(Write),
}

pub struct Stamping {
    /// The stamp that the Secret should leave admission with.
    pub stamp: Option<String>,
    pub check: Option<StampCheck>,
}

type Edits<'a> = [(Annotation, Option<&'a str>)];

/// `None` unless the object is a Secret. `edits` are those already decided on.
pub fn stamp(review: &Review, around: &Surroundings, edits: &Edits) -> Option<Stamping> {
    let Object::Secret(new) = review.object else { return None };
    let arriving = new.annotations.get(Annotation::Stamp).map(str::to_owned);
    let cx = around.context();
    if let Some(reason) = stamp::skip_reason(new, around.secrets.first()?, &cx) {
        // A stamp that comes with a new Secret was copied from another.
        let stamp = if review.old.is_some() { arriving } else { None };
        let write =
            if stamp::is_checked(new, around.secrets.first()?, &cx) { unstamped(review, new, cx.keys()) } else { None };
        return Some(Stamping { stamp, check: Some(StampCheck::Skipped { reason, write }) });
    }
    let restarts = if cx.delivers_secret(around.secrets.first()?) { Restarts::Secretwire } else { Restarts::Reloader };
    if review.old.is_none() {
        return Some(Stamping { stamp: stamp::next(new, None, around.name_use, restarts, cx.now), check: None });
    }
    let keys = cx.keys();
    let (Some(Object::Secret(old)), Some(write)) = (review.old_object(), compare(review, edits, keys)) else {
        return Some(Stamping { stamp: arriving, check: None });
    };
    Some(Stamping {
        stamp: stamp::next(new, Some((old, &write)), around.name_use, restarts, cx.now),
        check: Some(StampCheck::Compared(write)),
    })
}

fn unstamped(review: &Review, new: &Secret, keys: &AnnotationKeys) -> Option<ComparedWrite> {
    let Object::Secret(old) = review.old_object()? else { return None };
    let (from, to) = (old.bound?, new.bound?);
    match compare(review, &[], keys)? {
        Write::Data(keys) => Some(ComparedWrite { from, to, keys }),
        Write::Metadata if to > from => Some(ComparedWrite { from, to, keys: Vec::new() }),
        Write::Metadata | Write::Nothing => None,
    }
}

#[derive(Deserialize)]
struct Version<'a> {
    #[serde(borrow, default)]
    data: OrEmpty<BTreeMap<String, &'a RawValue>>,
    metadata: Lasting,
    immutable: Option<bool>,
}

impl Version<'_> {
    fn value(&self, key: &str) -> Option<&str> {
        self.data.get(key).map(|value| value.get())
    }
}

/// The metadata by which the API server decides whether a write changes anything.
#[derive(Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
struct Lasting {
    annotations: Option<BTreeMap<String, Value>>,
    labels: Value,
    owner_references: Value,
    finalizers: Value,
    managed_fields: Option<Vec<Value>>,
}

impl Lasting {
    /// As it would be stored after these edits, but for the stamp and for times.
    fn normalised(mut self, edits: &Edits, keys: &AnnotationKeys) -> Self {
        let annotations = self.annotations.get_or_insert_default();
        annotations.remove(keys.of(Annotation::Stamp));
        for &(annotation, value) in edits {
            match value {
                Some(value) => annotations.insert(keys.of(annotation).to_owned(), value.into()),
                None => annotations.remove(keys.of(annotation)),
            };
        }
        // An apply of `stringData` always arrives with a new time, which the API server takes back when nothing else
        // differs. The entries are kept in the order of their times, so that order says nothing either.
        let managers = self.managed_fields.get_or_insert_default();
        for manager in managers.iter_mut().filter_map(Value::as_object_mut) {
            manager.remove("time");
        }
        managers.sort_by_key(Value::to_string);
        self
    }
}

fn compare(review: &Review, edits: &Edits, keys: &AnnotationKeys) -> Option<Write> {
    let new: Version = serde_json::from_str(review.json?).ok()?;
    let old: Version = serde_json::from_str(review.old.as_ref()?.json).ok()?;
    let keys_of_both: BTreeSet<_> = new.data.keys().chain(old.data.keys()).collect();
    let changed = keys_of_both.into_iter().filter(|key| new.value(key) != old.value(key));
    let changed: Vec<_> = changed.map(|key| key.as_str().into()).collect();
    if !changed.is_empty() {
        return Some(Write::Data(changed));
    }
    let is_unchanged =
        new.immutable == old.immutable && new.metadata.normalised(edits, keys) == old.metadata.normalised(&[], keys);
    Some(if is_unchanged && review.field_manager != BACKFILL_MANAGER { Write::Nothing } else { Write::Metadata })
}
