//! The sections of the page that are lists.

use std::cmp::Reverse;

use maud::{Markup, html};

use super::{Tone, badge, in_groups, text};
use crate::model::answers::audit::impact::Impact;
use crate::model::answers::audit::{Draining, Patch};
use crate::model::findings::acceptance::Accepted;
use crate::model::findings::finding::Finding;
use crate::report::{Details, Origin, Report, impact};

/// The findings after these are folded away, so that the other sections stay within reach.
const UNFOLDED: usize = 50;

pub fn findings(report: &Report, origin: &Origin) -> Markup {
    let mut findings: Vec<_> = report.findings().collect();
    findings.sort_by_key(|finding| (!finding.code.is_about_old_data(), Reverse(finding.code.severity())));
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
            p { (report.totals()) " in " (text(origin.scope.place())) "." }
            (folded(&findings, |each| finding(each)))
            @if !commands.is_empty() {
                dl.commands {
                    @for (purpose, command) in commands { div { dt { (purpose) } dd { code { (text(command)) } } } }
                }
            }
        }
    }
}

fn folded<T>(items: &[T], item: impl Fn(&T) -> Markup) -> Markup {
    let (first, rest) = items.split_at(items.len().min(UNFOLDED));
    html! {
        (in_groups(first, &item))
        @if !rest.is_empty() {
            details.more { summary { (rest.len()) " more" } (in_groups(rest, &item)) }
        }
    }
}

fn finding(finding: &Finding) -> Markup {
    let severity = finding.code.severity();
    let tone = Tone::of_severity(severity);
    html! {
        div class={"item row " (tone.class())} data-old-data[finding.code.is_about_old_data()] {
            div { (badge(tone, severity.name())) " " b { (finding.code.name()) } " " }
            div { (text(&finding.subject)) " " }
            div {
                (text(&finding.message)) " "
                p.fix {
                    @match finding.fix.command() {
                        Some(command) => { "Run " code { (text(command)) } }
                        None => { "Fix: " (text(&finding.fix)) }
                    }
                }
            }
        }
    }
}

pub fn impact(report: &Report) -> Markup {
    let Details::Audit(audit) = &report.details else { return html! {} };
    let Some(impacts) = &audit.impact else { return html! {} };
    let row = |each: &Impact| {
        let Impact { secret, today, afterwards, .. } = each;
        html! {
            div.item.row.neutral {
                div { b { (today) } " today, " b { (afterwards) } " afterwards " }
                div { (text(secret)) " " }
                div { @for line in impact::notes(each) { p { (text(line)) " " } } }
            }
        }
    };
    html! { section #impact { h2 { (impact::TITLE) } (folded(impacts, row)) } }
}

pub fn accepted(report: &Report) -> Markup {
    let row = |Accepted { finding, reason, until }: &Accepted| {
        html! {
            div.item.row.neutral data-old-data[finding.code.is_about_old_data()] {
                div { (badge(Tone::Neutral, "accepted")) " " b { (finding.code.name()) } " " }
                div { (text(&finding.subject)) " " }
                div {
                    (text(&finding.message)) " "
                    p.fix { "Reason: " (text(reason)) @if let Some(until) = until { " (until " (until) ")" } }
                }
            }
        }
    };
    html! {
        section #accepted {
            h2 { "Accepted" }
            @if report.accepted.is_empty() { p { "No finding is accepted." } }
            (folded(&report.accepted, |each| row(&each.accepted)))
        }
    }
}

pub fn patches(report: &Report) -> Markup {
    let row = |Patch { id, change }: &Patch| html! { p.item.neutral { (text(id)) ": " (text(change)) } };
    html! {
        @if !report.patches.is_empty() {
            section #patches { h2 { "Injection would" } (folded(&report.patches, row)) }
        }
    }
}

pub fn unchecked(report: &Report) -> Markup {
    let (unchecked, draining) = (Vec::from_iter(&report.unchecked), Vec::from_iter(&report.draining));
    let terminating = |Draining { pod, secret }: &&Draining| {
        html! { p.item.doubtful data-old-data { (text(pod)) ", of Secret " (text(secret)) } }
    };
    html! {
        @if !draining.is_empty() {
            section #draining {
                h2 { "Terminating pods that may hold old data until they are gone" }
                (folded(&draining, terminating))
            }
        }
        section #unchecked {
            h2 { "Not checked" }
            @if unchecked.is_empty() { p { "Nothing in the scope above was left out." } }
            (folded(&unchecked, |line| html! { p.item.unknown { (text(line)) } }))
        }
    }
}
