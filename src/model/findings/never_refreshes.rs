//! `never-refreshes`: an ExternalSecret with `refreshInterval: 0`, and no `refreshPolicy` to say that this is meant.

use super::case::Case;
use super::code::Code;
use super::finding::Finding;
use super::fix::Fix;
use crate::model::resource::external_secret::{Refresh, ZERO_INTERVAL};

pub fn check(case: &Case) -> Vec<Finding> {
    let Some((writer, target)) = case.writer() else { return Vec::new() };
    // A refresh would make a generator replace its value, and could not change an immutable Secret.
    let could_refresh = writer.target.is_some() && !writer.has_generator && !writer.immutable;
    if writer.refresh != Refresh::Never(ZERO_INTERVAL) || !could_refresh || !case.cx.is_managed(target) {
        return Vec::new();
    }
    let message = format!("it has {ZERO_INTERVAL}, so a rotation at the provider never reaches Secret {}", target.name);
    let fix =
        Fix::plain("set refreshInterval to a time such as 1h; if one sync is meant, set refreshPolicy: CreatedOnce");
    vec![Finding::new(&writer.id, Code::NeverRefreshes, message, fix).about(&target.name)]
}
