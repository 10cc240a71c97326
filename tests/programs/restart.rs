//! `restart` and `rotate`. The kubelet, Reloader, ESO and operators are stand-ins.

use crate::SHARED;
use crate::harness::kubelet::{BREAKS_ON_RESTART, RESTARTED_AT};
use crate::harness::process::run;
use crate::harness::scene::{Scene, app};
use crate::harness::*;

fn play(db: Value, apps: &[Value], body: impl FnOnce(&Scene)) {
    Scene::play(&SHARED.cluster, db, apps, body);
}

pub fn stale_workloads_are_restarted_two_at_a_time() {
    crate::bulk::restart_two_at_a_time(&SHARED.cluster, 12);
}

pub fn held_and_opted_out_workloads_are_reported_and_left_alone() {
    let apps = [app("paused"), app("expired"), app("pausing"), app("refuses").annotated(AUTO, "false"), app("plain")];
    play(managed_secret("", "db"), &apps, |scene| {
        let set = workload("StatefulSet", &scene.ns, "set", &["db"])
            .with(json!({"spec": {"replicas": 1, "updateStrategy": {"type": "OnDelete"}}}));
        scene.cluster.create(&set).ok();
        eventually("its pod", || scene.cluster.get(&set)["status"]["readyReplicas"] == 1);
        let pause = |since: &str| {
            let key = |name| format!("deployment.reloader.stakater.com/{name}");
            json!({"spec": {"paused": true}, "metadata": {"annotations": {key("pause-period"): "1h", key("paused-at"): since}}})
        };
        scene.patch("paused", json!({"spec": {"paused": true}}));
        scene.patch("expired", pause("2020-01-01T00:00:00Z"));
        scene.patch("pausing", pause(&kubelet::now()));
        kubelet::let_time_pass();
        scene.rotate();

        let output = scene.run("restart");
        assert_eq!(output.code, Some(1));
        assert_has(
            &output.out,
            &["it is paused", "the pause has expired", "will resume it", "opts out", "OnDelete", "1 of 6"],
        );
        let found = findings(&scene.run("audit -o json"));
        let held: Vec<_> = found.iter().filter_map(|line| line.strip_prefix("will-not-roll ")).collect();
        assert_eq!(held, ["Deployment/expired", "Deployment/paused", "StatefulSet/set"]);
        let patched = scene
            .cluster
            .deployments(&scene.ns)
            .into_iter()
            .filter(|app| app["spec"]["template"].annotation(RESTARTED_AT).is_some());
        assert_eq!(patched.count(), 1);
    });
}

pub fn a_refused_or_reverted_patch_hides_nothing_and_an_unready_rollout_stops_the_rest() {
    let breaking = |name| app(name).pod_annotated(BREAKS_ON_RESTART, kubelet::HANGS);
    play(managed_secret("", "db"), &[app("a"), breaking("b"), app("c"), breaking("d"), app("e")], |scene| {
        let ns = &scene.ns;
        scene.cluster.create(&object("v1", "ServiceAccount", ns, "ops")).ok();
        for args in [
            format!(
                "create role patch --verb patch --resource deployments --resource-name={}",
                ["b", "c", "d", "e"].join(" --resource-name=")
            ),
            "create role read --verb get,list --resource deployments,secrets,pods,externalsecrets".to_owned(),
            format!("create rolebinding patch --role patch --serviceaccount {ns}:ops"),
            format!("create rolebinding read --role read --serviceaccount {ns}:ops"),
        ] {
            scene.cluster.kubectl(&format!("-n {ns} {args}"), "").ok();
        }
        for action in ["patch deployments/b", "list pods"] {
            scene.cluster.await_allowed(&format!("system:serviceaccount:{ns}:ops"), ns, action);
        }
        scene.rotate();
        let restart =
            format!("restart --max-restarts 1 --timeout 15s --kubeconfig {}", scene.cluster.kubeconfig_for(ns, "ops"));
        let output = scene.cluster.meanwhile(|| scene.revert("b"), || scene.run(&restart));
        assert_eq!(output.code, Some(2));
        let outcomes = [
            "/a: failed",
            "/b: still stale: the restart was reverted",
            "/c: restarted",
            "/d: its rollout did not become ready",
            "/e: not restarted",
        ];
        assert_has(&output.out, &outcomes);
        assert_eq!(scene.staleness(), ["a", "b", "d", "e"].map(|name| format!("stale Deployment/{name}")));
    });
}

pub fn a_workload_that_was_broken_before_does_not_stop_the_rest() {
    play(managed_secret("", "db"), &[app("a").pod_annotated(BREAKS_ON_RESTART, kubelet::HANGS), app("b")], |scene| {
        scene.patch("a", app("a").pod_annotated(RESTARTED_AT, "2020-01-01T00:00:00Z"));
        scene.cluster.await_running_pods(&scene.ns, "a", 2);
        kubelet::let_time_pass();
        scene.rotate();
        let output = scene.run("restart --max-restarts 1 --timeout 10s");
        assert_eq!(output.code, Some(1));
        assert_has(&output.out, &["/a: it was not ready before", "/b: restarted"]);
    });
}

pub fn rotate_never_calls_fresh_what_it_did_not_follow_or_may_not_restart() {
    play(secret("", "db"), &[app("app")], |scene| {
        let pod = pod_template("bare", &["db"]).with(object("v1", "Pod", &scene.ns, "bare"));
        scene.cluster.create(&pod).ok();
        eventually("the pod", || scene.cluster.get(&pod)["status"]["phase"] == "Running");
        kubelet::let_time_pass();
        let file = scene.cluster.dir.write(&format!("{}/password", scene.ns), "second");
        let output = scene.run(&format!("rotate db --from-file {file} --workloads statefulsets"));
        assert_eq!((output.code, scene.cluster.replica_sets(&scene.ns)), (Some(1), 1));
        assert_has(&output.err, &["secretwire wait secret/db"]);
        assert_has(&output.out, &["/bare", "secretwire restart deployment/app", "--secrets all --possibly-stale"]);
    });
}

pub fn rotate_writes_a_plain_secret_and_restarts_those_that_reloader_does_not() {
    let db = secret("", "db").with(json!({"data": {"user": base64("shop")}}));
    play(db, &[app("auto").annotated(AUTO, "true"), app("bare")], |scene| {
        let rotate = |args: &str, input: &str| {
            let mut command = secretwire();
            command.env("KUBECONFIG", &scene.cluster.kubeconfig).args(["rotate", "db", "-n", &scene.ns]);
            run(command.args(args.split_whitespace()), input)
        };
        for (args, input, cause) in [
            ("", "", "--from-file"),
            ("--from-stdin password", "", "empty"),
            ("--from-stdin password", "first", "no new data"),
            ("--from-file password=hunter2", "", "cannot read the file"),
            ("--from-file hunter2", "", "cannot read the file"),
            ("--from-stdin password=hunter2", "x", "no key"),
        ] {
            let refusal = rotate(args, input).refused();
            assert!(refusal.contains(cause) && !refusal.contains("hunter2"), "{refusal}");
        }
        assert_has(
            &rotate("--from-stdin password --dry-run", "second").ok().out,
            &["/bare: secretwire will restart it"],
        );

        let mut seen = base64("first");
        let reloader = || {
            let current = scene.cluster.get(&scene.db())["data"]["password"].as_str().unwrap().to_owned();
            if std::mem::replace(&mut seen, current) != seen {
                scene.reload("auto");
            }
        };
        let args = format!(
            "--from-stdin password --from-file {}",
            scene.cluster.dir.write(&format!("{}/token", scene.ns), b"\xff\x00")
        );
        let output = scene.cluster.meanwhile(reloader, || rotate(&args, "hunter2").ok());
        assert_has(
            &output.out,
            &["token (a new key)", "/auto: its pods are fresh", "/bare: restarted", "Every consumer is fresh"],
        );
        assert!(!output.out.contains("hunter2"));
        assert_eq!(
            scene.cluster.get(&scene.db())["data"],
            json!({"user": base64("shop"), "password": base64("hunter2"), "token": "/wA="})
        );
        assert_eq!(scene.cluster.replica_sets(&scene.ns), 4);
    });
}

pub fn rotate_forces_an_external_secret_until_its_data_changes_and_names_who_is_left() {
    play(managed_secret("", "db"), &[app("wired"), app("left").pod_annotated(CONFIGMAP_RELOAD, "x")], |scene| {
        let writer = external_secret(&scene.ns, "db");
        scene.cluster.create(&writer.with(json!({"spec": {"refreshPolicy": "CreatedOnce"}}))).ok();
        assert_has(&scene.run("rotate db --from-stdin password").refused(), &["would overwrite these values"]);
        assert_has(&scene.run("rotate db").refused(), &["cannot be forced", "CreatedOnce"]);
        scene.cluster.patch(&writer, json!({"spec": {"refreshPolicy": null}})).ok();
        assert_has(&scene.run("rotate es/db --timeout 1s").refused(), &["no new data after 1s"]);

        // The provider has the new value only at the second sync of this run.
        let mut syncs = std::collections::BTreeSet::new();
        let eso = || {
            if syncs.insert(scene.cluster.get(&writer).annotation("force-sync").unwrap().to_owned()) && syncs.len() == 3
            {
                scene.rotate();
                scene.reload("wired");
            }
        };
        let output = scene.cluster.meanwhile(eso, || {
            std::thread::sleep(std::time::Duration::from_millis(500));
            scene.run("rotate db")
        });
        assert_eq!(output.code, Some(1));
        assert_has(&output.out, &["/left: not paired", "has new data", "/wired: its pods are fresh"]);
        let holders = output.out.split_once("its pods are fresh").unwrap().1;
        assert!(holders.contains("/left") && !holders.contains("/wired"), "{holders}");
    });
}

pub fn the_restart_that_a_report_suggests_keeps_the_reloader_flags_and_works_as_printed() {
    let apps = [app("app"), app("opted-out").annotated("example.com/auto", "false")];
    Scene::play(&SHARED.cluster, managed_secret("", "db"), &apps, |scene| {
        scene.rotate();
        let flags = "--reloader-namespaces tools --auto-annotation example.com/auto --auto-reload-all=false";
        let command = format!("restart deployment/app -n {} {flags}", scene.ns);
        assert_has(&scene.run(&format!("explain deployment/app {flags}")).out, &[&command]);
        assert_eq!(printed_restart(&scene.run(&format!("audit {flags}")).out, "deployment/app"), command);
        scene.cluster.run(&command);
        let is_restarted = |name| scene.get(name)["spec"]["template"].annotation(RESTARTED_AT).is_some();
        assert_eq!((is_restarted("app"), is_restarted("opted-out")), (true, false));
    });
}
