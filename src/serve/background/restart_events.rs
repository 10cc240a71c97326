//! The Events about restarts and forced syncs.

use std::collections::HashSet;

use crate::cluster::event::Event;
use crate::model::credential::lag::Lag;
use crate::model::resource::object::Object;
use crate::model::restart::attempt::{Answer, Attempt, MAX_ATTEMPTS};
use crate::model::restart::observation::Observed;
use crate::model::restart::round::{Round, Standing};
use crate::model::restart::schedule::{Hold, Turn};
use crate::model::restart::stage::{Outcome, Stage, Step};

pub fn secrets(observed: &Observed) -> String {
    Vec::from_iter(observed.pending.iter().map(|change| &*change.secret)).join(", ")
}

pub fn of_answer(observed: &Observed, step: &Step, attempt: &Attempt, answer: &Answer) -> Option<Event> {
    let (subject, secrets, changed_at) = (&observed.subject, secrets(observed), attempt.changed_at);
    let distinguisher = match step {
        Step::Patch => format!("{changed_at} {}", attempt.number + 1),
        Step::Evict(pod) => format!("{changed_at} {}", pod.id.name),
    };
    let normal = |reason, message: String| Some(Event::normal(subject, reason, &message, &distinguisher));
    let warning = |reason, message: String| Some(Event::warning(subject, reason, &message, &distinguisher));
    match (answer, step) {
        (Answer::Accepted, Step::Patch) => {
            normal("Restarted", format!("restarted, as its pods started before a change of Secret {secrets}"))
        }
        (Answer::Accepted, Step::Evict(pod)) => normal(
            "Restarted",
            format!("evicted pod {}, which started before a change of Secret {secrets}", pod.id.name),
        ),
        (Answer::OverBudget, Step::Evict(pod)) => warning(
            "EvictionRefused",
            format!(
                "pod {} has old data of Secret {secrets}, and a disruption budget refuses its eviction; secretwire keeps trying",
                pod.id.name
            ),
        ),
        (Answer::Failed(failure), _) => warning("RestartFailed", failure.cause.clone()),
        (Answer::Conflict | Answer::OverBudget, _) => None,
    }
}

pub fn of_forced_sync(Lag { writer, ahead, .. }: &Lag) -> Option<Event> {
    let message = format!("forced a sync, as {} got a newer value at {}", ahead.secret, ahead.changed_by());
    Some(Event::normal(
        &Object::ExternalSecret(writer.clone()?),
        "SyncForced",
        &message,
        &ahead.changed_by().to_string(),
    ))
}

/// What the owners of workloads should hear of for as long as it lasts.
pub fn notices(round: &Round) -> HashSet<Event> {
    round.standings.iter().filter_map(|(id, standing)| notice(standing, round.attempts.get(id))).collect()
}

fn notice(Standing { observed, stage, turn, is_overdue }: &Standing, attempt: Option<&Attempt>) -> Option<Event> {
    let gave_up = |cause: &str| ("HealGaveUp", format!("still stale after {MAX_ATTEMPTS} attempts: {cause}"));
    let (reason, message) = match (stage, turn) {
        (Stage::Stopped(Outcome::FailsOnNewData), _) if attempt.is_some() => {
            ("HealStuck", "its new pods fail since its restart, so the new data may be bad".to_owned())
        }
        (Stage::Stopped(Outcome::NotReady), _) if attempt.is_some() => {
            ("HealStuck", "its restart has not become ready, for a cause that says nothing of the new data".to_owned())
        }
        (Stage::Stopped(Outcome::NotReplaced), _) => gave_up("its pods were not replaced"),
        (Stage::Stopped(Outcome::Reverted), _) => {
            let by = observed
                .workload()?
                .owner
                .as_ref()
                .map_or(" by an operator or a GitOps tool".to_owned(), |owner| format!(", probably by {owner}"));
            gave_up(&format!(
                "the restart was refused, or reverted{by}. Restart it through that, or give it secretwire.dev/restart-by: eviction"
            ))
        }
        (_, Some(Turn::Wait(Hold::Halted(failing)))) if failing != observed.subject.id() => {
            let cause = format!("{failing} reads the same credential, and has not become ready on its new value");
            ("HealHalted", format!("stale, and not restarted: {cause}. The Secret's new data may be bad"))
        }
        (_, Some(Turn::Wait(hold))) if *is_overdue => {
            ("HealWaiting", format!("stale, and no restart has begun in this namespace for over ten minutes: {hold}"))
        }
        _ => return None,
    };
    let changed_at = observed.last_change().or(attempt.map(|attempt| attempt.changed_at))?;
    Some(Event::warning(&observed.subject, reason, &message, &changed_at.to_string()))
}
