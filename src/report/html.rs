//! `-o html`: one file that makes no request, and that can be read with scripts off.
//!
//! maud escapes whatever is put into the page. Only our own style and script are put in as they are.

mod ages;
mod diagram;
mod lists;
mod receipt;
mod rows;

use base64::Engine;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use self::rows::Rows;
use super::clusters::ClusterReport;
use super::{Details, Origin, Report};
use crate::model::answers::explain::Explained;
use crate::model::answers::scope::Scope;
use crate::model::findings::code::Severity;
use crate::model::findings::command::Command;
use crate::model::findings::fix::Fix;
use crate::model::staleness::stamp::whole_second;
use crate::model::text::{count, printable};

const STYLE: &str = include_str!("html/page.css");
const SCRIPT: &str = include_str!("html/page.js");
/// Items are grouped by this many, and a browser lays out only the groups that are in view.
const GROUP: usize = 50;
const STATES: [(&str, &str); 5] = [
    ("old-data", "old data"),
    ("bad", "errors"),
    ("doubtful", "warnings"),
    ("unknown", "not checked"),
    ("good", "fresh and paired"),
];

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

/// The keyboard reaches it, and the script then selects it.
fn command(command: &Command) -> Markup {
    html! { code tabindex="0" { (text(command)) } }
}

fn fix(fix: &Fix) -> Markup {
    html! { (text(fix.words())) @if let Some(line) = fix.command() { " " (command(line)) } }
}

fn in_groups<T>(items: &[T], mut item: impl FnMut(&T) -> Markup) -> Markup {
    html! { @for group in items.chunks(GROUP) { div.group { @for each in group { (item(each)) } } } }
}

pub(super) fn render(report: &Report) -> String {
    match (&report.details, &report.origin) {
        (Details::Wait(wait), Some(origin)) => {
            page(&format!("wait: {}", wait.question), receipt::render("wait", report, origin, wait, html! {}))
        }
        (Details::Rotate(rotation), Some(origin)) => page("rotate", receipt::of_rotation(report, origin, rotation)),
        (Details::Inventory(inventory), _) => page("inventory", ages::render(report, inventory)),
        (Details::Clusters(clusters), _) => {
            page(&format!("audit: {}", count(clusters.len(), "context")), side_by_side(clusters))
        }
        (_, Some(origin)) => {
            let mut rows = Rows::default();
            let sections = sections(report, origin, &mut rows);
            let body = html! {
                header { h1 { "secretwire " (title(report)) } (summary(report, origin, &rows)) }
                (toolbar(&rows, &STATES, navigation(&rows)))
                main { (sections) }
                (legend())
            };
            page(&format!("{}: {}", title(report), origin.scope.place()), body)
        }
        _ => String::new(),
    }
}

fn title(report: &Report) -> &'static str {
    match &report.details {
        Details::Explain(_) => "explain",
        Details::Audit(audit) if audit.impact.is_some() => "audit, as it would be after injection",
        _ => "audit",
    }
}

fn side_by_side(clusters: &[ClusterReport]) -> Markup {
    let mut all = Rows::default();
    let articles = html! {
        @for ClusterReport { context, report } in clusters {
            article {
                h1 { "Context " (text(context)) }
                @match report {
                    Ok(report) => @if let Some(origin) = &report.origin {
                        @let mut rows = Rows::default();
                        @let sections = sections(report, origin, &mut rows);
                        (summary(report, origin, &rows)) (sections)
                        @let () = all.namespaces.append(&mut rows.namespaces);
                    },
                    Err(cause) => p.unknown { "Not checked: " (text(cause)) },
                }
            }
        }
    };
    html! {
        header {
            h1 { "secretwire " (clusters.iter().find_map(|each| each.report.as_ref().ok()).map_or("audit", title)) }
            @for ClusterReport { context, report } in clusters {
                p.unfiltered { b { (text(context)) ": " } (report.as_ref().map_or("not checked".to_owned(), Report::totals)) }
            }
        }
        (toolbar(&all, &STATES, html! {}))
        main { (articles) }
        (legend())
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

fn summary(report: &Report, origin: &Origin, rows: &Rows) -> Markup {
    html! {
        dl.facts {
            (facts(origin))
            @if let Details::Explain(explain) = &report.details { div { dt { "Question" } dd { (text(&explain.question)) } } }
        }
        (tiles(rows, drawn(report).1))
    }
}

fn sections(report: &Report, origin: &Origin, rows: &mut Rows) -> Markup {
    html! {
        (lists::impact(report, rows))
        (lists::findings(report, origin, rows))
        (diagram::render(drawn(report).0, rows))
        (lists::accepted(report, rows))
        (lists::patches(report, rows))
        (lists::draining(report, rows))
        (lists::unchecked(report, rows))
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

fn facts(Origin { generated_at, cluster, context, scope }: &Origin) -> Markup {
    html! {
        div { dt { "Cluster" } dd { @if !context.is_empty() { (text(context)) " " } small { (text(cluster)) } } }
        div { dt { "Time" } dd { (whole_second(*generated_at)) } }
        div { dt { "Scope" } dd { (text(scope.place())) } }
        div { dt { "Coverage" } dd { (coverage(scope)) } }
    }
}

fn coverage(scope: &Scope) -> String {
    let names = scope.secrets.iter().map(|&name| if name == "eso" { "External Secrets Operator" } else { name });
    let secrets = if scope.secrets.contains(&"all") {
        "All Secrets".to_owned()
    } else {
        format!("Secrets from {}", Vec::from_iter(names).join(", "))
    };
    let owned = if scope.skip_owned { " that no controller owns" } else { "" };
    format!("{secrets}, in {}{owned}", scope.workloads.join(", "))
}

fn tiles(rows: &Rows, staleness_checked: bool) -> Markup {
    let tile = |tally: &str, unit: &str, label: &str, tone: Tone| {
        html! { li class=(tone.class()) data-empty[rows.count(tally) == 0] { (rows.counter(tally, unit)) " " (label) } }
    };
    html! {
        ul.tiles {
            @if staleness_checked {
                (tile("stale", "workload", "stale", Tone::Bad))
                (tile("possibly-stale", "workload", "possibly stale", Tone::Doubtful))
            } @else {
                li.unknown { b { "?" } " staleness not checked" }
            }
            (tile("unpaired", "workload", "unpaired", Tone::Bad))
            (tile("paired", "workload", "paired", Tone::Good))
            (tile("opted-out", "workload", "opted out", Tone::Neutral))
            @if rows.count("pairing-unknown") > 0 { (tile("pairing-unknown", "workload", "of unknown pairing", Tone::Unknown)) }
            @if rows.count("other-owner") > 0 { (tile("other-owner", "other owner", "of pods, such as Jobs", Tone::Neutral)) }
            (tile("unchecked", "thing", "not checked", Tone::Unknown))
        }
    }
}

fn navigation(rows: &Rows) -> Markup {
    html! {
        nav aria-label="Sections" {
            a href="#action" { (rows.counter("finding", "finding")) }
            a href="#secrets" { (rows.counter("secret", "Secret")) }
            a href="#accepted" { (rows.counter("accepted", "")) " accepted" }
            a href="#unchecked" { (rows.counter("unchecked", "")) " not checked" }
            a href="#legend" { "Legend" }
        }
    }
}

/// The script shows the filters, which would do nothing without it.
fn toolbar(rows: &Rows, states: &[(&str, &str)], navigation: Markup) -> Markup {
    html! {
        div.toolbar {
            (navigation)
            div #filters role="search" hidden {
                label { "Search " input #search type="search" placeholder="name, code or key"; }
                label {
                    "Show "
                    select #state { option value="" { "everything" } @for (value, label) in states { option value=(value) { (label) } } }
                }
                label {
                    "Namespace "
                    select #namespace { option value="" { "all" } @for name in &rows.namespaces { option { (text(name)) } } }
                }
            }
            output #shown aria-live="polite" {}
        }
        script { (PreEscaped(SCRIPT)) }
    }
}

fn legend() -> Markup {
    let terms = [
        (Tone::Bad, "stale", "A container started before a key that it reads changed, so it has the old value."),
        (Tone::Doubtful, "possibly stale", "It may have the old value, and nothing stored settles that."),
        (Tone::Good, "fresh", "It has what is in the Secret now."),
        (Tone::Good, "paired", "A rotation restarts the workload, through Reloader or secretwire's delivery."),
        (Tone::Bad, "unpaired", "Nothing restarts it, and nobody asked for that."),
        (Tone::Neutral, "opted out", "The workload or the Secret asks for no restarts."),
    ];
    html! {
        section #legend {
            h2 { "Legend" }
            @for (tone, term, meaning) in terms { p { (badge(tone, term)) " " (meaning) } }
            p { "A tile counts each workload once, by its worst row, and takes in the accepted findings." }
            p { "On a timeline, the dashed line is the change of data, and each mark is a pod's start: a square for stale, a diamond for a doubt, and a circle for fresh. The scale is logarithmic, and ends 30 days to each side." }
        }
    }
}
