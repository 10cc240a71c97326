use super::*;
use crate::model::fixture::at;
use crate::model::resource::progress::Progress;
use crate::model::restart::fixture::{App, passing_failure, world};

fn policy(cap: usize) -> HealPolicy {
    HealPolicy { grace: SignedDuration::from_secs(60), cap, windows: Vec::new() }
}

/// Stores the attempts of one round. Gives the names of the workloads that were patched, and the notices.
fn heal(policy: &HealPolicy, apps: &[App], attempts: &mut Attempts, second: i64) -> (String, Vec<Trouble>) {
    let world = world(apps, 0);
    let stale = apps.iter().map(App::id).collect();
    let round = policy.round(&world.index, &stale, attempts, "", at(second));
    *attempts = round.attempts;
    let mut patched = String::new();
    for target in round.to_restart {
        let live = observe(&world.index, &target.id, at(second)).unwrap();
        attempts.insert(target.id.clone(), policy.next_attempt(&live, attempts, at(second)).unwrap());
        patched += &target.id.name;
    }
    (patched, round.notices.into_iter().map(|notice| notice.trouble).collect())
}

#[test]
fn healing_waits_for_the_grace_and_the_window() {
    let (apps, attempts) = ([App::stale("a")], &mut Attempts::new());
    assert_eq!(heal(&policy(1), &apps, attempts, 60).0, "");
    let at_night = HealPolicy { windows: vec!["02:00-04:00 UTC".parse().unwrap()], ..policy(1) };
    assert_eq!(heal(&at_night, &apps, attempts, 61).0, "");
    assert_eq!(heal(&policy(1), &apps, attempts, 61).0, "a");
}

#[test]
fn a_rollout_holds_its_slot_until_it_is_ready_and_is_then_forgotten() {
    let (mut apps, attempts) = (["a", "b"].map(App::stale), &mut Attempts::new());
    assert_eq!(heal(&policy(1), &apps, attempts, 100).0, "a");
    assert_eq!(heal(&policy(1), &apps, attempts, 101).0, "");
    apps[0] = apps[0].restarted(100, Progress::Unready);
    assert_eq!(heal(&policy(1), &apps, attempts, 160), (String::new(), vec![]));
    apps[0].progress = Progress::Settled;
    assert_eq!(heal(&policy(1), &apps, attempts, 161).0, "b");
    assert_eq!(attempts.len(), 1);
}

#[test]
fn a_workload_that_was_not_ready_holds_its_slot_only_for_the_grace() {
    let mut apps = [App { progress: Progress::Unready, ..App::stale("a") }, App::stale("b")];
    let attempts = &mut Attempts::new();
    assert_eq!(heal(&policy(1), &apps, attempts, 100).0, "a");
    apps[0] = App { restarted_unready: true, ..apps[0].restarted(100, Progress::Unready) };
    assert_eq!(heal(&policy(1), &apps, attempts, 159).0, "");
    assert_eq!(heal(&policy(1), &apps, attempts, 161).0, "b");
}

#[test]
fn a_restart_that_is_reverted_is_made_three_times_with_a_pause_between() {
    let (mut apps, attempts) = ([App::stale("a")], &mut Attempts::new());
    for second in [100, 200, 300] {
        assert_eq!(heal(&policy(1), &apps, attempts, second).0, "a");
        apps[0].generation += 2;
        assert_eq!(heal(&policy(1), &apps, attempts, second + 30).0, "");
    }
    assert_eq!(heal(&policy(1), &apps, attempts, 400), (String::new(), vec![Trouble::RestartUndone]));
}

fn elsewhere(name: &str) -> App {
    App { namespace: "warehouse", ..App::stale(name) }
}

#[test]
fn a_stalled_rollout_halts_the_consumers_of_its_secret_and_no_others() {
    for (progress, second) in [(Progress::Replacing, 162), (Progress::Failed, 110)] {
        let (mut apps, attempts) = ([App::stale("a"), App::stale("b"), elsewhere("c")], &mut Attempts::new());
        assert_eq!(heal(&policy(1), &apps, attempts, 100).0, "a");
        apps[0] = apps[0].restarted(100, progress);
        let troubles = vec![Trouble::Stalled, Trouble::HaltedBy(apps[0].id())];
        assert_eq!(heal(&policy(1), &apps, attempts, second), ("c".to_owned(), troubles));
    }
}

#[test]
fn a_rollout_that_keeps_making_pods_has_not_stalled_for_ten_minutes() {
    let (mut apps, attempts) = ([App::stale("a"), elsewhere("b")], &mut Attempts::new());
    assert_eq!(heal(&policy(1), &apps, attempts, 100).0, "a");
    apps[0] = App { pods: vec![-100, 690], ..apps[0].restarted(100, Progress::Replacing) };
    assert_eq!(heal(&policy(1), &apps, attempts, 700).0, "");
    assert_eq!(heal(&policy(1), &apps, attempts, 701).0, "b");
}

#[test]
fn a_workload_that_the_restart_command_broke_halts_healing_too() {
    let apps = [App::stale("a").restarted(90, Progress::Unready), App::stale("b")];
    assert_eq!(heal(&policy(2), &apps, &mut Attempts::new(), 100), (String::new(), vec![]));
    assert_eq!(heal(&policy(2), &apps, &mut Attempts::new(), 200).1, [Trouble::HaltedBy(apps[0].id())]);
}

#[test]
fn namespaces_take_turns() {
    let apps = [App::stale("a"), App::stale("b"), elsewhere("c")];
    assert_eq!(heal(&policy(2), &apps, &mut Attempts::new(), 100).0, "ac");
    let stale = apps.iter().map(App::id).collect();
    for (last_served, next) in [("shop", "c"), ("warehouse", "a")] {
        let round = policy(1).round(&world(&apps, 0).index, &stale, &Attempts::new(), last_served, at(100));
        assert_eq!(&*round.to_restart[0].id.name, next);
    }
}

#[test]
fn one_namespace_cannot_fill_the_lease() {
    let apps: Vec<_> = (0..=MAX_KEPT_PER_NAMESPACE).map(|n| App::stale(&format!("app-{n:03}"))).collect();
    let attempts = &mut Attempts::new();
    heal(&policy(MAX_KEPT_PER_NAMESPACE), &apps, attempts, 100);
    assert_eq!(heal(&policy(1), &apps, attempts, 110), (String::new(), vec![Trouble::TooManyFailures]));
}

#[test]
fn a_conflict_or_a_busy_server_spends_no_attempt() {
    let attempts = &mut Attempts::new();
    heal(&policy(1), &[App::stale("a")], attempts, 100);
    let attempt = attempts.values().next().unwrap();
    assert_eq!(after_patch(attempt, None, &PatchResult::Conflict), None);
    assert_eq!(after_patch(attempt, None, &PatchResult::Failed(passing_failure())).unwrap().number, 0);
    assert_eq!(after_patch(attempt, None, &PatchResult::Accepted).unwrap().number, 1);
}
