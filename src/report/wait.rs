//! `wait`'s part of a report, and its text.

use jiff::Timestamp;
use serde::Serialize;

use super::text::{API_READERS, Page};
use super::{Origin, Report};
use crate::model::answers::wait::{Blocker, FollowedSecret, Since, Verdict, WaitResult};
use crate::model::findings::fix::Fix;
use crate::model::text::{count, span};

#[derive(Serialize)]
pub struct WaitReport {
    pub verdict: Verdict,
    #[serde(flatten)]
    pub result: WaitResult,
    /// What no verdict takes in.
    pub caveats: Vec<String>,
}

impl WaitReport {
    pub fn new(result: WaitResult, since: Since) -> Self {
        let mut caveats = Vec::new();
        let sources = || result.secrets.iter().filter(|secret| secret.copy_of.is_none());
        if !matches!(since, Since::Given(_)) {
            caveats.push(
                "If the provider has a newer value than the Secret, pass --since with the time that it got it."
                    .to_owned(),
            );
        } else if result.verdict() == Verdict::Clear && sources().all(|secret| secret.last_change < result.since) {
            caveats.push("No data has changed since the time given. If that time is right, the provider gave ESO the same value as before.".to_owned());
        }
        caveats.push(API_READERS.to_owned());
        Self { verdict: result.verdict(), result, caveats }
    }
}

pub(super) fn render(page: &mut Page, report: &Report, wait: &WaitReport) {
    let Some(Origin { generated_at, scope, .. }) = &report.origin else { return };
    let WaitResult { secrets, pods, blockers, .. } = &wait.result;
    for secret in secrets {
        page.paragraph("", "  ", describe(secret, *generated_at));
    }
    if !blockers.is_empty() {
        page.blank_line();
    }
    for Blocker { id, state, message, fix, .. } in blockers {
        page.paragraph("  ", "    ", format!("{}  {id}", state.name()));
        page.paragraph("    ", "    ", message);
        if *fix == Fix::Wait {
            page.line("    this clears by itself");
        } else {
            page.fix("    ", fix);
        }
    }
    page.section("Not checked", &report.unchecked);
    page.blank_line();
    for caveat in &wait.caveats {
        page.paragraph("", "", caveat);
    }
    let place = &scope.namespace;
    let last_line = match wait.verdict {
        Verdict::Clear => {
            format!("Clear: no container in {place} can hold older data ({} checked).", count(*pods, "pod"))
        }
        Verdict::Held => {
            format!("Do not revoke yet: older data may still be held in {place} ({}).", progress(&wait.result))
        }
        Verdict::Unknown => format!("Do not revoke yet: not enough could be seen in {place}."),
    };
    page.paragraph("", "", last_line);
}

fn describe(secret: &FollowedSecret, now: Timestamp) -> String {
    let copy = secret.copy_of.as_ref().map(|source| format!(", a copy of {source}")).unwrap_or_default();
    match secret.last_change {
        Some(time) => {
            let bound = if secret.change_proven { "" } else { "no later than " };
            format!("{}{copy}: data last changed {bound}{} ago, at {time}", secret.id, span(now.duration_since(time)))
        }
        None => format!("{}{copy}: nothing tells when its data last changed", secret.id),
    }
}

/// What is left, such as "2 stale, 1 draining".
pub fn progress(result: &WaitResult) -> String {
    let groups = result.blockers.chunk_by(|a, b| a.state == b.state);
    let mut parts: Vec<_> = groups.map(|same| format!("{} {}", same.len(), same[0].state.name())).collect();
    if !result.unseen.is_empty() {
        parts.push(format!("{} not checked", result.unseen.len()));
    }
    parts.join(", ")
}
