//! The fourth link: the new value has reached every container that reads it.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::WaitResult;
use super::proof::{Blocker, BlockerState, Unseen};
use crate::model::credential::{Credential, Member};
use crate::model::findings::fix::Fix;
use crate::model::findings::remedy;
use crate::model::index::pods::PodGroup;
use crate::model::policy::{Context, ReloaderSearch};
use crate::model::resource::id::Id;
use crate::model::resource::pod::WaitingContainer;
use crate::model::resource::pod_spec::Delivery;
use crate::model::staleness::Freshness;
use crate::model::staleness::container::{Evidence, FILE_REFRESH, JudgedPod};
use crate::model::staleness::pods::PodStaleness;
use crate::model::text::{count, some_of};

/// How long a kubelet may take to report that a container has started.
const STATUS_LAG: SignedDuration = SignedDuration::from_secs(10);

/// A pod that has the new value.
#[derive(Serialize)]
pub struct ClearedPod {
    #[serde(skip_serializing_if = "str::is_empty")]
    pub context: Box<str>,
    #[serde(flatten)]
    pub id: Id,
    /// Its workload, else its controller, else itself.
    pub owner: Id,
    pub secret: Arc<str>,
    pub container: Box<str>,
    pub started: Option<Timestamp>,
}

/// Calls `visit` for each group of pods that reads a key of the credential.
pub(super) fn for_each_reader(
    credential: &Credential,
    now: Timestamp,
    mut visit: impl FnMut(&Member, &PodGroup, &PodStaleness, &Context),
) {
    for member in credential.members.values() {
        let index = credential.clusters[member.cluster].index;
        let (cx, namespace) =
            (index.context_for_report(&member.id.namespace, now), index.namespace(&member.id.namespace));
        let keys = member.followed_keys();
        for group in namespace.users(&member.id.name).into_iter().filter_map(|subject| namespace.pod_group(subject)) {
            visit(
                member,
                &group,
                &PodStaleness::of_keys(&group, member.secret.clone(), member.history.as_ref(), &keys, &cx),
                &cx,
            );
        }
    }
}

/// `failing` is a workload that fails on the new value.
pub(super) fn prove(credential: &Credential, failing: Option<&Id>, now: Timestamp, result: &mut WaitResult) {
    let mut holders = BTreeSet::new();
    for_each_reader(credential, now, |member, group, staleness, cx| {
        let cluster = member.cluster;
        let found = blockers(group, staleness, failing, cx).into_iter().chain(waiting(group, staleness, now));
        result.gaps.blockers.extend(found.map(|blocker| Blocker { cluster, ..blocker }));
        result.gaps.unseen.extend(unjudged(staleness).into_iter().map(|cause| Unseen {
            cluster,
            cause,
            is_final: false,
        }));
        for judged in &staleness.pods {
            holders.insert((cluster, judged.pod.id.clone()));
            let was_reloaded = group.workload.is_some_and(|workload| workload.reloaded_at.is_some());
            let is_close_call =
                matches!(judged.evidence, Evidence::StartedTooClose(_) | Evidence::StartedOnOldFiles(_));
            result.needs_reloader |=
                was_reloaded && is_close_call && cx.visibility.reloader != ReloaderSearch::Complete;
            if judged.freshness() == Freshness::Fresh {
                result.cleared.push(ClearedPod {
                    context: credential.clusters[cluster].context.into(),
                    id: judged.pod.id.clone(),
                    owner: group.id.clone(),
                    secret: member.id.name.clone(),
                    container: judged.container.into(),
                    started: judged.started,
                });
            }
        }
    });
    result.pods = holders.len();
}

/// The running and draining pods of one group that may hold older data.
pub fn blockers(group: &PodGroup, staleness: &PodStaleness, failing: Option<&Id>, cx: &Context) -> Vec<Blocker> {
    let states = [BlockerState::Stale, BlockerState::PossiblyStale, BlockerState::Draining, BlockerState::Refreshing];
    states.into_iter().filter_map(|state| in_state(state, group, staleness, failing, cx)).collect()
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

fn in_state(
    state: BlockerState,
    group: &PodGroup,
    staleness: &PodStaleness,
    failing: Option<&Id>,
    cx: &Context,
) -> Option<Blocker> {
    let pods: Vec<_> = staleness.pods.iter().filter(|judged| state_of(judged) == Some(state)).collect();
    let example = pods.iter().max_by_key(|judged| (judged.evidence.change_time(), judged.started))?;
    let names: Vec<_> = pods.iter().map(|judged| judged.pod.id.name.clone()).collect();
    let terminating = if state == BlockerState::Draining { " is terminating, and" } else { "" };
    let message = format!("{}{terminating} {}", each_of(&names), example.describe(&staleness.secret.name));
    let fix = if matches!(state, BlockerState::Draining | BlockerState::Refreshing) {
        Fix::Wait
    } else {
        remedy(group, staleness, failing, cx)
    };
    let keys: BTreeSet<_> = pods.iter().flat_map(|judged| &judged.keys).cloned().collect();
    Some(Blocker {
        pods: names,
        keys: keys.into_iter().collect(),
        ..Blocker::new(0, group.id, state, &staleness.secret.name, message, fix)
    })
}

/// The subject of a sentence about these pods.
pub(super) fn each_of(pods: &[Arc<str>]) -> String {
    match pods {
        [only] => format!("pod {only}"),
        _ => format!("each of {} ({})", count(pods.len(), "pod"), some_of(pods)),
    }
}

/// The containers that are not running, in pods from before the change. One may have started without having reported
/// it yet. And a kubelet fills a pod's volumes before it pulls the image, so one may yet start on the old files.
pub fn waiting(group: &PodGroup, staleness: &PodStaleness, now: Timestamp) -> Option<Blocker> {
    let (secret, name) = (staleness.change.as_ref()?, &staleness.secret.name);
    let mut pods = Vec::new();
    for pod in group.pods {
        let may_get_old_data = |waiting: &WaitingContainer| {
            let Some(change) = secret.last_change_of(&waiting.keys).filter(|_| waiting.secret == *name) else {
                return false;
            };
            let doubt_lasts = if waiting.delivery == Delivery::Variables { STATUS_LAG } else { FILE_REFRESH };
            pod.created <= Some(change.time()) && now.duration_since(change.time()) < doubt_lasts
        };
        if pod.waiting.iter().any(may_get_old_data) {
            pods.push(pod.id.name.clone());
        }
    }
    let message = format!(
        "{} is from before Secret {name} changed, and may yet turn out to start on its old data",
        each_of(&pods)
    );
    (!pods.is_empty())
        .then(|| Blocker { pods, ..Blocker::new(0, group.id, BlockerState::Starting, name, message, Fix::Wait) })
}
