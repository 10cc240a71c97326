//! `inventory -o html`: a row for each managed Secret, with a bar for its age.

use jiff::SignedDuration;
use maud::{Markup, html};

use super::rows::{Row, Rows};
use super::{Tone, badge, facts, in_groups, lists, text, toolbar};
use crate::model::answers::inventory;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::text::span;
use crate::report::Report;
use crate::report::inventory::{InventoryReport, consumers, name, pods};

const STATES: [(&str, &str); 3] = [("bad", "too old"), ("old-data", "pods behind"), ("unknown", "not checked")];

pub fn render(report: &Report, inventory: &InventoryReport) -> Markup {
    let age = |row: &inventory::Row| row.last_change.map(|time| inventory.now.duration_since(time));
    let longest = inventory.rows.iter().filter_map(age).chain(inventory.max_age).max().unwrap_or_default();
    let longest = longest.max(SignedDuration::from_secs(1));
    let share = |duration: SignedDuration| format!("{:.1}%", 100.0 * duration.div_duration_f64(longest).max(0.0));
    let mut rows = Rows::default();
    let list = in_groups(&inventory.rows, |each| {
        let id = Id::new(Kind::Secret, &each.namespace, &each.name);
        let tone = match each.too_old {
            Some(true) => Tone::Bad,
            Some(false) => Tone::Good,
            None if inventory.max_age.is_some() || each.last_change.is_none() => Tone::Unknown,
            None => Tone::Neutral,
        };
        let mut row = Row {
            has_old_data: each.pods_behind > Some(0),
            tallies: vec![("secret", None)],
            ..Row::new("row aged", tone, Some(&id))
        };
        row.tallies.extend((tone == Tone::Bad).then_some(("too-old", None)));
        row.tallies.extend(row.has_old_data.then_some(("behind", None)));
        let content = html! {
            div { b { (text(name(each))) } " " small { "credential " (each.credential) ": " (text(each.sources.join("; "))) " " } }
            div {
                @if tone == Tone::Bad { (badge(tone, "too old")) " " } (inventory.age(each)) " "
                div.bar aria-hidden="true" {
                    @if let Some(age) = age(each) { i.bound[!each.change_proven] style={"width:" (share(age))} {} }
                    @if let Some(limit) = inventory.max_age { u style={"left:" (share(limit))} {} }
                }
            }
            div {
                @if each.consumers.is_empty() { "no consumer in sight " } @else { (text(Vec::from_iter(consumers(each)).join(", "))) " " small { (pods(each)) " " } }
                @if let Some(time) = each.expires_at { small { "certificate valid until " time { (time) } } }
            }
        };
        rows.add(row, content)
    });
    let unchecked = lists::unchecked(report, &mut rows);
    html! {
        header {
            h1 { "secretwire inventory" }
            @for origin in &inventory.origins { dl.facts { (facts(origin)) } }
            ul.tiles {
                li.neutral { (rows.counter("secret", "managed Secret")) }
                @if let Some(limit) = inventory.max_age {
                    li.bad data-empty[rows.count("too-old") == 0] { (rows.counter("too-old", "Secret")) " older than " (span(limit)) }
                }
                @if inventory.rows.iter().all(|row| row.pods.is_some()) {
                    li.doubtful data-empty[rows.count("behind") == 0] { (rows.counter("behind", "Secret")) " with pods behind" }
                } @else {
                    li.unknown { b { "?" } " pods not checked" }
                }
                li.unknown data-empty[rows.count("unchecked") == 0] { (rows.counter("unchecked", "thing")) " not checked" }
            }
        }
        (toolbar(&rows, &STATES, html! {}))
        main {
            section #secrets {
                h2 { "Oldest first, with the Secrets of one credential together" }
                p {
                    "A full bar is " (span(longest)) ". A striped one is only a bound: the data may be older."
                    @if inventory.max_age.is_some() { " The dashed line is the limit." }
                }
                (list)
            }
            (unchecked)
        }
    }
}
