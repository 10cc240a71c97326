//! The picture of one Secret: its remote keys, its workloads, their pods, and when those started against the change.

use std::cmp::Reverse;

use jiff::Timestamp;
use maud::{Markup, html};

use super::rows::{Row, Rows};
use super::{Tone, badge, in_groups, section, text};
use crate::model::answers::explain::consumer::{Consumer, PodAge};
use crate::model::answers::explain::{Explained, Writer};
use crate::model::pairing::{Gap, Pairing};
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::pod_health::Health;
use crate::model::resource::pod_spec::KeysRead;
use crate::model::staleness::Freshness;
use crate::model::text::{some_of, span};
use crate::report::explain::describe_wait;

/// So many Secrets are shown unfolded, the worst first.
const UNFOLDED: usize = 12;
/// So many pods of a workload are named, the worst first.
const NAMED_PODS: usize = 5;
/// The timeline is logarithmic, and reaches this many seconds to each side of the change.
const REACH: f64 = 30.0 * 86400.0;
const AXIS: [(f64, &str); 3] = [(-86400.0, "1d before"), (0.0, "change"), (86400.0, "1d after")];

/// How one fact about a pod is drawn and counted.
#[derive(Clone, Copy)]
struct Label {
    tone: Tone,
    words: &'static str,
    /// The count of such pods.
    tally: &'static str,
    /// The counts that a workload with such a pod is in.
    of_workload: &'static [&'static str],
}

impl Label {
    fn of_age(freshness: Freshness) -> Self {
        let (tone, tally, of_workload): (_, _, &[_]) = match freshness {
            Freshness::Fresh => (Tone::Good, "pod-fresh", &[]),
            Freshness::Refreshing => (Tone::Doubtful, "pod-refreshing", &[]),
            Freshness::Lagging => (Tone::Doubtful, "pod-lagging", &["old-data"]),
            Freshness::Unchecked => (Tone::Unknown, "pod-unchecked", &[]),
            Freshness::PossiblyStale => (Tone::Doubtful, "pod-possibly-stale", &["possibly-stale", "old-data"]),
            Freshness::Stale => (Tone::Bad, "pod-stale", &["stale", "old-data"]),
        };
        Self { tone, words: freshness.name(), tally, of_workload }
    }

    fn of_health(health: &Health) -> Self {
        let (tone, words, tally) = match health {
            Health::Ready => (Tone::Neutral, "ready", "pod-ready"),
            Health::Finished => (Tone::Neutral, "finished", "pod-finished"),
            Health::Starting => (Tone::Neutral, "starting", "pod-starting"),
            Health::CannotStart(_) => (Tone::Doubtful, "cannot start", "pod-cannot-start"),
            Health::Failing(_) => (Tone::Bad, "failing", "pod-failing"),
        };
        Self { tone, words, tally, of_workload: if health.is_failing() { &["failing"] } else { &[] } }
    }

    /// Its age and its health. A pod that was told to stop has not failed by stopping.
    fn of_pod(pod: &PodAge) -> [Self; 2] {
        let terminating =
            Self { tone: Tone::Neutral, words: "terminating", tally: "pod-terminating", of_workload: &[] };
        [Self::of_age(pod.freshness), if pod.draining { terminating } else { Self::of_health(&pod.health) }]
    }

    /// A pod with no running container has no age.
    fn of_pods(consumer: &Consumer) -> impl Iterator<Item = Self> {
        let not_running = consumer.pods_not_running().map(|pod| Self::of_health(&pod.health));
        consumer.pods.iter().flat_map(Self::of_pod).chain(not_running)
    }

    fn badge(self) -> Markup {
        html! { (badge(self.tone, self.words)) " " }
    }
}

/// Tells the filter all the names of these Secrets and their consumers. It comes before any row about them.
pub fn introduce(secrets: &[Explained], rows: &mut Rows) {
    for secret in secrets {
        let (object, namespace) = (rows.object(&secret.id), &secret.id.namespace);
        rows.add_names(object, &secret.remote_keys);
        for writer in &secret.external_secrets {
            rows.merge(&Id::new(Kind::ExternalSecret, namespace, &writer.name), object);
        }
        for consumer in &secret.consumers {
            let workload = rows.object(&consumer.id);
            for pod in consumer.pods.iter().map(|pod| &pod.name).chain(consumer.failing.iter().map(|each| &each.pod)) {
                rows.merge(&Id::new(Kind::Pod, namespace, pod), workload);
            }
        }
    }
}

pub fn render(secrets: &[Explained], rows: &mut Rows) -> Markup {
    let mut sorted: Vec<_> = secrets.iter().collect();
    let worst_pod = |secret: &Explained| secret.consumers.iter().flat_map(Label::of_pods).map(|label| label.tone).max();
    sorted.sort_by_cached_key(|secret| Reverse((tone_of_secret(secret), worst_pod(secret))));
    let placed: Vec<_> = sorted.into_iter().enumerate().collect();
    let content = html! {
        @if secrets.is_empty() { p { "This scope has no managed Secret." } }
        (in_groups(&placed, |&(place, secret)| card(secret, place < UNFOLDED, rows)))
    };
    section(rows, "secrets", "From remote key to pod", content)
}

/// With the tile that counts it.
fn pairing(consumer: &Consumer) -> (Tone, &'static str, &'static str) {
    match consumer.pairing {
        Pairing::Restarts(_) if consumer.restarts => (Tone::Good, "paired", "paired"),
        Pairing::Delivered if consumer.restarts => (Tone::Good, "delivered", "paired"),
        Pairing::Restarts(_) | Pairing::Delivered => (Tone::Doubtful, "paired, not restarted", "not-restarted"),
        Pairing::ByProducer => (Tone::Good, "paired", "paired"),
        Pairing::OptedOut(_) => (Tone::Neutral, "opted out", "opted-out"),
        Pairing::Unpaired(Gap::Job) => (Tone::Neutral, "runs to completion", "other-owner"),
        Pairing::Unpaired(_) if !consumer.id.kind.is_wirable() => (Tone::Bad, "not restarted", "other-owner"),
        Pairing::Unpaired(_) => (Tone::Bad, "unpaired", "unpaired"),
        Pairing::Unknown(_) => (Tone::Unknown, "pairing unknown", "pairing-unknown"),
    }
}

fn tone_of_consumer(consumer: &Consumer) -> Tone {
    let pods = Label::of_pods(consumer).map(|label| label.tone).filter(|&tone| tone != Tone::Neutral);
    pods.fold(pairing(consumer).0, Ord::max)
}

fn state_of_secret(secret: &Explained) -> (Tone, &'static str) {
    if secret.hidden {
        (Tone::Unknown, "cannot be read")
    } else if !secret.exists {
        (Tone::Doubtful, "not found")
    } else if secret.lags == Some(true) {
        (Tone::Bad, "lagging")
    } else if secret.has_match {
        (Tone::Good, "has match")
    } else {
        (Tone::Neutral, "no match")
    }
}

fn state_of_writer(writer: &Writer, secret: &Explained) -> (Tone, &'static str) {
    match writer.problem {
        Some(problem) => (Tone::Doubtful, problem),
        None if secret.lags == Some(true) => (Tone::Bad, "not synced"),
        None => (Tone::Good, "synced"),
    }
}

/// The worst that can be said of the Secret or of what writes it.
fn worst_state(secret: &Explained) -> (Tone, &'static str) {
    let writers = secret.external_secrets.iter().map(|writer| state_of_writer(writer, secret));
    writers.fold(state_of_secret(secret), |worst, state| if state.0 > worst.0 { state } else { worst })
}

fn tone_of_secret(secret: &Explained) -> Tone {
    secret.consumers.iter().map(tone_of_consumer).fold(worst_state(secret).0, Ord::max)
}

fn card(secret: &Explained, is_unfolded: bool, rows: &mut Rows) -> Markup {
    let mut consumers: Vec<_> = secret.consumers.iter().collect();
    consumers.sort_by_cached_key(|consumer| Reverse(tone_of_consumer(consumer)));
    let mut labels = Vec::from_iter(secret.consumers.iter().flat_map(Label::of_pods));
    labels.sort_by_key(|label| (label.tone == Tone::Neutral, Reverse(label.tone), label.tally));
    labels.dedup_by_key(|label| label.tally);
    let (object, lags) = (rows.object(&secret.id), secret.lags == Some(true));
    let (tone, state) = worst_state(secret);
    // A Secret that is in order does not make its pairs good.
    let row = Row::new("", tone.max(Tone::Neutral), [object])
        .counts(object, ["secret"])
        .counts(object, lags.then_some("lagging-secret"))
        .adds_one_to(lags.then_some("old-data"));
    let (lanes, counts) = rows.counting(|rows| html! { @for consumer in consumers { (lane(consumer, secret, rows)) } });
    html! {
        details class={"card scope " (tone_of_secret(secret).class()) @if lags { " lags" }} open[is_unfolded] {
            summary {
                b { (text(&secret.id)) } " "
                @if tone > Tone::Neutral { (badge(tone, state)) " " }
                (counts.counter("consumer", "consumer")) " "
                (counts.badge("unpaired", "", "unpaired", Tone::Bad))
                @for label in labels { (counts.badge(label.tally, "pod", label.words, label.tone)) }
            }
            div.flow {
                div { h3 { "Remote key" } (sources(secret)) }
                div { h3 { "Secret" } (rows.add(row, secret_box(secret))) }
                div {
                    div.lane { h3 { "Workloads" } h3 { "Pods" } (axis()) }
                    @if secret.consumers.is_empty() { small { "no consumer was found" } }
                    (lanes)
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
            @let (tone, label) = state_of_writer(writer, secret);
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
            @if let Some(ahead) = &secret.lags_behind { p { (text(ahead)) " has a newer value " } }
            small {
                @match secret.last_change {
                    Some(time) if secret.change_proven => { (text(if keys.is_empty() { "data" } else { &keys })) " changed at " time { (time) } }
                    Some(time) => { "changed no later than " time { (time) } }
                    None => { "the time of its last change is unknown" }
                }
            }
        }
    }
}

fn lane(consumer: &Consumer, secret: &Explained, rows: &mut Rows) -> Markup {
    let last_change = secret.last_change;
    let (tone, label, tile) = pairing(consumer);
    let mut pods: Vec<_> = consumer.pods.iter().collect();
    pods.sort_by_key(|pod| Reverse((pod.health.is_failing(), pod.freshness)));
    let (named, others) = pods.split_at(pods.len().min(NAMED_PODS));
    let content = html! {
        div class={"node from " (tone.class())} {
            (badge(tone, label)) " " b { (text(format!("{}/{}", consumer.id.kind, consumer.id.name))) } " "
            small {
                (text(&consumer.reason))
                @if let KeysRead::Named(keys) = &consumer.keys && !keys.is_empty() { "; reads " (text(some_of(keys.iter()))) }
                @if let Some(order) = consumer.order { "; number " (order) " in the order of restarts" }
                @if let Some(waiting) = &consumer.waiting { "; " (text(describe_wait(waiting))) }
            }
        }
        div {
            @if pods.is_empty() && consumer.failing.is_empty() { small { "no pod was seen to hold it" } }
            @for pod in named { (pod_line(pod, last_change)) }
            @if !others.is_empty() {
                details { summary { (others.len()) " more" } @for pod in others { (pod_line(pod, last_change)) } }
            }
            @for pod in consumer.pods_not_running() {
                p { (badge(Tone::Neutral, "not running")) " " (Label::of_health(&pod.health).badge()) (text(&pod.pod)) " " small { (text(&pod.reason)) " " } }
            }
        }
        (timeline(&pods, last_change))
    };
    let (workload, labels) = (rows.object(&consumer.id), Vec::from_iter(Label::of_pods(consumer)));
    let row = Row::new("lane", tone_of_consumer(consumer), [rows.object(&secret.id), workload])
        .counts(workload, labels.iter().flat_map(|label| label.of_workload).copied().chain(["consumer", tile]))
        .adds_one_to(labels.iter().map(|label| label.tally));
    rows.add(row, content)
}

fn pod_line(pod: &PodAge, last_change: Option<Timestamp>) -> Markup {
    html! {
        p {
            @for label in Label::of_pod(pod) { (label.badge()) } (text(&pod.name)) " "
            @if let Some(how) = &pod.failing { (text(how)) " " }
            small {
                @if let Some((started, change)) = pod.started.zip(pod.compared_with(last_change)) {
                    "started " (span(started.duration_since(change))) (if started < change { " before" } else { " after" })
                }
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
            starts.push((Label::of_age(pod.freshness).tone, position(started.duration_since(change).as_secs_f64())));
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
