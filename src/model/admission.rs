//! What admission answers. The webhook calls these in order, and does the reads that they ask for:
//!
//! 1. `Surroundings::from_index` takes what the index knows around the object.
//! 2. `live_read::needed` says whether the index may lack something that would change the answer.
//! 3. `decide` gives the answer, or a denial that must first be confirmed against the API server.
//! 4. `PendingDenial::conclude` gives the answer from what that found.

pub mod answer;
pub mod live_read;
mod mutation;
mod patch;
pub mod rollback;
pub mod rotation;
pub mod surroundings;
pub mod validation;

use std::sync::OnceLock;

use self::answer::Answer;
use self::surroundings::Surroundings;
use self::validation::PendingDenial;
use crate::model::resource::annotations::Annotation;
use crate::model::resource::object::{DecodeOptions, Object};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    Mutate,
    Validate,
}

impl Stage {
    pub fn name(self) -> &'static str {
        match self {
            Self::Mutate => "mutate",
            Self::Validate => "validate",
        }
    }

    /// How the warning begins that answers a probe from `secretwire verify`.
    pub fn probe_answer(self) -> String {
        format!("secretwire: {} was called: ", self.name())
    }
}

/// One create or update.
pub struct Review<'a> {
    pub stage: Stage,
    pub namespace: &'a str,
    pub object: &'a Object,
    /// The object as it was sent. Only a Secret's is needed, to compare its data.
    pub json: Option<&'a str>,
    /// `None` on create.
    pub old: Option<OldVersion<'a>>,
    pub dry_run: bool,
    pub field_manager: &'a str,
}

/// The object before an update. It is decoded on demand, as most reviews never need it.
pub struct OldVersion<'a> {
    pub json: &'a str,
    decode_options: &'a DecodeOptions,
    decoded: OnceLock<Option<Object>>,
}

impl<'a> OldVersion<'a> {
    pub fn new(json: &'a str, decode_options: &'a DecodeOptions) -> Self {
        Self { json, decode_options, decoded: OnceLock::new() }
    }
}

impl Review<'_> {
    /// `None` on create, and when it cannot be decoded.
    fn old_object(&self) -> Option<&Object> {
        let old = self.old.as_ref()?;
        old.decoded.get_or_init(|| Object::from_json(self.object.id().kind, old.json, old.decode_options).ok()).as_ref()
    }

    fn is_probe(&self) -> bool {
        self.dry_run && self.object.annotations().is_some_and(|annotations| annotations.has(Annotation::Probe))
    }
}

pub enum Next {
    Answer(Answer),
    Confirm(PendingDenial),
}

pub fn out_of_scope(review: &Review) -> Answer {
    let mut answer = Answer::allow();
    if review.is_probe() {
        answer.warnings.push(review.stage.probe_answer() + "this namespace is out of scope");
    }
    answer
}

pub fn decide(review: &Review, around: &Surroundings) -> Next {
    let mut answer = Answer::allow();
    if review.is_probe() {
        let modes = format!("inject {}, validate {}", around.inject_mode().name(), around.validate_mode().name());
        answer.warnings.push(review.stage.probe_answer() + &modes);
    }
    if review.stage == Stage::Mutate {
        let plan = mutation::mutate(review, around, &mut answer);
        if !mutation::leaves_wired(review.object, plan.as_ref()) {
            return Next::Answer(answer);
        }
        // The validating webhook is not called for a workload that leaves here wired, so that one is validated now.
    }
    validation::validate(review, around, answer)
}

#[cfg(test)]
pub mod tests;
