//! Work for the API server, in order of urgency.

use std::collections::{HashMap, VecDeque};

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::cluster::event::Event;
use crate::model::resource::id::Id;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Job {
    Backfill(Id),
    Record { event: Box<Event>, recurs: bool },
}

/// A change that just happened does not wait behind the thousands of objects found at start-up.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Lane {
    Fresh,
    Report,
    Backlog,
}

#[derive(Default)]
struct Lanes {
    jobs: [VecDeque<Job>; 3],
    queued: HashMap<Job, Lane>,
}

#[derive(Default)]
pub struct Queue {
    lanes: Mutex<Lanes>,
    on_push: Notify,
}

impl Queue {
    /// A job that is already queued moves only to a more urgent lane.
    pub fn push(&self, lane: Lane, job: Job) {
        let mut lanes = self.lanes.lock();
        if lanes.queued.get(&job).is_none_or(|&held| lane < held) {
            lanes.queued.insert(job.clone(), lane);
            lanes.jobs[lane as usize].push_back(job);
            self.on_push.notify_one();
        }
    }

    /// Queues an Event about something that happened once.
    pub fn report(&self, event: Event) {
        self.push(Lane::Report, Job::Record { event: Box::new(event), recurs: false });
    }

    fn try_pop(&self) -> Option<Job> {
        let Lanes { jobs, queued } = &mut *self.lanes.lock();
        std::iter::from_fn(|| jobs.iter_mut().find_map(VecDeque::pop_front)).find(|job| queued.remove(job).is_some())
    }

    pub async fn pop(&self) -> Job {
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

    #[test]
    fn a_fresh_change_overtakes_the_backlog_and_runs_once() {
        let job = |name| Job::Backfill(Id::new(Kind::Deployment, "shop", name));
        let queue = Queue::default();
        for (lane, name) in [(Lane::Backlog, "a"), (Lane::Backlog, "b"), (Lane::Fresh, "b"), (Lane::Backlog, "a")] {
            queue.push(lane, job(name));
        }
        assert_eq!(std::iter::from_fn(|| queue.try_pop()).collect::<Vec<_>>(), [job("b"), job("a")]);
    }
}
