//! Delivery, and `restart` run again and again, through bad values, values that change in mid-flight, watches that
//! lag, a faulty API server and crashes.

mod cluster;

use std::collections::BTreeMap;

use jiff::SignedDuration;

use self::cluster::Cluster;
use super::attempt;
use super::delivery_periods::Periods;
use super::round::{Memory, Situation};
use super::run::{Limits, Run};
use super::selection::{self, Criteria};
use crate::model::fixture::at;
use crate::model::policy::pace::Pace;
use crate::model::resource::object::Object;
use crate::model::staleness::Freshness;

const END: i64 = 1200;

/// More histories than the default are for a change to the scheduler.
fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("SECRETWIRE_TEST_SEEDS").map_or(10, |count| count.parse().unwrap())
}

/// Says whether there is more to do.
fn tick(cluster: &mut Cluster, seed: u64, cap: usize) -> bool {
    cluster.tick();
    assert_eq!(cluster.broken_promise(cap), None, "seed {seed}, second {}", cluster.second);
    assert!(cluster.second < END, "seed {seed} did not finish");
    !cluster.has_finished()
}

#[test]
fn delivery_gives_a_bad_value_to_one_workload_and_a_good_one_to_each_reader_once() {
    for seed in seeds() {
        let mut cluster = Cluster::new(seed);
        let pace = &Pace { cap: cluster.rng.usize(1..=3), ..Pace::DEFAULT };
        let (periods, behind) = (&Periods::default().updated(&cluster.live, at(0), at(0)), &cluster.workloads());
        // The Lease's text is all that outlasts a crash.
        let (mut lease, mut memory) = (String::new(), Memory::default());
        while tick(&mut cluster, seed, pace.cap) {
            let (attempts, mut live, now) = (&attempt::decode(&lease), BTreeMap::new(), at(cluster.second));
            let mut reads = 0;
            let round = loop {
                let round = Situation {
                    index: &cluster.cached,
                    pace,
                    behind,
                    attempts,
                    periods,
                    live: &live,
                    memory: &memory,
                    now,
                }
                .round();
                if round.to_read.is_empty() || reads == super::round::MAX_READS {
                    break round;
                }
                reads += 1;

                live.extend(round.to_read.iter().map(|target| (target.id.clone(), cluster.observe(target))));
            };
            memory = Memory::default();
            if cluster.fault(12) {
                continue;
            }
            lease = attempt::encode(&round.attempts).unwrap();
            let (mut answered, mut has_crashed) = (round.attempts.clone(), false);
            for id in round.to_restart.iter().map(|observed| &observed.workload.id) {
                has_crashed |= cluster.fault(8);
                if !has_crashed {
                    let result = cluster.patch(id, round.attempts[id].restart(now));
                    attempt::note_answer(&mut answered, attempts, id, &result);
                }
            }
            if !has_crashed && !cluster.fault(8) {
                (lease, memory) = (attempt::encode(&answered).unwrap(), round.memory);
            }
        }
    }
}

#[test]
fn restart_keeps_the_same_promises_however_often_it_is_interrupted_and_run_again() {
    for seed in seeds() {
        let mut cluster = Cluster::new(seed);
        let (cap, seconds) = (cluster.rng.usize(1..=3), SignedDuration::from_secs);
        let limits = Limits { cap, soak: seconds(30), timeout: seconds(60), passes_halts: false };
        let criteria = Criteria { threshold: Freshness::PossiblyStale, credential: None, overrules_opt_outs: false };
        while (0..5).all(|_| tick(&mut cluster, seed, cap)) {
            let (index, now) = (&cluster.snapshot(), at(cluster.second));
            let workloads = index.objects().filter_map(|object| match object {
                Object::Workload(workload) => Some(&**workload),
                _ => None,
            });
            let stale = selection::stale_workloads(index, workloads, &criteria, now);
            let mut run =
                Run::to_restart(index, stale.into_iter().map(|workload| workload.target).collect(), limits, now);
            while tick(&mut cluster, seed, cap) && !cluster.fault(40) {
                let now = at(cluster.second);
                let targets = run.begin_round(now);
                for target in &targets {
                    if let Some(restart) = run.observed(&target.id, &cluster.observe(target), now) {
                        run.patched(&target.id, restart, cluster.patch(&target.id, restart));
                    }
                }
                if targets.is_empty() {
                    break;
                }
            }
        }
    }
}
