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

use self::rows::{Counts, Rows};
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
const STATES: [(&str, &str); 6] = [
    ("old-data", "old data"),
    ("failing", "failing pods"),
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

/// It stands on a line of its own. The keyboard reaches it, and the script then selects it.
fn command(command: &Command) -> Markup {
    html! { code tabindex="0" { (text(command)) } }
}

fn fix(fix: &Fix) -> Markup {
    html! { (text(fix.words())) @if let Some(line) = fix.command() { " " (command(line)) } }
}

fn in_groups<T>(items: &[T], mut item: impl FnMut(&T) -> Markup) -> Markup {
    html! { @for group in items.chunks(GROUP) { div.group { @for each in group { (item(each)) } } } }
}

/// It stays when a filter hides all its rows, so that links to it work and a print shows that it has none.
fn section(rows: &Rows, id: &str, title: &str, content: Markup) -> Markup {
    html! {
        section id=[rows.context.is_empty().then_some(id)] {
            h2 { (title) } (content) p.emptied hidden { "The filter hides every row of this section." }
        }
    }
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
            let (sections, counts) = rows.counting(|rows| sections(report, origin, rows));
            let body = html! {
                header { h1 { "secretwire " (title(report)) } (summary(report, origin, &counts)) }
                (toolbar(&rows, &STATES, navigation(&counts)))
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
    let (mut rows, mut articles, mut totals) = (Rows::default(), Vec::new(), Vec::new());
    for ClusterReport { context, report } in clusters {
        rows.context = context.clone();
        let (content, total) = match report {
            Ok(report @ Report { origin: Some(origin), .. }) => {
                let (sections, counts) = rows.counting(|rows| sections(report, origin, rows));
                (html! { (summary(report, origin, &counts)) (sections) }, report.totals())
            }
            Ok(_) => continue,
            Err(cause) => (html! { p.item.unknown { "Not checked: " (text(cause)) } }, "not checked".to_owned()),
        };
        let id = format!("context-{}", articles.len() + 1);
        articles.push(html! { article.scope id=(id) { h1 { "Context " (text(context)) } (content) } });
        totals.push(
            html! { span { a href={"#" (id)} { (text(context)) } span.unfiltered[report.is_ok()] { ": " (total) } } },
        );
    }
    let navigation =
        html! { nav aria-label="Contexts" { @for total in totals { (total) } a href="#legend" { "Legend" } } };
    html! {
        header { h1 { "secretwire " (clusters.iter().find_map(|each| each.report.as_ref().ok()).map_or("audit", title)) } }
        (toolbar(&rows, &STATES, navigation))
        main { @for article in articles { (article) } }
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

fn summary(report: &Report, origin: &Origin, counts: &Counts) -> Markup {
    html! {
        dl.facts {
            (facts(origin))
            @if let Details::Explain(explain) = &report.details { div { dt { "Question" } dd { (text(&explain.question)) } } }
        }
        (tiles(counts, drawn(report).1))
    }
}

fn sections(report: &Report, origin: &Origin, rows: &mut Rows) -> Markup {
    diagram::introduce(drawn(report).0, rows);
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
            body.scope {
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

fn tiles(counts: &Counts, staleness_checked: bool) -> Markup {
    let rare = [
        ("not-restarted", "workload", "paired, not restarted", Tone::Doubtful),
        ("pairing-unknown", "workload", "of unknown pairing", Tone::Unknown),
        ("other-owner", "other owner", "of pods, such as Jobs", Tone::Neutral),
    ];
    html! {
        ul.tiles {
            @if staleness_checked {
                (counts.tile("failing", "workload", "failing", Tone::Bad))
                (counts.tile("lagging-secret", "Secret", "lagging", Tone::Bad))
                (counts.tile("stale", "workload", "stale", Tone::Bad))
                (counts.tile("possibly-stale", "workload", "possibly stale", Tone::Doubtful))
            } @else {
                li.unknown { b { "?" } " staleness not checked" }
            }
            (counts.tile("unpaired", "workload", "unpaired", Tone::Bad))
            (counts.tile("paired", "workload", "paired", Tone::Good))
            (counts.tile("opted-out", "workload", "opted out", Tone::Neutral))
            @for (name, unit, label, tone) in rare { @if counts.of(name) > 0 { (counts.tile(name, unit, label, tone)) } }
            (counts.tile("unchecked", "thing", "not checked", Tone::Unknown))
        }
    }
}

fn navigation(counts: &Counts) -> Markup {
    html! {
        nav aria-label="Sections" {
            a href="#action" { (counts.counter("finding", "finding")) }
            a href="#secrets" { (counts.counter("secret", "Secret")) }
            a href="#accepted" { (counts.counter("accepted", "")) " accepted" }
            a href="#unchecked" { (counts.counter("unchecked", "")) " not checked" }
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
                label { "Search " input #search type="search" placeholder="name, remote key or code"; }
                label {
                    "Show "
                    select #state { option value="" { "everything" } @for (value, label) in states { option value=(value) { (label) } } }
                }
                label {
                    "Namespace "
                    select #namespace { option value="" { "all" } @for name in rows.namespaces() { option { (text(name)) } } }
                }
            }
            output #shown aria-live="polite" {}
        }
        (rows.list_of_objects())
        script { (PreEscaped(SCRIPT)) }
    }
}

fn legend() -> Markup {
    let terms = [
        (Tone::Bad, "stale", "A container started before a key that it reads changed, so it has the old value."),
        (
            Tone::Doubtful,
            "possibly stale",
            "The container may have the old value, and nothing in the cluster can tell.",
        ),
        (
            Tone::Bad,
            "lagging",
            "Another Secret has a newer value of the same credential. Even a new pod gets the old value from this one.",
        ),
        (Tone::Doubtful, "refreshing", "The program rereads its files, and the kubelet may not have updated them yet."),
        (Tone::Unknown, "unchecked", "It is not known which value the container has."),
        (Tone::Good, "fresh", "The container has what is in the Secret now."),
        (
            Tone::Bad,
            "failing",
            "The pod keeps exiting or is not ready. The label before this one says which value it has.",
        ),
        (
            Tone::Doubtful,
            "cannot start",
            "The pod lacks an image, a node or a volume, which says nothing of its Secrets.",
        ),
        (
            Tone::Good,
            "has match",
            "The Secret has Reloader's match annotation, so its changes restart the workloads that have search.",
        ),
        (Tone::Good, "paired", "A rotation restarts the workload, through Reloader or secretwire's delivery."),
        (Tone::Bad, "unpaired", "Nothing restarts the workload, and nobody asked for that."),
        (Tone::Neutral, "opted out", "The workload or the Secret asks for no restarts."),
    ];
    html! {
        section #legend {
            h2 { "Legend" }
            @for (tone, term, meaning) in terms { p { (badge(tone, term)) " " (meaning) } }
            p { "A tile counts the workloads that have such a row below, even for an accepted finding. A workload with several Secrets can be in several tiles." }
            p { "On a timeline, the dashed line is the change of data, and each mark is a pod's start: a square for stale, a diamond for a doubt, and a circle for fresh. The scale is logarithmic, and ends 30 days to each side." }
        }
    }
}
