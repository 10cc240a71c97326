use super::*;
use crate::model::fixture::*;
use crate::model::resource::progress::Progress;
use crate::model::restart::attempt::Failure;
use crate::model::restart::fixture::*;
use crate::model::restart::selection::{Criteria, stale_workloads};
use crate::model::staleness::Freshness;

fn apps() -> [App; 3] {
    ["a", "b", "c"].map(App::stale)
}

/// For workloads that are stale at second 0, with a timeout of 100 seconds.
fn run_for(names: &str, restarter: Restarter, cap: usize, soak: i64) -> Run {
    let world = world(&Vec::from_iter(names.split(' ').map(App::stale)), 0);
    let criteria = Criteria { threshold: Freshness::Stale, credential: None, overrules_opt_outs: false };
    let targets = stale_workloads(&world.index, world.index.subjects(), &criteria, at(0))
        .into_iter()
        .map(|stale| (stale.target, restarter));
    let pace = Pace { cap, soak: SignedDuration::from_secs(soak), ..Pace::DEFAULT };
    Run::new(targets, pace, SignedDuration::from_secs(100), at(10))
}

/// Gives what was restarted, and the news.
fn step(run: &mut Run, world: &World, answer: Answer, second: i64) -> (String, Vec<Outcome>) {
    let status = &Status::with_soak(Status::of(&world.index, at(second)).graph, run.pace.soak);
    let played = play(&world.index, &run.attempts, &answer, |live| run.round(status, &run.attempts, live));
    (restarted(&played.round), run.note(&played, at(second)).into_iter().map(|(_, outcome)| outcome).collect())
}

fn round(run: &mut Run, apps: &[App], second: i64) -> (String, Vec<Outcome>) {
    step(run, &world(apps, 0), Answer::Accepted, second)
}

/// The news when the one workload has become this after our restart at second 10.
fn outcome_of(app: App, changed_at: i64, second: i64) -> Vec<Outcome> {
    let mut run = run_for("a", Restarter::Us, 1, 0);
    assert_eq!(round(&mut run, &[App::stale("a")], 10).0, "a");
    let (restarted, news) = step(&mut run, &world(&[app], changed_at), Answer::Accepted, second);
    assert_eq!(restarted, "");
    news
}

#[test]
fn a_slot_is_free_again_only_when_its_rollout_is_ready() {
    let (mut apps, mut run) = (apps(), run_for("a b c", Restarter::Us, 2, 0));
    assert_eq!(round(&mut run, &apps, 10).0, "ab");
    apps[0] = apps[0].restarted(10, Progress::Replacing);
    apps[1] = apps[1].restarted(10, Progress::Unready);
    assert_eq!(round(&mut run, &apps, 12).0, "");
    apps[1].progress = Progress::Settled;
    assert_eq!(round(&mut run, &apps, 13), ("c".into(), vec![Outcome::Restarted]));
}

#[test]
fn a_restart_waits_until_new_pods_can_be_told_from_old_ones() {
    let mut run = run_for("a", Restarter::Us, 1, 0);
    assert_eq!([2, 3].map(|second| round(&mut run, &apps(), second).0), ["", "a"]);
}

#[test]
fn the_soak_does_not_count_against_the_timeout() {
    let (mut apps, mut run) = (apps(), run_for("a b c", Restarter::Us, 2, 200));
    assert_eq!(round(&mut run, &apps, 10).0, "a");
    apps[0] = apps[0].restarted(10, Progress::Settled);
    assert_eq!([12, 100, 200, 211, 212].map(|second| round(&mut run, &apps, second).0), ["", "", "", "", "bc"]);
}

#[test]
fn a_pod_that_crashes_on_the_new_data_halts_the_rest_unless_the_run_is_forced() {
    for is_forced in [false, true] {
        let (mut apps, mut run) = (apps(), Run { is_forced, ..run_for("a b c", Restarter::Us, 1, 30) });
        assert_eq!(round(&mut run, &apps, 10).0, "a");
        apps[0] = apps[0].restarted(10, Progress::Replacing).with_new_pods("CrashLoopBackOff");
        let halted = Outcome::Held(Hold::Halted(apps[0].id()));
        let expected = if is_forced {
            ("b".into(), vec![])
        } else {
            (String::new(), vec![Outcome::FailsOnNewData, halted.clone(), halted])
        };
        assert_eq!(round(&mut run, &apps, 12), expected);
        assert_eq!((run.left().len(), run.is_over()), (3, !is_forced));
    }
}

#[test]
fn someone_elses_rollout_is_followed_and_never_doubled() {
    let mut run = run_for("a", Restarter::Us, 1, 0);
    assert_eq!(
        round(&mut run, &[App { progress: Progress::Replacing, ..App::stale("a") }], 10),
        (String::new(), vec![])
    );
    assert_eq!(round(&mut run, &[App { progress: Progress::Unready, pods: vec![11], ..App::stale("a") }], 12).1, []);
    assert_eq!(round(&mut run, &[App { pods: vec![11], ..App::stale("a") }], 13).1, [Outcome::Fresh]);
}

#[test]
fn an_accepted_patch_is_no_success() {
    let a = App::stale("a");
    assert_eq!(outcome_of(a.clone(), 0, 12), []);
    assert_eq!(outcome_of(App { generation: 3, ..a.clone() }, 0, 12), [Outcome::Reverted]);
    assert_eq!(outcome_of(App { generation: 2, restarted_at: Some(10), ..a.clone() }, 0, 111), [Outcome::NotReplaced]);
    assert_eq!(outcome_of(a.restarted(10, Progress::Replacing), 0, 111), [Outcome::NotReady]);
    assert_eq!(outcome_of(a.restarted(10, Progress::Failed), 0, 20), [Outcome::NotReady]);
    // The second change is too close to the pod's start to be sure about.
    for changed_at in [11, 20] {
        assert_eq!(outcome_of(a.restarted(10, Progress::Settled), changed_at, 30), [Outcome::ChangedAgain]);
    }
}

#[test]
fn a_paused_or_deleted_workload_is_left() {
    for restarter in [Restarter::Us, Restarter::Reloader { until: at(60), then_us: true }] {
        let news = round(&mut run_for("a", restarter, 1, 0), &[App { paused: true, ..App::stale("a") }], 10).1;
        assert!(matches!(news[..], [Outcome::LeftAlone(_)]));
        assert_eq!(round(&mut run_for("a", restarter, 1, 0), &[App::stale("b")], 10).1, [Outcome::Deleted]);
    }
}

#[test]
fn reloader_has_its_head_start_and_its_own_pause_and_no_more() {
    let mut run = run_for("a", Restarter::Reloader { until: at(60), then_us: false }, 1, 0);
    assert_eq!([59, 60].map(|second| round(&mut run, &apps(), second).1), [vec![], vec![Outcome::NotReplaced]]);
    let paused = App { paused: true, annotations: "pause-period=1h paused-at=2030-01-01T12:00:00Z", ..App::stale("a") };
    let mut run = run_for("a", Restarter::Reloader { until: at(60), then_us: true }, 1, 0);
    assert_eq!(round(&mut run, std::slice::from_ref(&paused), 70), (String::new(), vec![]));
    assert!(matches!(round(&mut run, &[paused], 1000).1[..], [Outcome::LeftAlone(NoRestart::Blocked(_))]));
}

#[test]
fn our_restarts_wait_for_reloaders_and_do_not_follow_a_failure() {
    let rolled = App { pods: vec![10], ..App::stale("a") };
    let broken = App { progress: Progress::Unready, ..rolled.clone() }.with_new_pods("CrashLoopBackOff");
    for (end, patched) in [(rolled, "bc"), (broken, "")] {
        let (mut apps, mut run) = (apps(), run_for("a b c", Restarter::Reloader { until: at(0), then_us: true }, 2, 0));
        apps[0].progress = Progress::Replacing;
        assert_eq!(round(&mut run, &apps, 10).0 + &round(&mut run, &apps, 11).0, "");
        apps[0] = end;
        assert_eq!(round(&mut run, &apps, 12).0 + &round(&mut run, &apps, 13).0, patched);
    }
}

#[test]
fn a_run_waits_for_the_trial_that_an_earlier_run_began_even_if_that_was_not_asked_for() {
    let (mut apps, mut run) = (apps(), run_for("a b", Restarter::Us, 3, 30));
    apps[2] = apps[2].restarted(5, Progress::Unready).with_new_pods("starting");
    assert_eq!(round(&mut run, &apps, 10).0, "");
    apps[2] = App::stale("c").restarted(5, Progress::Settled);
    assert_eq!(round(&mut run, &apps, 40).0, "ab");
}

#[test]
fn a_patch_that_keeps_failing_is_reported_with_its_cause() {
    for (failure, expected) in [(passing_failure(), 3), (Failure { may_pass: false, ..passing_failure() }, 1)] {
        let (mut run, world) = (run_for("a", Restarter::Us, 1, 0), world(&apps(), 0));
        let (patches, news): (String, Vec<_>) =
            (10..40).map(|second| step(&mut run, &world, Answer::Failed(failure.clone()), second)).unzip();
        assert_eq!((patches.len(), news.concat()), (expected, vec![Outcome::Failed("busy".into())]));
    }
}
