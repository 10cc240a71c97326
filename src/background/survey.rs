//! Evaluates each object that may have changed. It keeps the gauges true, and queues whatever needs a write.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::queue::{Job, Lane, Queue};
use crate::cluster::cache::Cache;
use crate::cluster::event::Event;
use crate::metrics::Metrics;
use crate::model::finding::Code;
use crate::model::object::{Id, Object};
use crate::model::workload::Hold;
use crate::model::{evaluate, wiring};

/// How often to look again at objects whose findings depend on the time.
const TICK: Duration = Duration::from_secs(15);

/// The findings that hold for one object.
struct Held {
    uid: Box<str>,
    findings: Vec<(Code, Box<str>)>,
}

pub struct Survey {
    cache: Arc<Cache>,
    queue: Arc<Queue>,
    metrics: Arc<Metrics>,
    backfill: bool,
    held: HashMap<Id, Held>,
    pending: HashSet<Id>,
    timed: HashSet<Id>,
}

impl Survey {
    pub fn new(cache: Arc<Cache>, queue: Arc<Queue>, metrics: Arc<Metrics>, backfill: bool) -> Self {
        Self { cache, queue, metrics, backfill, held: HashMap::new(), pending: HashSet::new(), timed: HashSet::new() }
    }

    pub async fn run(mut self) {
        self.cache.current().await;
        let existing: Vec<_> = self.cache.read().objects().map(|object| object.id().clone()).collect();
        self.visit_all(existing, Lane::Backlog).await;
        let mut tick = tokio::time::interval(TICK);
        loop {
            let cache = self.cache.clone();
            let mut changed = std::pin::pin!(cache.changes());
            let ids = loop {
                tokio::select! {
                    ids = &mut changed => break ids,
                    _ = tick.tick() => cache.touch(self.timed.drain()),
                }
            };
            self.visit_all(ids, Lane::Fresh).await;
        }
    }

    async fn visit_all(&mut self, ids: impl IntoIterator<Item = Id>, lane: Lane) {
        for id in ids {
            self.visit(&id, lane);
            tokio::task::consume_budget().await;
        }
        self.metrics.backfill_pending.set(self.pending.len() as i64);
    }

    fn visit(&mut self, id: &Id, lane: Lane) {
        let now = Timestamp::now();
        let index = self.cache.read();
        let object = index.get(id).cloned();
        let (mut findings, mut needs_write) = (Vec::new(), false);
        if let (Some(object), Some(mut cx)) = (&object, index.context(&id.namespace, now)) {
            // With no backfill, nothing is about to wire what already exists.
            cx.inject &= self.backfill;
            let namespace = index.namespace(&id.namespace);
            findings = evaluate::findings(object, namespace, &cx);
            needs_write = self.backfill && wiring::plan(object, &namespace.sources_for(object), &cx).is_some();
        }
        drop(index);

        if needs_write {
            self.pending.insert(id.clone());
            self.queue.push(lane, Job::Backfill(id.clone()));
        } else {
            self.pending.remove(id);
        }
        if matches!(&object, Some(Object::Workload(w)) if matches!(w.hold, Some(Hold::PausedUntil(end)) if end > now)) {
            self.timed.insert(id.clone());
        }

        let before = self.held.remove(id);
        if let Some(object) = object.filter(|_| !findings.is_empty()) {
            let mut held = Held { uid: object.uid().into(), findings: Vec::new() };
            for finding in &findings {
                let key = (finding.code, finding.occasion().into());
                if !before.as_ref().is_some_and(|old| old.uid == held.uid && old.findings.contains(&key)) {
                    let event = Box::new(Event::of_finding(&object, finding));
                    let recurs = lane == Lane::Fresh;
                    self.queue.push(if recurs { Lane::Report } else { lane }, Job::Record { event, recurs });
                }
                self.metrics.count_finding(&id.namespace, finding.code, 1);
                held.findings.push(key);
            }
            self.held.insert(id.clone(), held);
        }
        for (code, _) in before.into_iter().flat_map(|held| held.findings) {
            self.metrics.count_finding(&id.namespace, code, -1);
        }
    }
}
