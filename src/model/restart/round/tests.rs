use serde_json::{Value, json};

use super::*;
use crate::model::fixture::*;
use crate::model::index::Index;
use crate::model::resource::kind::Kind;
use crate::model::resource::progress::Progress;
use crate::model::restart::delivery_periods::Periods;
use crate::model::restart::fixture::*;
use crate::model::restart::owed::Duties;

/// `serve`, with an index that is current.
struct Serve {
    pace: Pace,
    attempts: Attempts,
    periods: Periods,
    memory: Memory,
    answer: Answer,
}

impl Serve {
    fn healing(cap: usize) -> Self {
        let pace =
            Pace { heal_grace: Some(SignedDuration::from_secs(60)), cap, soak: SignedDuration::ZERO, ..Pace::DEFAULT };
        Self { pace, ..Self::delivering() }
    }

    fn delivering() -> Self {
        Self {
            pace: Pace::DEFAULT,
            attempts: Attempts::new(),
            periods: Periods::default(),
            memory: Memory::default(),
            answer: Answer::Accepted,
        }
    }

    /// A namespace that asks for delivery has had it since second -100.
    fn round(&mut self, index: &Index, second: i64) -> Round {
        let (behind, status) = (
            &index.subjects().map(|object| object.id().clone()).collect(),
            &Status::with_soak(Status::of(index, at(second)).graph, self.pace.soak),
        );
        let duties = Duties {
            pace: &self.pace,
            periods: &self.periods.updated(index, at(-100), at(second)),
            behind,
            memory: &self.memory,
        };
        let round = play(index, &self.attempts, &self.answer, |live| duties.round(status, &self.attempts, live)).round;
        (self.attempts, self.memory) = (round.attempts.clone(), round.memory.clone());
        round
    }

    fn restarts(&mut self, apps: &[App], second: i64) -> String {
        restarted(&self.round(&world(apps, 0).index, second))
    }

    fn restarts_among(&mut self, objects: impl IntoIterator<Item = Fixture>, second: i64) -> String {
        restarted(&self.round(&World::new(objects).index, second))
    }
}

fn delivers(objects: impl IntoIterator<Item = Fixture>, periods: &Periods, memory: &mut Memory, second: i64) -> bool {
    let mut serve = Serve { periods: periods.clone(), memory: memory.clone(), ..Serve::delivering() };
    let is_restarted = !serve.restarts_among(objects, second).is_empty();
    *memory = serve.memory;
    is_restarted
}

fn settled() -> Value {
    json!({"status": {"replicas": 1, "updatedReplicas": 1, "availableReplicas": 1}})
}

fn delivered(apps: &[App], more: impl IntoIterator<Item = Fixture>) -> Vec<Fixture> {
    let objects =
        apps.iter().flat_map(App::objects).chain([namespace("restarts=secretwire"), db_changed_at("shop", 0)]);
    objects.chain(more).collect()
}

fn elsewhere(name: &str) -> App {
    App { namespace: "warehouse", ..App::stale(name) }
}

fn turn_of(round: &Round, app: &App) -> Option<Turn> {
    round.standings[&app.id()].turn.clone()
}

/// Its old pod has not been ready since second 1.
fn down(app: &App) -> Vec<Fixture> {
    let mut objects = App { progress: Progress::Unready, ..app.clone() }.objects();
    objects[1] = objects[1].clone().with(unready_since(1));
    objects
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
fn a_secret_that_is_made_under_running_pods_is_delivered() {
    let made = secret("db", "eso").written(0).with(json!({"metadata": {"creationTimestamp": at(0)}}));
    assert_eq!(Serve::delivering().restarts_among(delivered(&[App::stale("a")], [made]), 20), "a");
}

#[test]
fn the_stamp_tells_what_is_owed_when_the_lease_is_lost() {
    for (deliver_since, expected) in [(Some(at(-5000)), "a"), (Some(at(-4000)), ""), (None, "")] {
        let stamp = json!({"changedAt": at(-5000), "bound": at(-5000), "deliverSince": deliver_since}).to_string();
        let objects = delivered(
            &[App { pods: vec![-9000], ..App::stale("a") }],
            [secret("db", "eso").written(-5000).stamped(Some(&stamp))],
        );
        assert_eq!(Serve::delivering().restarts_among(objects, 20), expected);
    }
}

#[test]
fn healing_waits_for_the_grace_and_the_window() {
    let (apps, mut serve) = ([App::stale("a")], Serve::healing(1));
    assert_eq!(serve.restarts(&apps, 60), "");
    serve.pace.windows = vec!["02:00-04:00 UTC".parse().unwrap()];
    assert_eq!(serve.restarts(&apps, 61), "");
    serve.pace.windows.clear();
    assert_eq!(serve.restarts(&apps, 61), "a");
}

#[test]
fn a_workloads_own_window_replaces_the_usual_ones_and_while_closed_it_is_nobodys_first() {
    for (window, usual, expected) in [
        ("02:00-04:00 UTC", "", "b"),
        ("nonsense", "", "b"),
        ("Sat 02:00-04:00 UTC; 11:00-13:00 UTC", "02:00-04:00 UTC", "a"),
    ] {
        let mut objects = delivered(&["a", "b"].map(App::stale), []);
        objects[0] =
            objects[0].clone().with(json!({"metadata": {"annotations": {"secretwire.dev/restart-window": window}}}));
        let mut serve = Serve::delivering();
        serve.pace.windows = Vec::from_iter(usual.parse().ok());
        assert_eq!(serve.restarts_among(objects, 20), expected, "{window}");
    }
}

#[test]
fn a_halt_blocks_what_has_only_just_lost_its_readiness_and_not_what_stays_down() {
    let broken = App::stale("bad").restarted(0, Progress::Replacing).with_new_pods("CrashLoopBackOff");
    let (objects, serve) = (delivered(std::slice::from_ref(&broken), down(&App::stale("x"))), &mut Serve::delivering());
    assert_eq!([2, 30, 31].map(|second| serve.restarts_among(objects.clone(), second)), ["", "", "x"]);

    let index = &with_lagging_secret([broken.objects(), down(&elsewhere("b"))].concat(), json!({}));
    let serve = &mut Serve::delivering();
    assert_eq!([2, 30, 31].map(|second| serve.round(index, second).to_force.len()), [0, 0, 1]);
}

#[test]
fn a_rollback_of_the_failing_workload_does_not_end_the_halt_and_scaling_it_to_zero_does() {
    let (mut apps, mut serve) = ([App::stale("a"), App::stale("b")], Serve::delivering());
    assert_eq!(serve.restarts_among(delivered(&apps, []), 20), "a");
    apps[0] = apps[0].restarted(20, Progress::Replacing).with_new_pods("CrashLoopBackOff");
    assert_eq!(serve.restarts_among(delivered(&apps, []), 25), "");
    apps[0] = App { generation: 3, ..App::stale("a") };
    assert_eq!([30, 100, 2000].map(|second| serve.restarts_among(delivered(&apps, []), second)), [""; 3]);
    apps[0].pods.clear();
    assert_eq!(serve.restarts_among(delivered(&apps, []), 2001), "b");
}

#[test]
fn clients_wait_for_a_server_whose_window_is_closed() {
    let mut server = App { annotations: "secretwire.dev/restart-first", ..App::stale("redis") }.objects();
    let window = json!({"metadata": {"annotations": {"secretwire.dev/restart-window": "02:00-04:00 UTC"}}});
    server[0] = server[0].clone().with(window);
    let (objects, serve) = (delivered(&[App::stale("client")], server), &mut Serve::delivering());
    assert_eq!([20, 2000].map(|second| serve.restarts_among(objects.clone(), second)), [""; 2]);
}

#[test]
fn a_secret_that_was_made_later_is_a_reason_to_force_only_where_consumers_fail() {
    for (apps, expected) in [(down(&elsewhere("b")), 1), (elsewhere("b").objects(), 0)] {
        let mut index =
            with_lagging_secret([apps, App::stale("a").restarted(11, Progress::Settled).objects()].concat(), json!({}));
        let made =
            secret("db", "eso").written(0).with(json!({"metadata": {"namespace": "shop", "creationTimestamp": at(0)}}));
        index.insert(made.object());
        assert_eq!(Serve::delivering().round(&index, 100).to_force.len(), expected);
    }
}

#[test]
fn pods_on_a_secret_that_was_made_just_before_a_rotation_do_not_prove_the_new_value() {
    for made_at in -10..0 {
        let ready = App { pods: vec![made_at + 1], ..elsewhere("b") };
        let mut index = with_lagging_secret([App::stale("a").objects(), ready.objects()].concat(), json!({}));
        let metadata = json!({"metadata": {"namespace": "warehouse", "creationTimestamp": at(made_at)}});
        index.insert(secret("db", "eso").written(made_at).with(metadata).object());
        assert_eq!(Serve::delivering().round(&index, 100).to_force.len(), 0, "made at {made_at}");
    }
}

#[test]
fn what_is_down_waits_for_no_settle_grace_slot_or_window() {
    for (mut serve, mode) in [(Serve::delivering(), "restarts=secretwire"), (Serve::healing(1), "")] {
        serve.pace.windows = vec!["02:00-04:00 UTC".parse().unwrap()];
        let all_down = ["x", "y", "z"].map(App::stale).iter().flat_map(down).collect::<Vec<_>>();
        let objects = delivered(&[App::stale("well")], all_down.into_iter().chain([namespace(mode)]));
        assert_eq!(serve.restarts_among(objects.clone(), 1), "", "its new pods could not be told from old ones");
        assert_eq!(serve.restarts_among(objects, 2), "xyz");
    }
}

#[test]
fn a_corrected_value_reaches_what_is_down_although_its_rollout_holds_a_slot() {
    let mut serve = Serve::delivering();
    assert_eq!(serve.restarts_among(delivered(&[App::stale("a")], []), 20), "a");
    let exit = json!({"terminated": {"startedAt": at(21), "finishedAt": at(22), "exitCode": 1}});
    let mut broken = App::stale("a").restarted(20, Progress::Unready).with_new_pods("CrashLoopBackOff");
    broken.new_pods["lastState"] = exit;
    assert_eq!(serve.restarts_among(delivered(&[broken], [db_changed_at("shop", 40)]), 42), "a");
}

#[test]
fn a_rollout_holds_its_slot_until_it_is_ready_and_is_then_forgotten() {
    let (mut apps, mut serve) = (["a", "b"].map(App::stale), Serve::healing(1));
    assert_eq!(serve.restarts(&apps, 100), "a");
    assert_eq!(serve.restarts(&apps, 101), "");
    apps[0] = apps[0].restarted(100, Progress::Unready);
    assert_eq!(serve.restarts(&apps, 160), "");
    apps[0].progress = Progress::Settled;
    assert_eq!(serve.restarts(&apps, 161), "b");
    assert_eq!(serve.attempts.len(), 1);
}

#[test]
fn a_restart_that_is_reverted_is_made_three_times_with_a_pause_between() {
    let (mut apps, mut serve) = ([App::stale("a")], Serve::healing(1));
    for second in [100, 200, 300] {
        assert_eq!(serve.restarts(&apps, second), "a");
        apps[0].generation += 2;
        assert_eq!(serve.restarts(&apps, second + 30), "");
    }
    let round = serve.round(&world(&apps, 0).index, 400);
    assert_eq!(
        (restarted(&round), &round.standings[&apps[0].id()].stage),
        (String::new(), &Stage::Stopped(Outcome::Reverted))
    );
}

#[test]
fn a_failing_pod_halts_the_consumers_of_its_secret_and_no_others_whoever_restarted_it() {
    for is_ours in [true, false] {
        let (mut apps, mut serve) = ([App::stale("a"), App::stale("b"), elsewhere("c")], Serve::healing(1));
        if is_ours {
            assert_eq!(serve.restarts(&apps, 100), "a");
        }
        apps[0] = apps[0].restarted(100, Progress::Replacing).with_new_pods("CrashLoopBackOff");
        let round = serve.round(&world(&apps, 0).index, 105);
        assert_eq!(
            (restarted(&round), turn_of(&round, &apps[1])),
            ("c".to_owned(), Some(Turn::Wait(Hold::Halted(apps[0].id()))))
        );
    }
}

#[test]
fn a_first_that_cannot_start_or_is_blocked_gives_its_place_to_the_next() {
    let cannot_pull = App::stale("a").restarted(20, Progress::Replacing).with_new_pods("ImagePullBackOff");
    let makes_no_pod = App { pods: vec![-100], ..App::stale("a").restarted(20, Progress::Replacing) };
    for (first, gives_way_at) in [(cannot_pull, 42), (makes_no_pod, 141)] {
        let mut serve = Serve::delivering();
        assert_eq!(serve.restarts_among(delivered(&["a", "b"].map(App::stale), []), 20), "a");
        let objects = delivered(&[first, App::stale("b")], []);
        assert_eq!((21..300).find(|&second| serve.restarts_among(objects.clone(), second) == "b"), Some(gives_way_at));
    }
}

#[test]
fn a_slot_ends_by_our_own_record_whatever_the_workload_says() {
    let (mut apps, mut serve) = ([App::stale("a"), elsewhere("b")], Serve::healing(1));
    assert_eq!(serve.restarts(&apps, 100), "a");
    apps[0] = App {
        pods: vec![-100, 690],
        restarted_at: Some(90_000),
        restarted_unready: true,
        ..apps[0].restarted(100, Progress::Replacing)
    }
    .with_new_pods("starting");
    assert_eq!(serve.restarts(&apps, 700), "");
    assert_eq!(serve.restarts(&apps, 701), "b");
}

#[test]
fn a_restart_that_someone_has_planned_for_later_is_not_waited_for() {
    let planned = App { restarted_at: Some(90_000), progress: Progress::Replacing, ..App::stale("a") };
    assert_eq!(Serve::delivering().restarts_among(delivered(&[planned], []), 20), "a");
}

#[test]
fn namespaces_take_turns_and_none_gets_every_slot_while_another_is_about_to_be_due() {
    let apps = [App::stale("a"), App::stale("b"), elsewhere("c")];
    assert_eq!(Serve::healing(2).restarts(&apps, 100), "ac");
    let mut serve = Serve::healing(1);
    assert_eq!(serve.restarts(&apps, 100), "a");
    serve.restarts(&apps, 101);
    assert_eq!(
        serve.restarts(&[apps[0].restarted(100, Progress::Settled), apps[1].clone(), apps[2].clone()], 110),
        "b"
    );
    let mut serve = Serve::healing(1);
    serve.memory.waiting_since.insert("warehouse".into(), at(99));
    assert_eq!(serve.restarts(&apps, 100), "c");
    let later = world(&apps, 0).with(db_changed_at("warehouse", 90));
    assert_eq!(restarted(&Serve::healing(2).round(&later.index, 100)), "a");
}

#[test]
fn a_wait_that_does_not_end_is_overdue() {
    let server =
        App { annotations: "secretwire.dev/restart-first", progress: Progress::Replacing, ..App::stale("server") };
    let (client, mut serve) = (App::stale("client"), Serve::delivering());
    let index = &World::new(delivered(&[server, client.clone()], [])).index;
    assert_eq!(
        [20, 640, 660].map(|second| serve.round(index, second).standings[&client.id()].is_overdue),
        [false, false, true]
    );
}

#[test]
fn a_server_goes_before_its_clients_and_their_failing_does_not_halt_it() {
    let server = App { annotations: "secretwire.dev/restart-first", ..App::stale("redis") };
    assert_eq!(Serve::delivering().restarts_among(delivered(&[App::stale("client"), server.clone()], []), 20), "redis");
    let early = App::stale("client").restarted(5, Progress::Replacing).with_new_pods("CrashLoopBackOff");
    assert_eq!(Serve::delivering().restarts_among(delivered(&[early, server], []), 20), "redis");
}

#[test]
fn one_namespace_cannot_fill_the_lease() {
    let apps: Vec<_> = (0..=MAX_KEPT_PER_NAMESPACE).map(|n| App::stale(&format!("app-{n:03}"))).collect();
    let mut serve = Serve::healing(1000);
    serve.restarts(&apps, 100);
    assert_eq!(serve.attempts.len(), MAX_KEPT_PER_NAMESPACE);
}

#[test]
fn a_conflict_or_a_busy_server_spends_no_attempt() {
    let after = |answer| {
        let mut serve = Serve { answer, ..Serve::healing(1) };
        serve.restarts(&[App::stale("a")], 100);
        serve.attempts.into_values().next().map(|attempt| attempt.number)
    };
    assert_eq!(
        [Answer::Conflict, Answer::Failed(passing_failure()), Answer::Accepted].map(after),
        [None, Some(0), Some(1)]
    );
}

/// A pod of this owner, made and started at this second.
fn pod_of(owner: Value, name: &str, second: i64) -> Fixture {
    let owner = Fixture(Kind::Pod, owner).with(json!({"name": "db", "controller": true})).1;
    pod(second, second).with(json!({"metadata": {"name": name, "ownerReferences": [owner]}}))
}

fn evictable(owner: &Value, name: &str, second: i64) -> Fixture {
    pod_of(owner.clone(), name, second)
        .with(json!({"metadata": {"annotations": {"secretwire.dev/restart-by": "eviction"}}}))
}

#[test]
fn pods_that_ask_for_it_are_evicted_one_at_a_time_each_after_the_last_is_ready() {
    let (owner, mut serve) = (&json!({"apiVersion": "example.org/v1", "kind": "Database"}), Serve::delivering());
    let (first, second) = (evictable(owner, "db-0", -100), evictable(owner, "db-1", -100));
    let back = evictable(owner, "db-0", 24);
    let steps = [
        (vec![first.clone(), second.clone()], "evict db-0"),
        (vec![first.with(json!({"metadata": {"deletionTimestamp": at(50)}})), second.clone()], ""),
        (vec![second.clone()], ""),
        (vec![back.clone().with(container(24, fault("starting"))), second.clone()], ""),
        (vec![back.clone(), second], "evict db-1"),
        (vec![back, evictable(owner, "db-1", 29)], ""),
    ];
    for ((pods, expected), second) in steps.into_iter().zip((20..).step_by(2)) {
        assert_eq!(serve.restarts_among(delivered(&[], pods), second), expected, "second {second}");
        assert_eq!(
            crate::model::restart::attempt::decode(&crate::model::restart::attempt::encode(&serve.attempts).unwrap()),
            serve.attempts
        );
    }
}

#[test]
fn no_pod_is_evicted_unasked_or_that_nothing_would_make_again() {
    let job = json!({"apiVersion": "batch/v1", "kind": "Job"});
    let bare = evictable(&job, "p", -100).with(json!({"metadata": {"ownerReferences": null}}));
    let unasked = pod_of(json!({"apiVersion": "example.org/v1", "kind": "Database"}), "p", -100);
    for pod in [evictable(&job, "p", -100), bare, unasked] {
        assert_eq!(Serve::delivering().restarts_among(delivered(&[], [pod.with(unready_since(1))]), 20), "");
    }
}

#[test]
fn a_pod_that_was_never_made_again_stops_the_evictions() {
    let (owner, mut serve) = (&json!({"apiVersion": "example.org/v1", "kind": "Database"}), Serve::delivering());
    let pods = ["db-0", "db-1"].map(|name| evictable(owner, name, -100));
    assert_eq!(serve.restarts_among(delivered(&[], pods.clone()), 20), "evict db-0");
    for second in [30, 200, 1000, 5000] {
        assert_eq!(serve.restarts_among(delivered(&[], [pods[1].clone()]), second), "");
    }
}

#[test]
fn an_eviction_that_a_budget_refuses_is_tried_again_and_holds_up_nobody() {
    let owner = &json!({"apiVersion": "example.org/v1", "kind": "Database"});
    let mut serve = Serve { answer: Answer::OverBudget, ..Serve::delivering() };
    let database = [evictable(owner, "db-0", -100)];
    assert_eq!(serve.restarts_among(delivered(&[], database.clone()), 20), "evict db-0");
    assert_eq!(serve.restarts_among(delivered(&[], database.clone()), 25), "evict db-0");
    assert_eq!(serve.restarts_among(delivered(&[App::stale("a")], database), 26), "a");
}

#[test]
fn a_stateful_sets_stuck_pods_are_evicted_in_the_order_of_their_numbers_and_ready_ones_are_not() {
    let set = |strategy| {
        Fixture(Kind::StatefulSet, deployment("", "", &["db"]).named("db").with(settled()).1)
            .with(json!({"spec": {"updateStrategy": {"type": strategy}}}))
    };
    let member = |name| pod_of(json!({"apiVersion": "apps/v1", "kind": "StatefulSet"}), name, -100);
    let stuck = |name| member(name).with(unready_since(1));
    let on_delete =
        set("OnDelete").with(json!({"metadata": {"annotations": {"secretwire.dev/restart-by": "eviction"}}}));
    let table = [
        (vec![set("RollingUpdate"), stuck("db-10"), stuck("db-2"), member("db-0")], "evict db-2"),
        (vec![set("RollingUpdate"), member("db-0")], "db"),
        (vec![set("OnDelete"), stuck("db-0")], ""),
        (vec![on_delete, member("db-0")], "evict db-0"),
    ];
    for (objects, expected) in table {
        assert_eq!(Serve::delivering().restarts_among(delivered(&[], objects), 20), expected);
    }
}

#[test]
fn healing_goes_on_to_the_last_stuck_pod_although_it_may_have_reread_its_files_and_another_is_ready() {
    let files = json!({"containers": [{"name": "main", "volumeMounts": [{"name": "v"}]}], "volumes": [{"name": "v", "secret": {"secretName": "db"}}]});
    let set = Fixture(Kind::StatefulSet, deployment("", "", &[]).named("db").with(settled()).1)
        .with(json!({"spec": {"template": {"spec": files}}}));
    let member = |name, second| {
        pod_of(json!({"apiVersion": "apps/v1", "kind": "StatefulSet"}), name, second).with(json!({"spec": files}))
    };
    let stuck = |name| member(name, -100).with(unready_since(1));
    let with = |first| [db_changed_at("shop", 0), set.clone(), first, stuck("db-1")];
    let serve = &mut Serve::healing(2);
    assert_eq!(serve.restarts_among(with(stuck("db-0")), 200), "evict db-0");
    assert_eq!(serve.restarts_among(with(member("db-0", 201)), 205), "evict db-1");
    // With no restart to block, it is only possibly stale.
    assert_eq!(Serve::healing(2).restarts_among(with(member("db-0", 201)), 205), "");
}

#[test]
fn a_rollout_is_delivered_to_although_it_borrows_its_template_or_was_aborted() {
    let policy = crate::model::policy::Policy { workloads: vec![Kind::Rollout], ..policy() };
    let rollout = Fixture(Kind::Rollout, deployment("", "", &["db"]).with(settled()).1);
    let borrowing = json!({"spec": {"template": null, "workloadRef": {"kind": "Deployment", "name": "base"}}});
    for fields in [borrowing, json!({"status": {"abort": true, "updatedReplicas": 0}})] {
        let its_pod = pod(-100, -100)
            .with(json!({"metadata": {"labels": {"pod-template-hash": null, "rollouts-pod-template-hash": "1a"}}}));
        let index = &World::under(policy.clone(), delivered(&[], [rollout.clone().with(fields), its_pod])).index;
        assert_eq!(restarted(&Serve::delivering().round(index, 20)), "app");
    }
}

#[test]
fn a_secret_that_never_stands_still_reaches_all_of_its_readers_together() {
    let (apps, mut serve) = (["a", "b"].map(App::stale), Serve::delivering());
    let mut restarts = (20..200)
        .map(|second| serve.restarts_among(delivered(&apps, [db_changed_at("shop", second - second % 4)]), second));
    assert_eq!(restarts.find(|names| !names.is_empty()).as_deref(), Some("ab"));
}

/// `shop` got a new value at second 0. `warehouse` fetches the same key with this spec, and last synced long before.
fn with_lagging_secret(apps: Vec<Fixture>, spec: Value) -> Index {
    let writer = |namespace: &str, synced| {
        let spec = json!({"secretStoreRef": {"kind": "ClusterSecretStore", "name": "vault"}, "data": [{"secretKey": "password", "remoteRef": {"key": "db"}}]});
        external_secret("db", "")
            .with(json!({"metadata": {"namespace": namespace}, "spec": spec, "status": {"refreshTime": at(synced)}}))
    };
    let objects = [
        db_changed_at("shop", 0),
        writer("shop", 0),
        db_changed_at("warehouse", -90_000),
        writer("warehouse", -900).with(json!({"spec": spec})),
    ];
    let policy =
        crate::model::policy::Policy { restarts: Some(crate::model::policy::Restarts::Secretwire), ..policy() };
    World::under(policy, objects.into_iter().chain(apps)).index
}

#[test]
fn a_lagging_secret_is_forced_once_the_value_works_or_at_once_if_its_consumers_fail_and_not_too_often() {
    let forced = |serve: &mut Serve, index: &Index, second| serve.round(index, second).to_force.len();
    let tried = App::stale("a").restarted(11, Progress::Settled).objects();
    let (index, serve) =
        (&with_lagging_secret([tried, elsewhere("b").objects()].concat(), json!({})), &mut Serve::delivering());
    assert_eq!([20, 43, 44, 102, 103].map(|second| forced(serve, index, second)), [0, 1, 0, 0, 1]);
    assert_eq!(forced(&mut Serve::delivering(), &with_lagging_secret(down(&elsewhere("b")), json!({})), 1), 1);
    let server = App { annotations: "secretwire.dev/restart-first", ..elsewhere("b") };
    assert_eq!(forced(&mut Serve::delivering(), &with_lagging_secret(server.objects(), json!({})), 1), 1);
}

#[test]
fn no_sync_is_forced_that_would_do_more_than_the_next_refresh() {
    let closed = json!({"kind": "allow", "windows": [{"schedule": "0 2 * * *", "duration": "1h"}]});
    let specs = [
        json!({"dataFrom": [{"sourceRef": {"generatorRef": {"kind": "Password", "name": "p"}}}]}),
        json!({"target": {"template": {"data": {"password": "{{ .password }}", "hash": "{{ .password | bcrypt }}"}}}}),
        json!({"syncWindows": closed}),
        json!({"refreshInterval": "0"}),
        json!({"refreshPolicy": "OnChange"}),
        json!({"refreshPolicy": "CreatedOnce"}),
        json!({"target": {"immutable": true}}),
    ];
    for spec in specs {
        assert!(
            Serve::delivering().round(&with_lagging_secret(down(&elsewhere("b")), spec.clone()), 5).to_force.is_empty(),
            "{spec}"
        );
    }
}

#[test]
fn nobody_that_is_well_is_restarted_onto_a_value_that_has_been_replaced() {
    let app = App { pods: vec![-99_000], ..elsewhere("b") };
    let round = Serve::healing(2).round(&with_lagging_secret(app.objects(), json!({})), 5);
    assert_eq!(turn_of(&round, &app), Some(Turn::Wait(Hold::Lagging(Id::new(Kind::Secret, "warehouse", "db")))));
}
