//! `explain`'s part of a report, and its text, which is a tree.

use jiff::Timestamp;

use super::text::{API_READERS, Page};
use super::wait::describe_relation;
use super::{Report, table};
use crate::model::answers::explain::Explained;
use crate::model::answers::explain::consumer::{Consumer, PodAge};
use crate::model::answers::explain::keys::ExplainedKey;
use crate::model::answers::explain::order::Waiting;
use crate::model::findings::command::Command;
use crate::model::pairing::Pairing;
use crate::model::resource::id::Id;
use crate::model::resource::pod_spec::KeysRead;
use crate::model::restart::schedule::Hold;
use crate::model::staleness::Freshness;
use crate::model::staleness::container::Evidence;
use crate::model::text::{some_of, span};

pub struct Explain {
    /// What was asked about, in words.
    pub question: String,
    pub staleness_checked: bool,
    /// The workload that was asked about. `None` when the question was about a Secret.
    pub workload: Option<Id>,
    pub secrets: Vec<Explained>,
    /// For a question about Secrets: the command that says when their old data may be revoked.
    pub wait_command: Option<Command>,
    pub now: Timestamp,
}

pub(super) fn render(page: &mut Page, report: &Report, explain: &Explain) {
    match &explain.workload {
        Some(workload) => workload_tree(workload, &explain.secrets, explain.now).render(page),
        None => {
            for secret in &explain.secrets {
                secret_tree(secret, explain.now).render(page);
            }
            render_order(page, &explain.secrets);
        }
    }
    table::render(page, report);
    page.accepted(report);
    page.section("Not checked", &report.unchecked);
    if let Some(command) = &explain.wait_command
        && let Some(origin) = &report.origin
    {
        page.blank_line();
        page.paragraph("", "", format!("This covers the pods in {}.", origin.scope.place()));
        if explain.secrets.iter().any(|secret| secret.consumers.is_empty()) {
            page.paragraph("", "", API_READERS);
        }
        page.line("Before you revoke an old value, run:");
        page.command("  ", command);
    }
}

/// Who `serve` restarts in which order, and what each waits for.
fn render_order(page: &mut Page, secrets: &[Explained]) {
    let all = secrets.iter().flat_map(|secret| &secret.consumers);
    let mut consumers = Vec::from_iter(all.filter(|consumer| consumer.order.is_some() || consumer.waiting.is_some()));
    consumers.sort_by_key(|&consumer| (consumer.order.unwrap_or(usize::MAX), &consumer.id));
    consumers.dedup_by_key(|consumer| &consumer.id);
    let is_under_way = consumers.iter().any(|consumer| consumer.waiting.is_some());
    let line = |consumer: &&Consumer| {
        let place = consumer.order.map_or("by healing:".to_owned(), |place| format!("{place}."));
        let state = if is_under_way { format!(": {}", describe_turn(consumer)) } else { String::new() };
        format!("{place} {}{state}", consumer.id)
    };
    page.section("Order of secretwire's restarts", consumers.iter().map(line));
}

fn describe_turn(consumer: &Consumer) -> String {
    let Some(waiting) = &consumer.waiting else {
        let has_trouble = !consumer.failing.is_empty() || consumer.pods.iter().any(|pod| pod.failing.is_some());
        let is_fresh = consumer.pods.iter().all(|pod| pod.draining || pod.freshness == Freshness::Fresh);
        return match (has_trouble, is_fresh) {
            (true, _) => "some of its pods are not ready".to_owned(),
            (false, true) => "it needs no restart".to_owned(),
            (false, false) => "some of its pods are behind, and no further restart is due".to_owned(),
        };
    };
    describe_wait(waiting)
}

pub(super) fn describe_wait(waiting: &Waiting) -> String {
    waiting.hold.as_ref().map_or("it is next, when a slot is free".to_owned(), Hold::to_string)
}

struct Tree {
    label: String,
    children: Vec<Tree>,
}

impl Tree {
    fn leaf(label: String) -> Self {
        Self { label, children: Vec::new() }
    }

    fn render(&self, page: &mut Page) {
        page.paragraph("", "  ", &self.label);
        self.render_children(page, "");
    }

    fn render_children(&self, page: &mut Page, indent: &str) {
        for (n, child) in self.children.iter().enumerate() {
            let is_last = n + 1 == self.children.len();
            let (branch, below) = if is_last { ("└─ ", "   ") } else { ("├─ ", "│  ") };
            page.paragraph(&format!("{indent}{branch}"), &format!("{indent}{below}  "), &child.label);
            child.render_children(page, &format!("{indent}{below}"));
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Heading {
    Restarts,
    Misses,
    NeedsNone,
    Unknown,
}

impl Heading {
    fn of(consumer: &Consumer) -> Self {
        match consumer.pairing {
            Pairing::Unknown(_) => Self::Unknown,
            _ if consumer.restarts => Self::Restarts,
            _ if consumer.needs_no_restart() => Self::NeedsNone,
            _ => Self::Misses,
        }
    }

    fn title(self) -> &'static str {
        match self {
            Self::Restarts => "a rotation restarts",
            Self::Misses => "a rotation misses",
            Self::NeedsNone => "a rotation need not restart",
            Self::Unknown => "unknown whether a rotation restarts",
        }
    }
}

fn secret_tree(secret: &Explained, now: Timestamp) -> Tree {
    let mut children = history(secret, now);
    children.extend(keys(secret, now));
    let has_unknown = secret.consumers.iter().any(|consumer| Heading::of(consumer) == Heading::Unknown);
    for heading in [Heading::Restarts, Heading::Misses, Heading::NeedsNone, Heading::Unknown] {
        let theirs: Vec<_> = secret.consumers.iter().filter(|consumer| Heading::of(consumer) == heading).collect();
        if !theirs.is_empty() {
            children.push(consumers(heading.title(), &theirs, secret, now));
        } else if !has_unknown && matches!(heading, Heading::Restarts | Heading::Misses) {
            children.push(Tree::leaf(format!("{} no known workload", heading.title())));
        }
    }
    Tree { label: format!("{} ({})", secret.id, state(secret)), children }
}

fn consumers(title: &str, consumers: &[&Consumer], secret: &Explained, now: Timestamp) -> Tree {
    let subtree = |consumer: &&Consumer| Tree {
        label: format!("{} {}: {}", consumer.id.kind, consumer.id.name, consumer.reason),
        children: last_rollout(consumer).into_iter().chain(reading(consumer, secret, now)).collect(),
    };
    Tree { label: title.to_owned(), children: consumers.iter().map(subtree).collect() }
}

/// The workload is the one consumer that each of these Secrets lists.
fn workload_tree(id: &Id, secrets: &[Explained], now: Timestamp) -> Tree {
    let Some(first) = secrets.first() else {
        return Tree { label: id.to_string(), children: vec![Tree::leaf("references no Secret".to_owned())] };
    };
    let mut children = Vec::from_iter(first.consumers.first().and_then(last_rollout));
    for secret in secrets {
        let mut details = history(secret, now);
        for consumer in &secret.consumers {
            let label = format!("{} it: {}", Heading::of(consumer).title(), consumer.reason);
            details.push(Tree { label, children: reading(consumer, secret, now) });
        }
        children.push(Tree { label: format!("Secret {} ({})", secret.id.name, state(secret)), children: details });
    }
    Tree { label: id.to_string(), children }
}

fn state(secret: &Explained) -> String {
    if secret.hidden {
        return format!("{}you may not list Secrets", if secret.managed { "managed; " } else { "unknown: " });
    }
    let managed = if secret.managed { "managed" } else { "not managed" };
    let annotation = match (secret.exists, secret.has_match) {
        (false, _) => "not found",
        (true, true) => "has the match annotation",
        (true, false) => "lacks the match annotation",
    };
    format!("{managed}, {annotation}{}", if secret.immutable { ", immutable" } else { "" })
}

fn ago(time: Timestamp, now: Timestamp) -> String {
    format!("{} ago", span(now.duration_since(time)))
}

/// When the data last changed, and when each ExternalSecret last synced.
fn history(secret: &Explained, now: Timestamp) -> Vec<Tree> {
    let mut lines = Vec::new();
    if secret.exists {
        lines.push(match secret.last_change {
            Some(time) if secret.change_proven => format!("data last changed {}, at {time}", ago(time, now)),
            Some(time) => format!("data last changed {}, at or before {time}", ago(time, now)),
            None => "the time of its last change is unknown, so its pods were not checked".to_owned(),
        });
    }
    if secret.copy_of.is_none() {
        lines.extend(secret.followed_because.as_ref().and_then(describe_relation));
        if secret.lags == Some(true) {
            lines.extend(
                secret
                    .lags_behind
                    .iter()
                    .map(|ahead| format!("it lags behind {ahead}, so even its newest pods have an old value")),
            );
        }
    }
    if let Some(source) = &secret.copy_of {
        lines.push(match secret.lags {
            Some(true) => {
                format!("a copy of {source} that lags, so even its newest pods have an old value")
            }
            Some(false) => format!("a copy of {source}, with the same data"),
            None => format!("a copy of {source}; to compare the two, run explain on that Secret"),
        });
    }
    let mut lines: Vec<_> = lines.into_iter().map(Tree::leaf).collect();
    for writer in &secret.external_secrets {
        let sync = match writer.last_sync {
            Some(time) => format!("last synced {}", ago(time, now)),
            None => "never synced".to_owned(),
        };
        let failure = writer.failure.as_ref().map(|reason| format!(", not Ready ({reason})")).unwrap_or_default();
        lines.push(Tree {
            label: format!("ExternalSecret {}: refreshes {}, {sync}{failure}", writer.name, writer.refresh),
            children: writer.fetches.iter().map(|fetch| Tree::leaf(format!("fetches {fetch}"))).collect(),
        });
    }
    for push in &secret.pushed_to {
        lines.push(Tree::leaf(format!("PushSecret {}: writes remote key {}", push.push_secret, push.remote_key)));
    }
    lines
}

fn last_rollout(consumer: &Consumer) -> Option<Tree> {
    consumer.last_rollout.as_ref().map(|cause| Tree::leaf(format!("last rollout: {cause}")))
}

/// Only where some consumer reads less than the whole Secret, or some key has a time of its own.
fn keys(secret: &Explained, now: Timestamp) -> Option<Tree> {
    let is_by_key = secret.consumers.iter().any(|consumer| consumer.keys != KeysRead::All)
        || secret.keys.iter().any(|key| key.changed_at.is_some());
    let children: Vec<_> = secret.keys.iter().map(|key| Tree::leaf(describe_key(key, now))).collect();
    (is_by_key && !children.is_empty()).then(|| Tree { label: "keys".to_owned(), children })
}

fn describe_key(key: &ExplainedKey, now: Timestamp) -> String {
    let names = |ids: &[Id]| some_of(ids.iter().map(|id| format!("{} {}", id.kind, id.name)));
    let mut facts = Vec::from_iter(key.changed_at.map(|time| format!("changed {}", ago(time, now))));
    facts.push(if key.read_by.is_empty() {
        "read by no pod".to_owned()
    } else {
        format!("read by {}", names(&key.read_by))
    });
    if !key.needless_restarts.is_empty() {
        facts.push(format!("a change of it also restarts {}, which is not needed", names(&key.needless_restarts)));
    }
    format!("{}: {}", key.name, facts.join("; "))
}

/// Which keys a consumer reads, and what its pods hold.
fn reading(consumer: &Consumer, secret: &Explained, now: Timestamp) -> Vec<Tree> {
    let mut lines = Vec::new();
    if let KeysRead::Named(keys) = &consumer.keys
        && !keys.is_empty()
    {
        lines.push(format!("reads only {}", keys.join(", ")));
    }
    lines.extend(consumer.pods.iter().map(|pod| describe_pod(pod, secret, now)));
    for failing in &consumer.failing {
        let is_new = secret.last_change.is_some() && failing.pod_created >= secret.last_change;
        let suspicion =
            if is_new { "; the pod was made after the change, so the new data may be at fault" } else { "" };
        lines.push(format!("pod {}: {} is failing with {}{suspicion}", failing.pod, failing.container, failing.reason));
    }
    lines.into_iter().map(Tree::leaf).collect()
}

fn describe_pod(pod: &PodAge, secret: &Explained, now: Timestamp) -> String {
    let state = match &pod.failing {
        Some(how) => format!("{}, but it {how}", pod.freshness.name()),
        None => format!("{}{}", pod.freshness.name(), if pod.draining { ", terminating" } else { "" }),
    };
    let detail = match (pod.started, pod.compared_with(secret.last_change), pod.evidence) {
        (Some(started), Some(change), evidence)
            if evidence == Evidence::StartedAfterChange
                || (evidence.change_time().is_some()
                    && !matches!(evidence, Evidence::MountedBeforeWrite(_) | Evidence::NamedInReloadList(_))) =>
        {
            let lead = started.duration_since(change);
            let side = if lead.is_negative() { "before" } else { "after" };
            let is_untouched = lead.is_negative() && evidence == Evidence::StartedAfterChange;
            let keys = match &pod.keys[..] {
                [] if is_untouched => ", of keys that it does not read".to_owned(),
                [] => String::new(),
                keys => format!(" of {}", some_of(keys)),
            };
            let who = if pod.container.is_empty() { "it" } else { &pod.container };
            format!("{who} started {}, {} {side} the change{keys}", ago(started, now), span(lead))
        }
        (_, _, evidence) => format!("it {}", evidence.describe(&secret.id.name, pod.started)),
    };
    format!("pod {}: {state}; {detail}", pod.name)
}
