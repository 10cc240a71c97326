//! What `serve` stores about a restart, so that it outlasts a crash or a change of replica.
//!
//! This is format 1: a JSON list of these objects. What an earlier release stored must stay readable, so the names are
//! fixed, and a new field must be optional.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::state::{PatchResult, Restart};
use crate::model::resource::id::Id;

pub const MAX_ATTEMPTS: u32 = 3;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    /// Stored as `namespace`, `kind` and `name`.
    #[serde(flatten)]
    pub workload: Id,
    /// When the data changed that the restart was for.
    #[serde(rename = "change")]
    pub changed_at: Timestamp,
    /// How many attempts for this change have been made or refused.
    #[serde(rename = "count")]
    pub number: u32,
    #[serde(rename = "at")]
    pub made_at: Timestamp,
    #[serde(rename = "generation")]
    pub generation_before: i64,
    #[serde(rename = "healthy")]
    pub was_ready: bool,
    /// A live read has shown its rollout to be over, so it holds no slot.
    #[serde(rename = "ended", default, skip_serializing_if = "std::ops::Not::not")]
    pub has_ended: bool,
}

impl Attempt {
    pub fn restart(&self, deadline: Timestamp) -> Restart {
        Restart { at: self.made_at, generation: self.generation_before, was_ready: self.was_ready, deadline }
    }
}

/// The last attempt on each workload.
pub type Attempts = BTreeMap<Id, Attempt>;

/// Takes note of the answer to a patch. `before` has the attempts from before that one was stored.
pub fn note_answer(attempts: &mut Attempts, before: &Attempts, id: &Id, result: &PatchResult) {
    match (result, before.get(id)) {
        (PatchResult::Conflict, Some(previous)) => drop(attempts.insert(id.clone(), previous.clone())),
        (PatchResult::Conflict, None) => drop(attempts.remove(id)),
        // It may have been applied, so it is kept, and holds its slot.
        (PatchResult::Failed(failure), _) if failure.may_pass => {}
        (PatchResult::Accepted | PatchResult::Failed(_), _) => {
            attempts.get_mut(id).into_iter().for_each(|attempt| attempt.number += 1)
        }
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
