//! The words that `restart` and `rotate` share: what became of each rollout, and who is left.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use super::text::Page;
use crate::model::clearance::Blocker;
use crate::model::findings::fix::Fix;
use crate::model::resource::id::Id;
use crate::model::restart::remainder::Remainder;
use crate::model::restart::state::Outcome;
use crate::model::text::some_of;

/// What has happened since the plan. It only grows.
#[derive(Clone, Default)]
pub struct Course {
    /// In the order in which they came.
    pub outcomes: Vec<(Id, Outcome)>,
    /// The pods whose old data would go by itself when the rollouts were over, with their owners.
    awaited: Vec<(Id, Vec<Arc<str>>)>,
}

impl Course {
    pub fn note_wait(&mut self, remainder: &Remainder) {
        for blocker in remainder.passing() {
            if self.awaited.iter().all(|(id, _)| *id != blocker.id) {
                self.awaited.push((blocker.id.clone(), blocker.pods.clone()));
            }
        }
    }

    pub(super) fn render(&self, page: &mut Page) {
        for (id, outcome) in &self.outcomes {
            page.line(format!("{id}: {outcome}"));
        }
        for (id, pods) in &self.awaited {
            page.line(format!("{id}: waiting until the old data is gone from {}", some_of(pods)));
        }
    }
}

pub(super) const NOT_OURS: &str = "secretwire never restarts or deletes its pods";

pub(super) fn render_remainder(page: &mut Page, remainder: &Remainder) {
    if !remainder.blockers.is_empty() {
        page.blank_line();
        page.line("May still hold old data");
    }
    for Blocker { id, message, fix, .. } in &remainder.blockers {
        page.paragraph("  ", "    ", format!("{id}: {message}"));
        if *fix == Fix::Wait {
            page.line("    this clears by itself");
        } else {
            page.fix("    ", fix);
        }
    }
    page.section("Could not be judged", &remainder.unseen);
    if !remainder.is_empty() {
        page.blank_line();
    }
}

pub(super) fn render_wider_command(page: &mut Page, command: Option<&str>) {
    if let Some(command) = command {
        page.line(format!("The installed secretwire covers more. To cover the same, run: {command}"));
    }
}

pub fn names<'a>(ids: impl IntoIterator<Item = &'a Id>) -> String {
    ids.into_iter().map(Id::to_string).collect::<Vec<_>>().join(", ")
}

/// What to say on Ctrl-C. The commands finish the job.
pub fn interruption(left: &BTreeSet<&Id>, commands: &[String]) -> String {
    let mut message = "interrupted; rollouts that have begun go on.".to_owned();
    if !left.is_empty() {
        message += &format!(" Not shown to be fresh: {}.", names(left.iter().copied()));
    }
    format!("{message} To finish, run: {}", commands.join(" && "))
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
            Self::Halted => "not restarted, as another workload did not become ready",
            Self::Failed(cause) => return write!(f, "failed: {cause}"),
        })
    }
}
