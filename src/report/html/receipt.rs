//! `-o html` of `wait` and `rotate`: the receipt of a rotation. It is read later, by someone who was not there.

use maud::{Markup, html};

use super::{Tone, badge, text};
use crate::model::answers::wait::holders::Fate;
use crate::model::answers::wait::{Proves, Verdict};
use crate::model::staleness::stamp::whole_second;
use crate::model::text::{count, some_of};
use crate::report::rotate::RotationReport;
use crate::report::wait::{WaitReport, describe_assumption, describe_fate, describe_relation, in_context};
use crate::report::{Origin, Report};

fn verdict(verdict: Verdict, proves: Proves) -> Markup {
    match (verdict, proves) {
        (Verdict::Clear, Proves::Revocation) => badge(Tone::Good, "clear"),
        (Verdict::Clear, Proves::Delivery) => badge(Tone::Good, "up to date"),
        (Verdict::Held, _) => badge(Tone::Bad, "held"),
        (Verdict::Unknown, _) => badge(Tone::Unknown, "unknown"),
    }
}

/// As the JSON has it.
fn name_of(evidence: impl serde::Serialize) -> String {
    serde_json::json!(evidence).as_str().unwrap_or("none").replace('-', " ")
}

/// Lines, and no table, so that nothing lies off a phone's screen. A section with none is left out.
fn section(id: &str, title: &str, items: impl IntoIterator<Item = Markup>) -> Markup {
    let items = Vec::from_iter(items);
    html! { @if !items.is_empty() { section id=(id) { h2 { (title) } @for item in items { (item) } } } }
}

fn item(tone: Tone, subject: impl ToString, words: impl ToString) -> Markup {
    html! { p class={"item " (tone.class())} { b { (text(subject)) } ": " (text(words)) } }
}

fn sentence(tone: Tone, words: impl ToString) -> Markup {
    html! { p class={"item " (tone.class())} { (text(words)) } }
}

/// A dry run has no verdict.
pub fn of_rotation(report: &Report, origin: &Origin, rotation: &RotationReport) -> Markup {
    let steps = rotation.steps().into_iter().map(|step| item(Tone::Neutral, &step.id, step.words()));
    match &rotation.ending {
        Some(wait) => render("rotate", report, origin, wait, section("steps", "What rotate did", steps)),
        None => html! {
            header { h1 { "secretwire rotate" } p #verdict { b { "This is only a plan." } } }
            main { (section("steps", "What rotate would do", steps)) }
        },
    }
}

pub fn render(command: &str, report: &Report, origin: &Origin, wait: &WaitReport, steps: Markup) -> Markup {
    let result = &wait.result;
    let blockers = result.blockers().iter().map(|each| {
        html! {
            div.item.bad {
                p { (badge(Tone::Bad, each.state.name())) " " b { (text(in_context(&each.context, &each.id))) } ": " (text(&each.message)) }
                div.fix { "Fix: " (super::fix(&each.fix)) }
            }
        }
    });
    let holders = result.holders.iter().map(|each| {
        let tone = match each.fate {
            Fate::HasIt => Tone::Bad,
            Fate::Overruled => Tone::Doubtful,
            Fate::Changed | Fate::Deleted => Tone::Good,
        };
        item(tone, in_context(&each.context, &each.id), describe_fate(each))
    });
    let clusters = wait.clusters.iter().map(|each| {
        let user = each.user.as_deref().unwrap_or("a user whom the API server did not name");
        let words = format!("{}: {} was read as {user}", each.cluster, each.namespace);
        html! { p.item.neutral { (verdict(each.verdict, result.proves)) " " b { (text(&each.context)) } " " (text(words)) } }
    });
    let secrets = result.secrets.iter().map(|each| {
        let bound = if each.change_proven { "at" } else { "no later than" };
        let change = each.last_change.map_or("at an unknown time".to_owned(), |time| format!("{bound} {time}"));
        let relation = describe_relation(&each.followed_because).unwrap_or("asked about".to_owned());
        let words =
            format!("{relation}. {} last changed {change}. Evidence: {}.", some_of(&each.keys), name_of(each.evidence));
        item(Tone::Neutral, in_context(&each.context, &each.id), words)
    });
    let pods = result.cleared.iter().map(|each| {
        let started = each.started.map(|time| format!(", started at {time}")).unwrap_or_default();
        let words = format!("of {}. Container {} reads Secret {}{started}.", each.owner, each.container, each.secret);
        item(Tone::Good, in_context(&each.context, &each.id), words)
    });
    let assumed = result.assumed().iter().map(|each| sentence(Tone::Doubtful, describe_assumption(each)));
    let users = std::collections::BTreeSet::from_iter(wait.clusters.iter().filter_map(|each| each.user.as_ref()));
    html! {
        header {
            h1 { "secretwire " (command) }
            p #verdict { (verdict(wait.verdict, result.proves)) " " b { (text(wait.last_line())) } }
            dl.facts {
                div { dt { "Question" } dd { (text(&wait.question)) } }
                div { dt { "Time" } dd { (whole_second(origin.generated_at)) } }
                div { dt { "Run by" } dd { @if users.is_empty() { "unknown" } @else { (text(some_of(users))) } } }
                @if let Some(time) = result.proof_begins { div { dt { "The proof begins" } dd { (time) } } }
                @if let Some(since) = result.since { div { dt { "Old value still current at" } dd { (since) } } }
                div { dt { "Evidence of the rotation" } dd { (name_of(result.rotated)) } }
            }
        }
        main {
            (section("unchecked", "Not checked", report.unchecked.iter().map(|line| sentence(Tone::Unknown, line))))
            (section("blockers", "What blocks it", blockers))
            (section("overruled", "Overruled with --assume", result.overruled.iter().map(|line| sentence(Tone::Doubtful, line))))
            (section("assumed", "Assumed", assumed))
            (section("holders", "What had the old value", holders))
            (steps)
            (section("limits", "What this does not cover", wait.caveats.iter().chain(&wait.limits).map(|line| sentence(Tone::Neutral, line))))
            (section("clusters", "Clusters", clusters))
            (section("secrets", "Secrets", secrets))
            (section("pods", &format!("{} with the new value", count(result.cleared.len(), "pod")), pods))
        }
    }
}
