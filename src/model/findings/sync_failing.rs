//! `sync-failing`: an ExternalSecret is not Ready, so rotations do not reach its Secret.

use super::case::Case;
use super::code::Code;
use super::command::{Action, Command};
use super::finding::Finding;
use super::fix::Fix;
use crate::model::resource::external_secret::sync::SyncProblem;

pub fn check(case: &Case) -> Vec<Finding> {
    let Some((writer, target)) = case.writer() else { return Vec::new() };
    let Some(SyncProblem::Failing(reason)) = writer.sync_problem(case.cx.now) else { return Vec::new() };
    let message = format!("it is not Ready ({reason}), so rotations do not reach Secret {}", target.name);
    let fix = Fix::Describe(Command::new(Action::Describe(writer.id.clone()), case.cx.policy));
    vec![Finding::new(&writer.id, Code::SyncFailing, message, fix).about(&target.name)]
}
