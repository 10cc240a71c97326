//! `wait`'s part of a report, and its text.

use jiff::Timestamp;
use serde::Serialize;

use super::text::Page;
use super::{Details, Origin, Report, Status};
use crate::model::answers::audit::AuditResult;
use crate::model::answers::wait::proof::{Assumption, Blocker};
use crate::model::answers::wait::{FollowedSecret, Verdict, WaitResult};
use crate::model::credential::follow::Relation;
use crate::model::credential::search::MIN_SEARCHED_BYTES;
use crate::model::findings::fix::Fix;
use crate::model::resource::namespaces::Namespaces;
use crate::model::text::{count, some_of, span};

#[derive(Serialize)]
pub struct WaitReport {
    pub verdict: Verdict,
    /// What was asked about, in words.
    pub question: String,
    pub clusters: Vec<ClusterVerdict>,
    #[serde(flatten)]
    pub result: WaitResult,
    /// What limits this verdict, beside its assumptions.
    pub caveats: Vec<String>,
    #[serde(skip)]
    strict: bool,
}

#[derive(Serialize)]
pub struct ClusterVerdict {
    pub context: String,
    pub cluster: String,
    pub namespace: Namespaces,
    pub verdict: Verdict,
}

impl WaitReport {
    /// `origins` has one for each cluster.
    pub fn of(
        result: WaitResult,
        origins: Vec<Origin>,
        question: String,
        has_short_value: bool,
        strict: bool,
    ) -> Report {
        let mut caveats = Vec::new();
        if has_short_value {
            caveats.push(format!("A value under {MIN_SEARCHED_BYTES} bytes is only compared whole, so it is not found inside a URL or a file."));
        }
        if result.has_unconfirmed_old_value && result.verdict() == Verdict::Clear {
            caveats.push("The old value was found nowhere. A file with the wrong value gives that too, so rely on it only if an earlier run found the value.".to_owned());
        }
        if !result.failing_before.is_empty() {
            let names = some_of(result.failing_before.iter().map(ToString::to_string));
            caveats.push(format!("Failing already before the change, and so no test of the new value: {names}."));
        }
        let clusters: Vec<_> = origins
            .iter()
            .enumerate()
            .map(|(n, origin)| ClusterVerdict {
                context: origin.context.clone(),
                cluster: origin.cluster.clone(),
                namespace: origin.scope.namespace.clone(),
                verdict: result.verdict_of(n),
            })
            .collect();
        let context_of = |cluster: usize| if clusters.len() > 1 { clusters[cluster].context.as_str() } else { "" };
        let unchecked =
            result.gaps.unseen.iter().map(|unseen| in_context(context_of(unseen.cluster), &unseen.cause)).collect();
        let wait = Self { verdict: result.verdict(), question, clusters, result, caveats, strict };
        let status = match wait.verdict {
            Verdict::Clear if wait.is_refused() => Status::Error,
            Verdict::Clear => Status::Success,
            Verdict::Held => Status::Failure,
            Verdict::Unknown => Status::Error,
        };
        let wait = Self { verdict: if wait.is_refused() { Verdict::Unknown } else { wait.verdict }, ..wait };
        let report = Report::new(AuditResult { unchecked, ..AuditResult::default() }, Details::Wait(Box::new(wait)));
        Report { origin: origins.into_iter().next(), ..report }.with_exit(status)
    }

    /// Whether only `--strict` keeps it from being clear.
    fn is_refused(&self) -> bool {
        self.strict && self.result.verdict() == Verdict::Clear && !self.result.assumed().is_empty()
    }

    pub(super) fn last_line(&self) -> String {
        let place = place(self.clusters.iter().map(|cluster| (&cluster.namespace, cluster.context.as_str())));
        let (pods, assumed) = (count(self.result.pods, "pod"), self.result.assumed().len());
        match self.verdict {
            _ if self.is_refused() => {
                format!("Do not revoke yet: --strict refuses the {} above.", count(assumed, "assumption"))
            }
            Verdict::Clear if assumed == 0 => {
                format!("Clear: no container in {place} can hold older data ({pods} checked).")
            }
            Verdict::Clear => format!(
                "Clear: no container in {place} can hold older data ({pods} checked, {}).",
                count(assumed, "assumption")
            ),
            Verdict::Held => format!(
                "Do not revoke yet: older data may still be held or needed in {place} ({}).",
                progress(&self.result)
            ),
            Verdict::Unknown => format!("Do not revoke yet: not enough could be seen in {place}."),
        }
    }
}

/// Such as "namespace shop", or "contexts eu, us".
pub fn place<'a>(clusters: impl Iterator<Item = (&'a Namespaces, &'a str)>) -> String {
    let clusters: Vec<_> = clusters.collect();
    let describe = |&(namespace, context): &(&Namespaces, &str)| match namespace {
        Namespaces::All => context.to_owned(),
        Namespaces::One(name) => format!("{context} (namespace {name})"),
    };
    match &clusters[..] {
        [(namespace, _)] => namespace.to_string(),
        _ => format!("contexts {}", clusters.iter().map(describe).collect::<Vec<_>>().join(", ")),
    }
}

pub(super) fn in_context(context: &str, text: impl std::fmt::Display) -> String {
    if context.is_empty() { text.to_string() } else { format!("[{context}] {text}") }
}

pub(super) fn render(page: &mut Page, report: &Report, wait: &WaitReport) {
    let Some(Origin { generated_at, .. }) = &report.origin else { return };
    for secret in &wait.result.secrets {
        page.paragraph("", "  ", in_context(&secret.context, describe(secret, *generated_at)));
    }
    if !wait.result.blockers().is_empty() {
        page.end_paragraph();
    }
    for Blocker { context, id, state, message, fix, .. } in wait.result.blockers() {
        page.paragraph("  ", "    ", format!("{}  {}", state.name(), in_context(context, id)));
        page.paragraph("    ", "    ", message);
        if *fix == Fix::Wait {
            page.line("    this clears by itself");
        } else {
            page.fix("    ", fix);
        }
    }
    page.section("Not checked", &report.unchecked);
    if wait.result.verdict() == Verdict::Clear {
        page.section("Assumed", wait.result.assumed().iter().map(describe_assumption));
    }
    page.end_paragraph();
    for caveat in &wait.caveats {
        page.paragraph("", "", caveat);
    }
    page.paragraph("", "", wait.last_line());
}

pub(super) fn describe_assumption(Assumption { context, subject, message, proof, .. }: &Assumption) -> String {
    let subject = subject.as_ref().map(|id| format!("{id}: ")).unwrap_or_default();
    in_context(context, format!("{subject}{message} (to prove it: {proof})"))
}

/// Why a Secret is followed that was not asked about.
pub(super) fn describe_relation(relation: &Relation) -> Option<String> {
    Some(match relation {
        Relation::Asked => return None,
        Relation::HasOldValue => "found by the old value".to_owned(),
        Relation::SameRemoteKey(other) => format!("from the same remote key as {other}"),
        Relation::MaybeSameRemoteKey(other) => format!("from what may be the same remote key as {other}"),
        Relation::CopyOf(source) => format!("a copy of {source}"),
        Relation::SourceOf(copy) => format!("the source of {copy}"),
        Relation::ReplacedBy(successor) => format!("replaced by {successor}"),
        Relation::SameValue(other) => format!("with the same value as {other}"),
    })
}

fn describe(secret: &FollowedSecret, now: Timestamp) -> String {
    let as_copy = || secret.copy_of.clone().and_then(|source| describe_relation(&Relation::CopyOf(source)));
    let relation = describe_relation(&secret.followed_because)
        .or_else(as_copy)
        .map(|words| format!(", {words}"))
        .unwrap_or_default();
    match secret.last_change {
        Some(time) => {
            let bound = if secret.change_proven { "" } else { "no later than " };
            format!(
                "{}{relation}: data last changed {bound}{} ago, at {time}",
                secret.id,
                span(now.duration_since(time))
            )
        }
        None => format!("{}{relation}: nothing tells when its data last changed", secret.id),
    }
}

/// What is left, such as "2 stale, 1 draining".
pub fn progress(result: &WaitResult) -> String {
    let groups = result.blockers().chunk_by(|a, b| a.state == b.state);
    let mut parts: Vec<_> = groups.map(|same| format!("{} {}", same.len(), same[0].state.name())).collect();
    match result.gaps.unseen.first() {
        Some(unseen) if parts.is_empty() => {
            parts.push(format!("what cannot be seen: {}", crate::model::text::printable(&unseen.cause)))
        }
        Some(_) => parts.push(format!("{} not checked", result.gaps.unseen.len())),
        None if parts.is_empty() => parts.push(count(result.assumed().len(), "assumption")),
        None => {}
    }
    parts.join(", ")
}
