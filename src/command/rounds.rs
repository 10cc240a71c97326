//! Plays the rounds of `restart` and `rotate`, over a snapshot that its watches keep up to date.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use crate::cluster::api;
use crate::cluster::driver::{self, Driver};
use crate::cluster::rollout::Rollouts;
use crate::cluster::snapshot::Snapshot;
use crate::model::credential::ClusterView;
use crate::model::credential::graph::Graph;
use crate::model::credential::status::Status;
use crate::model::resource::history::History;
use crate::model::resource::id::Id;
use crate::model::restart::attempt::{Answer, Attempts};
use crate::model::restart::round::{Live, Round};
use crate::model::restart::run::Run;
use crate::model::restart::stage::Outcome;

const POLL: Duration = Duration::from_millis(500);

pub struct Rounds<'a> {
    pub run: Run,
    pub snapshot: Snapshot,
    pub rollouts: Rollouts,
    /// The changes that the command saw for itself.
    pub seen: &'a BTreeMap<Id, History>,
}

impl Rounds<'_> {
    /// Goes on until the run is over, and hands the outcomes of each round to `tell`.
    pub async fn play(&mut self, mut tell: impl FnMut(Vec<(Id, Outcome)>)) {
        while !self.run.is_over() {
            let (started, attempts) = (Instant::now(), self.run.attempts.clone());
            let Ok(played) = driver::play(self, &attempts).await;
            tell(self.run.note(&played, Timestamp::now()));
            if !self.run.is_over() {
                // A slow API server is asked less often.
                let until = Instant::now() + POLL.max(started.elapsed());
                self.snapshot.follow(&self.rollouts.api, until, until + api::TIMEOUT).await;
            }
        }
    }
}

impl Driver for Rounds<'_> {
    type Error = Infallible;

    fn decide(&self, attempts: &Attempts, live: &Live) -> Round {
        let mut graph = Graph::new(vec![ClusterView::of(&self.snapshot.index)], Timestamp::now());
        graph.seen = self.seen.iter().map(|(id, history)| ((0, id.clone()), history.clone())).collect();
        self.run.round(&Status::with_soak(graph, self.run.pace.soak), attempts, live)
    }

    async fn read(&mut self, wanted: &BTreeMap<Id, Vec<Arc<str>>>) -> Live {
        self.rollouts.read(wanted).await
    }

    async fn store(&mut self, attempts: &Attempts) -> Result<(), Infallible> {
        self.run.attempts = attempts.clone();
        Ok(())
    }

    async fn carry_out(&mut self, round: &Round) -> Vec<Answer> {
        self.rollouts.restart(round).await
    }
}
