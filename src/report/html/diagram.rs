//! The picture of one Secret: its remote keys, its workloads, their pods, and when those started against the change.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::Timestamp;
use maud::{Markup, html};

use super::rows::{Row, Rows};
use super::{Tone, badge, in_groups, text};
use crate::model::answers::explain::Explained;
use crate::model::answers::explain::consumer::{Consumer, PodAge};
use crate::model::pairing::{Gap, Pairing};
use crate::model::resource::id::Id;
use crate::model::resource::pod_spec::KeysRead;
use crate::model::staleness::Freshness;
use crate::model::text::{count, some_of, span};
use crate::report::explain::describe_wait;

/// So many Secrets are shown unfolded, the worst first.
const UNFOLDED: usize = 12;
/// A workload counts under the last of these that one of its Secrets puts it in.
const TILES: [&str; 5] = ["other-owner", "opted-out", "paired", "pairing-unknown", "unpaired"];
/// So many pods of a workload are named, the worst first.
const NAMED_PODS: usize = 5;
/// The timeline is logarithmic, and reaches this many seconds to each side of the change.
const REACH: f64 = 30.0 * 86400.0;
const AXIS: [(f64, &str); 3] = [(-86400.0, "1d before"), (0.0, "change"), (86400.0, "1d after")];

pub fn render(secrets: &[Explained], rows: &mut Rows) -> Markup {
    let mut worst_pairings = BTreeMap::new();
    for consumer in secrets.iter().flat_map(|secret| &secret.consumers) {
        let worst = worst_pairings.entry(&consumer.id).or_insert(0);
        *worst = tile_of(consumer).max(*worst);
    }
    let mut sorted: Vec<_> = secrets.iter().collect();
    sorted.sort_by_cached_key(|secret| Reverse((worst_pod(secret), tone_of_secret(secret))));
    let placed: Vec<_> = sorted.into_iter().enumerate().collect();
    html! {
        section #secrets {
            h2 { "From remote key to pod" }
            @if secrets.is_empty() { p { "No Secret in this scope has a consumer to show." } }
            (in_groups(&placed, |&(place, secret)| card(secret, place < UNFOLDED, &worst_pairings, rows)))
        }
    }
}

/// A place in `TILES`.
fn tile_of(consumer: &Consumer) -> usize {
    match consumer.pairing {
        _ if !consumer.id.kind.is_wirable() => 0,
        Pairing::OptedOut(_) => 1,
        Pairing::Restarts(_) | Pairing::Delivered | Pairing::ByProducer => 2,
        Pairing::Unknown(_) => 3,
        Pairing::Unpaired(_) => 4,
    }
}

fn worst_pod(secret: &Explained) -> Option<Freshness> {
    secret.consumers.iter().flat_map(|consumer| &consumer.pods).map(|pod| pod.freshness).max()
}

fn tone_of_pod(freshness: Freshness) -> Tone {
    match freshness {
        Freshness::Fresh => Tone::Good,
        Freshness::Unchecked => Tone::Unknown,
        Freshness::Refreshing | Freshness::Lagging | Freshness::PossiblyStale => Tone::Doubtful,
        Freshness::Stale => Tone::Bad,
    }
}

fn pairing(consumer: &Consumer) -> (Tone, &'static str) {
    match consumer.pairing {
        Pairing::Restarts(_) if consumer.restarts => (Tone::Good, "paired"),
        Pairing::Delivered if consumer.restarts => (Tone::Good, "delivered"),
        Pairing::Restarts(_) | Pairing::Delivered => (Tone::Doubtful, "paired, not restarted"),
        Pairing::ByProducer => (Tone::Good, "paired"),
        Pairing::OptedOut(_) => (Tone::Neutral, "opted out"),
        Pairing::Unpaired(Gap::Job) => (Tone::Neutral, "runs to completion"),
        Pairing::Unpaired(_) => (Tone::Bad, "unpaired"),
        Pairing::Unknown(_) => (Tone::Unknown, "pairing unknown"),
    }
}

fn tone_of_consumer(consumer: &Consumer) -> Tone {
    let is_failing = !consumer.failing.is_empty() || consumer.pods.iter().any(|pod| pod.failing.is_some());
    let worst = consumer.pods.iter().map(|pod| tone_of_pod(pod.freshness)).fold(pairing(consumer).0, Ord::max);
    if is_failing { Tone::Bad } else { worst }
}

fn state_of_secret(secret: &Explained) -> (Tone, &'static str) {
    if secret.hidden {
        (Tone::Unknown, "cannot be read")
    } else if !secret.exists {
        (Tone::Doubtful, "not found")
    } else if secret.lags == Some(true) {
        (Tone::Bad, "lacks the newest value")
    } else if secret.has_match {
        (Tone::Good, "has match")
    } else {
        (Tone::Neutral, "no match")
    }
}

fn tone_of_secret(secret: &Explained) -> Tone {
    let failing = secret.external_secrets.iter().filter(|writer| writer.failure.is_some()).map(|_| Tone::Doubtful);
    secret.consumers.iter().map(tone_of_consumer).chain(failing).fold(state_of_secret(secret).0, Ord::max)
}

fn card(secret: &Explained, is_unfolded: bool, worst_pairings: &BTreeMap<&Id, usize>, rows: &mut Rows) -> Markup {
    let mut consumers: Vec<_> = secret.consumers.iter().collect();
    consumers.sort_by_cached_key(|consumer| Reverse(tone_of_consumer(consumer)));
    let pods = || secret.consumers.iter().flat_map(|consumer| &consumer.pods);
    let states = [
        Freshness::Stale,
        Freshness::PossiblyStale,
        Freshness::Unchecked,
        Freshness::Lagging,
        Freshness::Refreshing,
        Freshness::Fresh,
    ];
    let counts = states.map(|state| (state, pods().filter(|pod| pod.freshness == state).count()));
    let unpaired = consumers.iter().filter(|consumer| pairing(consumer).0 == Tone::Bad).count();
    let remote_keys = secret.external_secrets.iter().flat_map(|writer| &writer.fetches).map(ToString::to_string);
    let name = format!("{}/{}", secret.id.namespace, secret.id.name);
    html! {
        details class={"card " (tone_of_secret(secret).class())} open[is_unfolded] data-secret=(text(name)) data-remote=(text(Vec::from_iter(remote_keys).join(" "))) {
            summary {
                b { (text(&secret.id)) } " "
                span.unfiltered {
                    (count(consumers.len(), "consumer")) " "
                    @if unpaired > 0 { (badge(Tone::Bad, &format!("{unpaired} unpaired"))) " " }
                    @for (state, n) in counts {
                        @if n > 0 { (badge(tone_of_pod(state), &format!("{} {}", count(n, "pod"), state.name()))) " " }
                    }
                }
            }
            div.flow {
                div { h3 { "Remote key" } (sources(secret)) }
                div { h3 { "Secret" } (secret_box(secret)) }
                div {
                    div.lane { h3 { "Workloads" } h3 { "Pods" } (axis()) }
                    @if consumers.is_empty() {
                        (rows.add(Row { tallies: vec![("secret", Some(&secret.id))], ..Row::new("lane", Tone::Neutral, Some(&secret.id)) }, html! { "no consumer in sight" }))
                    }
                    @for consumer in consumers { (lane(consumer, secret, TILES[worst_pairings[&consumer.id]], rows)) }
                }
            }
        }
    }
}

fn sources(secret: &Explained) -> Markup {
    html! {
        @if let Some(source) = &secret.copy_of {
            div.node.from.neutral { "a copy of " b { (text(source)) } }
        } @else if secret.external_secrets.is_empty() {
            div.node.neutral { "no ExternalSecret writes it" }
        }
        @for writer in &secret.external_secrets {
            @let (tone, label) = match (&writer.failure, writer.last_sync) {
                (Some(_), _) => (Tone::Doubtful, "sync failing"),
                (None, Some(_)) => (Tone::Good, "synced"),
                (None, None) => (Tone::Unknown, "never synced"),
            };
            div class={"node from " (tone.class())} {
                (badge(tone, label)) " "
                @for fetch in &writer.fetches { p { (text(fetch)) " " } }
                small { "ExternalSecret " (text(&writer.name)) " refreshes " (text(&writer.refresh)) }
            }
        }
    }
}

fn secret_box(secret: &Explained) -> Markup {
    let (tone, label) = state_of_secret(secret);
    let changed = secret.keys.iter().filter(|key| key.changed_at.is_some() && key.changed_at == secret.last_change);
    let keys = some_of(changed.map(|key| &key.name));
    html! {
        div class={"node from " (tone.class())} {
            (badge(tone, label)) " "
            p { b { (text(&secret.id.name)) } @if secret.immutable { ", immutable" } " " }
            small {
                @match secret.last_change {
                    Some(time) if secret.change_proven => { (text(if keys.is_empty() { "data" } else { &keys })) " changed at " time { (time) } }
                    Some(time) => { "changed no later than " time { (time) } }
                    None => { "nothing tells when it changed" }
                }
            }
        }
    }
}

fn lane(consumer: &Consumer, secret: &Explained, tile: &'static str, rows: &mut Rows) -> Markup {
    let last_change = secret.last_change;
    let (tone, label) = pairing(consumer);
    let mut pods: Vec<_> = consumer.pods.iter().collect();
    pods.sort_by_key(|pod| Reverse(pod.freshness));
    let (named, others) = pods.split_at(pods.len().min(NAMED_PODS));
    let content = html! {
        div class={"node from " (tone.class())} {
            (badge(tone, label)) " " b { (text(format!("{}/{}", consumer.id.kind, consumer.id.name))) } " "
            small {
                (text(&consumer.reason))
                @if let KeysRead::Named(keys) = &consumer.keys && !keys.is_empty() { "; reads " (text(some_of(keys))) }
                @if let Some(order) = consumer.order { "; number " (order) " in the order of restarts" }
                @if let Some(waiting) = &consumer.waiting { "; " (text(describe_wait(waiting))) }
            }
        }
        div {
            @if pods.is_empty() { small { "no pod was seen to hold it" } }
            @for pod in named { (pod_line(pod, last_change)) }
            @if !others.is_empty() {
                details { summary { (others.len()) " more" } @for pod in others { (pod_line(pod, last_change)) } }
            }
            @for failing in &consumer.failing {
                p { (badge(Tone::Bad, &text(&failing.reason))) " " (text(&failing.pod)) " " }
            }
        }
        (timeline(&pods, last_change))
    };
    let row = Row {
        has_old_data: pods.iter().any(|pod| pod.freshness >= Freshness::PossiblyStale),
        tallies: vec![(tile, Some(&consumer.id)), ("secret", Some(&secret.id))],
        ..Row::new("lane", tone_of_consumer(consumer), Some(&consumer.id))
    };
    rows.add(row, content)
}

fn pod_line(pod: &PodAge, last_change: Option<Timestamp>) -> Markup {
    html! {
        p.fresh[pod.freshness < Freshness::PossiblyStale] {
            @if let Some(how) = &pod.failing { (badge(Tone::Bad, "failing")) " " (text(&pod.name)) " " (text(how)) " " }
            @else { (badge(tone_of_pod(pod.freshness), pod.freshness.name())) " " (text(&pod.name)) " " }
            small {
                @if let Some((started, change)) = pod.started.zip(pod.compared_with(last_change)) {
                    "started " (span(started.duration_since(change))) (if started < change { " before" } else { " after" })
                }
                @if pod.draining { ", terminating" }
            }
        }
    }
}

/// As a percentage of the width.
fn position(seconds_after_change: f64) -> String {
    let distance = seconds_after_change.abs().min(REACH).ln_1p() / REACH.ln_1p();
    format!("{:.0}%", 50.0 + 46.0 * distance.copysign(seconds_after_change))
}

fn axis() -> Markup {
    html! {
        div.axis aria-hidden="true" {
            @for (seconds, label) in AXIS { span style={"left:" (position(seconds))} { (label) } }
        }
    }
}

/// It repeats what the pods' lines say, so a screen reader passes over it.
fn timeline(pods: &[&PodAge], last_change: Option<Timestamp>) -> Markup {
    let mut starts = Vec::new();
    for pod in pods {
        if let Some((started, change)) = pod.started.zip(pod.compared_with(last_change)) {
            starts.push((tone_of_pod(pod.freshness), position(started.duration_since(change).as_secs_f64())));
        }
    }
    starts.sort();
    starts.dedup();
    html! {
        div.timeline aria-hidden="true" {
            @for (tone, left) in starts { i class=(tone.class()) style={"left:" (left)} {} }
        }
    }
}
