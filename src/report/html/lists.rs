//! The sections of the page that are lists.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use maud::{Markup, html};

use super::fix;
use super::rows::{Row, Rows};
use super::{Tone, badge, command, in_groups, text};
use crate::model::answers::audit::impact::{Impact, RestartedWorkload};
use crate::model::answers::audit::{Draining, Patch};
use crate::model::findings::acceptance::Accepted;
use crate::model::findings::code::{Code, Severity};
use crate::model::findings::finding::Finding;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::report::{Details, Origin, Report, impact};

/// The rows after these are folded away, so that the other sections stay within reach.
const UNFOLDED: usize = 50;

fn folded<T>(items: &[T], mut item: impl FnMut(&T) -> Markup) -> Markup {
    let (first, rest) = items.split_at(items.len().min(UNFOLDED));
    html! {
        (in_groups(first, &mut item))
        @if !rest.is_empty() {
            details.more { summary { (rest.len()) " more" } (in_groups(rest, &mut item)) }
        }
    }
}

fn stale_subjects(report: &Report) -> BTreeSet<&Id> {
    let all = report.findings().chain(report.accepted.iter().map(|each| &each.accepted.finding));
    all.filter(|finding| finding.code == Code::Stale).map(|finding| &finding.subject).collect()
}

/// A workload that is stale for one Secret is not counted again as possibly stale for another.
fn row_of<'a>(finding: &'a Finding, tone: Tone, stale: &BTreeSet<&Id>) -> Row<'a> {
    let mut row =
        Row { has_old_data: finding.code.is_about_old_data(), ..Row::new("row", tone, Some(&finding.subject)) };
    if finding.code == Code::Stale || (row.has_old_data && !stale.contains(&finding.subject)) {
        row.tallies.push((finding.code.name(), Some(&finding.subject)));
    }
    row
}

pub fn findings(report: &Report, origin: &Origin, rows: &mut Rows) -> Markup {
    let mut findings: Vec<_> = report.findings().collect();
    findings.sort_by_key(|finding| (!finding.code.is_about_old_data(), Reverse(finding.severity())));
    let stale = stale_subjects(report);
    let list = folded(&findings, |each| finding(each, &stale, rows));
    let commands: Vec<_> = match &report.details {
        Details::Audit(audit) => audit.next_steps.iter().map(|step| (step.purpose, &step.command)).collect(),
        Details::Explain(explain) => {
            explain.wait_command.iter().map(|command| ("Before you revoke an old value", command)).collect()
        }
        _ => Vec::new(),
    };
    html! {
        section #action {
            h2 { "Needs action" }
            p {
                @for severity in [Severity::Error, Severity::Warning, Severity::Note] {
                    (rows.counter(severity.name(), severity.name())) @if severity != Severity::Note { ", " }
                }
                span.unfiltered { " in " (text(origin.scope.place())) } span.filtered { " among the rows shown" } "."
            }
            (list)
            // These are for the whole scope, and would touch what a filter hides.
            @if !commands.is_empty() {
                dl.commands.unfiltered { @for (purpose, line) in commands { div { dt { (purpose) } dd { (command(line)) } } } }
            }
        }
    }
}

fn finding(finding: &Finding, stale: &BTreeSet<&Id>, rows: &mut Rows) -> Markup {
    let severity = finding.severity();
    let tone = Tone::of_severity(severity);
    let mut row = row_of(finding, tone, stale);
    row.tallies.extend([("finding", None), (severity.name(), None)]);
    let content = html! {
        div { (badge(tone, severity.name())) " " b { (finding.code.name()) } " " }
        div { (text(&finding.subject)) " " }
        div {
            (text(&finding.message)) " "
            p.fix {
                "Fix: "
                (fix(&finding.fix))

            }
        }
    };
    rows.add(row, content)
}

pub fn impact(report: &Report, rows: &mut Rows) -> Markup {
    let Details::Audit(audit) = &report.details else { return html! {} };
    let Some(impacts) = &audit.impact else { return html! {} };
    let list = folded(impacts, |each| {
        let Impact { secret, today, afterwards, .. } = each;
        let new = || each.workloads.iter().filter(|workload| workload.is_new);
        let at_risk = |workload: &&RestartedWorkload| workload.risks_downtime;
        let tone = if new().any(|workload| at_risk(&workload)) { Tone::Doubtful } else { Tone::Neutral };
        let mut row = Row::new("row", tone, Some(secret));
        row.tallies.extend(new().map(|workload| ("new", Some(&workload.id))));
        row.tallies.extend(new().filter(at_risk).map(|workload| ("downtime", Some(&workload.id))));
        let content = html! {
            div { b { (today) } " today, " b { (afterwards) } " afterwards " }
            div { (text(secret)) " " }
            div {
                @for line in impact::notes(each) {
                    p { @match line.split_once(impact::DOWNTIME) {
                        Some((before, after)) => { (text(before)) (badge(Tone::Doubtful, impact::DOWNTIME)) (text(after)) }
                        None => (text(&line)),
                    } " " }
                }
            }
        };
        rows.add(row, content)
    });
    html! {
        section #impact {
            h2 { (impact::TITLE) }
            p { "Injection adds " (rows.counter("new", "workload")) " to those that a rotation restarts, " (rows.counter("downtime", "")) " of them with a risk of downtime." }
            (list)
        }
    }
}

pub fn accepted(report: &Report, rows: &mut Rows) -> Markup {
    let stale = stale_subjects(report);
    let list = folded(&report.accepted, |each| {
        let Accepted { finding, reason, until } = &each.accepted;
        let mut row = row_of(finding, Tone::Neutral, &stale);
        row.tallies.push(("accepted", None));
        let content = html! {
            div { (badge(Tone::Neutral, "accepted")) " " b { (finding.code.name()) } " " }
            div { (text(&finding.subject)) " " }
            div {
                (text(&finding.message)) " "
                p.fix { "Reason: " (text(reason)) @if let Some(until) = until { " (until " (until) ")" } }
            }
        };
        rows.add(row, content)
    });
    html! { section #accepted { h2 { "Accepted" } @if report.accepted.is_empty() { p { "No finding is accepted." } } (list) } }
}

pub fn patches(report: &Report, rows: &mut Rows) -> Markup {
    let row = |Patch { id, change }: &Patch| {
        rows.add(Row::new("", Tone::Neutral, Some(id)), html! { (text(id)) ": " (text(change)) })
    };
    html! { @if !report.patches.is_empty() { section #patches { h2 { "Injection would" } (folded(&report.patches, row)) } } }
}

pub fn draining(report: &Report, rows: &mut Rows) -> Markup {
    let draining = Vec::from_iter(&report.draining);
    let row = |Draining { pod, secret }: &&Draining| {
        rows.add(
            Row { has_old_data: true, ..Row::new("", Tone::Doubtful, Some(pod)) },
            html! { (text(pod)) ", of Secret " (text(secret)) },
        )
    };
    html! {
        @if !draining.is_empty() {
            section #draining { h2 { "Terminating pods that may hold old data until they are gone" } (folded(&draining, row)) }
        }
    }
}

pub fn unchecked(report: &Report, rows: &mut Rows) -> Markup {
    let unchecked = Vec::from_iter(&report.unchecked);
    let row = |line: &&String| {
        let subject = subject_of(line);
        rows.add(
            Row { tallies: vec![("unchecked", None)], ..Row::new("", Tone::Unknown, subject.as_ref()) },
            html! { (text(line)) },
        )
    };
    html! {
        section #unchecked {
            h2 { "Not checked" }
            @if unchecked.is_empty() { p { "Nothing in the scope above was left out." } }
            (folded(&unchecked, row))
        }
    }
}

/// A line about one object begins as in "Deployment shop/api: ". The filter needs only its namespace and its name.
fn subject_of(line: &str) -> Option<Id> {
    let [_kind, object] = Vec::from_iter(line.split_once(": ")?.0.split(' '))[..] else { return None };
    object.split_once('/').map(|(namespace, name)| Id::new(Kind::Secret, namespace, name))
}
