//! Whether a Secret's data has reached every container that reads it.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};

use super::{Blocker, BlockerState, FollowedSecret};
use crate::model::findings::fix::Fix;
use crate::model::findings::remedy;
use crate::model::index::Index;
use crate::model::index::pods::PodGroup;
use crate::model::policy::Context;
use crate::model::resource::id::Id;
use crate::model::staleness::Freshness;
use crate::model::staleness::container::JudgedPod;
use crate::model::staleness::history::History;
use crate::model::staleness::pods::PodStaleness;
use crate::model::text::{count, some_of};

/// How long a kubelet may take to report that a container has started.
const STATUS_LAG: SignedDuration = SignedDuration::from_secs(10);

#[derive(Default)]
pub(super) struct Found {
    /// Every pod that holds data of the Secret, old or new.
    pub holders: Vec<Id>,
    pub blockers: Vec<Blocker>,
    pub unseen: Vec<String>,
}

pub(super) fn of(followed: &FollowedSecret, seen: Option<&History>, index: &Index, now: Timestamp) -> Found {
    let Id { namespace, name, .. } = &followed.id;
    let cx = index.context_for_report(namespace, now);
    let namespace = index.namespace(namespace);
    let mut found = Found::default();
    for group in namespace.readers(name).into_iter().filter_map(|subject| namespace.pod_group(subject)) {
        let staleness = match seen {
            Some(history) => PodStaleness::by_history(&group, namespace.secret(name), history, &cx),
            None => PodStaleness::of(&group, namespace.secret(name), &cx),
        };
        found.holders.extend(staleness.pods.iter().map(|judged| judged.pod.id.clone()));
        found.blockers.extend(blockers(&group, &staleness, &cx));
        found.blockers.extend(starting(&group, followed, now));
        found.unseen.extend(unjudged(&staleness));
    }
    found
}

/// The running and draining pods of one group that may hold older data.
pub fn blockers(group: &PodGroup, staleness: &PodStaleness, cx: &Context) -> Vec<Blocker> {
    let states = [BlockerState::Stale, BlockerState::PossiblyStale, BlockerState::Draining, BlockerState::Refreshing];
    states.into_iter().filter_map(|state| in_state(state, group, staleness, cx)).collect()
}

/// The pods of which nothing tells, in words.
pub fn unjudged(staleness: &PodStaleness) -> Vec<String> {
    let unchecked = staleness.staying().filter(|judged| judged.freshness() == Freshness::Unchecked);
    unchecked.map(|judged| format!("{}: it {}", judged.pod.id, judged.describe(&staleness.secret.name))).collect()
}

fn state_of(judged: &JudgedPod) -> Option<BlockerState> {
    match judged.freshness() {
        Freshness::Fresh => None,
        _ if judged.pod.draining => Some(BlockerState::Draining),
        Freshness::Unchecked => None,
        Freshness::Refreshing => Some(BlockerState::Refreshing),
        Freshness::PossiblyStale => Some(BlockerState::PossiblyStale),
        Freshness::Stale => Some(BlockerState::Stale),
    }
}

fn in_state(state: BlockerState, group: &PodGroup, staleness: &PodStaleness, cx: &Context) -> Option<Blocker> {
    let pods: Vec<_> = staleness.pods.iter().filter(|judged| state_of(judged) == Some(state)).collect();
    let example = pods.iter().max_by_key(|judged| judged.evidence.change_time())?;
    let names: Vec<_> = pods.iter().map(|judged| judged.pod.id.name.clone()).collect();
    let who = match &names[..] {
        [only] => format!("pod {only}"),
        _ => format!("each of {} ({})", count(names.len(), "pod"), some_of(&names)),
    };
    let terminating = if state == BlockerState::Draining { " is terminating, and" } else { "" };
    let message = format!("{who}{terminating} {}", example.describe(&staleness.secret.name));
    let fix = if matches!(state, BlockerState::Draining | BlockerState::Refreshing) {
        Fix::Wait
    } else {
        remedy(group, staleness, cx)
    };
    let keys: BTreeSet<_> = pods.iter().flat_map(|judged| &judged.keys).cloned().collect();
    Some(Blocker {
        pods: names,
        keys: keys.into_iter().collect(),
        ..Blocker::new(group.id, state, &staleness.secret.name, message, fix)
    })
}

fn starting(group: &PodGroup, secret: &FollowedSecret, now: Timestamp) -> Option<Blocker> {
    let change = secret.last_change.filter(|&change| now.duration_since(change) < STATUS_LAG)?;
    let name = &secret.id.name;
    let older = group.pods.iter().filter(|pod| pod.created <= Some(change));
    let starting = older.filter(|pod| pod.waiting.iter().any(|waiting| waiting.secret == *name));
    let pods: Vec<_> = starting.map(|pod| pod.id.name.clone()).collect();
    if pods.is_empty() {
        return None;
    }
    let message =
        format!("{} may have started just before Secret {name} changed, and not have reported it yet", some_of(&pods));
    Some(Blocker { pods, ..Blocker::new(group.id, BlockerState::Starting, name, message, Fix::Wait) })
}
