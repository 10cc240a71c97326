//! `restart`'s part of a report, and its text.

use std::collections::BTreeMap;

use super::Report;
use super::leftovers::{NOT_OURS, RolloutLog, names, render_leftovers, render_wider_command};
use super::text::Page;
use crate::model::answers::leftovers::Leftovers;
use crate::model::findings::command::Command;
use crate::model::resource::id::Id;
use crate::model::restart::schedule::Hold;
use crate::model::restart::selection::StaleWorkload;
use crate::model::restart::stage::Outcome;
use crate::model::staleness::Freshness;
use crate::model::text::count;

#[derive(Clone)]
pub struct Restarts {
    /// Where it looked, such as "namespace shop".
    pub place: String,
    /// Which Secrets and workloads count, as flags.
    pub coverage: String,
    /// The same command with the coverage of the installed secretwire, where that covers more.
    pub wider_command: Option<Command>,
    pub choice: Choice,
    pub threshold: Freshness,
    pub dry_run: bool,
    pub stale: Vec<StaleWorkload>,
    /// The Jobs, custom resources and bare pods that hold old data.
    pub not_ours: Vec<Id>,
    /// How many workloads are only possibly stale, and so below the threshold.
    pub left_out: usize,
    /// Those that a halt, a lag or a window holds when the plan is made.
    pub held: BTreeMap<Id, Hold>,
    pub log: RolloutLog,
    /// `None` until the end.
    pub ending: Option<RestartEnding>,
}

/// Which workloads the user asked for.
#[derive(Clone)]
pub enum Choice {
    All,
    /// A label selector that matches nothing.
    Unmatched(String),
    Named(Vec<Id>),
}

#[derive(Clone)]
pub struct RestartEnding {
    /// How many of the stale workloads are now fresh. `None` when no restart was tried.
    pub fresh: Option<usize>,
    pub leftovers: Leftovers,
}

impl Restarts {
    /// Whether it has ended with everything that it answers for shown to be fresh.
    pub fn is_whole(&self) -> bool {
        let is_whole =
            |ending: &RestartEnding| ending.leftovers.is_empty() && ending.fresh.unwrap_or(0) == self.stale.len();
        self.ending.as_ref().is_some_and(is_whole)
    }
}

pub(super) fn render(page: &mut Page, report: &Report, restarts: &Restarts) {
    render_plan(page, restarts);
    page.section("Not checked", &report.unchecked);
    restarts.log.render(page);
    let Some(RestartEnding { fresh, leftovers }) = &restarts.ending else { return };
    if let Some(fresh) = fresh {
        page.line(format!("{fresh} of {} now fresh.", count(restarts.stale.len(), "workload")));
    }
    render_leftovers(page, leftovers);
    page.paragraph("", "", last_line(report, restarts));
}

fn render_plan(page: &mut Page, restarts: &Restarts) {
    for StaleWorkload { target, reason_to_leave, goes_down } in &restarts.stale {
        let downtime = if *goes_down { "; it will be down during the restart" } else { "" };
        let tense = if restarts.dry_run { "would be" } else { "to be" };
        page.line(match (reason_to_leave, restarts.held.get(&target.id)) {
            (Some(reason), _) => format!("{}: {}", target.id, Outcome::LeftAlone(*reason)),
            (None, Some(Hold::Halted(failing))) if *failing == target.id => {
                format!("{failing}: halted, as it fails on the new data")
            }
            (None, Some(Hold::Halted(failing))) => {
                format!("{}: halted while {failing} fails on the new data", target.id)
            }
            (None, Some(hold)) => format!("{}: {hold}, unless you pass --force", target.id),
            (None, None) => {
                format!("{}: {tense} restarted for Secret {}{downtime}", target.id, target.secrets().join(", "))
            }
        });
    }
    for id in &restarts.not_ours {
        page.line(format!("{id}: left alone: {NOT_OURS}"));
    }
    if let Choice::Named(ids) = &restarts.choice {
        let staleness = restarts.threshold.name();
        for id in ids.iter().filter(|id| restarts.stale.iter().all(|stale| stale.target.id != **id)) {
            page.line(format!("{id}: not restarted, as no pod was found {staleness} for a managed Secret"));
        }
    }
    if restarts.left_out > 0 {
        let left_out = count(restarts.left_out, "workload");
        page.line(format!("Possibly stale, and left out without --possibly-stale: {left_out}."));
    }
    render_wider_command(page, restarts.wider_command.as_ref());
}

fn last_line(report: &Report, restarts: &Restarts) -> String {
    let place = match &restarts.choice {
        Choice::All => restarts.place.clone(),
        Choice::Named(ids) => names(ids),
        Choice::Unmatched(selector) => {
            return format!("No workload in {} matches {selector}, so none was checked.", restarts.place);
        }
    };
    let mut scope = restarts.coverage.clone();
    if restarts.left_out > 0 {
        scope += &format!("; {} possibly stale", restarts.left_out);
    }
    if !report.unchecked.is_empty() {
        scope += &format!("; {} not checked", report.unchecked.len());
    }
    if restarts.is_whole() {
        format!("Nothing that was checked in {place} is {} ({scope}).", restarts.threshold.name())
    } else if restarts.dry_run {
        format!("Nothing was changed. This plan is for {place} ({scope}).")
    } else {
        format!("Not finished: something in {place} may still have old data or be failing ({scope}).")
    }
}
