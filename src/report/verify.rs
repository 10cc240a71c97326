//! `verify`'s part of a report, and its text.

use std::time::Duration;

use serde::Serialize;

use super::text::Page;
use crate::model::resource::kind::Kind;

/// The fields are filled in from first to last, as each step ends.
#[derive(Clone, Default, Serialize)]
pub struct Verify {
    pub namespace: String,
    pub probes: Vec<Probe>,
    /// What the installation does not do, for want of access to Secrets.
    pub off: Vec<String>,
    pub conclusion: Option<Conclusion>,
    /// The keys of the annotations that injection did not put on the canary.
    pub not_injected: Vec<String>,
    pub canary: Option<CanaryResult>,
}

/// A dry run, as one webhook met it.
#[derive(Clone, Serialize)]
pub struct Probe {
    /// "mutate" or "validate".
    pub webhook: &'static str,
    pub kind: Kind,
    pub result: ProbeResult,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ProbeResult {
    /// With what the webhook said of its modes.
    Called(String),
    Missed(Miss),
    /// With the reason that the dry run got no further.
    Unchecked(String),
}

#[derive(Clone, Serialize)]
pub struct Miss {
    pub took: Duration,
    /// Under `failurePolicy: Fail` the API server says what went wrong.
    pub error: Option<String>,
}

#[derive(Clone, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Conclusion {
    Called,
    NotCalled { likely_cause: String },
}

#[derive(Clone, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CanaryResult {
    DryRun,
    OnlyReloaderReacted,
    SeenForDelivery,
    SomethingElseReacted,
    NothingReacted { timeout: Duration, likely_cause: String },
}

pub(super) fn render(page: &mut Page, verify: &Verify) {
    let namespace = &verify.namespace;
    for probe in &verify.probes {
        let (status, detail) = match &probe.result {
            ProbeResult::Called(modes) => ("ok", modes.as_str()),
            ProbeResult::Missed(_) => ("FAILED", "the API server got no answer from secretwire"),
            ProbeResult::Unchecked(cause) => ("unchecked", cause.as_str()),
        };
        page.line(format!("{status:<9} {:<8} {:<14} {detail}", probe.webhook, probe.kind));
    }
    if !verify.off.is_empty() {
        page.blank_line();
        page.line("This installation has no access to Secrets (rbac.secrets=false).");
        for feature in &verify.off {
            page.line(format!("off       {feature}"));
        }
    }
    if let Some(conclusion) = &verify.conclusion {
        page.blank_line();
        page.line(match conclusion {
            Conclusion::Called => format!("The API server calls secretwire in namespace {namespace}."),
            Conclusion::NotCalled { likely_cause } => format!("Likely cause: {likely_cause}"),
        });
    }
    for key in &verify.not_injected {
        page.line(format!("note      secretwire does not add {key} here, so the canary brings its own."));
    }
    if !verify.off.is_empty() && !verify.not_injected.is_empty() {
        page.line("note      With no access to Secrets it wires only for an ExternalSecret, and the canary has none.");
    }
    match &verify.canary {
        None => {}
        Some(CanaryResult::DryRun) => {
            page.line(format!(
                "Would create, rotate and delete a canary Secret and Deployment in namespace {namespace}."
            ));
        }
        Some(CanaryResult::OnlyReloaderReacted) => {
            page.line("ok        Reloader, and nothing else, reacted to the canary's rotation.");
        }
        Some(CanaryResult::SeenForDelivery) => page.line(
    "ok        secretwire saw the canary's rotation, and nothing else reacted. With no pods, it needs no restart.",
),
Some(CanaryResult::SomethingElseReacted) => page.line(
            "FAILED    something other than the chosen restarter changed the canary's pod template, which means extra rollouts.",
        ),
        Some(CanaryResult::NothingReacted { timeout, likely_cause }) => {
            page.line(format!(
                "FAILED    nothing reacted to the canary's rotation within {timeout:?}: {likely_cause}."
            ));
        }
    }
}
