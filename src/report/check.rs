//! `check`'s part of a report, and its text.

use std::collections::BTreeSet;

use super::text::Page;
use super::{Report, snippet};
use crate::model::resource::id::Id;
use crate::model::text::{count, printable};
use crate::yaml::location::Remark;

pub struct Check {
    pub files: usize,
    /// Of every kind, judged or not.
    pub objects: usize,
    pub skipped: Vec<Remark>,
    /// The Secrets that a workload references and no manifest defines.
    pub undefined_secrets: BTreeSet<Id>,
    /// How many annotations `--fix` added, or in a dry run would add.
    pub fixed: usize,
    pub not_fixed: Vec<Remark>,
    /// Only a dry run has one. It is harmless to a terminal.
    pub diff: String,
    pub dry_run: bool,
    /// Whether the text lists what it would otherwise only count.
    pub verbose: bool,
}

pub(super) fn render(page: &mut Page, report: &Report, check: &Check) {
    page.verbatim(&check.diff);
    snippet::render(page, report);
    page.line(format!("{}: {}", count(check.objects, "object"), report.totals()));
    if check.fixed > 0 {
        let verb = if check.dry_run { "Would add" } else { "Added" };
        page.line(format!("{verb} {}.", count(check.fixed, "annotation")));
    }
    if !check.skipped.is_empty() || !check.undefined_secrets.is_empty() {
        let hint = if check.verbose { "" } else { " (-v lists them)" };
        let undefined = count(check.undefined_secrets.len(), "Secret");
        page.line(format!(
            "{} skipped, and {undefined} referenced that no manifest defines{hint}",
            check.skipped.len()
        ));
    }
    page.section("Not fixed", &check.not_fixed);
    page.patches(&report.patches);
    page.section("Not checked", &report.unchecked);
    if check.verbose {
        page.section("Skipped", &check.skipped);
        page.section("Not defined, and so not checked", &check.undefined_secrets);
    }
}

/// What `--fix` has to say, for a format that holds only findings.
pub(super) fn render_fixes(check: &Check) -> String {
    let mut text = check.diff.clone();
    for refusal in &check.not_fixed {
        text += &format!("not fixed: {}\n", printable(&refusal.to_string()));
    }
    text
}
