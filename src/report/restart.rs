//! `restart`'s part of a report, and its text. `rotate` shares the wording of outcomes.

use std::fmt;

use super::Report;
use super::text::Page;
use crate::model::resource::id::Id;
use crate::model::restart::selection::StaleWorkload;
use crate::model::restart::state::Outcome;
use crate::model::staleness::Freshness;
use crate::model::text::count;

#[derive(Clone)]
pub struct Restarts {
    /// Where it looked, such as "namespace shop".
    pub place: String,
    pub choice: Choice,
    pub threshold: Freshness,
    pub dry_run: bool,
    pub stale: Vec<StaleWorkload>,
    /// How many workloads are only possibly stale, and so below the threshold.
    pub left_out: usize,
    /// Those that an earlier restart left unready.
    pub left_unready: Vec<Id>,
    /// In the order in which they came.
    pub outcomes: Vec<(Id, Outcome)>,
    /// `None` until the end.
    pub tally: Option<Tally>,
}

/// Which workloads the user asked for.
#[derive(Clone)]
pub enum Choice {
    All,
    Selector { selector: String, matches: usize },
    Named(Vec<Id>),
}

#[derive(Clone)]
pub struct Tally {
    pub fresh: usize,
    /// Those with a Secret that changed again during the run, whether or not they were stale before it.
    pub stale_again: Vec<Id>,
}

pub(super) fn render(page: &mut Page, report: &Report, restarts: &Restarts) {
    for StaleWorkload { target, reason_to_leave } in &restarts.stale {
        let tense = if restarts.dry_run { "would be" } else { "to be" };
        page.line(match reason_to_leave {
            Some(reason) => format!("{}: {}", target.id, Outcome::LeftAlone(*reason)),
            None => format!("{}: {tense} restarted for Secret {}", target.id, target.secrets().join(", ")),
        });
    }
    render_not_stale(page, restarts);
    for id in &restarts.left_unready {
        page.line(format!("{id}: not ready since an earlier restart, so nothing else is restarted until it is"));
    }
    if restarts.left_out > 0 {
        let left_out = count(restarts.left_out, "workload");
        page.line(format!("Possibly stale, and left out without --possibly-stale: {left_out}."));
    }
    page.section("Not checked", &report.unchecked);
    render_outcomes(page, &restarts.outcomes);
    if let Some(Tally { fresh, stale_again }) = &restarts.tally {
        page.line(format!("{fresh} of {} now fresh.", count(restarts.stale.len(), "workload")));
        if !stale_again.is_empty() {
            page.line(format!(
                "A Secret changed again meanwhile, and these may lack its data: {}.",
                names(stale_again)
            ));
        }
    }
}

fn render_not_stale(page: &mut Page, restarts: &Restarts) {
    let (place, staleness) = (&restarts.place, restarts.threshold.name());
    match &restarts.choice {
        Choice::Named(ids) => {
            for id in ids.iter().filter(|id| restarts.stale.iter().all(|stale| stale.target.id != **id)) {
                page.line(format!("{id}: not restarted, as no pod was found {staleness} for a managed Secret"));
            }
        }
        Choice::All | Choice::Selector { .. } if !restarts.stale.is_empty() => {}
        Choice::All => page.line(format!("No workload in {place} is {staleness}.")),
        Choice::Selector { selector, matches: 0 } => {
            page.line(format!("No workload in {place} matches {selector}, so none was checked."));
        }
        Choice::Selector { selector, matches } => {
            let matching = count(*matches, "workload");
            page.line(format!("{selector} matches {matching} in {place}, and none that it matches is {staleness}."));
        }
    }
}

pub(super) fn render_outcomes(page: &mut Page, outcomes: &[(Id, Outcome)]) {
    for (id, outcome) in outcomes {
        page.line(format!("{id}: {outcome}"));
    }
}

fn names<'a>(ids: impl IntoIterator<Item = &'a Id>) -> String {
    ids.into_iter().map(Id::to_string).collect::<Vec<_>>().join(", ")
}

/// What to say on Ctrl-C. The commands finish the job.
pub fn interrupted(left: &[&Id], commands: &[String]) -> String {
    let left = if left.is_empty() {
        String::new()
    } else {
        format!(" Not shown to be fresh: {}.", names(left.iter().copied()))
    };
    format!("interrupted; rollouts that have begun go on.{left} To finish, run: {}", commands.join(" && "))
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
            Self::NotReplaced => "still on the old data: nothing replaced its pods",
            Self::Halted => "not restarted, as another workload did not become ready",
            Self::Failed(cause) => return write!(f, "failed: {cause}"),
        })
    }
}
