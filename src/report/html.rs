//! `-o html`: one file that makes no request, and that can be read with scripts off.
//!
//! maud escapes whatever is put into the page. Only our own style and script are put in as they are.

mod diagram;
mod lists;
mod receipt;

use base64::Engine;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::clusters::ClusterReport;
use super::{Details, Origin, Report};
use crate::model::answers::audit::Counts;
use crate::model::answers::explain::Explained;
use crate::model::findings::code::Severity;
use crate::model::staleness::stamp::whole_second;
use crate::model::text::{count, printable};

const STYLE: &str = include_str!("html/page.css");
const SCRIPT: &str = include_str!("html/page.js");
/// Items are grouped by this many, and a browser lays out only the groups that are in view.
const GROUP: usize = 50;

/// What the filter and the colours go by, from the best to the worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Tone {
    Good,
    Neutral,
    Unknown,
    Doubtful,
    Bad,
}

impl Tone {
    fn class(self) -> &'static str {
        match self {
            Self::Good => "good",
            Self::Neutral => "neutral",
            Self::Unknown => "unknown",
            Self::Doubtful => "doubtful",
            Self::Bad => "bad",
        }
    }

    fn of_severity(severity: Severity) -> Self {
        match severity {
            Severity::Error => Self::Bad,
            Severity::Warning => Self::Doubtful,
            Severity::Note => Self::Neutral,
        }
    }
}

/// Spells out the characters that would reorder or hide the text around them.
fn text(value: impl ToString) -> String {
    printable(&value.to_string())
}

fn badge(tone: Tone, label: &str) -> Markup {
    html! { span class={"badge " (tone.class())} { (label) } }
}

fn in_groups<T>(items: &[T], item: impl Fn(&T) -> Markup) -> Markup {
    html! { @for group in items.chunks(GROUP) { div.group { @for each in group { (item(each)) } } } }
}

pub(super) fn render(report: &Report) -> String {
    match (&report.details, &report.origin) {
        (Details::Wait(wait), Some(origin)) => {
            page(&format!("wait: {}", wait.question), receipt::render(report, origin, wait))
        }
        (Details::Clusters(clusters), _) => {
            page(&format!("audit: {}", count(clusters.len(), "context")), side_by_side(clusters))
        }
        (_, Some(origin)) => {
            let command = if matches!(report.details, Details::Explain(_)) { "explain" } else { "audit" };
            let body = html! {
                header { h1 { "secretwire " (command) } (summary(report, origin)) }
                (toolbar(Some(report)))
                main { (sections(report, origin)) }
                script { (PreEscaped(SCRIPT)) }
            };
            page(&format!("{command}: {}", origin.scope.place()), body)
        }
        _ => String::new(),
    }
}

fn side_by_side(clusters: &[ClusterReport]) -> Markup {
    html! {
        header {
            h1 { "secretwire audit" }
            @for ClusterReport { context, report } in clusters {
                p { b { (text(context)) ": " } (report.as_ref().map_or("not checked".to_owned(), Report::totals)) }
            }
        }
        (toolbar(None))
        main {
            @for ClusterReport { context, report } in clusters {
                article {
                    h1 { "Context " (text(context)) }
                    @match report {
                        Ok(report) => @if let Some(origin) = &report.origin { (summary(report, origin)) (sections(report, origin)) },
                        Err(cause) => p.unknown { "Not checked: " (text(cause)) },
                    }
                }
            }
        }
        script { (PreEscaped(SCRIPT)) }
    }
}

/// The Secrets to draw, and whether staleness was checked.
fn drawn(report: &Report) -> (&[Explained], bool) {
    match &report.details {
        Details::Audit(audit) => (&audit.secrets, audit.staleness_checked),
        Details::Explain(explain) => (&explain.secrets, explain.staleness_checked),
        _ => (&[], false),
    }
}

fn summary(report: &Report, origin: &Origin) -> Markup {
    html! { (facts(report, origin)) (tiles(report, drawn(report).1)) }
}

fn sections(report: &Report, origin: &Origin) -> Markup {
    html! {
        (lists::impact(report))
        (lists::findings(report, origin))
        (diagram::render(drawn(report).0))
        (lists::accepted(report))
        (lists::patches(report))
        (lists::unchecked(report))
    }
}

fn page(title: &str, body: Markup) -> String {
    let script_digest = ring::digest::digest(&ring::digest::SHA256, SCRIPT.as_bytes());
    let policy = format!(
        "default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-{}'; base-uri 'none'; form-action 'none'",
        base64::engine::general_purpose::STANDARD.encode(script_digest)
    );
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(policy);
                meta name="viewport" content="width=device-width, initial-scale=1";
                link rel="icon" href="data:,";
                title { "secretwire " (text(title)) }
                style { (PreEscaped(STYLE)) }
            }
            body {
                (body)
                footer { "This page holds no Secret's value." }
            }
        }
    };
    page.into_string() + "\n"
}

fn facts(report: &Report, Origin { generated_at, cluster, context, scope }: &Origin) -> Markup {
    html! {
        dl.facts {
            div { dt { "Cluster" } dd { (text(if context.is_empty() { cluster.clone() } else { format!("{context} ({cluster})") })) } }
            div { dt { "Time" } dd { (whole_second(*generated_at)) } }
            div { dt { "Scope" } dd { (text(scope.place())) } }
            div { dt { "Coverage" } dd { (scope.coverage()) } }
            @if let Details::Explain(explain) = &report.details {
                div { dt { "Question" } dd { (text(&explain.question)) } }
            }
            @if let Details::Audit(audit) = &report.details && audit.impact.is_some() {
                div { dt { "Preview" } dd { "Counts and findings are as they would be after injection." } }
            }
        }
    }
}

fn tiles(report: &Report, staleness_checked: bool) -> Markup {
    let Counts { paired, unpaired, opted_out, unknown, stale, possibly_stale } = report.counts;
    let tile = |n: usize, label: &str, tone: Tone| {
        html! { li class=(if n == 0 { Tone::Neutral } else { tone }.class()) { b { (n) } " " (label) } }
    };
    html! {
        ul.tiles {
            @if staleness_checked {
                (tile(stale, "stale", Tone::Bad))
                (tile(possibly_stale, "possibly stale", Tone::Doubtful))
            } @else {
                li.unknown { b { "?" } " staleness not checked" }
            }
            (tile(unpaired, "unpaired", Tone::Bad))
            (tile(paired, "paired", Tone::Good))
            (tile(opted_out, "opted out", Tone::Neutral))
            @if unknown > 0 { (tile(unknown, "pairing unknown", Tone::Unknown)) }
            (tile(report.unchecked.len(), "not checked", Tone::Unknown))
        }
    }
}

/// The script shows the filters, which would do nothing without it.
fn toolbar(report: Option<&Report>) -> Markup {
    html! {
        div.toolbar {
            @if let Some(report) = report {
                nav aria-label="Sections" {
                    a href="#action" { (count(report.findings.len(), "finding")) }
                    a href="#secrets" { (count(drawn(report).0.len(), "Secret")) }
                    a href="#accepted" { (report.accepted.len()) " accepted" }
                    a href="#unchecked" { (report.unchecked.len()) " not checked" }
                }
            }
            div #filters role="search" hidden {
                label { "Search " input #search type="search" placeholder="name, namespace, code or key"; }
                label {
                    "Show "
                    select #state {
                        option value="" { "everything" }
                        option value="old-data" { "old data" }
                        option value="bad" { "errors" }
                        option value="doubtful" { "warnings" }
                        option value="unknown" { "not checked" }
                        option value="good" { "fresh and paired" }
                    }
                }
                output #shown aria-live="polite" {}
            }
        }
    }
}
