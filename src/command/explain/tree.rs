//! `explain`'s facts, drawn as a tree.

use jiff::Timestamp;

use crate::model::explanation::{Consumer, Explained};
use crate::model::resource::id::Id;
use crate::model::text::span;
use crate::report::terminal::say;

pub struct Node(String, Vec<Node>);

impl Node {
    fn leaf(text: String) -> Self {
        Self(text, Vec::new())
    }

    pub fn print(&self) {
        say!("{}", self.0);
        self.print_children("");
    }

    fn print_children(&self, indent: &str) {
        for (n, child) in self.1.iter().enumerate() {
            let (branch, below) = if n + 1 == self.1.len() { ("└─ ", "   ") } else { ("├─ ", "│  ") };
            say!("{indent}{branch}{}", child.0);
            child.print_children(&format!("{indent}{below}"));
        }
    }
}

pub fn of_secret(secret: &Explained, now: Timestamp) -> Node {
    let mut children = facts(secret, now);
    for (restarts, title) in [(true, "a rotation restarts"), (false, "a rotation misses")] {
        let pairs = secret.consumers.iter().filter(|pair| pair.restarts == restarts);
        let consumers: Vec<_> = pairs
            .map(|pair| {
                let details = rollout(pair.last_rollout.as_deref()).into_iter().chain(pods(pair, secret, now));
                Node(format!("{} {}: {}", pair.id.kind, pair.id.name, pair.reason), details.collect())
            })
            .collect();
        children
            .push(Node(if consumers.is_empty() { format!("{title} nothing") } else { title.to_owned() }, consumers));
    }
    Node(format!("{} ({})", secret.id, state(secret)), children)
}

pub fn of_workload(id: &Id, last_rollout: Option<&str>, secrets: &[Explained], now: Timestamp) -> Node {
    let mut children = Vec::from_iter(rollout(last_rollout));
    for secret in secrets {
        let mut details = facts(secret, now);
        for pair in &secret.consumers {
            let verb = if pair.restarts { "restarts" } else { "misses" };
            details.push(Node(format!("a rotation {verb} it: {}", pair.reason), pods(pair, secret, now).collect()));
        }
        children.push(Node(format!("Secret {} ({})", secret.id.name, state(secret)), details));
    }
    children.extend(secrets.is_empty().then(|| Node::leaf("references no Secret".to_owned())));
    Node(id.to_string(), children)
}

fn state(secret: &Explained) -> String {
    let kind = if secret.managed { "managed" } else { "not managed" };
    format!(
        "{kind}, {}",
        if !secret.exists {
            "not found"
        } else if secret.has_match {
            "has match"
        } else {
            "no match"
        }
    )
}

fn ago(time: Timestamp, now: Timestamp) -> String {
    format!("{} ago", span(now.duration_since(time)))
}

fn facts(secret: &Explained, now: Timestamp) -> Vec<Node> {
    let change = match secret.last_change {
        Some(time) if secret.change_proven => format!("data last changed {}, at {time}", ago(time, now)),
        Some(time) => format!("data last changed no later than {}, at {time}", ago(time, now)),
        None => "nothing tells when its data last changed, so its pods are unchecked".to_owned(),
    };
    let writers = secret.external_secrets.iter().map(|writer| {
        let sync = writer.last_sync.map_or("never synced".to_owned(), |time| format!("last synced {}", ago(time, now)));
        let failure = writer.failure.as_ref().map(|reason| format!(", not Ready ({reason})")).unwrap_or_default();
        format!("ExternalSecret {}: refreshes {}, {sync}{failure}", writer.name, writer.refresh)
    });
    secret.exists.then_some(change).into_iter().chain(writers).map(Node::leaf).collect()
}

fn rollout(cause: Option<&str>) -> Option<Node> {
    cause.map(|cause| Node::leaf(format!("last rollout: {cause}")))
}

fn pods(pair: &Consumer, secret: &Explained, now: Timestamp) -> impl Iterator<Item = Node> {
    pair.pods.iter().filter_map(move |pod| {
        let lead = pod.started.duration_since(secret.last_change?);
        let side = if lead.is_negative() { "before" } else { "after" };
        let (name, container, verdict) = (&pod.name, &pod.container, pod.freshness.name());
        Some(Node::leaf(format!(
            "pod {name}: {verdict}; {container} started {}, {} {side} the change",
            ago(pod.started, now),
            span(lead)
        )))
    })
}
