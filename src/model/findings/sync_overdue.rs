//! `sync-overdue`: ESO has stopped syncing an ExternalSecret, and its status shows no failure.

use jiff::{SignedDuration, Timestamp};

use super::case::{Audience, Case};
use super::code::Code;
use super::command::Action;
use super::finding::Finding;
use super::fix::Fix;
use crate::model::resource::external_secret::ExternalSecret;
use crate::model::resource::external_secret::sync::SyncProblem;

/// Each edit is unsynced for a moment, which is no news for `serve`.
const AFTER_EDIT: SignedDuration = SignedDuration::from_mins(1);
/// A new one may be waiting for its store, or for ESO to be installed.
const AFTER_CREATION: SignedDuration = SignedDuration::from_mins(10);

pub fn check(case: &Case) -> Vec<Finding> {
    let Some((writer, target)) = case.writer() else { return Vec::new() };
    if due_at(writer, case.audience).is_none_or(|time| case.cx.now < time) {
        return Vec::new();
    }
    let cause = match writer.sync_problem(case.cx.now) {
        Some(SyncProblem::NeverSynced) => "ESO has never synced it".to_owned(),
        Some(SyncProblem::SpecPending) => "ESO has not synced its current spec".to_owned(),
        Some(SyncProblem::Overdue(time)) => {
            format!("it refreshes every {}, and last synced at {time}", writer.period().unwrap_or_default())
        }
        Some(SyncProblem::Failing(_)) | None => return Vec::new(),
    };
    let fix =
        Fix::with_command("check that ESO is running, and run", Action::Describe(writer.id.clone()), case.cx.policy);
    let message = format!("{cause}, so rotations may not reach Secret {}", target.name);
    vec![Finding::new(&writer.id, Code::SyncOverdue, message, fix).about(&target.name)]
}

/// When it gets the finding, if no sync comes. `None` for a manifest, and for one that has `sync-failing`.
pub fn due_at(writer: &ExternalSecret, audience: Audience) -> Option<Timestamp> {
    let written = writer.spec_written.filter(|_| writer.failure.is_none())?;
    let of_spec = match (writer.awaits_sync(), writer.synced_at, audience) {
        (false, ..) => None,
        (true, None, _) => written.checked_add(AFTER_CREATION).ok(),
        // An edit of the interval alone is how a child is forced, and leaves nothing out of date.
        (true, Some(_), Audience::Report) if writer.content_written == Some(written) => Some(Timestamp::MIN),
        (true, Some(_), _) => written.checked_add(AFTER_EDIT).ok(),
    };
    of_spec.into_iter().chain(writer.overdue_at()).min()
}
