//! `inventory -o html`: a row for each managed Secret, with a bar for its age.

use jiff::SignedDuration;
use maud::{Markup, html};

use super::rows::{Row, Rows};
use super::{Tone, badge, facts, in_groups, lists, section, text, toolbar};
use crate::model::answers::inventory;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::text::span;
use crate::report::Report;
use crate::report::inventory::{InventoryReport, name, pods};

const STATES: [(&str, &str); 3] =
    [("bad", "too old or lagging"), ("old-data", "pods with old data"), ("unknown", "not checked")];

pub fn render(report: &Report, inventory: &InventoryReport) -> Markup {
    let longest = inventory.rows.iter().filter_map(|row| age(row, inventory)).chain(inventory.max_age).max();
    let longest = longest.unwrap_or_default().max(SignedDuration::from_secs(1));
    let mut rows = Rows::default();
    let (sections, counts) = rows.counting(|rows| {
        let content = html! {
            p {
                "A full bar is " (span(longest)) ". A striped bar is a minimum: the data may be older."
                @if inventory.max_age.is_some() { " The dashed line is the limit." }
            }
            (in_groups(&inventory.rows, |each| row(each, inventory, longest, rows)))
        };
        rows.context.clear();
        html! {
            (section(rows, "secrets", "Oldest first, with the Secrets of one credential together", content))
            (lists::unchecked(report, rows))
        }
    });
    html! {
        header {
            h1 { "secretwire inventory" }
            @for origin in &inventory.origins { dl.facts { (facts(origin)) } }
            ul.tiles {
                (counts.tile("secret", "managed Secret", "", Tone::Neutral))
                @if let Some(limit) = inventory.max_age {
                    (counts.tile("too-old", "Secret", &format!("older than {}", span(limit)), Tone::Bad))
                }
                (counts.tile("lagging-secret", "Secret", "lagging", Tone::Bad))
                @if inventory.rows.iter().all(|row| row.pods.is_some()) {
                    (counts.tile("old-data", "Secret", "with pods on old data", Tone::Doubtful))
                } @else {
                    li.unknown { b { "?" } " pods not checked" }
                }
                (counts.tile("unchecked", "thing", "not checked", Tone::Unknown))
            }
        }
        (toolbar(&rows, &STATES, html! {}))
        main { (sections) }
    }
}

fn age(row: &inventory::Row, inventory: &InventoryReport) -> Option<SignedDuration> {
    row.last_change.map(|time| inventory.now.duration_since(time))
}

fn row(each: &inventory::Row, inventory: &InventoryReport, longest: SignedDuration, rows: &mut Rows) -> Markup {
    let share = |duration: SignedDuration| format!("{:.1}%", 100.0 * duration.div_duration_f64(longest).max(0.0));
    rows.context = each.context.to_string();
    let secret = rows.object(&Id::new(Kind::Secret, &each.namespace, &each.name));
    rows.add_names(secret, &each.remote_keys);
    let (is_too_old, has_pods_behind) = (each.too_old == Some(true), each.pods_behind > Some(0));
    let tone = match each.too_old {
        _ if is_too_old || each.lags => Tone::Bad,
        None if inventory.max_age.is_some() || each.last_change.is_none() => Tone::Unknown,
        _ if has_pods_behind => Tone::Doubtful,
        Some(_) => Tone::Good,
        None => Tone::Neutral,
    };
    let content = html! {
        div { b { (text(name(each))) } " " small { "credential " (each.credential) ": " (text(each.sources.join("; "))) " " } }
        div {
            @if is_too_old { (badge(Tone::Bad, "too old")) " " }
            @if each.lags { (badge(Tone::Bad, "lagging")) " " }
            (inventory.age(each)) " "
            div.bar aria-hidden="true" {
                @if let Some(age) = age(each, inventory) { i.bound[!each.change_proven] style={"width:" (share(age))} {} }
                @if let Some(limit) = inventory.max_age { u style={"left:" (share(limit))} {} }
            }
        }
        div {
            @for id in &each.consumers {
                @let row = Row::new("line", Tone::Neutral, [secret, rows.object(id)]);
                (rows.add(row, html! { (text(id.kind)) "/" (text(&id.name)) " " }))
            }
            @if each.consumers.is_empty() { "no consumer was found " }
            @else { small { span.filtered { "all its consumers: " } (pods(each)) " " } }
            @if let Some(time) = each.expires_at { small { "certificate valid until " time { (time) } } }
        }
    };
    let row = Row::new("row aged", tone, [secret])
        .adds_one_to(["secret"])
        .adds_one_to(is_too_old.then_some("too-old"))
        .adds_one_to(each.lags.then_some("lagging-secret"))
        .adds_one_to(has_pods_behind.then_some("old-data"));
    rows.add(row, content)
}
