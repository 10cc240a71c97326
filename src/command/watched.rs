//! How a command waits for clusters to change: it judges their snapshots again and again while their feeds run.
//!
//! A watch can fall behind without a sign, so it never ends the wait. It only tells when to list again, and the last
//! word is always that list's.

use std::time::Duration;

use anyhow::{Result, anyhow};
use futures::future::join_all;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::session::{Session, spinner};
use crate::cluster::api;
use crate::cluster::snapshot::{Snapshot, SnapshotScope};
use crate::model::answers::leftovers::Leftovers;
use crate::model::resource::kind::Kind;

const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
/// Between two looks it pauses this many times as long as the last one took, to spare a large cluster's API server.
const PAUSE_PER_LOOK: u32 = 3;

pub struct Watched<'a> {
    pub session: &'a Session,
    pub scope: SnapshotScope,
    /// `None` until a list has succeeded.
    pub snapshot: Option<Snapshot>,
    /// Why the snapshot is missing, or cannot be trusted.
    pub trouble: Option<Trouble>,
    needs_list: bool,
    is_just_listed: bool,
    list_took: Duration,
}

pub struct Trouble {
    pub cause: String,
    /// Unlike an outage, it will not pass.
    pub is_final: bool,
}

/// What a command makes of one look.
pub struct Look<T> {
    pub answer: T,
    /// Waiting longer would change nothing.
    pub is_final: bool,
}

#[derive(Clone, Copy)]
pub struct Deadlines {
    pub to_wait: Instant,
    /// For a list that is under way.
    pub to_list: Instant,
}

impl Deadlines {
    /// However short the wait, one list gets as long as the API server would give it.
    pub fn with_one_look(timeout: Duration) -> Self {
        Self { to_wait: Instant::now() + timeout, to_list: Instant::now() + timeout.max(4 * api::TIMEOUT) }
    }
}

/// Looks until an answer is final, or the time is over. `waiting` hears of each answer but the last. A judge
/// with no answer has asked for another list.
pub async fn watch<'a, T>(
    clusters: &mut [Watched<'a>],
    deadlines: Deadlines,
    mut judge: impl FnMut(&mut [Watched<'a>]) -> Result<Option<Look<T>>>,
    mut waiting: impl FnMut(&T),
) -> Result<T> {
    loop {
        join_all(clusters.iter_mut().map(|cluster| cluster.list_if_needed(deadlines.to_list))).await;
        let started = Instant::now();
        let Some(look) = judge(clusters).transpose() else { continue };
        // The judge may have asked for a wider list, and then its answer does not count yet.
        if clusters.iter().any(|cluster| cluster.needs_list && cluster.trouble.is_none()) {
            continue;
        }
        let would_end = look.as_ref().map_or(true, |look| look.is_final);
        let is_confirmed = clusters.iter().all(|cluster| cluster.is_just_listed);
        let is_over = Instant::now() >= deadlines.to_wait;
        match look {
            look if (would_end && is_confirmed) || (is_over && !would_end) => return look.map(|look| look.answer),
            _ if would_end => clusters.iter_mut().for_each(Watched::list_again),
            look => {
                waiting(&look?.answer);
                let pause = SHORTEST_PAUSE.max(started.elapsed() * PAUSE_PER_LOOK);
                join_all(clusters.iter_mut().map(|cluster| cluster.follow(pause, deadlines.to_wait))).await;
            }
        }
    }
}

/// How `restart` ends: it waits in one cluster for what clears by itself, such as terminating pods.
pub async fn settle(
    cluster: Watched<'_>,
    timeout: Duration,
    mut look: impl FnMut(&Snapshot) -> Leftovers,
    waiting: impl FnMut(&Leftovers),
) -> Result<Leftovers> {
    let judge = |clusters: &mut [Watched]| {
        let Some(snapshot) = clusters[0].current()? else {
            let unseen = clusters[0].trouble.iter().map(|trouble| trouble.cause.clone()).collect();
            return Ok(Some(Look { answer: Leftovers { unseen, blockers: Vec::new() }, is_final: false }));
        };
        let mut answer = look(snapshot);
        answer.unseen.extend(snapshot.gaps_in(&[Kind::Pod, Kind::Secret]));
        Ok(Some(Look { is_final: answer.is_final(), answer }))
    };
    let mut clusters = [cluster];
    let leftovers = watch(&mut clusters, Deadlines::with_one_look(timeout), judge, waiting).await?;
    match &clusters[0].trouble {
        Some(trouble) => Err(anyhow!("{}", trouble.cause)),
        None => Ok(leftovers),
    }
}

impl<'a> Watched<'a> {
    pub fn new(session: &'a Session, scope: SnapshotScope) -> Self {
        Self {
            session,
            scope,
            snapshot: None,
            trouble: None,
            needs_list: true,
            is_just_listed: false,
            list_took: Duration::ZERO,
        }
    }

    pub fn list_again(&mut self) {
        self.needs_list = true;
    }

    /// For a snapshot that was read with another scope.
    pub fn forget_snapshot(&mut self) {
        (self.snapshot, self.needs_list) = (None, true);
    }

    /// For a command with one cluster. `None` during an outage.
    pub fn current(&self) -> Result<Option<&Snapshot>> {
        match &self.trouble {
            Some(Trouble { cause, is_final: true }) => Err(anyhow!("{cause}")),
            Some(_) => Ok(None),
            None => Ok(self.snapshot.as_ref()),
        }
    }

    async fn list_if_needed(&mut self, deadline: Instant) {
        if !self.needs_list {
            return;
        }
        let (api, started) = (&self.session.api, Instant::now());
        // Two snapshots of a large cluster would take twice the memory. What is known of a small one is kept for the report.
        if self.list_took > SHORTEST_PAUSE && started + 2 * self.list_took < deadline {
            self.snapshot = None;
        }
        self.trouble = match timeout_at(deadline, Snapshot::load(api, &self.scope, &spinner())).await {
            Ok(Ok(snapshot)) => {
                (self.needs_list, self.list_took) = (false, started.elapsed());
                self.snapshot = Some(snapshot);
                None
            }
            Ok(Err(error)) => {
                let may_pass =
                    error.downcast_ref::<api::Error>().is_some_and(|error| error.may_pass() || error.is(410));
                Some(Trouble { cause: format!("{error:#}"), is_final: !may_pass })
            }
            // The cause of an outage says more than its length.
            Err(_) => self.trouble.take().or(Some(Trouble {
                cause: "the cluster could not be read in full before the timeout".to_owned(),
                is_final: false,
            })),
        };
        self.is_just_listed = true;
    }

    async fn follow(&mut self, pause: Duration, deadline: Instant) {
        let until = deadline.min(Instant::now() + pause);
        self.is_just_listed = false;
        let Some(snapshot) = self.snapshot.as_mut().filter(|_| !self.needs_list) else {
            return sleep_until(until).await;
        };
        snapshot.follow(&self.session.api, until, deadline).await;
        let failure = snapshot.failure();
        self.trouble = failure.map(|error| Trouble { cause: error.to_string(), is_final: false });
        // A whole list tells what is left of our rights.
        self.needs_list = failure.is_some_and(|error| !error.may_pass());
    }
}
