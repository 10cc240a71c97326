//! Findings as people and programs read them.

pub mod github;
pub mod json;
pub mod restart;
pub mod sarif;
pub mod snippet;
pub mod table;
pub mod terminal;

use crate::model::findings::code::Severity;
use crate::model::findings::finding::Finding;
use crate::model::text::count;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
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

/// The message with its subject, for formats that do not give that apart.
fn headline(finding: &Finding) -> String {
    format!("{} {}: {}", finding.subject.kind, finding.subject.name, finding.message)
}
