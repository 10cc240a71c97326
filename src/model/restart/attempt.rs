//! The record of one restart. `serve` stores it, so that it outlasts a crash or a change of replica.
//!
//! It is stored as a JSON list of these objects. What an earlier release stored must stay readable, so the names are
//! fixed, and a new field must be optional. Format 2 added `ended`, and format 3 `failed`, `urgent`, `pods` and
//! `apiVersion`.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::other_kind::OtherKind;

pub const MAX_ATTEMPTS: u32 = 3;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    #[serde(flatten, serialize_with = "store_id", deserialize_with = "read_id")]
    pub workload: Id,
    /// When the data changed that the restart was for.
    #[serde(rename = "change")]
    pub changed_at: Timestamp,
    /// How many patches for this change have been made or refused, or how many evictions in a row have been refused.
    #[serde(rename = "count")]
    pub number: u32,
    #[serde(rename = "at")]
    pub made_at: Timestamp,
    #[serde(rename = "generation")]
    pub generation_before: i64,
    #[serde(rename = "healthy")]
    pub was_ready: bool,
    /// Its rollout is over, or has had its time.
    #[serde(rename = "ended", default, skip_serializing_if = "std::ops::Not::not")]
    pub has_ended: bool,
    /// Its pods were seen to fail on the new data.
    #[serde(rename = "failed", default, skip_serializing_if = "std::ops::Not::not")]
    pub has_failed: bool,
    /// The workload was down, so the restart takes no slot.
    #[serde(rename = "urgent", default, skip_serializing_if = "std::ops::Not::not")]
    pub is_urgent: bool,
    /// Present for a restart by eviction: how many pods there were before the first.
    #[serde(rename = "pods", default, skip_serializing_if = "Option::is_none")]
    pub pods_before: Option<usize>,
}

/// The last attempt on each workload.
pub type Attempts = BTreeMap<Id, Attempt>;

/// What the API server made of a patch or an eviction.
#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Accepted,
    /// The workload or the pod changed after it was read.
    Conflict,
    /// A disruption budget does not allow the eviction now.
    OverBudget,
    Failed(Failure),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub cause: String,
    /// As with a timeout, a 429 or a 500. A write that fails so may still have been applied.
    pub may_pass: bool,
}

/// `before` has the attempts from before that one was stored.
pub fn note_answer(attempts: &mut Attempts, before: &Attempts, id: &Id, answer: &Answer) {
    let Some(attempt) = attempts.get_mut(id) else { return };
    match (answer, before.get(id)) {
        (Answer::Conflict, Some(previous)) => *attempt = previous.clone(),
        (Answer::Conflict, None) => drop(attempts.remove(id)),
        // It may have been applied, so it keeps its slot.
        (Answer::Failed(failure), _) if failure.may_pass => {}
        (Answer::Accepted, _) if attempt.pods_before.is_some() => attempt.number = 0,
        (Answer::Accepted, _) => attempt.number += 1,
        (Answer::OverBudget | Answer::Failed(_), _) => (attempt.number, attempt.has_ended) = (attempt.number + 1, true),
    }
}

/// Damaged text counts as no attempts.
pub fn decode(text: &str) -> Attempts {
    let attempts: Vec<Attempt> = serde_json::from_str(text).unwrap_or_default();
    attempts.into_iter().map(|attempt| (attempt.workload.clone(), attempt)).collect()
}

pub fn encode(attempts: &Attempts) -> serde_json::Result<String> {
    serde_json::to_string(&Vec::from_iter(attempts.values()))
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct StoredId {
    namespace: String,
    kind: String,
    name: String,
    /// Only for a kind that is not in our table.
    #[serde(skip_serializing_if = "Option::is_none")]
    api_version: Option<String>,
}

fn store_id<S: Serializer>(id: &Id, serializer: S) -> Result<S::Ok, S::Error> {
    let api_version = matches!(id.kind, Kind::Other(_)).then(|| id.kind.api_version());
    let (namespace, kind, name) = (id.namespace.to_string(), id.kind.to_string(), id.name.to_string());
    StoredId { namespace, kind, name, api_version }.serialize(serializer)
}

fn read_id<'de, D: Deserializer<'de>>(input: D) -> Result<Id, D::Error> {
    let StoredId { namespace, kind, name, api_version } = StoredId::deserialize(input)?;
    let kind = match api_version {
        Some(api_version) => OtherKind::named(&api_version, &kind).map(Kind::Other),
        None => Kind::ALL.iter().copied().find(|known| known.name() == kind),
    };
    Ok(Id::new(kind.ok_or(serde::de::Error::custom("unknown kind"))?, &namespace, &name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_the_first_release_stored_is_read_whole_and_written_back_the_same() {
        let stored = concat!(
            r#"[{"namespace":"shop","kind":"Deployment","name":"app","change":"2030-01-01T12:00:00Z","count":2,"#,
            r#""at":"2030-01-01T12:05:00.5Z","generation":7,"healthy":true}]"#
        );
        assert_eq!(encode(&decode(stored)).unwrap(), stored);
    }
}
