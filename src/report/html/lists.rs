//! The sections of the page that are lists.

use std::cmp::Reverse;

use maud::{Markup, html};

use super::rows::{Row, Rows};
use super::{Tone, badge, command, fix, in_groups, section, text};
use crate::model::answers::audit::impact::{Impact, RestartedWorkload};
use crate::model::answers::audit::{Draining, Patch};
use crate::model::findings::acceptance::Accepted;
use crate::model::findings::code::Severity;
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

/// It counts its subject under its code, which is how the tiles take in the findings.
fn row_of(finding: &Finding, tone: Tone, rows: &mut Rows) -> Row {
    let subject = rows.object(&finding.subject);
    let secret = finding.secret.as_ref().map(|name| Id::new(Kind::Secret, &finding.subject.namespace, name));
    let about = secret.map(|secret| rows.object(&secret)).into_iter().chain([subject]);
    Row::new("row", tone, about)
        .counts(subject, [finding.code.name()])
        .adds_one_to(finding.code.is_about_old_data().then_some("old-data"))
}

fn columns(finding: &Finding, label: Markup, below_message: Markup) -> Markup {
    html! {
        div { (label) " " b { (finding.code.name()) } " " }
        div { (text(&finding.subject)) " " }
        div { (text(&finding.message)) " " p.fix { (below_message) } }
    }
}

pub fn findings(report: &Report, origin: &Origin, rows: &mut Rows) -> Markup {
    let mut findings: Vec<_> = report.findings().collect();
    findings.sort_by_key(|finding| (Reverse(finding.severity()), finding.code.section(), !finding.is_urgent));
    let (list, counts) = rows.counting(|rows| folded(&findings, |each| finding(each, rows)));
    let content = html! {
        p {
            @for severity in [Severity::Error, Severity::Warning, Severity::Note] {
                (counts.counter(severity.name(), severity.name())) @if severity != Severity::Note { ", " }
            }
            span.unfiltered { " in " (text(origin.scope.place())) } span.filtered { " among the rows shown" } "."
        }
        (list)
        @match &report.details {
            // These are for the whole scope, and would touch what a filter hides.
            Details::Audit(audit) => dl.commands.unfiltered {
                @for step in &audit.next_steps { div { dt { (text(&step.purpose)) } dd { (command(&step.command)) } } }
            },
            Details::Explain(explain) => dl.commands {
                @if let Some(line) = &explain.wait_command { div { dt { "Before you revoke an old value" } dd { (command(line)) } } }
            },
            _ => {}
        }
    };
    section(rows, "action", "Needs action", content)
}

fn finding(finding: &Finding, rows: &mut Rows) -> Markup {
    let (severity, tone) = (finding.severity().name(), Tone::of_severity(finding.severity()));
    let row = row_of(finding, tone, rows).adds_one_to(["finding", severity]);
    rows.add(row, columns(finding, badge(tone, severity), html! { "Fix: " (fix(&finding.fix)) }))
}

pub fn impact(report: &Report, rows: &mut Rows) -> Markup {
    let Details::Audit(audit) = &report.details else { return html! {} };
    let Some(impacts) = &audit.impact else { return html! {} };
    let (list, counts) = rows.counting(|rows| folded(impacts, |each| impact_of_secret(each, rows)));
    let content = html! {
        p {
            "Injection adds " (counts.counter("new", "workload")) " to those that a rotation restarts, "
            (counts.counter("downtime", "")) " of them with a risk of downtime."
        }
        (list)
    };
    section(rows, "impact", impact::TITLE, content)
}

fn impact_of_secret(impact: &Impact, rows: &mut Rows) -> Markup {
    let secret = rows.object(&impact.secret);
    let restarted = |each: &RestartedWorkload, rows: &mut Rows| {
        let (workload, adds_risk) = (rows.object(&each.id), each.is_new && each.risks_downtime);
        let row = Row::new("line", if adds_risk { Tone::Doubtful } else { Tone::Neutral }, [secret, workload])
            .counts(workload, ["afterwards", if each.is_new { "new" } else { "today" }])
            .counts(workload, adds_risk.then_some("downtime"));
        let notes = html! {
            @for note in impact::notes_on(each) { (badge(if note == impact::DOWNTIME { Tone::Doubtful } else { Tone::Neutral }, note)) " " }
        };
        rows.add(row, html! { (text(each.id.kind)) "/" (text(&each.id.name)) " " (notes) })
    };
    let (workloads, counts) = rows.counting(|rows| {
        html! {
            @for each in &impact.workloads { (restarted(each, rows)) }
            @for kept in &impact.kept {
                @let row = Row::new("line", Tone::Neutral, [secret, rows.object(&kept.id)]);
                (rows.add(row, html! { (text(impact::describe_kept(kept))) " " }))
            }
        }
    });
    let content = html! {
        div { (counts.counter("today", "")) " today, " (counts.counter("afterwards", "")) " afterwards " }
        div { (text(&impact.secret)) " " }
        div { @if let Some(line) = impact::without_label(impact) { p { (line) " " } } (workloads) }
    };
    rows.add(Row::new("row scope", Tone::Neutral, [secret]), content)
}

pub fn accepted(report: &Report, rows: &mut Rows) -> Markup {
    let list = folded(&report.accepted, |each| {
        let Accepted { finding, reason, until } = &each.accepted;
        let row = row_of(finding, Tone::Neutral, rows).adds_one_to(["accepted"]);
        let reason = html! { "Reason: " (text(reason)) @if let Some(until) = until { " (until " (until) ")" } };
        rows.add(row, columns(finding, badge(Tone::Neutral, "accepted"), reason))
    });
    let content = html! { @if report.accepted.is_empty() { p { "No finding is accepted." } } (list) };
    section(rows, "accepted", "Accepted", content)
}

pub fn patches(report: &Report, rows: &mut Rows) -> Markup {
    let list = folded(&report.patches, |Patch { id, change }| {
        let row = Row::new("", Tone::Neutral, [rows.object(id)]);
        rows.add(row, html! { (text(id)) ": " (text(change)) })
    });
    html! { @if !report.patches.is_empty() { (section(rows, "patches", "Injection would", list)) } }
}

pub fn draining(report: &Report, rows: &mut Rows) -> Markup {
    let list = folded(&Vec::from_iter(&report.draining), |Draining { pod, secret }| {
        let about = [rows.object(&Id::new(Kind::Secret, &pod.namespace, secret)), rows.object(pod)];
        let row = Row::new("", Tone::Doubtful, about).adds_one_to(["old-data"]);
        rows.add(row, html! { (text(pod)) ", of Secret " (text(secret)) })
    });
    let title = "Terminating pods that may hold old data until they are gone";
    html! { @if !report.draining.is_empty() { (section(rows, "draining", title, list)) } }
}

pub fn unchecked(report: &Report, rows: &mut Rows) -> Markup {
    let own_context = rows.context.clone();
    let list = folded(&Vec::from_iter(&report.unchecked), |line| {
        // One list for several clusters has lines such as "[prod] Secret shop/db: ...".
        let (context, rest) =
            line.strip_prefix('[').and_then(|line| line.split_once("] ")).unwrap_or((&own_context, line));
        rows.context = context.to_owned();
        let row = Row::new("", Tone::Unknown, rows.subject_of(rest)).adds_one_to(["unchecked"]);
        rows.add(row, html! { (text(line)) })
    });
    rows.context = own_context;
    let content = html! { @if report.unchecked.is_empty() { p { "Nothing in the scope above was left out." } } (list) };
    section(rows, "unchecked", "Not checked", content)
}
