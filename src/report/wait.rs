//! The verdict of `wait` and `rotate`, and its text.

use jiff::Timestamp;
use serde::Serialize;

use super::text::{API_READERS, Page};
use super::{Details, Origin, Report, Status};
use crate::model::answers::wait::holders::{Fate, HolderFate};
use crate::model::answers::wait::proof::{Assumption, Blocker};
use crate::model::answers::wait::{FollowedSecret, Proves, Verdict, WaitResult};
use crate::model::credential::follow::Relation;
use crate::model::findings::command::Command;
use crate::model::findings::fix::Fix;
use crate::model::resource::namespaces::Namespaces;
use crate::model::text::{count, some_of, span};

const BEYOND_ANY_SEARCH: [&str; 5] = [
    "Copies outside these clusters, as in Git, CI, a laptop or another remote key.",
    "Data that is compressed, encrypted, hashed or in hexadecimal, such as Helm's releases, and values in images, volumes, custom resources, earlier revisions of a workload, or annotations other than a pod's.",
    "Programs that read Secrets through the Kubernetes API, and sessions or mounts that outlive their pod.",
    "A Secret, a ConfigMap or a key that was removed before the first look, unless a running container requires it by name.",
    "An object that got the value and lost it again between two runs.",
];

#[derive(Clone, Serialize)]
pub struct WaitReport {
    pub verdict: Verdict,
    /// What was asked about, in words.
    pub question: String,
    pub clusters: Vec<ClusterVerdict>,
    #[serde(flatten)]
    pub result: WaitResult,
    /// What limits this verdict, beside its assumptions.
    pub caveats: Vec<String>,
    /// What limits every verdict of its kind.
    pub limits: Vec<String>,
    /// The command that would tell whether an old value may be revoked.
    #[serde(skip)]
    pub search_command: Option<Command>,
    /// Only its assumptions keep it from being clear.
    #[serde(skip)]
    is_refused: bool,
}

#[derive(Clone, Serialize)]
pub struct ClusterVerdict {
    pub context: String,
    pub cluster: String,
    pub namespace: Namespaces,
    /// Who the API server took us for.
    pub user: Option<String>,
    pub verdict: Verdict,
}

impl WaitReport {
    /// `origins` and `users` have one for each cluster.
    pub fn new(
        result: WaitResult,
        origins: &[Origin],
        users: Vec<Option<String>>,
        question: String,
        strict: bool,
    ) -> Self {
        let mut caveats = Vec::new();
        if !result.failing_before.is_empty() {
            let names = some_of(result.failing_before.keys().map(ToString::to_string));
            caveats.push(format!("Failing already before the change, and so no test of the new value: {names}."));
        }
        if result.has_no_reader && result.pods == 0 && result.verdict() == Verdict::Clear {
            caveats.push(format!("No pod or workload refers to these Secrets. {API_READERS}"));
        }
        let limits = match (result.proves, result.proof_begins) {
            (Proves::Delivery, _) => {
                vec!["Copies of the old value elsewhere in the cluster.".to_owned(), API_READERS.to_owned()]
            }
            (Proves::Revocation, begins) => {
                let earlier = begins
                    .map(|time| format!("Containers that got the value from an object that lost it before {time}."));
                earlier.into_iter().chain(BEYOND_ANY_SEARCH.map(str::to_owned)).collect()
            }
        };
        let cluster = |(n, (origin, user)): (usize, (&Origin, _))| ClusterVerdict {
            context: origin.context.clone(),
            cluster: origin.cluster.clone(),
            namespace: origin.scope.namespace.clone(),
            user,
            verdict: result.verdict_of(n),
        };
        let clusters = origins.iter().zip(users).enumerate().map(cluster).collect();
        let is_strict = strict || result.proves == Proves::Revocation;
        let is_refused = is_strict && result.verdict() == Verdict::Clear && !result.assumed().is_empty();
        let verdict = if is_refused { Verdict::Unknown } else { result.verdict() };
        Self { verdict, question, clusters, result, caveats, limits, search_command: None, is_refused }
    }

    pub fn status(&self) -> Status {
        match self.verdict {
            Verdict::Clear => Status::Success,
            Verdict::Held => Status::Failure,
            Verdict::Unknown => Status::Error,
        }
    }

    pub fn unchecked(&self) -> impl Iterator<Item = String> {
        let context_of =
            |cluster: usize| if self.clusters.len() > 1 { self.clusters[cluster].context.as_str() } else { "" };
        self.result.gaps.unseen.iter().map(move |unseen| in_context(context_of(unseen.cluster), &unseen.cause))
    }

    pub fn into_report(self, origin: Origin) -> Report {
        let (unchecked, status) = (self.unchecked().collect(), self.status());
        Report { unchecked, ..Report::without_findings(Details::Wait(Box::new(self))) }
            .with_origin(origin)
            .with_exit(status)
    }

    pub(super) fn last_line(&self) -> String {
        let place = place(self.clusters.iter().map(|cluster| (&cluster.namespace, cluster.context.as_str())));
        let WaitResult { proves, pods, overruled, proof_begins, .. } = &self.result;
        let mut scope = vec![format!("{} checked", count(*pods, "pod"))];
        let assumptions = count(self.result.assumed().len(), "assumption");
        scope.extend((!self.result.assumed().is_empty()).then(|| assumptions.clone()));
        scope.extend((!overruled.is_empty()).then(|| format!("{} overruled", overruled.len())));
        scope.extend(proof_begins.map(|time| format!("changes followed since {time}")));
        let (scope, no) =
            (scope.join(", "), if *proves == Proves::Revocation { "Do not revoke yet" } else { "Not up to date" });
        match (self.verdict, proves) {
            (Verdict::Clear, Proves::Revocation) => {
                format!("Clear: you may revoke it. The old value is gone from {place} ({scope}).")
            }
            (Verdict::Clear, Proves::Delivery) => format!(
                "Up to date: the change has reached every reader in {place} ({scope}). Nobody searched the cluster for copies of the old value."
            ),
            (Verdict::Held, _) => {
                format!(
                    "{no}: in {place}, something still has the old value or does not work with the new one ({}).",
                    counts(&self.result)
                )
            }
            (Verdict::Unknown, _) if self.is_refused => {
                format!("{no}: the verdict would rest on the {assumptions} above.")
            }
            (Verdict::Unknown, _) => format!("{no}: not enough could be seen in {place}."),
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
    render_evidence(page, report, wait);
    if let Some(command) = wait.search_command.as_ref().filter(|_| wait.verdict == Verdict::Clear) {
        page.paragraph("", "", "To learn whether you may revoke a value, run this before and after you rotate it:");
        page.command("  ", command);
    }
    page.paragraph("", "", wait.last_line());
}

/// All that stands between the Secrets and the last line.
pub(super) fn render_evidence(page: &mut Page, report: &Report, wait: &WaitReport) {
    let result = &wait.result;
    if !result.blockers().is_empty() {
        page.end_paragraph();
    }
    for Blocker { context, id, state, message, fix, .. } in result.blockers() {
        page.paragraph("  ", "    ", format!("{}  {}", state.name(), in_context(context, id)));
        page.paragraph("    ", "    ", message);
        if *fix == Fix::Wait {
            page.line("    this clears by itself");
        } else {
            page.fix("    ", fix);
        }
    }
    page.section("Not checked", &report.unchecked);
    page.section("Overruled with --assume", &result.overruled);
    if result.verdict() == Verdict::Clear {
        page.section("Assumed", result.assumed().iter().map(describe_assumption));
    }
    if wait.verdict == Verdict::Clear && result.proves == Proves::Revocation {
        let line =
            |holder: &HolderFate| format!("{}: {}", in_context(&holder.context, &holder.id), describe_fate(holder));
        page.section("Had the old value", result.holders.iter().map(line));
    }
    page.end_paragraph();
    for caveat in &wait.caveats {
        page.paragraph("", "", caveat);
    }
}

pub(super) fn describe_fate(HolderFate { keys, readers, found_at, lost_at, fate, .. }: &HolderFate) -> String {
    let by = lost_at.map(|time| format!(" by {time}")).unwrap_or_default();
    let fate = match fate {
        Fate::HasIt => "it is still there",
        Fate::Overruled => "it is still there, and was overruled",
        Fate::Changed => "changed",
        Fate::Deleted => "deleted",
    };
    let readers = if readers.is_empty() { String::new() } else { format!(", and read by {}", some_of(readers)) };
    format!("found in {} at {found_at}{readers}; {fate}{by}", some_of(keys))
}

pub(super) fn describe_assumption(Assumption { context, subject, message, proof, .. }: &Assumption) -> String {
    let overrule = subject.as_ref().map(|id| format!("; to accept it: --assume {}", id.path())).unwrap_or_default();
    let subject = subject.as_ref().map(|id| format!("{id}: ")).unwrap_or_default();
    in_context(context, format!("{subject}{message} (to prove it: {proof}{overrule})"))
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
            let bound = if secret.change_proven { "at" } else { "at or before" };
            format!("{}{relation}: data last changed {} ago, {bound} {time}", secret.id, span(now.duration_since(time)))
        }
        None => format!("{}{relation}: the time of its last change is unknown", secret.id),
    }
}

fn by_state(result: &WaitResult) -> impl Iterator<Item = (String, &[Blocker])> {
    let groups = result.blockers().chunk_by(|a, b| a.state == b.state);
    groups.map(|same| (format!("{} {}", same.len(), same[0].state.name()), same))
}

/// Such as "2 stale, 1 draining".
fn counts(result: &WaitResult) -> String {
    let unseen = (!result.gaps.unseen.is_empty()).then(|| format!("{} not checked", result.gaps.unseen.len()));
    Vec::from_iter(by_state(result).map(|(count, _)| count).chain(unseen)).join(", ")
}

/// The same with names.
pub(super) fn what_is_left(result: &WaitResult) -> String {
    let name = |blocker: &Blocker| in_context(&blocker.context, &blocker.id);
    let named = by_state(result).map(|(count, same)| format!("{count} ({})", some_of(same.iter().map(name))));
    let unseen = result.gaps.unseen.first().map(|unseen| format!("what cannot be seen ({})", unseen.cause));
    Vec::from_iter(named.chain(unseen)).join(", ")
}
