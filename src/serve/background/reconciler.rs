//! Looks again at each object that may have changed. It records what is new, and queues whatever needs a write.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::watch;

use super::backfill::Needed;
use super::queue::{Lane, Queue, QueuedWork};
use super::rotations::Rotations;
use crate::cluster::cache::Cache;
use crate::cluster::event::Event;
use crate::model::answers::monitoring::{self, Look, ObjectState, Transition};
use crate::model::credential::status::Status;
use crate::model::findings::case::{Audience, Case};
use crate::model::findings::code::Code;
use crate::model::findings::finding::Finding;
use crate::model::resource::id::Id;
use crate::model::resource::object::Object;
use crate::model::restart::{catch_up, owed};
use crate::model::staleness::Freshness;
use crate::serve::metrics::Metrics;
use crate::serve::record;
use crate::serve::states::States;

/// How often to see to whatever depends on the time.
const TICK: Duration = Duration::from_secs(2);

/// So many objects share one status, and one hold on the index. Each status follows a shared credential anew.
const VISITS_AT_A_TIME: usize = 1024;

pub struct Reconciler {
    cache: Arc<Cache>,
    queue: Arc<Queue>,
    metrics: Arc<Metrics>,
    states: Arc<States>,
    backfill: bool,
    rotations: Rotations,
    pending: HashSet<Id>,
    look_again: HashMap<Id, Timestamp>,
    /// The workloads that had a failing pod at the last look, each with whether it was down.
    failing: Vec<(Id, bool)>,
    /// The objects that lag, or may.
    lagging: HashSet<Id>,
    /// The workloads that may be owed a restart, and the ExternalSecrets that may lag. What is accepted makes no difference to that.
    pub behind: watch::Sender<BTreeSet<Id>>,
}

impl Reconciler {
    pub fn new(cache: Arc<Cache>, queue: Arc<Queue>, metrics: Arc<Metrics>, backfill: bool) -> Self {
        let (pending, look_again, failing, lagging, behind) = Default::default();
        let (states, rotations) = (metrics.states.clone(), Rotations::new(queue.clone(), metrics.clone()));
        Self { cache, queue, metrics, states, backfill, rotations, pending, look_again, failing, lagging, behind }
    }

    pub async fn run(mut self) {
        let cache = self.cache.clone();
        cache.current().await;
        // A list of every object would add to the peak of memory.
        let (namespaces, mut ids) = (cache.read().namespace_names(), Vec::new());
        for name in namespaces {
            ids.extend(cache.read().namespace(&name).subjects().map(Object::id).cloned());
            let whole_batches = ids.len() - ids.len() % VISITS_AT_A_TIME;
            self.visit_all(ids.drain(..whole_batches).collect(), Lane::Backlog).await;
        }
        self.visit_all(ids, Lane::Backlog).await;
        self.states.complete.cancel();
        let mut tick = tokio::time::interval(TICK);
        loop {
            let mut changed = std::pin::pin!(cache.changes());
            let ids = loop {
                tokio::select! {
                    ids = &mut changed => break ids,
                    _ = tick.tick() => self.tick(),
                }
            };
            self.visit_all(Vec::from_iter(ids), Lane::Fresh).await;
        }
    }

    /// The advice for every stale workload depends on what fails, and so does the severity of a lag.
    fn note_failures(&mut self, status: &Status) {
        let failing =
            status.failing_groups().into_iter().map(|(_, group)| (group.id.clone(), group.is_down(status.graph.now)));
        let before = std::mem::replace(&mut self.failing, failing.collect());
        if before != self.failing {
            self.cache.touch(self.states.with_old_data().into_iter().chain(self.lagging.iter().cloned()));
        }
    }

    fn tick(&mut self) {
        let now = Timestamp::now();
        self.cache.touch(self.look_again.extract_if(|_, time| *time <= now).map(|(id, _)| id));
        let cache = self.cache.clone();
        let index = cache.read();
        let status = Status::of(&index, now);
        self.note_failures(&status);
        self.rotations.finish(&status);
    }

    async fn visit_all(&mut self, ids: Vec<Id>, lane: Lane) {
        for some in ids.chunks(VISITS_AT_A_TIME) {
            let cache = self.cache.clone();
            {
                let index = cache.read();
                let status = Status::of(&index, Timestamp::now());
                some.iter().for_each(|id| self.visit(id, &status, lane));
            }
            tokio::task::yield_now().await;
        }
        self.metrics.backfill_pending.set(self.pending.len() as i64);
    }

    fn visit(&mut self, id: &Id, status: &Status, lane: Lane) {
        let (index, now) = (status.graph.clusters[0].index, status.graph.now);
        if lane == Lane::Backlog {
            self.rotations.adopt(id, status);
        } else if self.rotations.notice(id, index, now) {
            self.cache.touch(monitoring::related_to(id, status));
        }
        let was_lagging = self.lagging.remove(id);
        let mut before = self.states.get(id);
        self.pending.remove(id);
        self.look_again.remove(id);
        let was_held_back = self.queue.held_back.lock().remove(id);
        let (Some(object), Some(mut cx)) = (index.subject(id), index.context(&id.namespace, now)) else {
            // Its pods are gone, unless its namespace has only left our scope.
            let to = if index.subject(id).is_some() { Freshness::Unchecked } else { Freshness::Fresh };
            for old in before.old_data {
                record::transition(id, &Transition { secret: old.secret, to, since: old.since }, None);
            }
            return self.store(id, ObjectState::default(), false);
        };
        if *before.uid != *object.uid() {
            before.evaluation = Default::default();
        }
        // With no backfill, nothing is about to wire what already exists.
        cx.inject &= self.backfill;
        let namespace = index.namespace(&id.namespace);
        if self.backfill && Needed::of(object, namespace, &cx).is_some() {
            self.pending.insert(id.clone());
            if was_held_back {
                // It is judged as it is, and not as it would be once wired.
                cx.inject = false;
                self.queue.held_back.lock().insert(id.clone());
            }
            self.queue.push(lane, QueuedWork::Backfill(id.clone()));
        }
        let secrets = namespace.secrets_of(object);

        let case = Case::new(object, &secrets, namespace, Audience::Reconciler, &cx).knowing(status);
        let Look { state, transitions, look_again } = monitoring::look(&case, &before);
        self.look_again.extend(look_again.map(|time| (id.clone(), time)));
        for transition in &transitions {
            let is_about_it = |finding: &&Finding| {
                finding.code.is_about_old_data() && finding.secret.as_ref() == Some(&transition.secret)
            };
            record::transition(id, transition, state.evaluation.all().find(is_about_it));
        }
        for finding in state.new_findings(&before) {
            let (event, recurs) = (Box::new(Event::of_finding(object, finding)), lane == Lane::Fresh);
            self.queue.push(if recurs { Lane::Report } else { lane }, QueuedWork::Record { event, recurs });
        }
        let is_behind = |group| case.staleness_by_secret.iter().any(|staleness| owed::may_be_owed(group, staleness));
        let may_lag = !catch_up::lags(status, id).is_empty();
        let lags = may_lag || state.evaluation.all().any(|finding| finding.code == Code::LaggingSecret);
        self.lagging.extend(lags.then(|| id.clone()));
        if lags != was_lagging && lane != Lane::Backlog {
            // The advice for its own consumers, and for those of its copies, has changed.
            self.cache.touch(self.states.with_old_data());
        }
        self.store(id, state, may_lag || case.pod_group.as_ref().is_some_and(is_behind));
    }

    fn store(&self, id: &Id, state: ObjectState, is_behind: bool) {
        self.behind.send_if_modified(|behind| if is_behind { behind.insert(id.clone()) } else { behind.remove(id) });
        self.states.set(id, state);
    }
}
