//! `restarts-often`: a Secret gets new data so often that its consumers' restarts may come as a surprise.

use jiff::SignedDuration;

use super::case::Case;
use super::code::Code;
use super::finding::Finding;
use super::fix::Fix;
use crate::model::index::recent_writes::KEPT;
use crate::model::pairing::restart_loop::would_loop;
use crate::model::pairing::{Pair, Pairing};
use crate::model::resource::external_secret::ExternalSecret;
use crate::model::resource::kind::Kind;
use crate::model::resource::object::Object;
use crate::model::resource::secret::SecretWithWriters;
use crate::model::resource::stamp::Change;
use crate::model::resource::workload::Workload;

const DAY: SignedDuration = SignedDuration::from_hours(24);

pub fn check(case: &Case) -> Vec<Finding> {
    let Some(secret) = case.target().filter(|secret| case.cx.is_managed(secret) && !secret.annotations().is_ignored())
    else {
        return Vec::new();
    };
    Vec::from_iter(by_design(case, secret).or_else(|| by_writes_seen(case, secret)))
}

fn generates(writer: &ExternalSecret) -> bool {
    writer.has_generator && !writer.immutable && writer.period().is_some()
}

/// For a producer that makes new data by itself.
fn by_design(case: &Case, secret: &SecretWithWriters) -> Option<Finding> {
    let name = &secret.name;
    let (cause, fix) = match case.object {
        Object::ExternalSecret(writer) if generates(writer) => (
            format!("a generator gives Secret {name} new data every {}", writer.period()?),
            "lengthen refreshInterval, or use refreshPolicy: OnChange",
        ),
        Object::Secret(stored) if stored.is_dynamic => (
            format!("a VaultDynamicSecret gives Secret {name} new data whenever its TTL ends"),
            "if that is too often, lengthen the TTL of its role in Vault",
        ),
        _ => return None,
    };
    // Whoever put a workload in `rolloutRestartTargets` asked for its restarts.
    let may_restart = |workload: &Workload| {
        let pairing = Pair::new(workload, secret).given_match(case.cx).pairing(case.cx);
        let is_meant = matches!(pairing, Pairing::OptedOut(_) | Pairing::ByProducer);
        workload.consumes(name) && !is_meant && workload.id.kind != Kind::Job
    };
    let message = format!("{cause}, and its consumers restart each time");
    let finding = Finding::new(case.object.id(), Code::RestartsOften, message, Fix::plain(fix)).about(name);
    case.namespace.consumers(name).any(may_restart).then_some(finding)
}

/// For a cause that no manifest shows. Only `serve` watches for long enough to see it.
fn by_writes_seen(case: &Case, secret: &SecretWithWriters) -> Option<Finding> {
    let Object::Secret(stored) = case.object else { return None };
    let name = &secret.name;
    let writes = case.namespace.recent_writes.of(name);
    let since = writes.first()?.time();
    if writes.len() < KEPT || case.cx.now.duration_since(since) >= DAY {
        return None;
    }
    let has_its_own_finding = would_loop(secret) || secret.writers.iter().any(|writer| generates(writer));
    if has_its_own_finding {
        return None;
    }
    if !case.namespace.consumers(name).any(|workload| Pair::new(workload, secret).pairing(case.cx).restarts()) {
        return None;
    }
    let verb = if writes.iter().all(|write| matches!(write, Change::At(_))) { "changed" } else { "was written" };
    let message =
        format!("Secret {name} {verb} {KEPT} times since {since}, and each change of its data restarts its consumers");
    Some(Finding::new(&stored.id, Code::RestartsOften, message, Fix::FindWhatChangesIt).about(name))
}
