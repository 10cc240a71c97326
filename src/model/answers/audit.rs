//! A whole index judged at once, for reports: every finding, the counts, and what could not be checked.

pub mod impact;
pub mod left_out;

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::Serialize;

use crate::model::credential::status::Status;
use crate::model::findings::acceptance::Accepted;
use crate::model::findings::case::{Audience, Case};
use crate::model::findings::code::Code;
use crate::model::findings::finding::Finding;
use crate::model::findings::{evaluate, missing_match};
use crate::model::pairing::{Pairing, no_reloader};
use crate::model::policy::ReloaderSearch;
use crate::model::resource::id::Id;
use crate::model::resource::object::Object;
use crate::model::resource::secret::SecretWithWriters;
use crate::model::resource::workload::Workload;
use crate::model::staleness::container::JudgedPod;
use crate::model::{effect, wiring};

/// Of the workloads that consume a managed Secret.
#[derive(Default, Serialize)]
pub struct Counts {
    pub paired: usize,
    pub unpaired: usize,
    pub opted_out: usize,
    pub unknown: usize,
    pub stale: usize,
    pub possibly_stale: usize,
}

impl Counts {
    pub fn total(&self) -> usize {
        self.paired + self.unpaired + self.opted_out + self.unknown
    }
}

impl std::ops::AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.paired += other.paired;
        self.unpaired += other.unpaired;
        self.opted_out += other.opted_out;
        self.unknown += other.unknown;
        self.stale += other.stale;
        self.possibly_stale += other.possibly_stale;
    }
}

#[derive(Serialize)]
pub struct Patch {
    #[serde(flatten)]
    pub id: Id,
    pub change: String,
}

/// A terminating pod that may hold older data until it is gone.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Draining {
    #[serde(flatten)]
    pub pod: Id,
    pub secret: Arc<str>,
}

#[derive(Default)]
pub struct AuditResult {
    pub findings: BTreeSet<Finding>,
    pub accepted: BTreeSet<Accepted>,
    /// An accepted finding counts here all the same.
    pub counts: Counts,
    /// What injection would do, where it is taken to be on.
    pub patches: Vec<Patch>,
    pub unchecked: BTreeSet<String>,
    pub draining: BTreeSet<Draining>,
    /// The consumers of managed Secrets that are down, with no finding that says why. `unchecked` names them too.
    pub down: BTreeSet<Id>,
}

impl AuditResult {
    pub fn of<'a>(status: &Status, objects: impl IntoIterator<Item = &'a Object>) -> Self {
        let (mut result, index, now) = (Self::default(), status.graph.clusters[0].index, status.graph.now);
        for object in objects {
            let cx = index.context_for_report(&object.id().namespace, now);
            let namespace = index.namespace(cx.namespace);
            result.add(
                &Case::new(object, &namespace.secrets_of(object), namespace, Audience::Report, &cx).knowing(status),
            );
        }
        result.patches.sort_by(|a, b| a.id.cmp(&b.id));
        result
    }

    fn add(&mut self, case: &Case) {
        let cx = case.cx;
        let evaluation = evaluate(case);
        if let Some(workload) = case.workload() {
            self.count_pairing(workload, case);
        }
        self.unchecked.extend(left_out::of_case(case));
        for staleness in case.staleness_by_secret.iter().filter(|staleness| cx.is_managed(&staleness.secret)) {
            let draining =
                |judged: &JudgedPod| Draining { pod: judged.pod.id.clone(), secret: staleness.secret.name.clone() };
            self.draining.extend(staleness.draining().map(draining));
        }
        if let Some((status, group, _)) =
            case.checked_secrets().next().filter(|(_, group, _)| group.is_down(cx.now) && group.is_restartable())
        {
            let lags = case
                .checked_secrets()
                .any(|(.., staleness)| status.old_key_for(0, group, &staleness.secret.name).is_some());
            let is_explained =
                |finding: &Finding| finding.code.is_about_old_data() || finding.code == Code::FailingAfterRotation;
            if !lags && !evaluation.all().any(is_explained) {
                self.unchecked
                    .insert(format!("{}: it is down, and secretwire found no rotation that explains why", group.id));
                self.down.insert(group.id.clone());
            }
        }
        let has = |code| evaluation.all().any(|finding| finding.code == code);
        if has(Code::Stale) {
            self.counts.stale += 1;
        } else if has(Code::PossiblyStale) {
            self.counts.possibly_stale += 1;
        }
        if let Some((writer, target)) = case.writer()
            && !cx.inject
        {
            if missing_match::is_unchecked(case) {
                self.unchecked.insert(format!("{}: match on Secret {}, which cannot be read", writer.id, target.name));
            } else if target.has_unknown_annotations() {
                self.unchecked
                    .insert(format!("{}: match on Secret {}, as ESO renders its annotations", writer.id, target.name));
            }
        }
        if cx.inject
            && let Some(plan) = wiring::plan(case.object, case.secrets, cx)
        {
            self.patches.push(Patch { id: case.object.id().clone(), change: plan.propose(cx) });
        }
        self.findings.extend(evaluation.findings);
        self.accepted.extend(evaluation.accepted);
    }

    /// A workload counts by the worst of its pairings.
    fn count_pairing(&mut self, workload: &Workload, case: &Case) {
        let cx = case.cx;
        if workload.deleting || !cx.policy.covers(workload) {
            return;
        }
        let plan = if cx.inject { wiring::plan(case.object, case.secrets, cx) } else { None };
        let on_workload = wiring::after(&workload.annotations, plan.as_ref());
        let mut pairings = Vec::new();
        for secret in consumed(workload, case) {
            let pairing = wiring::pairing_afterwards(workload, &on_workload, secret, cx);
            let opts_out = matches!(pairing, Pairing::OptedOut(_)) || effect::opt_out(workload, secret, cx).is_some();
            if !opts_out
                && cx.visibility.reloader == ReloaderSearch::Partial
                && no_reloader::why(workload, secret, cx).is_some()
            {
                self.unchecked
                    .insert("whether a Reloader runs: you may not list Deployments in all namespaces".to_owned());
            }
            if !opts_out {
                self.unchecked.extend(cx.reloader.doubts(cx.namespace, cx.labels));
            }
            pairings.push(pairing);
        }
        if pairings.iter().any(|pairing| matches!(pairing, Pairing::Unpaired(_))) {
            self.counts.unpaired += 1;
        } else if pairings.iter().any(|pairing| matches!(pairing, Pairing::Unknown(_))) {
            self.counts.unknown += 1;
        } else if pairings.iter().any(|pairing| pairing.restarts()) {
            self.counts.paired += 1;
        } else if !pairings.is_empty() {
            self.counts.opted_out += 1;
        }
    }
}

/// The managed Secrets that Reloader sees the workload reference.
fn consumed<'a>(workload: &'a Workload, case: &'a Case) -> impl Iterator<Item = &'a SecretWithWriters> {
    case.secrets.iter().filter(|secret| case.cx.is_managed(secret) && workload.consumes(&secret.name))
}
