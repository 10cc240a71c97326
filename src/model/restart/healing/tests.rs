use super::*;
use crate::model::fixture::{World, at};
use crate::model::resource::progress::Progress;
use crate::model::restart::fixture::{App, secret_changed_at};

fn policy(cap: usize) -> HealPolicy {
    HealPolicy { grace: SignedDuration::from_secs(60), cap, windows: Vec::new() }
}

/// Stores the attempts of one round. Gives the names of the workloads that were patched, and the notices.
fn heal(policy: &HealPolicy, apps: &[App], attempts: &mut Attempts, second: i64) -> (String, Vec<Trouble>) {
    let world = World::new(apps.iter().flat_map(App::objects).chain([secret_changed_at("db", 0)]));
    let stale = apps.iter().map(|app| app.target().id).collect();
    let round = policy.round(&world.index, &stale, attempts, at(second));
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
    assert_eq!(heal(&policy(1), &apps, attempts, 800), (String::new(), vec![Trouble::Stuck]));
    apps[0].progress = Progress::Settled;
    assert_eq!(heal(&policy(1), &apps, attempts, 801).0, "b");
    assert_eq!(attempts.len(), 1);
}

#[test]
fn a_workload_that_was_not_ready_holds_its_slot_only_for_the_grace() {
    let mut apps = [App { progress: Progress::Unready, ..App::stale("a") }, App::stale("b")];
    let attempts = &mut Attempts::new();
    assert_eq!(heal(&policy(1), &apps, attempts, 100).0, "a");
    apps[0] = apps[0].restarted(100, Progress::Unready);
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
