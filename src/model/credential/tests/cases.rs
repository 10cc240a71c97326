//! One test for each kind of case in which the commands once gave a wrong answer.

use super::*;
use crate::model::answers::inventory::{self, Inventory};
use crate::model::answers::monitoring::progress::{self, RotationProgress};
use crate::model::answers::wait::fixture::Run;
use crate::model::answers::wait::inquiry::Inquiry;
use crate::model::credential::follow::{Credential, Following};
use crate::model::credential::secrets::SecretQuery;
use crate::model::findings::fix::Fix;
use crate::model::policy::Policy;
use crate::model::resource::id::Id;
use crate::model::restart::fixture::fault;

/// Each finding's severity, code and subject, and the command that it gives.
fn told(objects: Vec<Fixture>) -> Vec<String> {
    let describe = |finding: Finding| {
        let command = finding.fix.command().map(|command| format!(": {command}")).unwrap_or_default();
        format!(
            "{} {} {}/{}{command}",
            finding.severity().name(),
            finding.code,
            finding.subject.namespace,
            finding.subject.name
        )
    };
    findings(&World::new(objects)).into_iter().map(describe).collect()
}

fn held_by(mut run: Run, objects: &[Fixture]) -> String {
    let result = run.look(&[objects], NOW);
    Vec::from_iter(
        result.blockers().iter().map(|each| format!("{} {}/{}", each.state.name(), each.id.namespace, each.id.name)),
    )
    .join(", ")
}

fn is_finished(objects: Vec<Fixture>) -> bool {
    matches!(
        progress::of(&Id::new(Kind::Secret, "a", "db"), &World::new(objects).status(NOW)),
        RotationProgress::Finished(_)
    )
}

fn credentials(objects: Vec<Fixture>) -> usize {
    let world = World::new(objects);
    let rows = inventory::in_order(Inventory::of(&world.status(NOW), world.index.subjects(), None).rows);
    rows.last().unwrap().credential
}

fn halts_b(objects: Vec<Fixture>) -> bool {
    findings(&World::new(objects))
        .iter()
        .any(|finding| *finding.subject.namespace == *"b" && matches!(finding.fix, Fix::HoldRestart(_)))
}

const SYNC_B: &str = "kubectl annotate externalsecret/db -n b --overwrite force-sync=$(date +%s)";

#[test]
fn a_lag_is_a_warning_while_the_old_value_works_and_the_named_cause_once_it_is_dead() {
    let with = |apps| told([team("a", vault(), true, app("up", 10, well())), team("b", vault(), false, apps)].concat());
    assert_eq!(with(app("x", -5000, well())), [format!("warning lagging-secret b/db: {SYNC_B}")]);
    // Whether its pod is an old one, or has started late on the lagging Secret.
    for started in [-5000, 50] {
        assert_eq!(with(app("x", started, lost_readiness(started))), [format!("error lagging-secret b/db: {SYNC_B}")]);
    }
    let older_still = with(app("x", 2 * LONG_AGO, lost_readiness(2 * LONG_AGO)));
    assert_eq!(older_still[0], format!("error stale b/x: {SYNC_B}"));
}

fn of_parent() -> Value {
    json!({"metadata": {"ownerReferences": [{"kind": "ClusterExternalSecret", "name": "all", "controller": true}]}})
}

#[test]
fn a_lagging_child_is_told_to_spell_its_interval_anew() {
    let table = [
        ("Periodic", "1h0m0s", "+1h0m0s"),
        ("Periodic", "+1h0m0s", "1h0m0s"),
        ("OnChange", "0s", "+0s"),
        // Two signs would be no duration, and ESO could then list no ExternalSecret.
        ("OnChange", "-1s", "+1s"),
    ];
    for (policy, interval, expected) in table {
        let spec = json!({"refreshPolicy": policy, "refreshInterval": interval});
        let child = fetching("prod/db", -900).with(of_parent()).with(json!({"spec": spec}));
        let lagging = team("b", vault(), false, [vec![child], app("x", -5000, well())].concat());
        let command = format!(
            r#"kubectl patch externalsecret/db -n b --type merge -p '{{"spec":{{"refreshInterval":"{expected}"}}}}'"#
        );
        assert_eq!(
            told([team("a", vault(), true, app("up", 10, well())), lagging].concat()),
            [format!("warning lagging-secret b/db: {command}")]
        );
    }
}

#[test]
fn a_child_that_never_refreshes_is_to_be_changed_in_its_parent() {
    let specs = ["0s", "+0s", "-1h"].map(|interval| json!({"refreshInterval": interval}));
    for spec in specs.into_iter().chain([json!({"refreshPolicy": "CreatedOnce"})]) {
        let child = fetching("prod/db", -900).with(of_parent()).with(json!({"spec": spec}));
        let objects = [team("a", vault(), true, Vec::new()), team("b", vault(), false, vec![child])].concat();
        let fix = Run::about_key("prod/db").look(&[&objects], NOW).blockers()[0].fix.to_string();
        assert!(fix.starts_with("remove refresh") && fix.contains("Do that in ClusterExternalSecret all"), "{fix}");
    }
}

#[test]
fn a_forced_child_is_overdue_only_after_a_minute_and_an_edited_one_at_once() {
    let is_overdue = |field: &str, edited| {
        let edit =
            json!({"generation": 2, "managedFields": [{"time": at(edited), "fieldsV1": {"f:spec": {field: {}}}}]});
        let child = fetching("prod/db", 0).with(json!({"metadata": edit, "status": {"syncedResourceVersion": "1-a"}}));
        let world = World::new(team("a", vault(), true, vec![child.with(of_parent())]));
        audit(&world).findings.iter().any(|finding| finding.code.name() == "sync-overdue")
    };
    assert!(!is_overdue("f:refreshInterval", NOW - 59));
    assert!(is_overdue("f:refreshInterval", NOW - 60));
    assert!(is_overdue("f:data", NOW - 1));
}

#[test]
fn a_change_that_comes_with_an_edit_of_the_interval_alone_is_a_rotation() {
    let template = json!({"target": {"template": {"data": {"password": "user:{{ .password }}"}}}});
    let is_b_told_after = |edited: Value| {
        let metadata = json!({"generation": 2, "managedFields": [{"time": at(0), "fieldsV1": {"f:spec": edited}}]});
        let ahead = fetching("prod/db", 190).with(json!({"metadata": metadata, "spec": template}));
        let objects = [
            team("a", vault(), true, [vec![ahead], app("up", 10, well())].concat()),
            team("b", vault(), false, app("x", -5000, well())),
        ];
        told(objects.concat()) == [format!("warning lagging-secret b/db: {SYNC_B}")]
    };
    assert!(is_b_told_after(json!({"f:refreshInterval": {}})));
    assert!(!is_b_told_after(json!({"f:refreshInterval": {}, "f:target": {}})));
}

#[test]
fn a_workload_that_is_down_on_old_files_is_an_error_and_one_that_is_down_for_no_known_cause_is_named() {
    let files = json!({"containers": [{"name": "main", "volumeMounts": [{"name": "v"}]}], "volumes": [{"name": "v", "secret": {"secretName": "db"}}]});
    let set = Fixture(
        Kind::StatefulSet,
        deployment("search", "", &[]).with(json!({"spec": {"template": {"spec": files}}})).1,
    );
    let owners = json!([{"kind": "StatefulSet", "name": "app", "controller": true}]);
    let member = |fields| {
        pod(-5000, -5000)
            .with(json!({"metadata": {"name": "app-0", "ownerReferences": owners}, "spec": files}))
            .with(fields)
    };
    let with = |fields| told(team("a", vault(), true, vec![set.clone(), member(fields)]));
    assert_eq!(
        with(well()),
        ["warning possibly-stale a/app: secretwire restart statefulset/app -n a --possibly-stale"]
    );
    assert_eq!(
        with(lost_readiness(-5000)),
        ["error possibly-stale a/app: secretwire restart statefulset/app -n a --possibly-stale"]
    );
    assert_eq!(audit(&World::new(team("a", vault(), false, app("x", -5000, lost_readiness(-5000))))).down.len(), 1);
}

#[test]
fn what_says_nothing_of_a_value_is_not_taken_for_a_failure() {
    let run = |code| json!({"terminated": {"startedAt": at(190), "finishedAt": at(191), "exitCode": code, "reason": "Completed"}});
    let of_job = json!({"ownerReferences": [{"kind": "Job", "name": "x", "controller": true}]});
    let finished =
        Fixture(Kind::Pod, container(190, json!({"ready": false, "state": null}))).with(json!({"metadata": of_job}));
    let mut finished = finished.1;
    finished["status"]["containerStatuses"][0]["state"] = run(0);
    let probe = json!({"containers": [{"name": "main", "envFrom": [{"secretRef": {"name": "db"}}], "startupProbe": {"periodSeconds": 10, "failureThreshold": 30}}]});
    let table = [
        (190, finished, false),
        (10, container(192, json!({"lastState": run(0), "restartCount": 1})), false),
        (20, Fixture(Kind::Pod, container(20, fault("starting"))).with(json!({"spec": probe})).1, false),
        (20, container(20, fault("ImagePullBackOff")), false),
        (20, container(20, fault("starting")), true),
        (10, container(192, json!({"lastState": run(1), "restartCount": 1})), true),
    ];
    for (place, (made, fields, fails)) in table.into_iter().enumerate() {
        let objects =
            [team("a", vault(), true, app("x", made, fields)), team("b", vault(), true, app("y", -5000, well()))]
                .concat();
        assert_eq!(
            told(objects.clone()).iter().any(|line| line.contains("failing-after-rotation")),
            fails,
            "row {place}"
        );
        assert_eq!(halts_b(objects), fails, "row {place}");
    }
}

#[test]
fn a_rotation_has_not_finished_and_is_not_clear_until_a_new_pod_is_ready() {
    let no_pod = vec![deployment("search", "", &["db"]).named("x")];
    let unscheduled = json!({"status": {"phase": "Pending", "containerStatuses": null, "conditions": [{"type": "PodScheduled", "status": "False"}]}});
    let mut for_pulling = container(20, fault("ImagePullBackOff"));
    for_pulling["spec"] = json!({"containers": [{"name": "main"}], "imagePullSecrets": [{"name": "db"}]});
    let table = [
        (no_pod, "starting a/x"),
        (app("x", 195, container(195, fault("starting"))), "starting a/x"),
        (app("x", 20, container(20, fault("CrashLoopBackOff"))), "failing a/x"),
        (app("x", 20, unscheduled), "not-ready a/x"),
        (app("x", 20, for_pulling), "not-ready a/x"),
        (app("x", 20, well()), ""),
    ];
    for (apps, expected) in table {
        let objects = team("a", vault(), true, apps);
        assert_eq!(held_by(Run::about_secret("db"), &objects), expected);
        assert_eq!(is_finished(objects), expected.is_empty(), "{expected}");
    }
}

#[test]
fn stores_are_the_same_different_or_unknown() {
    let doppler = json!({"doppler": {"auth": {"secretRef": {"dopplerToken": {"name": "token"}}}}});
    let aws = |role: &str| json!({"aws": {"service": "SecretsManager", "region": "eu-west-1", "role": format!("arn:aws:iam::{role}")}});
    let other_vault = json!({"vault": {"server": "https://vault.example.org", "path": "staging"}});
    let azure = |auth: &str| json!({"azurekv": {"vaultUrl": "https://shop.vault.example.net/", "authType": auth}});
    let table = [
        (vault(), vault(), "same"),
        (aws("1:role/a"), aws("1:role/b"), "same"),
        (azure("WorkloadIdentity"), azure("ServicePrincipal"), "same"),
        (aws("1:role/a"), aws("2:role/a"), "different"),
        (vault(), other_vault, "different"),
        (vault(), doppler.clone(), "different"),
        (doppler.clone(), doppler, "unknown"),
    ];
    for (ours, theirs, relation) in table {
        let with =
            |a, is_synced, b| [team("a", ours.clone(), true, a), team("b", theirs.clone(), is_synced, b)].concat();
        let lags = |apps| told(with(Vec::new(), false, apps)).iter().any(|line| line.contains("lagging-secret"));
        assert_eq!(credentials(with(Vec::new(), false, Vec::new())) == 1, relation == "same", "{theirs}");
        assert_eq!(lags(app("y", -5000, well())), relation == "same", "{theirs}");
        assert_eq!(lags(app("y", -5000, lost_readiness(-5000))), relation != "different", "{theirs}");
        let broken = || app("x", 20, container(20, fault("CrashLoopBackOff")));
        assert_eq!(
            halts_b(with(broken(), true, app("y", -5000, well()))),
            relation != "different",
            "in step, {theirs}"
        );
        // It changed a day earlier, and has synced since the other changed.
        let unrelated =
            [with(broken(), false, app("y", 2 * LONG_AGO, well())), within("b", [fetching("prod/db", 150)])].concat();
        assert_eq!(halts_b(unrelated.clone()), relation == "same", "not in step, {theirs}");
        assert_eq!(
            held_by(Run::about_key("prod/db"), &unrelated).contains("not-synced b/db"),
            relation == "same",
            "{theirs}"
        );
    }
}

#[test]
fn a_secret_that_is_asked_about_by_name_leads_to_one_under_another_role_of_the_account() {
    let aws = |role: &str| json!({"aws": {"region": "eu-west-1", "role": format!("arn:aws:iam::1:role/{role}")}});
    let mut other = team("b", aws("b"), false, Vec::new());
    (other[1], other[2]) = (other[1].clone().named("db-b"), other[2].clone().named("db-b"));
    assert_eq!(
        held_by(Run::about_secret("db"), &[team("a", aws("a"), true, Vec::new()), other].concat()),
        "not-synced b/db-b"
    );
}

#[test]
fn a_remote_key_that_a_push_secret_writes_belongs_to_the_credential() {
    let pusher = |pushed| {
        let data = json!([{"match": {"secretKey": "password", "remoteRef": {"remoteKey": "copy/db"}}}]);
        let spec =
            json!({"secretStoreRefs": [{"name": "store"}], "selector": {"secret": {"name": "db"}}, "data": data});
        Fixture(
            Kind::PushSecret,
            secret("push", "").with(json!({"spec": spec, "status": {"refreshTime": at(pushed)}})).1,
        )
    };
    let with = |pushed, copy| {
        [team("a", vault(), true, vec![pusher(pushed)]), within("b", [store(vault()), copy, fetching("copy/db", 50)])]
            .concat()
    };
    let (old, new) = (db(LONG_AGO, "the-old-password"), db(120, "the-new-password"));
    let by_name =
        || Run(Inquiry { query: Some(SecretQuery::Writer(Kind::PushSecret, "push".into())), ..Inquiry::default() });
    for run in [|| Run::about_key("prod/db"), by_name] {
        assert_eq!(held_by(run(), &with(-900, old.clone())), "not-synced a/push");
        assert_eq!(held_by(run(), &with(100, old.clone())), "lagging-copy b/db");
        assert_eq!(held_by(run(), &with(100, new.clone())), "");
    }
    assert_eq!(
        told(with(-900, old.clone())),
        ["warning lagging-secret a/push: kubectl annotate pushsecret/push -n a --overwrite force-sync=$(date +%s)"]
    );
    assert_eq!(credentials(with(100, old)), 1);
}

#[test]
fn an_old_pod_that_rereads_its_files_does_not_erase_the_failure_of_a_new_one() {
    let files = json!({"containers": [{"name": "main", "volumeMounts": [{"name": "v"}]}], "volumes": [{"name": "v", "secret": {"secretName": "db"}}]});
    let pods = [app("x", -5000, well()), app("x", 150, container(150, fault("CrashLoopBackOff")))]
        .map(|objects| objects[1].clone().with(json!({"spec": files})));
    let rereading = deployment("secretwire.dev/reloads-files", "", &[])
        .named("x")
        .with(json!({"spec": {"template": {"spec": files}}}));
    let objects = team("a", vault(), true, [vec![rereading], pods.into()].concat());
    assert_eq!(held_by(Run::about_secret("db"), &objects), "failing a/x");
}

#[test]
fn a_copy_counts_where_its_source_allows_it() {
    let copy = within(
        "b",
        [store(json!({"kubernetes": {"remoteNamespace": "a"}})), db(5, "the-new-password"), fetching("db", 190)],
    );
    let world = World::new([team("a", vault(), true, Vec::new()), copy].concat());
    let (status, query) = (world.status(NOW), SecretQuery::RemoteKey { key: "prod/db".into(), store: None });
    assert_eq!(Credential::follow(&status, Following::only(&query)).members.len(), 2);

    for (allowed, halts) in [("a", true), ("c,d.*", false)] {
        let mirror =
            db(1, "").with(json!({"metadata": {"annotations": {"reflector.v1.k8s.emberstack.com/reflects": "b/db"}}}));
        let tenant = within("a", [vec![mirror], app("x", 20, container(20, fault("CrashLoopBackOff")))].concat());
        let mut source = team("b", vault(), true, app("y", -5000, well()));
        let allowing = json!({"reflector.v1.k8s.emberstack.com/reflection-allowed": "true", "reflector.v1.k8s.emberstack.com/reflection-allowed-namespaces": allowed});
        source[1] = source[1].clone().with(json!({"metadata": {"annotations": allowing}}));
        assert_eq!(halts_b([tenant, source].concat()), halts, "{allowed}");
    }
}

#[test]
fn a_value_that_works_in_one_namespace_and_fails_in_another_may_go_to_a_third() {
    let broken = team("c", vault(), true, app("z", 20, container(20, fault("CrashLoopBackOff"))));
    let objects =
        [team("a", vault(), true, app("x", 20, well())), team("b", vault(), true, app("y", -5000, well())), broken]
            .concat();
    assert_eq!(
        told(objects),
        [
            "error stale b/y: secretwire restart deployment/y -n b",
            "error failing-after-rotation c/z: kubectl describe pod/z-20 -n c"
        ]
    );
}

#[test]
fn a_user_name_beside_the_password_leads_to_no_other_secret() {
    let unstamped = secret("db", "eso")
        .written(0)
        .with(json!({"stringData": {"username": "postgres", "password": "the-new-password"}}));
    let other = secret("other", "").written(10).with(json!({"stringData": {"url": "postgres://u:another-password@h"}}));
    assert_eq!(Run::about_secret("db").look(&[&[unstamped, other]], NOW).secrets.len(), 1);
}

#[test]
fn no_advice_deletes_a_secret_that_eso_does_not_refresh() {
    for spec in [
        json!({"refreshInterval": "0", "target": {"creationPolicy": "Orphan"}}),
        json!({"refreshPolicy": "CreatedOnce", "target": {"creationPolicy": "Merge"}}),
    ] {
        let frozen = within("b", [fetching("prod/db", -900).with(json!({"spec": spec}))]);
        let objects = [team("a", vault(), true, Vec::new()), team("b", vault(), false, Vec::new()), frozen].concat();
        let result = Run::about_key("prod/db").look(&[&objects], NOW);
        assert!(matches!(result.blockers()[0].fix, Fix::AllowRefresh(_)), "{}", result.blockers()[0].fix);
    }
}

#[test]
fn each_command_carries_the_context_and_suits_the_kind() {
    let owned_by =
        |owner: Value| vec![pod(-5000, -5000).named("p").with(json!({"metadata": {"ownerReferences": owner}}))];
    let with_spec =
        |spec| vec![app("x", -5000, well())[0].clone().with(json!({"spec": spec})), app("x", -5000, well())[1].clone()];
    let table = [
        (with_spec(json!({})), Some("secretwire restart deployment/x -n a --context prod")),
        (with_spec(json!({"paused": true})), Some("kubectl rollout resume deployment/x -n a --context prod")),
        (
            with_spec(json!({"updateStrategy": {"type": "OnDelete"}})),
            Some("kubectl delete pod/x--5000 -n a --context prod"),
        ),
        (owned_by(json!([{"kind": "Job", "name": "j", "controller": true}])), None),
        (owned_by(Value::Null), None),
    ];
    for (apps, expected) in table {
        let world =
            World::under(Policy { connection: " --context prod".into(), ..policy() }, team("a", vault(), true, apps));
        assert_eq!(findings(&world)[0].fix.command().map(ToString::to_string).as_deref(), expected);
    }
}

#[test]
fn a_certificate_that_ends_before_the_window_opens_is_an_error_with_the_restart_to_run() {
    for (window, severity) in [("Fri 02:00-04:00 UTC", "error"), ("12:30-12:40 UTC", "warning")] {
        let replaced = json!([{"at": at(0), "from": at(LONG_AGO), "until": at(3600)}]);
        let stamp =
            json!({"changedAt": at(0), "bound": at(0), "replaced": replaced, "deliverSince": at(0)}).to_string();
        let renewed = secret("db", "eso").written(0).stamped(Some(&stamp));
        let mut apps = app("x", -5000, well());
        apps[0] = apps[0].clone().with(json!({"metadata": {"annotations": {"secretwire.dev/restart-window": window}}}));
        let result = audit(&World::new([apps, vec![renewed, namespace("restarts=secretwire")]].concat()));
        let finding = result.findings.iter().find(|finding| finding.code.name() == "expiring").unwrap();
        assert_eq!(finding.severity().name(), severity);
        assert_eq!(finding.fix.command().unwrap().to_string(), "secretwire restart deployment/x -n shop --force");
    }
}

#[test]
fn nobody_is_told_to_sync_a_value_that_fails_unless_the_old_one_is_dead_too() {
    let failing = team("a", vault(), true, app("new", 10, container(10, fault("CrashLoopBackOff"))));
    let with = |fields| told([failing.clone(), team("b", vault(), false, app("x", -5000, fields))].concat());
    assert!(with(well()).contains(&"warning lagging-secret b/db".to_owned()), "{:?}", with(well()));
    assert!(with(lost_readiness(-5000)).contains(&format!("error lagging-secret b/db: {SYNC_B}")));
}

#[test]
fn a_crash_just_before_the_change_is_not_blamed_on_the_new_value() {
    let crashed = json!({"lastState": {"terminated": {"startedAt": at(-2), "finishedAt": at(0), "exitCode": 1}}});
    assert_eq!(told(team("a", vault(), true, app("x", -2, container(190, crashed)))), [""; 0]);
}

#[test]
fn a_new_templated_key_is_no_rotation_of_the_password_in_it() {
    let stamp =
        json!({"changedAt": at(0), "bound": at(0), "keys": {"url": at(0)}, "otherKeys": {"noLaterThan": at(LONG_AGO)}});
    let stored = secret("db", "eso match").written(0).stamped(Some(&stamp.to_string()));
    let template = json!({"mergePolicy": "Merge", "data": {"url": "pg://{{ .password }}"}});
    let writer = fetching("prod/db", 190).with(json!({"spec": {"target": {"template": template}}}));
    let objects = [within("a", [store(vault()), stored, writer]), team("b", vault(), false, app("x", -5000, well()))];
    assert_eq!(told(objects.concat()), [""; 0]);
}

#[test]
fn a_later_change_that_may_be_the_same_value_does_not_turn_a_failure_into_a_lag() {
    let changed = |second: i64, previous: i64| {
        let stamp = json!({"changedAt": at(second), "bound": at(second), "previous": at(previous), "keys": {"password": at(second)}, "otherKeys": {"noLaterThan": at(2 * LONG_AGO)}});
        secret("db", "eso match").written(second).stamped(Some(&stamp.to_string()))
    };
    let made_at =
        |second| secret("db", "eso match").written(second).with(json!({"metadata": {"creationTimestamp": at(second)}}));
    let with = |later: Fixture, its_pod: i64| {
        let crashing = app("x", 20, container(20, fault("CrashLoopBackOff")));
        let a = within("a", [store(vault()), changed(0, -10), fetching("prod/db", 0)].into_iter().chain(crashing));
        let b =
            within("b", [store(vault()), later, fetching("prod/db", 40)].into_iter().chain(app("y", its_pod, well())));
        let c = team("c", vault(), false, app("z", -5000, well()));
        told([a, b, c].concat())
    };
    let is_spread = |told: &[String]| told.iter().any(|line| line.contains("-n b") || line.contains("-n c"));
    for later in [changed(40, -10), made_at(40)] {
        let told = with(later.clone(), -5000);
        assert!(told[0].starts_with("error failing-after-rotation a/x") && !is_spread(&told), "{told:?}");
    }
    // A second change since is surely another value, and so is one that works.
    for told in [with(changed(40, 10), -5000), with(changed(40, -10), 50)] {
        assert!(told.iter().any(|line| line.starts_with("error lagging-secret a/db")), "{told:?}");
    }
}

#[test]
fn a_secret_that_was_made_later_shows_no_lag_if_its_own_consumers_fail_too() {
    let made = secret("db", "eso match").written(-800).with(json!({"metadata": {"creationTimestamp": at(-800)}}));
    let with = |fields| {
        let a = within(
            "a",
            [store(vault()), made.clone(), fetching("prod/db", -800)].into_iter().chain(app("x", -700, fields)),
        );
        told([a, team("b", vault(), false, app("y", -5000, lost_readiness(-5000)))].concat())
    };
    assert_eq!(with(well()), [format!("error lagging-secret b/db: {SYNC_B}")]);
    assert_eq!(with(lost_readiness(-700)), [""; 0]);
}
