use super::*;
use crate::model::fixture::at;
use crate::model::resource::progress::Progress;
use crate::model::restart::consumers::Expectation;
use crate::model::restart::fixture::{App, passing_failure, world};

fn limits(cap: usize) -> Limits {
    Limits { cap, timeout: SignedDuration::from_secs(100) }
}

fn apps() -> [App; 3] {
    ["a", "b", "c"].map(App::stale)
}

/// Gives the names of the workloads that were patched.
fn round(fleet: &mut Fleet, apps: &[App], second: i64) -> String {
    let mut patched = String::new();
    for Target { id, .. } in fleet.begin_round(at(second)) {
        let app = apps.iter().find(|app| *app.name == *id.name).unwrap();
        if let Some(restart) = fleet.observed(&id, &app.observation(second), at(second)) {
            fleet.patched(&id, restart, PatchResult::Accepted);
            patched += &app.name;
        }
    }
    patched
}

fn news(fleet: &mut Fleet) -> Vec<Outcome> {
    fleet.take_news().into_iter().map(|(_, outcome)| outcome).collect()
}

#[test]
fn a_slot_is_free_again_only_when_its_rollout_is_ready() {
    let mut apps = apps();
    let mut fleet = Fleet::to_restart(apps.iter().map(App::target).collect(), limits(2));
    assert_eq!(round(&mut fleet, &apps, 10), "ab");
    apps[0] = apps[0].restarted(10, Progress::Replacing);
    apps[1] = apps[1].restarted(10, Progress::Unready);
    assert_eq!(round(&mut fleet, &apps, 11) + &round(&mut fleet, &apps, 12), "");
    apps[1].progress = Progress::Settled;
    assert_eq!(round(&mut fleet, &apps, 13) + &round(&mut fleet, &apps, 14), "c");
    assert_eq!(news(&mut fleet), [Outcome::Restarted]);
}

#[test]
fn a_rollout_that_does_not_become_ready_halts_the_rest() {
    let mut apps = apps();
    let mut fleet = Fleet::to_restart(apps.iter().map(App::target).collect(), limits(1));
    assert_eq!(round(&mut fleet, &apps, 10), "a");
    apps[0] = apps[0].restarted(10, Progress::Failed);
    assert_eq!(round(&mut fleet, &apps, 11) + &round(&mut fleet, &apps, 12), "");
    assert_eq!(news(&mut fleet), [Outcome::NotReady, Outcome::Halted, Outcome::Halted]);
    assert_eq!(fleet.left().len(), 3);
}

#[test]
fn our_restarts_wait_for_reloaders_and_do_not_follow_a_failure() {
    for (end, patched) in [(Progress::Settled, "bc"), (Progress::Failed, "")] {
        let mut apps = apps();
        let consumer = |app: &App| FollowedConsumer {
            target: app.target(),
            expectation: Expectation::Unpaired,
            head_start: SignedDuration::ZERO,
            may_restart: true,
            was_ready: true,
        };
        let mut fleet = Fleet::to_follow(apps.iter().map(consumer).collect(), limits(2), at(0));
        apps[0].progress = Progress::Replacing;
        assert_eq!(round(&mut fleet, &apps, 10) + &round(&mut fleet, &apps, 11), "");
        apps[0] = App { progress: end, pods: vec![10], ..App::stale("a") };
        assert_eq!(round(&mut fleet, &apps, 12) + &round(&mut fleet, &apps, 13), patched);
    }
}

#[test]
fn a_run_waits_for_what_an_earlier_run_left_unready_even_if_that_was_not_asked_for() {
    for (end, patched) in [(Progress::Settled, "ab"), (Progress::Failed, "")] {
        let mut apps = apps();
        apps[2] = apps[2].restarted(5, Progress::Unready);
        let mut fleet = Fleet::to_restart(vec![apps[0].target(), apps[1].target()], limits(3));
        assert_eq!(fleet.adopt_unready_restarts(&world(&apps, 0).index, at(10)).len(), 1);
        assert_eq!(round(&mut fleet, &apps, 10) + &round(&mut fleet, &apps, 11), "");
        apps[2].progress = end;
        assert_eq!(round(&mut fleet, &apps, 12) + &round(&mut fleet, &apps, 13), patched);
    }
}

#[test]
fn a_patch_that_keeps_failing_is_reported_with_its_cause() {
    let app = App::stale("a");
    let mut fleet = Fleet::to_restart(vec![app.target()], limits(1));
    let mut patches = 0;
    for second in 10..40 {
        fleet.begin_round(at(second));
        if let Some(restart) = fleet.observed(&app.id(), &app.observation(second), at(second)) {
            fleet.patched(&app.id(), restart, PatchResult::Failed(passing_failure()));
            patches += 1;
        }
    }
    assert_eq!((patches, news(&mut fleet)), (3, vec![Outcome::Failed("busy".into())]));
}
