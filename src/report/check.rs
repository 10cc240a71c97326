//! `check`'s part of a report, and its text.

use std::collections::BTreeSet;

use serde::Serialize;

use super::text::Page;
use super::{Report, snippet};
use crate::model::resource::id::Id;
use crate::model::text::{count, printable};
use crate::yaml::location::{LocatedSecret, Remark};

/// Without `-v`, a list of more lines than this is cut to a sample.
const LONG: usize = 10;
const SAMPLE: usize = 5;

pub struct Check {
    pub files: usize,
    /// Of every kind, judged or not.
    pub objects: usize,
    pub skipped: Vec<Remark>,
    /// All that the report lists as unchecked, by cause.
    pub unchecked_groups: Vec<UncheckedGroup>,
    /// Once for each cluster that has it.
    pub managed_secrets: Vec<LocatedSecret>,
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

#[derive(Serialize)]
pub struct UncheckedGroup {
    pub cause: &'static str,
    pub title: &'static str,
    pub count: usize,
    /// What would check them.
    pub command: Option<String>,
    pub items: Vec<Remark>,
}

impl UncheckedGroup {
    pub(super) fn headline(&self) -> String {
        match &self.command {
            Some(command) => format!("{} ({}). To check them: {command}", self.title, self.count),
            None => format!("{} ({})", self.title, self.count),
        }
    }
}

impl Check {
    pub(super) fn without_consumer(&self) -> impl Iterator<Item = &LocatedSecret> {
        self.managed_secrets.iter().filter(|secret| secret.consumers == 0)
    }

    /// All of the lines with `-v`, and else the first few of a long list.
    pub(super) fn summed_up(&self, lines: &[impl ToString]) -> Vec<String> {
        if self.verbose || lines.len() <= LONG {
            return lines.iter().map(ToString::to_string).collect();
        }
        let more = format!("and {} more (-v lists them)", lines.len() - SAMPLE);
        lines[..SAMPLE].iter().map(ToString::to_string).chain([more]).collect()
    }

    /// What the findings are the findings of.
    pub(super) fn scope(&self, report: &Report) -> String {
        let without_consumer = self.without_consumer().count();
        let verb = if without_consumer == 1 { "has" } else { "have" };
        let mut line = format!(
            "Judged {} of managed Secrets. {} {verb} no consumer in these files.",
            count(report.counts.total(), "consumer"),
            count(without_consumer, "managed Secret"),
        );
        if !report.unchecked.is_empty() {
            line += &format!(" Not checked: {}.", report.unchecked.len());
        }
        line
    }
}

pub(super) fn render(page: &mut Page, report: &Report, check: &Check) {
    page.verbatim(&check.diff);
    snippet::render(page, report);
    page.accepted(report);
    page.section("Not fixed", check.summed_up(&check.not_fixed));
    page.patches(&report.patches);
    let mut unchecked = Vec::new();
    for group in &check.unchecked_groups {
        unchecked.push(group.headline());
        unchecked.extend(check.summed_up(&group.items).iter().map(|line| format!("  {line}")));
    }
    page.section("Not checked", unchecked);
    if check.verbose {
        page.section("Skipped", &check.skipped);
        page.section("Not defined, and so not checked", &check.undefined_secrets);
        let describe = |secret: &LocatedSecret| format!("{}:{}: {}", secret.file, secret.line, secret.id);
        page.section("No consumer in these files", check.without_consumer().map(describe));
    }

    page.end_paragraph();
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
    page.line(format!("{}: {}", count(check.objects, "object"), report.totals()));
    page.line(check.scope(report));
}

/// What `--fix` has to say, for a format that holds only findings.
pub(super) fn render_fixes(check: &Check) -> String {
    let mut text = check.diff.clone();
    for refusal in &check.not_fixed {
        text += &format!("not fixed: {}\n", printable(&refusal.to_string()));
    }
    text
}
