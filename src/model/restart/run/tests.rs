use super::*;
use crate::model::fixture::at;
use crate::model::resource::progress::Progress;
use crate::model::restart::consumers::Expectation;
use crate::model::restart::fixture::{App, passing_failure, world};

fn limits(cap: usize) -> Limits {
    Limits { cap, soak: SignedDuration::ZERO, timeout: SignedDuration::from_secs(100), passes_halts: false }
}

static STALE: std::sync::LazyLock<Index> = std::sync::LazyLock::new(|| world(&apps(), 0).index);

fn apps() -> [App; 3] {
    ["a", "b", "c"].map(App::stale)
}

/// Gives the names of the workloads that were patched.
fn round(run: &mut Run, apps: &[App], second: i64) -> String {
    let mut patched = String::new();
    for Target { id, .. } in run.begin_round(at(second)) {
        let app = apps.iter().find(|app| *app.name == *id.name).unwrap();
        if let Some(restart) = run.observed(&id, &app.observation(second), at(second)) {
            run.patched(&id, restart, PatchResult::Accepted);
            patched += &app.name;
        }
    }
    patched
}

fn news(run: &mut Run) -> Vec<Outcome> {
    run.take_news().into_iter().map(|(_, outcome)| outcome).collect()
}

#[test]
fn a_slot_is_free_again_only_when_its_rollout_is_ready() {
    let mut apps = apps();
    let mut run = Run::to_restart(&STALE, apps.iter().map(App::target).collect(), limits(2), at(10));
    assert_eq!(round(&mut run, &apps, 10), "ab");
    apps[0] = apps[0].restarted(10, Progress::Replacing);
    apps[1] = apps[1].restarted(10, Progress::Unready);
    assert_eq!(round(&mut run, &apps, 11) + &round(&mut run, &apps, 12), "");
    apps[1].progress = Progress::Settled;
    assert_eq!(round(&mut run, &apps, 13) + &round(&mut run, &apps, 14), "c");
    assert_eq!(news(&mut run), [Outcome::Restarted]);
}

#[test]
fn the_soak_does_not_count_against_the_timeout_and_force_goes_past_a_halt() {
    for (end, passes_halts, patched) in [(Progress::Settled, false, "bc"), (Progress::Failed, true, "b")] {
        let mut apps = apps();
        let limits = Limits { soak: SignedDuration::from_secs(200), passes_halts, ..limits(2) };
        let mut run = Run::to_restart(&STALE, apps.iter().map(App::target).collect(), limits, at(10));
        assert_eq!(round(&mut run, &apps, 10), "a");
        apps[0] = apps[0].restarted(10, end);
        assert_eq!(round(&mut run, &apps, 12), "");
        if !passes_halts {
            assert_eq!(round(&mut run, &apps, 211) + &round(&mut run, &apps, 212), "");
        }
        assert_eq!(round(&mut run, &apps, 213), patched);
    }
}

#[test]
fn a_rollout_that_does_not_become_ready_halts_the_rest() {
    let mut apps = apps();
    let mut run = Run::to_restart(&STALE, apps.iter().map(App::target).collect(), limits(1), at(10));
    assert_eq!(round(&mut run, &apps, 10), "a");
    apps[0] = apps[0].restarted(10, Progress::Failed);
    assert_eq!(round(&mut run, &apps, 11) + &round(&mut run, &apps, 12), "");
    assert_eq!(
        news(&mut run),
        [Outcome::NotReady, Outcome::Halted(Some(apps[0].id())), Outcome::Halted(Some(apps[0].id()))]
    );
    assert_eq!(run.left().len(), 3);
}

#[test]
fn our_restarts_wait_for_reloaders_and_do_not_follow_a_failure() {
    for (end, patched) in [(Progress::Settled, "bc"), (Progress::Failed, "")] {
        let mut apps = apps();
        let consumer = |app: &App| FollowedConsumer {
            target: app.target(),
            expectation: Expectation::Unpaired,
            head_start: SignedDuration::ZERO,
            serve_delay: None,
            may_restart: true,
            was_ready: true,
        };
        let mut run = Run::to_follow(&STALE, apps.iter().map(consumer).collect(), limits(2), at(0));
        apps[0].progress = Progress::Replacing;
        assert_eq!(round(&mut run, &apps, 10) + &round(&mut run, &apps, 11), "");
        apps[0] = App { progress: end, pods: vec![10], ..App::stale("a") };
        assert_eq!(round(&mut run, &apps, 12) + &round(&mut run, &apps, 13), patched);
    }
}

#[test]
fn a_run_waits_for_what_an_earlier_run_left_unready_even_if_that_was_not_asked_for() {
    for (end, patched) in [(Progress::Settled, "ab"), (Progress::Failed, "")] {
        let mut apps = apps();
        apps[2] = apps[2].restarted(5, Progress::Unready);
        let index = &world(&apps, 0).index;
        let mut run = Run::to_restart(index, vec![apps[0].target(), apps[1].target()], limits(3), at(10));
        assert_eq!(run.left_unready().len(), 1);
        assert_eq!(round(&mut run, &apps, 10) + &round(&mut run, &apps, 11), "");
        apps[2].progress = end;
        assert_eq!(round(&mut run, &apps, 12) + &round(&mut run, &apps, 13), patched);
    }
}

#[test]
fn a_patch_that_keeps_failing_is_reported_with_its_cause() {
    let app = App::stale("a");
    let mut run = Run::to_restart(&STALE, vec![app.target()], limits(1), at(10));
    let mut patches = 0;
    for second in 10..40 {
        run.begin_round(at(second));
        if let Some(restart) = run.observed(&app.id(), &app.observation(second), at(second)) {
            run.patched(&app.id(), restart, PatchResult::Failed(passing_failure()));
            patches += 1;
        }
    }
    assert_eq!((patches, news(&mut run)), (3, vec![Outcome::Failed("busy".into())]));
}
