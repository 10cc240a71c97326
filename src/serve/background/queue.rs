//! Work for the API server, in order of urgency. Among jobs of one urgency, namespaces take turns.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::cluster::event::Event;
use crate::model::resource::id::Id;

/// What an urgent lane holds. The rest of a bulk change, as when a namespace's mode is switched, joins the backlog.
const URGENT_JOBS: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum QueuedWork {
    Backfill(Id),
    Record { event: Box<Event>, recurs: bool },
}

impl QueuedWork {
    fn namespace(&self) -> &Arc<str> {
        match self {
            Self::Backfill(id) => &id.namespace,
            Self::Record { event, .. } => &event.subject.namespace,
        }
    }
}

/// A change that just happened does not wait behind the thousands of objects found at start-up.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Lane {
    Fresh,
    Report,
    Backlog,
}

/// The jobs of one lane.
#[derive(Default)]
struct RoundRobin {
    /// Each namespace that has jobs, the next to be served first.
    turns: VecDeque<Arc<str>>,
    jobs: HashMap<Arc<str>, VecDeque<QueuedWork>>,
    len: usize,
}

impl RoundRobin {
    fn push(&mut self, job: QueuedWork) {
        let jobs = self.jobs.entry(job.namespace().clone()).or_default();
        if jobs.is_empty() {
            self.turns.push_back(job.namespace().clone());
        }
        jobs.push_back(job);
        self.len += 1;
    }

    fn pop(&mut self) -> Option<QueuedWork> {
        self.take_turn(0)
    }

    /// The oldest job of the namespace that has the most.
    fn pop_from_fullest(&mut self) -> Option<QueuedWork> {
        let fullest = (0..self.turns.len()).rev().max_by_key(|&turn| self.jobs[&self.turns[turn]].len())?;
        self.take_turn(fullest)
    }

    fn take_turn(&mut self, turn: usize) -> Option<QueuedWork> {
        let namespace = self.turns.remove(turn)?;
        let jobs = self.jobs.get_mut(&namespace)?;
        let job = jobs.pop_front()?;
        if jobs.is_empty() {
            self.jobs.remove(&namespace);
        } else {
            self.turns.push_back(namespace);
        }
        self.len -= 1;
        Some(job)
    }
}

#[derive(Default)]
struct Lanes {
    /// A job that moves to a more urgent lane leaves a copy behind, which is passed over.
    jobs: [RoundRobin; 3],
    queued: HashMap<QueuedWork, Lane>,
}

impl Lanes {
    fn put(&mut self, lane: Lane, job: QueuedWork) {
        self.queued.insert(job.clone(), lane);
        let jobs = &mut self.jobs[lane as usize];
        jobs.push(job);
        if lane != Lane::Backlog
            && jobs.len > URGENT_JOBS
            && let Some(surplus) = jobs.pop_from_fullest()
            && self.queued.get(&surplus) == Some(&lane)
        {
            self.put(Lane::Backlog, surplus);
        }
    }
}

#[derive(Default)]
pub struct Queue {
    lanes: Mutex<Lanes>,
    on_push: Notify,
    /// The objects that the backfill has failed to change for long enough to say so.
    pub held_back: Mutex<HashSet<Id>>,
}

impl Queue {
    /// A job that is already queued moves only to a more urgent lane.
    pub fn push(&self, lane: Lane, job: QueuedWork) {
        let mut lanes = self.lanes.lock();
        if lanes.queued.get(&job).is_none_or(|&held| lane < held) {
            lanes.put(lane, job);
            self.on_push.notify_one();
        }
    }

    /// Queues an Event about something that happened once.
    pub fn report(&self, event: Event) {
        self.push(Lane::Report, QueuedWork::Record { event: Box::new(event), recurs: false });
    }

    fn try_pop(&self) -> Option<QueuedWork> {
        let Lanes { jobs, queued } = &mut *self.lanes.lock();
        for lane in jobs {
            while let Some(job) = lane.pop() {
                if queued.remove(&job).is_some() {
                    return Some(job);
                }
            }
        }
        None
    }

    pub async fn pop(&self) -> QueuedWork {
        loop {
            match self.try_pop() {
                Some(job) => return job,
                None => self.on_push.notified().await,
            }
        }
    }
}

#[cfg(test)]
mod tests {

    use super::*;
    use crate::model::resource::kind::Kind;

    fn job(namespace: &str, name: impl ToString) -> QueuedWork {
        QueuedWork::Backfill(Id::new(Kind::Deployment, namespace, &name.to_string()))
    }

    fn drain(queue: &Queue) -> Vec<QueuedWork> {
        std::iter::from_fn(|| queue.try_pop()).collect()
    }

    #[test]
    fn a_fresh_change_overtakes_the_backlog_and_runs_once() {
        let queue = Queue::default();
        for (lane, name) in [(Lane::Backlog, "a"), (Lane::Backlog, "b"), (Lane::Fresh, "b"), (Lane::Backlog, "a")] {
            queue.push(lane, job("shop", name));
        }
        assert_eq!(drain(&queue), [job("shop", "b"), job("shop", "a")]);
    }

    #[test]
    fn a_bulk_change_of_any_shape_holds_up_no_later_change_and_loses_no_job() {
        for namespaces in [1, 10, 1500] {
            for (lane, namespace) in [(Lane::Fresh, "other"), (Lane::Fresh, "team-0"), (Lane::Report, "other")] {
                let queue = Queue::default();
                (0..1500).for_each(|n| queue.push(Lane::Fresh, job(&format!("team-{}", n % namespaces), n)));
                queue.push(lane, job(namespace, "late"));
                let order = drain(&queue);
                let place = order.iter().position(|each| *each == job(namespace, "late")).unwrap();
                assert!(place <= URGENT_JOBS, "{namespaces} namespaces, {lane:?} in {namespace}: {place}");
                assert_eq!((order.len(), order.iter().collect::<HashSet<_>>().len()), (1501, 1501));
            }
        }
    }

    #[test]
    fn a_small_namespace_does_not_wait_for_a_large_one() {
        let queue = Queue::default();
        (0..100).for_each(|n| queue.push(Lane::Fresh, job("small", n)));
        (0..1500).for_each(|n| queue.push(Lane::Fresh, job("large", n)));
        (100..200).for_each(|n| queue.push(Lane::Fresh, job("small", n)));
        let last = drain(&queue).iter().rposition(|job| **job.namespace() == *"small").unwrap();
        assert!(last < 400 + URGENT_JOBS, "{last}");
    }
}
