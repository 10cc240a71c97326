//! The words that `restart` and `rotate` share: what became of each rollout, and who is left.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use super::text::Page;
use super::{Exit, Status};
use crate::model::answers::leftovers::Leftovers;
use crate::model::answers::wait::proof::{Blocker, BlockerState};
use crate::model::findings::command::Command;
use crate::model::findings::fix::Fix;
use crate::model::resource::id::Id;
use crate::model::restart::schedule::Hold;
use crate::model::restart::stage::Outcome;
use crate::model::text::some_of;

/// What has happened since the plan. It only grows.
#[derive(Clone, Default)]
pub struct RolloutLog {
    /// In the order in which they came.
    pub outcomes: Vec<(Id, Outcome)>,
    /// The pods whose old data would go by itself when the rollouts were over, with their owners.
    awaited: Vec<(Id, Vec<Arc<str>>)>,
}

impl RolloutLog {
    pub fn note_wait(&mut self, leftovers: &Leftovers) {
        for blocker in leftovers.passing().filter(|blocker| blocker.state != BlockerState::Starting) {
            if self.awaited.iter().all(|(id, _)| *id != blocker.id) {
                self.awaited.push((blocker.id.clone(), blocker.pods.clone()));
            }
        }
    }

    pub(super) fn render(&self, page: &mut Page) {
        // The plan or the list of leftovers has the others, with their fixes.
        for (id, outcome) in
            self.outcomes.iter().filter(|(_, outcome)| !matches!(outcome, Outcome::NotReplaced | Outcome::LeftAlone(_)))
        {
            page.line(format!("{id}: {outcome}"));
        }
        for (id, pods) in &self.awaited {
            page.line(format!("{id}: waiting until the old data is gone from {}", some_of(pods)));
        }
    }
}

pub(super) const NOT_OURS: &str = "secretwire does not restart pods of this kind";

pub(super) fn render_leftovers(page: &mut Page, leftovers: &Leftovers) {
    if !leftovers.blockers.is_empty() {
        page.blank_line();
        let is_failing = leftovers.blockers.iter().any(|blocker| blocker.state == BlockerState::Failing);
        page.line(if is_failing { "Failing on the new data, or still on the old" } else { "May still hold old data" });
    }
    for Blocker { id, message, fix, .. } in &leftovers.blockers {
        page.paragraph("  ", "    ", format!("{id}: {message}"));
        if *fix == Fix::Wait {
            page.line("    this clears by itself");
        } else {
            page.fix("    ", fix);
        }
    }
    page.section("Could not be judged", &leftovers.unseen);
    if !leftovers.is_empty() {
        page.blank_line();
    }
}

pub(super) fn render_wider_command(page: &mut Page, command: Option<&Command>) {
    if let Some(command) = command {
        page.line("The installed secretwire covers more. To cover the same, run");
        page.command("  ", command);
    }
}

pub fn names<'a>(ids: impl IntoIterator<Item = &'a Id>) -> String {
    ids.into_iter().map(Id::to_string).collect::<Vec<_>>().join(", ")
}

/// The end of a run that may have left some pod on old data.
pub fn unfinished(has_failed_requests: bool) -> Status {
    if has_failed_requests { Status::Error } else { Status::Failure }
}

/// The end of a run by Ctrl-C. The commands finish the job.
pub fn interrupted<'a>(left: impl IntoIterator<Item = &'a Id>, commands: &[Command]) -> Exit {
    let left = BTreeSet::from_iter(left);
    let mut message = "interrupted; rollouts that have begun go on.".to_owned();
    if !left.is_empty() {
        message += &format!(" Not shown to be fresh: {}.", names(left.iter().copied()));
    }
    Status::Interrupted.because(format!("{message} To finish, run")).suggesting(commands.iter().cloned())
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Restarted => "restarted, and its pods are fresh",
            Self::Fresh => "its pods are fresh",
            Self::Deleted => "left alone: it was deleted",
            Self::LeftAlone(reason) => return write!(f, "left alone: {reason}"),
            Self::Reverted => "still stale: the restart was reverted, probably by an operator or a GitOps tool",
            Self::NotReady => "its rollout did not become ready",
            Self::StillNotReady => "it was not ready before, and still is not",
            Self::Unobserved(cause) => {
                return write!(f, "its rollout could not be followed, and may not be ready: {cause}");
            }
            Self::ChangedAgain => "not fresh: its Secret changed again after it was restarted",
            Self::MayHaveCachedCopy => "restarted, but it may have been given a cached copy of an immutable Secret",
            Self::NotReplaced => "still on the old data: nothing replaced its pods",
            Self::FailsOnNewData => "its new pods fail, so the new data may be bad",
            Self::Held(Hold::Halted(failing) | Hold::First(failing) | Hold::Mending(failing)) => {
                return write!(f, "not restarted, as {failing} did not become ready, or fails on the new data");
            }
            Self::Held(Hold::Cap) => "not restarted, as another workload did not become ready",
            Self::Held(hold) => return write!(f, "not restarted: {hold}"),
            Self::OverBudget => "a disruption budget refuses the eviction of its pod",
            Self::Failed(cause) => return write!(f, "failed: {cause}"),
        })
    }
}

impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Halted(id) => write!(f, "halted, as {id} fails on the new value"),
            Self::Mending(id) => write!(f, "it waits for {id}, which is failing, to get the new value first"),
            Self::First(id) => write!(f, "it waits for the new value to soak on {id}"),
            Self::Lagging(id) => write!(f, "it waits for {id} to get the newest value"),
            Self::NotDue => f.write_str("it waits for its Secrets to settle, or for Reloader's head start"),
            Self::Window => f.write_str("it waits for a window"),
            Self::Cap => f.write_str("it waits for a slot"),
        }
    }
}
