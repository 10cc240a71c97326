//! `restart`, run again and again, and healing, each against a simulated cluster with bad data and a faulty API server.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use jiff::SignedDuration;

use super::attempt::{self, Attempts};
use super::fixture::{App, db_changed_at, passing_failure, world};
use super::fleet::{Fleet, Limits};
use super::healing::{self, HealPolicy};
use super::observation::{Observation, Target};
use super::selection;
use super::state::{PatchResult, Restart};
use crate::model::fixture::{World, at};
use crate::model::resource::id::Id;
use crate::model::resource::object::Object;
use crate::model::resource::progress::Progress;
use crate::model::staleness::Freshness;

const SEEDS: u64 = 20;
/// Each has one Secret. Only the first is rotated again, and may get bad data.
const NAMESPACES: [&str; 2] = ["shop", "warehouse"];
/// The seconds at which the first Secret changes. The last change brings good data.
const ROTATIONS: [i64; 3] = [0, 150, 300];
const FAULTS_END: i64 = 340;
const END: i64 = 1000;

struct SimulatedApp {
    app: App,
    /// It is never ready, whatever its data.
    is_broken: bool,
    /// Its old pod goes before the new one comes.
    recreates: bool,
    next: Option<(i64, Happening)>,
}

#[derive(Clone, Copy)]
enum Happening {
    PodStarts,
    RolloutEnds,
    ControllerGivesUp,
}

struct Cluster {
    rng: Rng,
    second: i64,
    apps: BTreeMap<Id, SimulatedApp>,
    has_bad_data: bool,
    world: World,
}

impl Cluster {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut apps = BTreeMap::new();
        for n in 0..8 {
            let is_broken = rng.u8(..8) == 0;
            let progress = if is_broken { Progress::Unready } else { Progress::Settled };
            let app = App { namespace: NAMESPACES[n / 5], progress, ..App::stale(&format!("app-{n}")) };
            apps.insert(app.id(), SimulatedApp { app, is_broken, recreates: rng.bool(), next: None });
        }
        let world = world(&Vec::from_iter(apps.values().map(|simulated| simulated.app.clone())), 0);
        Self { rng, second: 0, apps, has_bad_data: false, world }
    }

    /// True one time in `n`, until the faults end.
    fn fault(&mut self, n: u8) -> bool {
        self.second < FAULTS_END && self.rng.u8(..n) == 0
    }

    fn change(&mut self, id: &Id, change: impl FnOnce(&mut SimulatedApp)) {
        let simulated = self.apps.get_mut(id).unwrap();
        for old in simulated.app.objects() {
            self.world.index.remove(old.object().id());
        }
        change(simulated);
        for new in simulated.app.objects() {
            self.world.index.insert(new.object());
        }
    }

    fn advance_to(&mut self, second: i64) {
        self.second = second;
        if ROTATIONS.contains(&second) {
            self.has_bad_data = second != ROTATIONS[2] && self.rng.u8(..4) > 0;
            self.world.index.insert(db_changed_at(NAMESPACES[0], second).object());
        }
        // A pod that starts this close to a change is only possibly stale, which is no reason to restart it.
        if ROTATIONS.iter().any(|rotation| (second - rotation).abs() <= 2) {
            return;
        }
        for id in Vec::from_iter(self.apps.keys().cloned()) {
            if let Some((due, happening)) = self.apps[&id].next
                && due <= second
            {
                self.happen(&id, happening);
            }
        }
    }

    fn happen(&mut self, id: &Id, happening: Happening) {
        let (now, delay) = (self.second, self.rng.i64(1..10));
        let has_bad_data = self.has_bad_data && *id.namespace == *NAMESPACES[0];
        self.change(id, |SimulatedApp { app, is_broken, recreates, next }| match happening {
            Happening::PodStarts if *recreates || *is_broken => {
                (app.pods, app.progress) = (vec![now], Progress::Unready);
                *next = if has_bad_data || *is_broken { None } else { Some((now + delay, Happening::RolloutEnds)) };
            }
            Happening::PodStarts => {
                app.pods = vec![app.pods[0], now];
                let later = (now + 10 * delay, Happening::ControllerGivesUp);
                *next = Some(if has_bad_data { later } else { (now + delay, Happening::RolloutEnds) });
            }
            Happening::RolloutEnds => {
                app.pods.drain(..app.pods.len() - 1);
                (app.progress, *next) = (Progress::Settled, None);
            }
            Happening::ControllerGivesUp => (app.progress, *next) = (Progress::Failed, None),
        });
    }

    fn observe(&mut self, target: &Target) -> Observation {
        if self.fault(4) {
            return Observation::Unreadable(passing_failure());
        }
        Observation::Present(target.observe(self.world.index.namespace(&target.id.namespace), at(self.second)).unwrap())
    }

    fn patch(&mut self, id: &Id, restart: Restart) -> PatchResult {
        if self.fault(4) {
            self.change(id, |simulated| simulated.app.generation += 1);
            return PatchResult::Conflict;
        }
        if self.fault(6) {
            return PatchResult::Failed(passing_failure());
        }
        let (now, delay) = (self.second, self.rng.i64(1..5));
        self.change(id, |SimulatedApp { app, next, .. }| {
            assert_eq!(app.generation, restart.generation);
            app.generation += 1;
            (app.restarted_at, app.restarted_unready) = (Some(now), !restart.was_ready);
            (app.progress, *next) = (Progress::Replacing, Some((now + delay, Happening::PodStarts)));
        });
        // The patch was applied, and the answer may be lost.
        if self.fault(6) { PatchResult::Failed(passing_failure()) } else { PatchResult::Accepted }
    }

    fn stale(&self) -> Vec<Target> {
        let workloads = self.world.index.objects().filter_map(|object| match object {
            Object::Workload(workload) => Some(&**workload),
            _ => None,
        });
        let stale = selection::stale_workloads(&self.world.index, workloads, Freshness::Stale, at(self.second));
        stale.into_iter().map(|workload| workload.target).collect()
    }

    /// How many workloads would be ready but for our restarts.
    fn unready(&self, namespace: &str) -> usize {
        let apps = self.apps.values().filter(|simulated| !simulated.is_broken).map(|simulated| &simulated.app);
        apps.filter(|app| app.namespace == namespace && app.progress != Progress::Settled).count()
    }

    fn has_finished(&self, namespace: &str) -> bool {
        let changed_at = if namespace == NAMESPACES[0] { ROTATIONS[2] } else { 0 };
        let apps = self.apps.values().filter(|simulated| simulated.app.namespace == namespace);
        self.unready(namespace) == 0 && apps.flat_map(|simulated| &simulated.app.pods).all(|&pod| pod > changed_at)
    }
}

/// Gives `act` a turn every second, and checks the cap and the end.
fn simulate(seed: u64, mut act: impl FnMut(&mut Cluster, usize)) {
    let mut cluster = Cluster::new(seed);
    let cap = cluster.rng.usize(1..=3);
    for second in 0..END {
        cluster.advance_to(second);
        act(&mut cluster, cap);
        for namespace in NAMESPACES {
            assert!(cluster.unready(namespace) <= cap, "seed {seed}: over the cap at second {second}");
        }
        if NAMESPACES.iter().all(|namespace| cluster.has_finished(namespace)) {
            return;
        }
    }
    panic!("seed {seed}: it did not finish");
}

#[test]
fn restart_keeps_the_cap_through_faults_and_reruns_and_finishes() {
    for seed in 0..SEEDS {
        let mut running: Option<Fleet> = None;
        simulate(seed, |cluster, cap| {
            let now = at(cluster.second);
            let mut fleet = running.take().unwrap_or_else(|| {
                let mut fleet =
                    Fleet::to_restart(cluster.stale(), Limits { cap, timeout: SignedDuration::from_secs(30) });
                fleet.adopt_unready_restarts(&cluster.world.index, now);
                fleet
            });
            let targets = fleet.begin_round(now);
            for target in &targets {
                if let Some(restart) = fleet.observed(&target.id, &cluster.observe(target), now) {
                    fleet.patched(&target.id, restart, cluster.patch(&target.id, restart));
                }
            }
            let has_crashed = cluster.fault(20);
            if !has_crashed && !targets.is_empty() {
                running = Some(fleet);
            }
        });
    }
}

#[test]
fn healing_keeps_the_cap_through_faults_and_crashes_and_finishes() {
    for seed in 0..SEEDS {
        // The Lease's text is all that outlasts a round.
        let mut lease = String::new();
        // A crash between storing an attempt and making it spends the attempt, so three for one change would end it.
        let mut crashes_left = 2;
        simulate(seed, |cluster, cap| {
            let (now, policy) =
                (at(cluster.second), HealPolicy { grace: SignedDuration::from_secs(10), cap, windows: vec![] });
            let stale: BTreeSet<_> = cluster.stale().into_iter().map(|target| target.id).collect();
            let last_served = NAMESPACES[cluster.rng.usize(..2)];
            let round = policy.round(&cluster.world.index, &stale, &attempt::decode(&lease), last_served, now);
            let mut attempts: Attempts = round.attempts;
            for target in &round.to_restart {
                let Observation::Present(live) = cluster.observe(target) else { break };
                let attempt = policy.next_attempt(&live, &attempts, now).unwrap();
                let previous = attempts.insert(target.id.clone(), attempt.clone());
                if crashes_left > 0 && cluster.fault(8) {
                    crashes_left -= 1;
                    break;
                }
                let result = cluster.patch(&target.id, attempt.restart(now));
                match healing::after_patch(&attempt, previous, &result) {
                    Some(kept) => attempts.insert(target.id.clone(), kept),
                    None => attempts.remove(&target.id),
                };
            }
            lease = attempt::encode(&attempts).unwrap();
            if cluster.second == ROTATIONS[2] {
                assert!(cluster.has_finished(NAMESPACES[1]), "seed {seed}: bad data held up another namespace");
            }
        });
    }
}
