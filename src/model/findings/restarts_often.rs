//! `restarts-often`: a Secret gets new data so often that its consumers' restarts may come as a surprise.

use super::case::Case;
use super::code::Code;
use super::finding::Finding;
use super::fix::Fix;
use crate::model::pairing::{Pair, Pairing};
use crate::model::resource::kind::Kind;
use crate::model::resource::workload::Workload;

pub fn check(case: &Case) -> Vec<Finding> {
    let Some((writer, target)) = case.writer() else { return Vec::new() };
    let Some(interval) = writer.period() else { return Vec::new() };
    if !writer.has_generator || writer.immutable || !case.cx.is_managed(target) || target.annotations().is_ignored() {
        return Vec::new();
    }
    let name = &target.name;
    let may_restart = |workload: &Workload| {
        let pairing = Pair::new(workload, target).given_match().pairing(case.cx);
        workload.consumes(name) && !matches!(pairing, Pairing::OptedOut(_)) && workload.id.kind != Kind::Job
    };
    if !case.namespace.consumers(name).any(may_restart) {
        return Vec::new();
    }
    let message =
        format!("a generator gives Secret {name} new data every {interval}, and its consumers restart each time");
    vec![Finding::new(&writer.id, Code::RestartsOften, message, Fix::RefreshLessOften).about(name)]
}
