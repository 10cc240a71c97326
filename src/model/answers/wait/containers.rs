//! The last link: the new value has reached every container that reads it, and they work with it. If they do not,
//! revoking would end the only value that does. `restart`, `rotate` and `RotationFinished` go by the same answer.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::WaitResult;
use super::proof::{Blocker, BlockerState, Unseen};
use crate::model::credential::follow::Credential;
use crate::model::credential::status::Status;
use crate::model::findings::advice;
use crate::model::findings::command::{Action, Command};
use crate::model::findings::fix::Fix;
use crate::model::index::pods::PodGroup;
use crate::model::policy::ReloaderSearch;
use crate::model::resource::id::Id;
use crate::model::resource::pod::Pod;
use crate::model::resource::pod_health::Health;
use crate::model::resource::pod_spec::Delivery;
use crate::model::resource::progress::Progress;
use crate::model::resource::stamp::Change;
use crate::model::staleness::container::{Evidence, FILE_REFRESH, JudgedPod};
use crate::model::staleness::pods::PodStaleness;
use crate::model::staleness::trial::{Before, TriedPod};
use crate::model::staleness::{Freshness, SecretChange};
use crate::model::text::{count, some_of, span};

/// How long a kubelet may take to report that a container has started.
const STATUS_LAG: SignedDuration = SignedDuration::from_secs(10);

/// A pod that has the new value.
#[derive(Clone, Serialize)]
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

pub(super) fn prove(credential: &Credential, soak: SignedDuration, result: &mut WaitResult) {
    let (status, mut holders) = (credential.status, BTreeSet::new());
    for member in credential.members.values() {
        let (cluster, view) = (member.cluster, status.graph.clusters[member.cluster]);
        for group in &status.consumers(cluster, &member.id) {
            let staleness = status.holdings(cluster, group, &member.id, &member.followed_keys());
            result.gaps.blockers.extend(blockers(status, cluster, group, &staleness, soak));
            result.gaps.unseen.extend(unjudged(&staleness).into_iter().map(|cause| Unseen {
                cluster,
                cause,
                is_final: false,
            }));
            let trial = staleness.trial(group, status.graph.now);
            result.has_working_pod |= trial.as_ref().is_some_and(|trial| trial.ready_for().next().is_some());
            if trial.is_some_and(|trial| trial.before == Before::LongFailing) {
                result.failing_before.insert(group.id.clone(), cluster);
            }
            for judged in &staleness.pods {
                holders.insert((cluster, judged.pod.id.clone()));
                let was_reloaded = group.workload.is_some_and(|workload| workload.reloaded_at.is_some());
                let is_close_call =
                    matches!(judged.evidence, Evidence::StartedTooClose(_) | Evidence::StartedOnOldFiles(_));
                result.needs_reloader |=
                    was_reloaded && is_close_call && view.index.visibility.reloader != ReloaderSearch::Complete;
                if judged.freshness() == Freshness::Fresh {
                    result.cleared.push(ClearedPod {
                        context: view.context.into(),
                        id: judged.pod.id.clone(),
                        owner: group.id.clone(),
                        secret: member.id.name.clone(),
                        container: judged.container.into(),
                        started: judged.started,
                    });
                }
            }
        }
    }
    result.pods = holders.len();
}

/// All that keeps one group of pods from having a Secret's data and working with it. A lag is the Secret's to answer for.
pub fn blockers(
    status: &Status,
    cluster: usize,
    group: &PodGroup,
    staleness: &PodStaleness,
    soak: SignedDuration,
) -> Vec<Blocker> {
    let states = [BlockerState::Stale, BlockerState::PossiblyStale, BlockerState::Draining, BlockerState::Refreshing];
    let advice = || advice::for_old_pods(status, cluster, group, staleness);
    let old = states.into_iter().filter_map(|state| in_state(state, group, staleness, advice));
    let mut all = Vec::from_iter(
        old.chain(waiting(group, staleness, status.graph.now))
            .chain(not_working(status, cluster, group, staleness, soak)),
    );
    all.dedup_by_key(|blocker| blocker.state);
    all.into_iter().map(|blocker| Blocker { cluster, ..blocker }).collect()
}

fn not_working(
    status: &Status,
    cluster: usize,
    group: &PodGroup,
    staleness: &PodStaleness,
    soak: SignedDuration,
) -> Option<Blocker> {
    let (name, policy) = (&staleness.secret.name, &status.graph.clusters[cluster].index.policy);
    let hold = |state, pods: &[&TriedPod], message: &dyn Fn(String) -> String, fix| {
        let pods = Vec::from_iter(pods.iter().map(|tried| tried.pod.id.name.clone()));
        Some(Blocker {
            pods: pods.clone(),
            ..Blocker::new(cluster, group.id, state, name, message(each_of(&pods)), fix)
        })
    };
    if let Some(trial) = status.failure(cluster, group, staleness) {
        let message = trial.describe_failure(name)?;
        return hold(
            BlockerState::Failing,
            &trial.failing(),
            &|_| message.clone(),
            advice::for_failure(status, cluster, group, staleness),
        );
    }
    let trial = staleness.trial(group, status.graph.now).filter(|trial| trial.before != Before::LongFailing)?;
    if status.old_key_for(cluster, group, name).is_some() {
        return None;
    }
    let with = |is_it: fn(&Health) -> bool| Vec::from_iter(trial.on_new_data().filter(|tried| is_it(&tried.health)));
    let (starting, soaking) = (with(|health| *health == Health::Starting), Vec::from_iter(trial.soaking(soak)));
    let broken = with(|health| matches!(health, Health::CannotStart(_) | Health::Failing(_)));
    if let Some(first) = broken.first().filter(|_| trial.ready_for().next().is_none()) {
        let (problem, fix) =
            (first.health.problem()?, Fix::Describe(Command::new(Action::Describe(first.pod.id.clone()), policy)));
        hold(
            BlockerState::NotReady,
            &broken,
            &|who| format!("{who} {problem}, so nothing shows that the data of Secret {name} works here"),
            fix,
        )
    } else if !starting.is_empty() {
        hold(
            BlockerState::Starting,
            &starting,
            &|who| format!("{who} is not ready yet on the new data of Secret {name}"),
            Fix::Wait,
        )
    } else if !soaking.is_empty() {
        hold(
            BlockerState::Starting,
            &soaking,
            &|who| format!("{who} has not been ready for {} yet", span(soak)),
            Fix::Wait,
        )
    } else if is_between_pods(group) {
        hold(
            BlockerState::Starting,
            &[],
            &|_| format!("no pod has started on the new data of Secret {name} yet"),
            Fix::Wait,
        )
    } else {
        None
    }
}

/// As with `Recreate`, when the old pods are going and the new ones are not there yet.
pub(super) fn is_between_pods(group: &PodGroup) -> bool {
    let wants_pods = group.workload.is_some_and(|workload| {
        workload.id.kind.is_wirable()
            && workload.replicas != Some(0)
            && !workload.deleting
            && (workload.progress == Progress::Unready || (workload.progress.is_rolling() && workload.generation > 1))
    });
    wants_pods && group.staying().next().is_none()
}

/// The pods of which nothing tells, in words.
pub fn unjudged(staleness: &PodStaleness) -> Vec<String> {
    let unchecked = staleness.staying().filter(|judged| judged.freshness() == Freshness::Unchecked);
    unchecked.map(|judged| format!("{}: it {}", judged.pod.id, judged.describe(&staleness.secret.name))).collect()
}

pub(super) fn state_of(judged: &JudgedPod) -> Option<BlockerState> {
    match judged.freshness() {
        Freshness::Fresh | Freshness::Lagging => None,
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
    advice: impl Fn() -> Fix,
) -> Option<Blocker> {
    let pods: Vec<_> = staleness.pods.iter().filter(|judged| state_of(judged) == Some(state)).collect();
    let example = pods.iter().max_by_key(|judged| (judged.evidence.change_time(), judged.started))?;
    let names: Vec<_> = pods.iter().map(|judged| judged.pod.id.name.clone()).collect();
    let terminating = if state == BlockerState::Draining { " is terminating, and" } else { "" };
    let message = format!("{}{terminating} {}", each_of(&names), example.describe(&staleness.secret.name));
    let fix = if matches!(state, BlockerState::Draining | BlockerState::Refreshing) { Fix::Wait } else { advice() };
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

/// For a container that is not running, in a pod from before the change. It may have started without having reported
/// it yet. And a kubelet fills a pod's volumes before it pulls the image, so it may yet start on the old files.
pub(super) fn may_start_on_old_data(pod: &Pod, secret: &SecretChange, now: Timestamp) -> bool {
    pod.waiting.iter().filter(|waiting| waiting.secret == secret.secret).any(|waiting| {
        let doubt_lasts = if waiting.delivery == Delivery::Variables { STATUS_LAG } else { FILE_REFRESH };
        let change = secret.last_change_of(&waiting.keys).map(Change::time);
        change.is_some_and(|time| pod.created <= Some(time) && now.duration_since(time) < doubt_lasts)
    })
}

fn waiting(group: &PodGroup, staleness: &PodStaleness, now: Timestamp) -> Option<Blocker> {
    let (secret, name) = (staleness.change.as_ref()?, &staleness.secret.name);
    let pods = group.pods.iter().filter(|pod| may_start_on_old_data(pod, secret, now));
    let pods = Vec::from_iter(pods.map(|pod| pod.id.name.clone()));
    let message = format!(
        "{} is from before Secret {name} changed, and may yet turn out to start on its old data",
        each_of(&pods)
    );
    (!pods.is_empty())
        .then(|| Blocker { pods, ..Blocker::new(0, group.id, BlockerState::Starting, name, message, Fix::Wait) })
}
