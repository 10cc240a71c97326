//! The plans and the progress of `restart` and `rotate`, in words.

use crate::model::resource::id::Id;
use crate::model::restart::consumers::{Consumer, Expectation};
use crate::model::restart::renewal::Refusal;
use crate::model::restart::selection::StaleWorkload;
use crate::model::restart::state::Outcome;

pub fn planned_restart(stale: &StaleWorkload, dry_run: bool) -> String {
    let id = &stale.target.id;
    match &stale.reason_to_leave {
        Some(reason) => outcome(id, &Outcome::LeftAlone(*reason)),
        None => {
            let tense = if dry_run { "would be" } else { "to be" };
            format!("{id}: {tense} restarted for Secret {}", stale.target.secrets().join(", "))
        }
    }
}

pub fn outcome(id: &Id, outcome: &Outcome) -> String {
    let text = match outcome {
        Outcome::Restarted => "restarted, and its pods are fresh",
        Outcome::Fresh => "its pods are fresh",
        Outcome::Deleted => "left alone: it was deleted",
        Outcome::LeftAlone(reason) => &format!("left alone: {reason}"),
        Outcome::Reverted => "still stale: the restart was reverted, probably by an operator or a GitOps tool",
        Outcome::NotReady => "its rollout did not become ready",
        Outcome::StillNotReady => "it was not ready before, and still is not",
        Outcome::Unobserved(cause) => &format!("its rollout could not be followed, and may not be ready: {cause}"),
        Outcome::ChangedAgain => "not fresh: its Secret changed again after it was restarted",
        Outcome::NotReplaced => "still on the old data: nothing replaced its pods",
        Outcome::Halted => "not restarted, as another workload did not become ready",
        Outcome::Failed(cause) => &format!("failed: {cause}"),
    };
    format!("{id}: {text}")
}

pub fn left_unready(id: &Id) -> String {
    format!("{id}: not ready since an earlier restart, so nothing else is restarted until it is")
}

pub fn consumer(consumer: &Consumer) -> String {
    let text = match &consumer.expectation {
        Expectation::KeepsOldData(reason) => &format!("will keep the old data, as {reason}"),
        Expectation::ReloaderRestarts => "Reloader will restart it",
        Expectation::PairedWithoutReloader if consumer.may_restart => {
            "paired, but no Reloader was found; secretwire will restart it if none does"
        }
        Expectation::PairedWithoutReloader => "paired, but no Reloader was found",
        Expectation::Unpaired if consumer.may_restart => "secretwire will restart it",
        Expectation::Unpaired => "not paired, and secretwire will not restart it",
    };
    format!("{}: {text}", consumer.target.id)
}

/// Why the Secret with this name cannot be rotated.
pub fn refusal(name: &str, refusal: &Refusal) -> String {
    match refusal {
        Refusal::Immutable => format!("Secret {name} is immutable"),
        Refusal::WouldBeOverwritten(writer) => format!(
            "ExternalSecret {} would overwrite these values; change them at the provider, and rotate with none",
            writer.name
        ),
        Refusal::CannotBeForced { writer, setting } => {
            format!("ExternalSecret {} cannot be forced to sync, as it has {setting}", writer.name)
        }
        Refusal::ManagedBy(producer) => format!(
            "{producer} manages Secret {name}; rotate it there, and then run secretwire restart with its --secrets"
        ),
        Refusal::Orphaned => format!(
            "Secret {name} has ESO's markers, but no ExternalSecret writes it; remove them to make it a plain one"
        ),
        Refusal::NeedsValues => {
            format!("Secret {name} is a plain one; give its new values with --from-file or --from-stdin")
        }
    }
}
