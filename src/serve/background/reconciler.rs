//! Evaluates each object that may have changed. It keeps the gauges true, and queues whatever needs a write.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use tokio::sync::watch;

use super::backfill::Needed;
use super::queue::{Job, Lane, Queue};
use crate::cluster::cache::Cache;
use crate::cluster::event::Event;
use crate::model::findings;
use crate::model::findings::case::{Audience, Case};
use crate::model::findings::code::Code;
use crate::model::findings::finding::Finding;
use crate::model::findings::fix::Fix;
use crate::model::resource::id::Id;
use crate::model::resource::object::Object;
use crate::serve::metrics::Metrics;

/// How often to look again at objects whose findings depend on the time.
const TICK: Duration = Duration::from_secs(2);
/// Every rotation leaves its consumers stale until Reloader has rolled them, which is no news. So staleness is
/// reported this long after the change, or the second time while a rollout is under way.
const REACTION: SignedDuration = SignedDuration::from_secs(5);
const ROLLOUT: SignedDuration = SignedDuration::from_mins(10);

/// The findings that hold for one object.
struct Held {
    uid: Box<str>,
    findings: Vec<(Code, Box<str>)>,
}

#[derive(Default)]
struct Look {
    object: Option<Object>,
    findings: Vec<Finding>,
    needs_write: bool,
    /// The findings will change with nothing but time.
    is_timed: bool,
}

pub struct Reconciler {
    cache: Arc<Cache>,
    queue: Arc<Queue>,
    metrics: Arc<Metrics>,
    backfill: bool,
    held: HashMap<Id, Held>,
    pending: HashSet<Id>,
    timed: HashSet<Id>,
    pub stale: watch::Sender<BTreeSet<Id>>,
}

impl Reconciler {
    pub fn new(cache: Arc<Cache>, queue: Arc<Queue>, metrics: Arc<Metrics>, backfill: bool) -> Self {
        let (held, pending, timed, stale) = Default::default();
        Self { cache, queue, metrics, backfill, held, pending, timed, stale }
    }

    pub async fn run(mut self) {
        self.cache.current().await;
        let namespaces = self.cache.read().namespace_names();
        for name in namespaces {
            let ids: Vec<_> = self.cache.read().namespace(&name).subjects().map(Object::id).cloned().collect();
            self.visit_all(ids, Lane::Backlog).await;
        }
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

    fn look(&self, id: &Id) -> Look {
        let now = Timestamp::now();
        let index = self.cache.read();
        let (Some(object), Some(mut cx)) = (index.subject(id), index.context(&id.namespace, now)) else {
            return Look::default();
        };
        // With no backfill, nothing is about to wire what already exists.
        cx.inject &= self.backfill;
        let namespace = index.namespace(&id.namespace);
        let secrets = namespace.secrets_of(object);
        let case = Case::new(object, &secrets, namespace, Audience::Reconciler, &cx);
        let mut findings = findings::evaluate(&case);
        let withheld = findings.extract_if(.., |finding| is_too_early(finding, &case)).count();
        let is_paused = case.workload().and_then(|w| w.blocked(now)).is_some_and(|blocked| blocked.ends_by_itself);
        let is_timed =
            withheld > 0 || is_paused || findings.iter().any(|finding| finding.fix == Fix::FindWhatChangesIt);
        let needs_write = self.backfill && Needed::of(object, namespace, &cx).is_some();
        Look { object: Some(object.clone()), findings, needs_write, is_timed }
    }

    fn visit(&mut self, id: &Id, lane: Lane) {
        let Look { object, findings, needs_write, is_timed } = self.look(id);
        if needs_write {
            self.pending.insert(id.clone());
            self.queue.push(lane, Job::Backfill(id.clone()));
        } else {
            self.pending.remove(id);
        }
        self.timed.extend(is_timed.then(|| id.clone()));
        let is_stale = findings.iter().any(|finding| finding.code == Code::Stale);
        self.stale.send_if_modified(|stale| if is_stale { stale.insert(id.clone()) } else { stale.remove(id) });

        let before = self.held.remove(id);
        if let Some(object) = object.filter(|_| !findings.is_empty()) {
            let keys = findings.iter().map(|finding| (finding.code, finding.occasion().into())).collect();
            let held = Held { uid: object.uid().into(), findings: keys };
            let is_known = |key| before.as_ref().is_some_and(|old| old.uid == held.uid && old.findings.contains(key));
            for (finding, _) in findings.iter().zip(&held.findings).filter(|(_, key)| !is_known(key)) {
                let (event, recurs) = (Box::new(Event::of_finding(&object, finding)), lane == Lane::Fresh);
                self.queue.push(if recurs { Lane::Report } else { lane }, Job::Record { event, recurs });
            }
            self.count(id, &held, 1);
            self.held.insert(id.clone(), held);
        }
        before.inspect(|held| self.count(id, held, -1));
    }

    fn count(&self, id: &Id, held: &Held, by: i64) {
        let codes = || held.findings.iter().map(|&(code, _)| code);
        codes().for_each(|code| self.metrics.count_finding(&id.namespace, code, by));
        let worst = [Code::Stale, Code::PossiblyStale].into_iter().find(|&state| codes().any(|code| code == state));
        worst.inspect(|&state| self.metrics.count_stale(&id.namespace, state, by));
    }
}

fn is_too_early(finding: &Finding, case: &Case) -> bool {
    if !finding.code.is_about_old_data() {
        return false;
    }
    let is_rolling =
        case.workload().is_some_and(|workload| workload.progress.is_rolling() && workload.rollout_block.is_none());
    let patience = if is_rolling { ROLLOUT } else { REACTION };
    let holding = case.holdings.iter().find(|holding| finding.secret.as_ref() == Some(&holding.secret.name));
    let changed_at =
        holding.and_then(|holding| holding.staying().filter_map(|judged| judged.evidence.change_time()).max());
    changed_at.is_some_and(|time| case.cx.now.duration_since(time).abs() < patience)
}
