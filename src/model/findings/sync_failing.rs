//! `sync-failing`: an ExternalSecret is not Ready, so rotations do not reach its Secret.

use super::case::Case;
use super::code::Code;
use super::finding::Finding;
use super::fix::Fix;

pub fn check(case: &Case) -> Vec<Finding> {
    let Some((writer, target)) = case.writer() else { return Vec::new() };
    let Some(reason) = &writer.failure else { return Vec::new() };
    let message = format!("it is not Ready ({reason}), so rotations do not reach Secret {}", target.name);
    let fix = Fix::DescribeExternalSecret(writer.id.clone());
    vec![Finding::new(&writer.id, Code::SyncFailing, message, fix).about(&target.name)]
}
