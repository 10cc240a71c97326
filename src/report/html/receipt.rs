//! `wait -o html`: the receipt of a rotation.

use maud::{Markup, html};

use super::{Tone, badge, text};
use crate::model::answers::wait::Verdict;
use crate::model::staleness::stamp::whole_second;
use crate::model::text::some_of;
use crate::report::wait::{WaitReport, describe_assumption, describe_relation, in_context};
use crate::report::{Origin, Report};

fn verdict(verdict: Verdict) -> Markup {
    match verdict {
        Verdict::Clear => badge(Tone::Good, "clear"),
        Verdict::Held => badge(Tone::Bad, "held"),
        Verdict::Unknown => badge(Tone::Unknown, "unknown"),
    }
}

/// As the JSON has it.
fn name_of(evidence: impl serde::Serialize) -> String {
    serde_json::json!(evidence).as_str().unwrap_or("none").replace('-', " ")
}

fn table(id: &str, title: &str, columns: &[&str], rows: Vec<Vec<Markup>>) -> Markup {
    html! {
        @if !rows.is_empty() {
            section id=(id) {
                h2 { (title) }
                div.scrolls tabindex="0" {
                    table {
                        thead { tr { @for column in columns { th scope="col" { (column) } } } }
                        tbody { @for row in rows { tr { @for cell in row { td { (cell) } } } } }
                    }
                }
            }
        }
    }
}

fn cell(value: impl ToString) -> Markup {
    html! { (text(value)) }
}

pub fn render(report: &Report, origin: &Origin, wait: &WaitReport) -> Markup {
    let result = &wait.result;
    let clusters = wait
        .clusters
        .iter()
        .map(|each| vec![cell(&each.context), cell(&each.cluster), cell(&each.namespace), verdict(each.verdict)]);
    let blockers = result.blockers().iter().map(|each| {
        vec![
            badge(Tone::Bad, each.state.name()),
            cell(in_context(&each.context, &each.id)),
            cell(&each.message),
            super::fix(&each.fix),
        ]
    });
    let secrets = result.secrets.iter().map(|each| {
        let bound = if each.change_proven { "" } else { "no later than " };
        vec![
            cell(in_context(&each.context, &each.id)),
            cell(some_of(&each.keys)),
            cell(describe_relation(&each.followed_because).unwrap_or("asked about".to_owned())),
            cell(each.last_change.map_or("unknown".to_owned(), |time| format!("{bound}{time}"))),
            cell(name_of(each.evidence)),
        ]
    });
    let pods = result.cleared.iter().map(|each| {
        let started = each.started.map(|time| time.to_string()).unwrap_or_default();
        vec![
            cell(in_context(&each.context, &each.id)),
            cell(&each.owner),
            cell(&each.secret),
            cell(&each.container),
            cell(started),
        ]
    });
    html! {
        header {
            h1 { "secretwire wait" }
            p #verdict { (verdict(wait.verdict)) " " b { (text(wait.last_line())) } }
            dl.facts {
                div { dt { "Question" } dd { (text(&wait.question)) } }
                div { dt { "Time" } dd { (whole_second(origin.generated_at)) } }
                @if let Some(since) = result.since { div { dt { "Old value still current at" } dd { (since) } } }
                div { dt { "Evidence of the rotation" } dd { (name_of(result.rotated)) } }
            }
        }
        main {
            (table("blockers", "What holds it", &["State", "Object", "Why", "Fix"], blockers.collect()))
            section #assumed {
                h2 { "Assumed" }
                @if result.assumed().is_empty() { p { "Nothing." } }
                @for assumption in result.assumed() { p.item.doubtful { (text(describe_assumption(assumption))) } }
                @for caveat in &wait.caveats { p.item.neutral { (text(caveat)) } }
                @for line in &report.unchecked { p.item.unknown { "Not checked: " (text(line)) } }
            }
            (table("clusters", "Clusters", &["Context", "API server", "Scope", "Verdict"], clusters.collect()))
            (table("secrets", "Secrets", &["Secret", "Keys", "Followed because", "Last change", "Evidence"], secrets.collect()))
            (table("pods", "Pods that have the new value", &["Pod", "Owner", "Secret", "Container", "Started"], pods.collect()))
        }
    }
}
