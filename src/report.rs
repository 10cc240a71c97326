//! Findings as people and programs read them.

pub mod github;
pub mod json;
pub mod sarif;
pub mod snippet;
pub mod table;

use std::process::ExitCode;

use crate::model::finding::{Finding, Severity};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Threshold {
    Error,
    Warning,
    Note,
    Never,
}

#[derive(clap::Args)]
pub struct FailOn {
    /// Exit 1 for a finding of this severity or a higher one
    #[arg(long, default_value = "error", value_name = "SEVERITY")]
    fail_on: Threshold,
}

impl FailOn {
    pub fn status<'a>(&self, findings: impl IntoIterator<Item = &'a Finding>) -> ExitCode {
        let least = match self.fail_on {
            Threshold::Error => Severity::Error,
            Threshold::Warning => Severity::Warning,
            Threshold::Note => Severity::Note,
            Threshold::Never => return ExitCode::SUCCESS,
        };
        ExitCode::from(u8::from(findings.into_iter().any(|finding| finding.code.severity() >= least)))
    }
}

/// How many errors, warnings and notes there are.
pub fn tally<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> [usize; 3] {
    let mut counts = [0; 3];
    findings.into_iter().for_each(|finding| counts[Severity::Error as usize - finding.code.severity() as usize] += 1);
    counts
}

pub fn tally_in_words<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> String {
    let [errors, warnings, notes] = tally(findings);
    format!("{}, {}, {}", count(errors, "error"), count(warnings, "warning"), count(notes, "note"))
}

pub fn count(n: usize, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

/// The message with its subject, for formats that do not give that apart.
fn headline(finding: &Finding) -> String {
    format!("{} {}: {}", finding.subject.kind, finding.subject.name, finding.message)
}
