//! `explain`'s part of a report, and its text, which is a tree.

use jiff::Timestamp;

use super::text::Page;
use super::{Report, table};
use crate::model::explanation::{Consumer, Explained};
use crate::model::pairing::Pairing;
use crate::model::resource::id::Id;
use crate::model::text::span;

pub struct Explain {
    /// The workload that was asked about. `None` when the question was about a Secret.
    pub workload: Option<Id>,
    pub secrets: Vec<Explained>,
    pub now: Timestamp,
}

pub(super) fn render(page: &mut Page, report: &Report, explain: &Explain) {
    match &explain.workload {
        Some(workload) => workload_tree(workload, &explain.secrets, explain.now).render(page),
        None => {
            for secret in &explain.secrets {
                secret_tree(secret, explain.now).render(page);
            }
        }
    }
    table::render(page, report);
    page.section("Not checked", &report.unchecked);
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
        page.line(&self.label);
        self.render_children(page, "");
    }

    fn render_children(&self, page: &mut Page, indent: &str) {
        for (n, child) in self.children.iter().enumerate() {
            let is_last = n + 1 == self.children.len();
            let (branch, below) = if is_last { ("└─ ", "   ") } else { ("├─ ", "│  ") };
            page.line(format!("{indent}{branch}{}", child.label));
            child.render_children(page, &format!("{indent}{below}"));
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Restarts,
    Misses,
    Unknown,
}

impl Fate {
    fn of(consumer: &Consumer) -> Self {
        match consumer.pairing {
            Pairing::Unknown(_) => Self::Unknown,
            _ if consumer.restarts => Self::Restarts,
            _ => Self::Misses,
        }
    }

    fn title(self) -> &'static str {
        match self {
            Self::Restarts => "a rotation restarts",
            Self::Misses => "a rotation misses",
            Self::Unknown => "unknown whether a rotation restarts",
        }
    }
}

fn secret_tree(secret: &Explained, now: Timestamp) -> Tree {
    let mut children = history(secret, now);
    let has_unknown = secret.consumers.iter().any(|consumer| Fate::of(consumer) == Fate::Unknown);
    for fate in [Fate::Restarts, Fate::Misses, Fate::Unknown] {
        let theirs: Vec<_> = secret.consumers.iter().filter(|consumer| Fate::of(consumer) == fate).collect();
        if !theirs.is_empty() {
            children.push(consumers(fate.title(), &theirs, secret, now));
        } else if !has_unknown && fate != Fate::Unknown {
            children.push(Tree::leaf(format!("{} nothing", fate.title())));
        }
    }
    Tree { label: format!("{} ({})", secret.id, state(secret)), children }
}

fn consumers(title: &str, consumers: &[&Consumer], secret: &Explained, now: Timestamp) -> Tree {
    let subtree = |consumer: &&Consumer| Tree {
        label: format!("{} {}: {}", consumer.id.kind, consumer.id.name, consumer.reason),
        children: last_rollout(consumer).into_iter().chain(pods(consumer, secret, now)).collect(),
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
            let label = format!("{} it: {}", Fate::of(consumer).title(), consumer.reason);
            details.push(Tree { label, children: pods(consumer, secret, now) });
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
        (true, true) => "has match",
        (true, false) => "no match",
    };
    format!("{managed}, {annotation}")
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
            Some(time) => format!("data last changed no later than {}, at {time}", ago(time, now)),
            None => "nothing tells when its data last changed, so its pods are unchecked".to_owned(),
        });
    }
    for writer in &secret.external_secrets {
        let sync = match writer.last_sync {
            Some(time) => format!("last synced {}", ago(time, now)),
            None => "never synced".to_owned(),
        };
        let failure = writer.failure.as_ref().map(|reason| format!(", not Ready ({reason})")).unwrap_or_default();
        lines.push(format!("ExternalSecret {}: refreshes {}, {sync}{failure}", writer.name, writer.refresh));
    }
    lines.into_iter().map(Tree::leaf).collect()
}

fn last_rollout(consumer: &Consumer) -> Option<Tree> {
    consumer.last_rollout.as_ref().map(|cause| Tree::leaf(format!("last rollout: {cause}")))
}

fn pods(consumer: &Consumer, secret: &Explained, now: Timestamp) -> Vec<Tree> {
    let Some(last_change) = secret.last_change else { return Vec::new() };
    let mut leaves = Vec::new();
    for pod in &consumer.pods {
        let lead = pod.started.duration_since(last_change);
        let side = if lead.is_negative() { "before" } else { "after" };
        let start = format!("{} started {}, {} {side} the change", pod.container, ago(pod.started, now), span(lead));
        leaves.push(Tree::leaf(format!("pod {}: {}; {start}", pod.name, pod.freshness.name())));
    }
    leaves
}
