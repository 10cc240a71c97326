//! What admission answers. The webhook calls these in order, and does the reads that they ask for:
//!
//! 1. `Surroundings::from_index` takes what the index knows around the object.
//! 2. `live_read::needed` says whether the index may lack something that would change the answer.
//! 3. `decide` gives the answer, or a denial that must first be confirmed against the API server.
//! 4. `PendingDenial::conclude` gives the answer from what that found.

pub mod answer;
pub mod helm_labels;
pub mod live_read;
mod mutation;
mod patch;
pub mod rollback;
pub mod rotation;
pub mod surroundings;
pub mod validating_call;
pub mod validation;

use std::sync::OnceLock;

use self::answer::Answer;
use self::surroundings::Surroundings;
use self::validating_call::ValidatingCall;
use self::validation::PendingDenial;
use crate::model::policy::Validate;
use crate::model::resource::annotations::Annotation;
use crate::model::resource::kind::Kind;
use crate::model::resource::object::{DecodeOptions, Object};
use crate::model::wiring::Plan;

/// How a warning begins that tells `secretwire verify` of something that this installation does not do.
pub const PROBE_OFF: &str = "secretwire: off: ";

/// What `serve` does not do when it may not read Secrets.
pub const OFF_WITHOUT_SECRETS: [&str; 4] = [
    "Events, metrics and healing for stale pods; use secretwire audit or secretwire wait",
    "the backfill of Secrets; each gets match and its stamp at its next write",
    "missing-match and missing-key where only the stored Secret can tell; use secretwire audit",
    "denials of Helm's writes, which could be rollbacks; they get warnings",
];

#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Stage {
    Mutate,
    Validate,
}

impl Stage {
    /// How the warning begins that answers a probe from `secretwire verify`.
    pub fn probe_answer(self) -> String {
        format!("secretwire: {self} was called: ")
    }
}

/// How the answer to a probe says that delivery is at work.
pub const PROBE_DELIVERS: &str = ", restarts secretwire";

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
        answer.warnings = answer_probe(review.stage, around);
    }
    if review.stage == Stage::Mutate {
        let plan = mutation::mutate(review, around, &mut answer);
        if !mutating_call_validates(review.object, plan.as_ref(), around) {
            return Next::Answer(answer);
        }
    }
    validation::validate(review, around, answer)
}

/// The validating call sees the object as other webhooks leave it, so validation waits for that call where it comes.
fn mutating_call_validates(object: &Object, plan: Option<&Plan>, around: &Surroundings) -> bool {
    // Every release's validating webhook has a match condition that skips such a workload.
    if mutation::leaves_wired(object, plan) {
        return true;
    }
    match around.validating_call {
        ValidatingCall::Follows => false,
        ValidatingCall::Skipped => true,
        // The API server drops a warning that it already has, so giving one twice does no harm. An early denial could,
        // but a Secret is never denied.
        ValidatingCall::Unknown => object.id().kind == Kind::Secret || around.validate_mode() != Validate::Deny,
    }
}

fn answer_probe(stage: Stage, around: &Surroundings) -> Vec<String> {
    let mut modes = format!("inject {}, validate {}", around.inject_mode(), around.validate_mode());
    let cx = around.context();
    match cx.obstacle_to_delivery() {
        _ if !cx.asks_for_delivery() => {}
        Some(missing) => modes += &format!(", restarts reloader, as delivery needs {missing}"),
        None => modes += PROBE_DELIVERS,
    }
    let mut warnings = vec![stage.probe_answer() + &modes];
    if stage == Stage::Mutate && around.validating_call == ValidatingCall::Skipped {
        warnings.push(format!("{}{modes}, within the mutating call", Stage::Validate.probe_answer()));
    }
    if !around.visibility.secrets {
        warnings.extend(OFF_WITHOUT_SECRETS.map(|feature| format!("{PROBE_OFF}{feature}")));
    }
    warnings
}

#[cfg(test)]
pub mod tests;
