//! `serve`'s rounds, and those of a `restart` that is run again and again, in a simulated cluster: through bad values,
//! old values that die, watches that lag, a faulty API server, crashes, a lost Lease and a hostile namespace.

mod cluster;
mod workload;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::executor::block_on;
use jiff::SignedDuration;
use rayon::prelude::*;

use self::cluster::Cluster;
use super::{Driver, play};
use crate::model::credential::status::Status;
use crate::model::fixture::at;
use crate::model::policy::pace::Pace;
use crate::model::resource::id::Id;
use crate::model::restart::attempt::{self, Answer, Attempts};
use crate::model::restart::delivery_periods::Periods;
use crate::model::restart::owed::Duties;
use crate::model::restart::round::{Live, Memory, Round};
use crate::model::restart::run::{Restarter, Run};
use crate::model::restart::selection::{Criteria, stale_workloads};
use crate::model::staleness::Freshness;

/// The provider has its last value within five minutes. Every reader has that twenty minutes later at most, which is
/// the time of two slots, whatever the hostile namespace does.
const END: i64 = 1500;
/// Each of these histories has found a fault.
const FAILED_ONCE: [u64; 11] = [53, 57, 111, 135, 144, 155, 161, 170, 177, 242, 251];

/// `.ci/run` asks for more histories than the default, with a range such as `0..300`.
fn for_each_seed(test: impl Fn(u64) + Sync + Send) {
    let seeds = match std::env::var("SECRETWIRE_TEST_SEEDS") {
        Ok(range) => {
            let (first, end) = range.split_once("..").unwrap();
            Vec::from_iter(first.parse().unwrap()..end.parse().unwrap())
        }
        Err(_) => FAILED_ONCE.to_vec(),
    };
    seeds.into_par_iter().for_each(test);
}

/// Says whether there is more to do.
fn tick(cluster: &mut Cluster, seed: u64) -> bool {
    cluster.tick();
    assert_eq!(cluster.broken_promise(), None, "seed {seed}, second {}\n{}", cluster.second, cluster.log);
    assert!(cluster.second < END, "seed {seed} did not finish\n{}", cluster.log);
    !cluster.has_finished()
}

struct Crash;

struct Simulated<'a> {
    cluster: &'a mut Cluster,
    decide: &'a dyn Fn(&Status, &Attempts, &Live) -> Round,
    /// All that outlasts a crash.
    lease: &'a mut String,
}

impl Driver for Simulated<'_> {
    type Error = Crash;

    fn decide(&self, attempts: &Attempts, live: &Live) -> Round {
        (self.decide)(&Status::of(&self.cluster.cached, at(self.cluster.second)), attempts, live)
    }

    async fn read(&mut self, wanted: &BTreeMap<Id, Vec<Arc<str>>>) -> Live {
        self.cluster.read(wanted)
    }

    async fn store(&mut self, attempts: &Attempts) -> Result<(), Crash> {
        if self.cluster.fault(12) {
            return Err(Crash);
        }
        *self.lease = attempt::encode(attempts).unwrap();
        if self.cluster.fault(12) { Err(Crash) } else { Ok(()) }
    }

    async fn carry_out(&mut self, round: &Round) -> Vec<Answer> {
        round.to_force.iter().for_each(|lag| self.cluster.force(lag.subject()));
        round
            .to_restart
            .iter()
            .map(|(observed, step)| self.cluster.restart(&round.attempts[observed.subject.id()], step))
            .collect()
    }
}

#[test]
fn delivery_gives_a_bad_value_to_one_well_workload_and_a_good_one_to_each_reader_once() {
    for_each_seed(|seed| {
        let mut cluster = Cluster::new(seed, true);
        let pace = &Pace { cap: cluster.cap, ..Pace::DEFAULT };
        let (mut lease, mut memory, mut periods) = (String::new(), Memory::default(), Periods::default());
        while tick(&mut cluster, seed) {
            if cluster.loses_lease() {
                (lease, periods) = Default::default();
            }
            periods = periods.updated(&cluster.cached, at(cluster.second), at(cluster.second));
            let behind = &BTreeSet::from_iter(cluster.cached.subjects().map(|subject| subject.id().clone()));
            let duties = Duties { pace, periods: &periods, behind, memory: &memory };
            let (attempts, decide) = (attempt::decode(&lease), &|status: &Status, attempts: &Attempts, live: &Live| {
                duties.round(status, attempts, live)
            });
            let played = block_on(play(&mut Simulated { cluster: &mut cluster, decide, lease: &mut lease }, &attempts));
            memory = played.map(|played| played.round.memory).unwrap_or_default();
        }
    });
}

#[test]
fn restart_keeps_the_same_promises_however_often_it_is_interrupted_and_run_again() {
    for_each_seed(|seed| {
        let mut cluster = Cluster::new(seed, false);
        let criteria = Criteria { threshold: Freshness::PossiblyStale, credential: None, overrules_opt_outs: false };
        while (0..2).all(|_| tick(&mut cluster, seed)) {
            cluster.relist();
            let (index, now) = (&cluster.cached, at(cluster.second));
            let targets = stale_workloads(index, index.subjects(), &criteria, now)
                .into_iter()
                .map(|stale| (stale.target, Restarter::Us));
            let mut run =
                Run::new(targets, Pace { cap: cluster.cap, ..Pace::DEFAULT }, SignedDuration::from_secs(200), now);
            while !run.is_over() && tick(&mut cluster, seed) {
                let decide = &|status: &Status, attempts: &Attempts, live: &Live| run.round(status, attempts, live);
                let Ok(played) = block_on(play(
                    &mut Simulated { cluster: &mut cluster, decide, lease: &mut String::new() },
                    &run.attempts,
                )) else {
                    break;
                };
                run.note(&played, at(cluster.second));
            }
        }
    });
}
