//! `operator-managed`: an operator looks after the workload, and may restart it or revert a restart.

use super::case::{Audience, Case};
use super::code::Code;
use super::finding::Finding;
use super::fix::Fix;
use crate::model::pairing::wants_restarts;
use crate::model::resource::secret::SecretWithWriters;

pub fn check(case: &Case) -> Vec<Finding> {
    let Some(workload) = case.workload() else { return Vec::new() };
    let message = match (&workload.input_hash, &workload.owner) {
        _ if workload.is_ignored() || workload.deleting => return Vec::new(),
        (Some(key), _) => format!("an operator stamps {key} on it, and may restart it or revert a restart"),
        (None, Some(owner)) => format!("{owner} owns it, and may restart it or revert a restart"),
        (None, None) => return Vec::new(),
    };
    let is_rotated = |secret: &SecretWithWriters| wants_restarts(secret, case.cx) && workload.consumes(&secret.name);
    let is_ours_to_pair = case.cx.policy.covers(workload) && case.secrets.iter().any(is_rotated);
    // An operator's hash may cover any Secret, so a report lists these whether or not one is managed.
    let is_of_interest = case.audience == Audience::Report && workload.input_hash.is_some();
    if !is_ours_to_pair && !is_of_interest {
        return Vec::new();
    }
    let fix = Fix::plain("check whether the operator restarts it when its Secrets change");
    vec![Finding::new(&workload.id, Code::OperatorManaged, message, fix)]
}
