//! The one evaluator behind admission, the reconciler and every report. Each code has a row in `code.rs`, and a file
//! with the `check` that finds it.
//!
//! It judges the state that will hold once the wiring plan is carried out, so nobody is told about an annotation that
//! is about to be added.

pub mod acceptance;
pub mod advice;
pub mod case;
pub mod code;
pub mod command;
pub mod finding;
pub mod fix;
pub mod missing_match;

mod bad_pattern;
mod bad_value;
mod double_restart;
pub mod expiring;
mod failing_after_rotation;
pub mod generator;
mod immutable_secret;
pub mod lagging_secret;
mod misplaced;
mod missing_key;
mod never_matches;
mod never_refreshes;
mod no_reloader;
mod operator_managed;
mod restarts_often;
mod runs_job;
mod shadowed;
mod stale;
mod sync_failing;
pub mod sync_overdue;
mod unpaired;
mod unstable;
mod will_not_roll;

use self::acceptance::Evaluation;
use self::case::Case;
use self::code::Code;
pub use self::missing_key::lacks_key;
pub use self::missing_match::depends_on_match;

/// The findings that the case's audience is to be told of.
pub fn evaluate(case: &Case) -> Evaluation {
    let mut evaluation = Evaluation::default();
    let codes = Code::ALL.iter().filter(|code| code.is_told_to(case.audience));
    for mut finding in codes.flat_map(|code| code.check(case)) {
        generator::warn(&mut finding, case);
        let annotations = acceptance::annotations_for(&finding.subject, case);
        evaluation.add(finding, annotations, case.cx.now);
    }
    evaluation
}

#[cfg(test)]
mod tests;
