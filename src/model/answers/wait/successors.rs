//! What had the old value from a ConfigMap, a literal or a deleted Secret must work without it. A workload that reads a
//! followed Secret answers for that in `containers`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::WaitResult;
use super::containers::{each_of, is_between_pods};
use super::proof::{Blocker, BlockerState};
use super::record::ClusterRecord;
use crate::model::credential::ClusterView;
use crate::model::findings::command::{Action, Command};
use crate::model::findings::fix::Fix;
use crate::model::index::pods::PodGroup;
use crate::model::resource::id::Id;
use crate::model::resource::object::Object;
use crate::model::resource::pod::Pod;
use crate::model::resource::pod_health::Health;
use crate::model::staleness::trial::has_long_been_failing;
use crate::model::text::span;

pub(super) struct Successors<'a> {
    pub cluster: usize,
    pub view: &'a ClusterView<'a>,
    pub soak: SignedDuration,
    pub now: Timestamp,
}

impl Successors<'_> {
    /// `result` has every other blocker already.
    pub fn prove(&self, record: &ClusterRecord, result: &mut WaitResult) {
        let fixed = record.holders.iter().filter(|holder| holder.lost_at.is_some());
        let mut former = BTreeMap::<&str, BTreeSet<String>>::new();
        for holder in fixed {
            let names = holder.readers.iter().cloned().chain([holder.id.to_string()]);
            former.entry(&holder.id.namespace).or_default().extend(names);
        }
        let first_look = record.first_look.unwrap_or(self.now);
        for (owner, mut pods) in former.iter().flat_map(|(namespace, names)| self.pods_by_owner(namespace, names)) {
            let is_ours = |blocker: &&Blocker| blocker.cluster == self.cluster && blocker.id == owner;
            let blockers = Vec::from_iter(result.blockers().iter().filter(is_ours));
            let is_judged = |pod: &Pod| {
                blockers.iter().any(|blocker| blocker.pods.contains(&pod.id.name))
                    || result.cleared.iter().any(|each| each.id == pod.id && *each.context == *self.view.context)
            };
            let (had_pods, is_blocked) = (!pods.is_empty(), !blockers.is_empty());
            let workload = match self.view.index.get(&owner) {
                Some(Object::Workload(workload)) => Some(&**workload),
                _ => None,
            };
            if has_long_been_failing(&PodGroup { id: &owner, workload, pods: &pods }, first_look, self.now) {
                result.failing_before.insert(owner, self.cluster);
                continue;
            }
            pods.retain(|pod| !is_judged(pod));
            if pods.is_empty() && (had_pods || is_blocked) {
                continue;
            }
            let group = PodGroup { id: &owner, workload, pods: &pods };
            result.pods += group.staying().count();
            result.has_working_pod |= group.has_ready_pod();
            result.gaps.blockers.extend(self.blocker(&group));
        }
    }

    /// Each of these owners that still has a pod, or is a workload.
    fn pods_by_owner(&self, namespace: &str, names: &BTreeSet<String>) -> BTreeMap<Id, Vec<Arc<Pod>>> {
        let (mut owners, mut pods) = (BTreeMap::<Id, Vec<_>>::new(), BTreeMap::new());
        pods.extend(self.view.values.other_pods_in(namespace).map(|pod| (&pod.id, pod)));
        for object in self.view.index.namespace(namespace).objects() {
            match object {
                Object::Pod(pod) => drop(pods.insert(&pod.id, pod)),
                Object::Workload(workload) => drop(owners.entry(workload.id.clone()).or_default()),
                _ => {}
            }
        }
        pods.into_values().for_each(|pod| owners.entry(pod.subject()).or_default().push(pod.clone()));
        owners.retain(|owner, _| names.contains(&owner.to_string()));
        owners
    }

    fn blocker(&self, group: &PodGroup) -> Option<Blocker> {
        let health = |pod: &Pod| pod.health.judge(group.pods, Timestamp::MIN, self.now);
        let is_soaking = |pod: &Pod| {
            !self.soak.is_zero() && pod.health.since.is_some_and(|since| self.now.duration_since(since) <= self.soak)
        };
        let judge = |pod: &Arc<Pod>| {
            let (state, problem) = match health(pod) {
                Health::Ready if is_soaking(pod) => {
                    (BlockerState::Starting, format!("has not been ready for {} yet", span(self.soak)))
                }
                Health::CannotStart(_) if group.has_ready_pod() => return None,
                health @ Health::Failing(_) => (BlockerState::Failing, health.problem()?),
                health @ Health::CannotStart(_) => (BlockerState::NotReady, health.problem()?),
                health => (BlockerState::Starting, health.problem()?),
            };
            Some((state == BlockerState::Starting, state, problem, pod.id.clone()))
        };
        let blocker = |state, message, fix| Blocker::new(self.cluster, group.id, state, &Arc::default(), message, fix);
        let Some((is_passing, state, problem, pod)) = group.staying().filter_map(judge).min() else {
            let message = "it had the old value, and no pod has started without it yet".to_owned();
            return is_between_pods(group).then(|| blocker(BlockerState::Starting, message, Fix::Wait));
        };
        let pods = vec![pod.name.clone()];
        let message = format!("it had the old value, and now {} {problem}", each_of(&pods));
        let describe = Command::new(Action::Describe(pod), &self.view.index.policy);
        let check = Fix::WithCommand("check the value that replaced the old one; run".to_owned(), describe);
        Some(Blocker { pods, ..blocker(state, message, if is_passing { Fix::Wait } else { check }) })
    }
}
