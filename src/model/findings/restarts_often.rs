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
use crate::model::resource::stamp::Change;
use crate::model::resource::workload::Workload;

const DAY: SignedDuration = SignedDuration::from_hours(24);

pub fn check(case: &Case) -> Vec<Finding> {
    by_generator(case).or_else(|| by_writes_seen(case)).into_iter().collect()
}

fn generates(writer: &ExternalSecret) -> bool {
    writer.has_generator && !writer.immutable && writer.period().is_some()
}

fn by_generator(case: &Case) -> Option<Finding> {
    let (writer, target) = case.writer()?;
    let interval = writer.period()?;
    if !generates(writer) || !case.cx.is_managed(target) || target.annotations().is_ignored() {
        return None;
    }
    let name = &target.name;
    let may_restart = |workload: &Workload| {
        let pairing = Pair::new(workload, target).given_match(case.cx).pairing(case.cx);
        workload.consumes(name) && !matches!(pairing, Pairing::OptedOut(_)) && workload.id.kind != Kind::Job
    };
    if !case.namespace.consumers(name).any(may_restart) {
        return None;
    }
    let message =
        format!("a generator gives Secret {name} new data every {interval}, and its consumers restart each time");
    Some(Finding::new(&writer.id, Code::RestartsOften, message, Fix::RefreshLessOften).about(name))
}

/// For a cause that no manifest shows. Only `serve` watches for long enough to see it.
fn by_writes_seen(case: &Case) -> Option<Finding> {
    let Object::Secret(stored) = case.object else { return None };
    let secret = case.target()?;
    let name = &secret.name;
    let writes = case.namespace.recent_writes.of(name);
    let since = writes.first()?.time();
    if writes.len() < KEPT || case.cx.now.duration_since(since) >= DAY {
        return None;
    }
    let has_its_own_finding = would_loop(secret) || secret.writers.iter().any(|writer| generates(writer));
    if has_its_own_finding || !case.cx.is_managed(secret) || secret.annotations().is_ignored() {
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
