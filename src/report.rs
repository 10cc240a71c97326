//! What a command found, as one value, and the formats that put it into words.
//!
//! ```text
//! command ─> Report ─> render (text | json | sarif | github | html | csv) ─> String ─> terminal
//! ```
//!
//! A renderer is a pure function, and decides nothing. Only `terminal` writes.

pub mod audit;
pub mod check;
pub mod clusters;
mod command;
mod exit;
pub mod explain;
mod format;
mod github;
mod hide;
mod html;
mod impact;
pub mod inventory;
mod json;
pub mod leftovers;
pub mod progress;
pub mod restart;
pub mod rotate;
mod sarif;
mod snippet;
mod table;
pub mod terminal;
mod text;
pub mod unwire;
pub mod verify;
pub mod wait;

use std::collections::BTreeSet;

use jiff::Timestamp;

pub use self::exit::{Exit, Status};
pub use self::format::Format;
use crate::model::answers::audit::{AuditResult, Counts, Draining, Patch};
use crate::model::answers::scope::Scope;
use crate::model::findings::acceptance::Accepted;
use crate::model::findings::code::Severity;
use crate::model::findings::finding::Finding;
use crate::model::text::{count, printable};
use crate::yaml::location::{Location, Remark};

pub struct Report {
    /// `None` for a command that judges no object.
    pub origin: Option<Origin>,
    pub findings: Vec<ReportedFinding>,
    pub accepted: Vec<ReportedAcceptance>,
    pub counts: Counts,
    /// What injection would do, where it is taken to be on.
    pub patches: Vec<Patch>,
    pub unchecked: BTreeSet<String>,
    pub draining: BTreeSet<Draining>,
    /// How many workloads are down for a cause that no finding gives.
    pub down: usize,
    /// The files that could not be read or written.
    pub failures: Vec<Remark>,
    pub details: Details,
    pub format: Format,
    pub exit: Exit,
}

#[derive(Clone)]
pub struct Origin {
    pub generated_at: Timestamp,
    /// The API server's address. Empty for manifests.
    pub cluster: String,
    /// The cluster's name in the kubeconfig, or empty.
    pub context: String,
    pub scope: Scope,
}

pub struct ReportedFinding {
    pub finding: Finding,
    /// `None` for an object in a cluster.
    pub location: Option<Location>,
}

impl ReportedFinding {
    /// Such as "as rendered by HelmRelease shop/app".
    fn rendered_by(&self) -> Option<String> {
        match &self.location.as_ref()?.rendered_by[..] {
            [] => None,
            [only] => Some(format!("as rendered by {only}")),
            [first, others @ ..] => Some(format!("as rendered by {first} and {} more", others.len())),
        }
    }

    /// All of it, for a format that has one field of text.
    fn sentence(&self) -> String {
        let rendered_by = self.rendered_by().map(|words| format!(" ({words})")).unwrap_or_default();
        format!("{}{rendered_by}; {}", headline(&self.finding), self.finding.fix)
    }
}

pub struct ReportedAcceptance {
    pub accepted: Accepted,
    /// Empty, and zero, for an object in a cluster.
    pub file: String,
    pub line: usize,
}

impl ReportedAcceptance {
    fn sentence(&self) -> String {
        let Accepted { finding, reason, until } = &self.accepted;
        let place = if self.file.is_empty() { String::new() } else { format!("{}:{}: ", self.file, self.line) };
        let until = until.map(|time| format!(" until {time}")).unwrap_or_default();
        format!("{place}{} of {}: {}. Accepted{until}: {reason}", finding.code, finding.subject, finding.message)
    }
}

/// What only one command has to say.
pub enum Details {
    Audit(audit::AuditReport),
    Explain(explain::Explain),
    Inventory(inventory::InventoryReport),
    Check(check::Check),
    Restart(restart::Restarts),
    Rotate(rotate::RotationReport),
    Unwire(unwire::Unwire),
    Verify(verify::Verify),
    Wait(Box<wait::WaitReport>),
    /// The same command in each of several clusters.
    Clusters(Vec<clusters::ClusterReport>),
}

impl Report {
    pub fn new(result: AuditResult, details: Details) -> Self {
        let mut findings = Vec::from_iter(result.findings);
        findings.sort_by_key(|finding| !finding.code.is_about_old_data());
        let in_cluster = |accepted| ReportedAcceptance { accepted, file: String::new(), line: 0 };
        Self {
            origin: None,
            accepted: result.accepted.into_iter().map(in_cluster).collect(),
            draining: result.draining,
            down: result.down.len(),
            findings: findings.into_iter().map(|finding| ReportedFinding { finding, location: None }).collect(),
            counts: result.counts,
            patches: result.patches,
            unchecked: result.unchecked,
            failures: Vec::new(),
            details,
            format: Format::Text,
            exit: Exit::default(),
        }
    }

    pub fn in_format(self, format: Format) -> Self {
        Self { format, ..self }
    }

    pub fn with_exit(self, exit: impl Into<Exit>) -> Self {
        Self { exit: exit.into(), ..self }
    }

    pub fn with_origin(self, origin: Origin) -> Self {
        Self { origin: Some(origin), ..self }
    }

    /// Ends in failure for a finding of this severity or a higher one, and with `strict` in an error for anything unchecked.
    pub fn failing_on(self, least: Option<Severity>, strict: bool) -> Self {
        let unchecked = self.unchecked.len();
        let exit = if !self.failures.is_empty() {
            Status::Error.into()
        } else if strict && unchecked > 0 {
            Status::Error.because(format!("{} went unchecked, and --strict was given", count(unchecked, "thing")))
        } else {
            let fails = |finding: &Finding| least.is_some_and(|least| finding.severity() >= least);
            Status::success_if(!self.findings().any(fails) && (self.down == 0 || least.is_none())).into()
        };
        Self { exit, ..self }
    }

    /// For a command that judges no object.
    pub fn without_findings(details: Details) -> Self {
        Self::new(AuditResult::default(), details)
    }

    pub fn findings(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().map(|reported| &reported.finding)
    }

    fn count_of(&self, severity: Severity) -> usize {
        self.findings().filter(|finding| finding.severity() == severity).count()
    }

    /// Such as "1 error, 0 warnings, 2 notes".
    fn totals(&self) -> String {
        let totals = [Severity::Error, Severity::Warning, Severity::Note];
        let totals = totals.map(|severity| count(self.count_of(severity), severity.name())).join(", ");
        let totals = if self.down == 0 { totals } else { format!("{totals}, {} down", count(self.down, "workload")) };
        if self.accepted.is_empty() { totals } else { format!("{totals}, {} accepted", self.accepted.len()) }
    }

    /// What goes to standard output.
    fn render(&self, screen: Screen) -> String {
        match self.format {
            Format::Text => text::render(self, screen),
            Format::Json => json::render(self),
            Format::Sarif => sarif::render(self),
            Format::Github => github::render(self),
            Format::Html => html::render(self),
            Format::Csv => match &self.details {
                Details::Inventory(details) => inventory::csv(details),
                _ => String::new(),
            },
        }
    }

    /// What the format has no room for, and so goes to standard error.
    fn render_for_stderr(&self) -> String {
        match (&self.details, self.format) {
            (Details::Check(check), Format::Sarif | Format::Github) => check::render_fixes(check),
            (_, Format::Csv) => {
                self.unchecked.iter().map(|line| format!("not checked: {}\n", printable(line))).collect()
            }
            _ => String::new(),
        }
    }
}

#[derive(Clone, Copy)]
struct Screen {
    colour: Colour,
    /// `None` for a file or a pipe, where lines are left whole.
    width: Option<usize>,
}

#[derive(Clone, Copy)]
enum Colour {
    On,
    Off,
}

/// The message with its subject, for formats that do not give that apart.
fn headline(finding: &Finding) -> String {
    format!("{} {}: {}", finding.subject.kind, finding.subject.name, finding.message)
}
