use super::*;
use crate::model::fixture::{Fixture, World, at, deployment, namespace, pod, reloader, secret};
use crate::model::resource::progress::Progress;
use crate::model::restart::attempt::note_answer;
use crate::model::restart::fixture::{App, db_changed_at, passing_failure, world};
use crate::model::restart::state::PatchResult;
use serde_json::json;

fn policy(cap: usize) -> Pace {
    Pace { heal_grace: Some(SignedDuration::from_secs(60)), cap, soak: SignedDuration::ZERO, ..Pace::DEFAULT }
}

/// One round with an index that is current, whose patches are all accepted.
fn play(index: &Index, pace: &Pace, attempts: &mut Attempts, periods: &Periods, memory: &Memory, second: i64) -> Round {
    let (behind, now, mut live) =
        (&index.objects().map(|object| object.id().clone()).collect(), at(second), BTreeMap::new());
    for _ in 0..=MAX_READS {
        let round = Situation { index, pace, behind, attempts, periods, live: &live, memory, now }.round();
        if round.to_read.is_empty() {
            let before = std::mem::replace(attempts, round.attempts.clone());
            for observed in &round.to_restart {
                note_answer(attempts, &before, &observed.workload.id, &PatchResult::Accepted);
            }
            return round;
        }
        for target in &round.to_read {
            live.insert(
                target.id.clone(),
                Observation::Present(target.observe(index.namespace(&target.id.namespace), now).unwrap()),
            );
        }
    }
    panic!("the round needs more reads than serve makes");
}

fn patched(round: &Round) -> String {
    round.to_restart.iter().map(|observed| &*observed.workload.id.name).collect()
}

/// Gives the names of the workloads that were patched, and the notices.
fn heal(pace: &Pace, apps: &[App], attempts: &mut Attempts, second: i64) -> (String, Vec<Trouble>) {
    let round = play(&world(apps, 0).index, pace, attempts, &Periods::default(), &Memory::default(), second);
    (patched(&round), round.notices.into_iter().map(|notice| notice.trouble).collect())
}

/// Whether the one workload gets a restart at this second, where the modes have been these since second -100.
fn delivers(objects: impl IntoIterator<Item = Fixture>, periods: &Periods, memory: &mut Memory, second: i64) -> bool {
    let index = &World::new(objects).index;
    let periods = &periods.updated(index, at(-100), at(second));
    let round = play(index, &Pace::DEFAULT, &mut Attempts::new(), periods, memory, second);
    *memory = round.memory;
    !round.to_restart.is_empty()
}

#[test]
fn delivery_restarts_those_that_read_a_changed_key_and_that_nobody_else_restarts() {
    let files = json!({
        "containers": [{"name": "main", "volumeMounts": [{"name": "v"}]}],
        "volumes": [{"name": "v", "secret": {"secretName": "db"}}],
    });
    let with_files = |short| {
        [
            deployment(short, "", &[]).with(json!({"spec": {"template": {"spec": files}}})),
            pod(-900, -900).with(json!({"spec": files})),
        ]
    };
    let with_variables = |short| [deployment(short, "", &["db"]), pod(-900, -900)];
    let (changed, missed) = (db_changed_at("shop", 0), db_changed_at("shop", -950).written(0));
    let table = [
        (with_variables(""), changed.clone(), true),
        (with_variables("search wired"), changed.clone(), true),
        (with_variables("secretwire.dev/rotation-check=disabled"), changed.clone(), true),
        (with_files(""), changed.clone(), true),
        (with_variables(""), missed, true),
        (with_variables(""), secret("db", "eso").written(0), false),
        (with_variables(""), db_changed_at("shop", -800), false),
        (with_files("secretwire.dev/reloads-files"), changed.clone(), false),
        (with_variables("auto"), changed.clone(), false),
        (with_variables("auto=false"), changed.clone(), false),
        (with_variables("exclude=db"), changed.clone(), false),
        (with_variables("opt-out"), changed, false),
    ];
    for (place, ([app, pod], db, expected)) in table.into_iter().enumerate() {
        let objects = [namespace("restarts=secretwire"), reloader(&[]), app.with(settled()), pod, db];
        assert_eq!(delivers(objects, &Periods::default(), &mut Memory::default(), 20), expected, "row {place}");
    }
}

fn settled() -> serde_json::Value {
    json!({"status": {"replicas": 1, "updatedReplicas": 1, "availableReplicas": 1}})
}

#[test]
fn delivery_waits_until_the_secrets_are_still_but_not_for_ever() {
    let at_second = |changed, second, memory: &mut Memory| {
        let objects = App::stale("a")
            .objects()
            .into_iter()
            .chain([namespace("restarts=secretwire"), db_changed_at("shop", changed)]);
        delivers(objects, &Periods::default(), memory, second)
    };
    let memory = &mut Memory::default();
    assert_eq!([at_second(0, 10, memory), at_second(0, 11, memory)], [false, true]);
    assert_eq!((20..200).find(|&second| at_second(second, second, memory)), Some(120));
}

#[test]
fn a_change_that_reloader_has_not_seen_is_delivered_after_the_switch_back() {
    let (on, off) = (World::new([namespace("restarts=secretwire")]).index, World::new([namespace("")]).index);
    let periods = Periods::default().updated(&on, at(-100), at(-100)).updated(&off, at(5), at(5));
    let reloaded = json!({"metadata": {"managedFields": [{"manager": "Reloader", "time": at(10)}]}});
    for (changed, fields, second, expected) in [
        (0, json!({}), 12, true),
        (10, json!({}), 39, false),
        (10, json!({}), 41, true),
        (10, reloaded, 41, false),
        (700, json!({}), 800, false),
    ] {
        let app = deployment("search", "", &["db"]).with(settled()).with(fields);
        let objects = [namespace(""), reloader(&[]), app, pod(-900, -900), db_changed_at("shop", changed)];
        assert_eq!(delivers(objects, &periods, &mut Memory::default(), second), expected, "{changed} {second}");
    }
}

#[test]
fn healing_waits_for_the_grace_and_the_window() {
    let (apps, attempts) = ([App::stale("a")], &mut Attempts::new());
    assert_eq!(heal(&policy(1), &apps, attempts, 60).0, "");
    let at_night = Pace { windows: vec!["02:00-04:00 UTC".parse().unwrap()], ..policy(1) };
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
    let soaking = Pace { soak: Pace::DEFAULT.soak, ..policy(2) };
    assert_eq!(heal(&soaking, &apps, &mut Attempts::new(), 100), (String::new(), vec![]));
    assert_eq!(heal(&policy(2), &apps, &mut Attempts::new(), 200).1, [Trouble::HaltedBy(apps[0].id())]);
}

#[test]
fn namespaces_take_turns() {
    let apps = [App::stale("a"), App::stale("b"), elsewhere("c")];
    assert_eq!(heal(&policy(2), &apps, &mut Attempts::new(), 100).0, "ac");
    for (last_served, next) in [("shop", "c"), ("warehouse", "a")] {
        let memory = Memory { last_served: last_served.into(), ..Memory::default() };
        assert_eq!(
            patched(&play(&world(&apps, 0).index, &policy(1), &mut Attempts::new(), &Periods::default(), &memory, 100)),
            next
        );
    }
}

#[test]
fn one_namespace_cannot_fill_the_lease() {
    let apps: Vec<_> = (0..=MAX_FAILED_PER_NAMESPACE).map(|n| App::stale(&format!("app-{n:03}"))).collect();
    let attempts = &mut Attempts::new();
    heal(&policy(MAX_FAILED_PER_NAMESPACE), &apps, attempts, 100);
    assert_eq!(heal(&policy(1), &apps, attempts, 110), (String::new(), vec![Trouble::TooManyFailures]));
}

#[test]
fn a_conflict_or_a_busy_server_spends_no_attempt() {
    let attempts = &mut Attempts::new();
    heal(&policy(1), &[App::stale("a")], attempts, 100);
    let after = |result| {
        let mut stored = attempts.clone();
        note_answer(&mut stored, &Attempts::new(), &App::stale("a").id(), &result);
        stored.into_values().next().map(|attempt| attempt.number)
    };
    assert_eq!(
        [PatchResult::Conflict, PatchResult::Failed(passing_failure()), PatchResult::Accepted].map(after),
        [None, Some(1), Some(2)]
    );
}
