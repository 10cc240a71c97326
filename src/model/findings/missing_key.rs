//! `missing-key`: a workload requires a key that its Secret lacks, so its next pod will not start.

use super::case::{Audience, Case};
use super::code::Code;
use super::finding::Finding;
use super::fix::Fix;
use crate::model::policy::Context;
use crate::model::resource::data_keys::Presence;
use crate::model::resource::secret::SecretWithWriters;
use crate::model::resource::workload::Workload;
use crate::model::text::quote;

pub fn check(case: &Case) -> Vec<Finding> {
    if let Some(workload) = case.workload() {
        return case.secrets.iter().filter_map(|secret| missing_key(workload, secret, case.cx)).collect();
    }
    match case.target() {
        // Whoever takes a key out of a Secret hears of the workloads that need it.
        Some(secret) if case.audience == Audience::Admission => case
            .namespace
            .consumers(&secret.name)
            .filter_map(|workload| missing_key(workload, secret, case.cx))
            .collect(),
        _ => Vec::new(),
    }
}

pub fn lacks_key(workload: &Workload, secret: &SecretWithWriters, cx: &Context) -> bool {
    missing_key(workload, secret, cx).is_some()
}

fn missing_key(workload: &Workload, secret: &SecretWithWriters, cx: &Context) -> Option<Finding> {
    if !cx.policy.covers(workload) {
        return None;
    }
    let (id, name) = (&workload.id, &secret.name);
    let missing: Vec<_> =
        workload.required_keys(name).iter().filter(|key| secret.presence(key).is_absent()).cloned().collect();
    let first = missing.first()?;
    let more = if missing.len() > 1 { format!(" and {} more", missing.len() - 1) } else { String::new() };
    let keys = format!("key {}{more}", quote(first));
    let lacks = if secret.presence(first) == Presence::Missing { "lacks" } else { "is not written with" };
    let message = format!("Secret {name} {lacks} {keys}, so the next pod of {} {} will not start", id.kind, id.name);
    let fix = Fix::EditWriter(format!("supply {keys}, or stop requiring it in {} {}", id.kind, id.name));
    Some(Finding { keys: missing, ..Finding::new(id, Code::MissingKey, message, fix).about(name) })
}
