//! `serve --heal` and Argo Rollouts, under the chart's RBAC. The kubelet, Reloader, Argo and operators are stand-ins.

use std::time::Duration;

use crate::harness::kubelet::{self, BREAKS_ON_RESTART};
use crate::harness::proxy::Proxy;
use crate::harness::scene::{Scene, app};
use crate::harness::*;

pub fn two_replicas_heal_what_reloader_left_within_the_cap_the_window_and_three_attempts() {
    let cluster = Cluster::start();
    let install = cluster.install_objects(cluster.render_chart(&json!({"heal": {"enabled": true}})), true);
    let args = "--heal --heal-grace 4s --max-restarts 2";
    // A no-break space keeps the window one argument.
    let later = (jiff::Timestamp::now() + jiff::SignedDuration::from_hours(48)).strftime("%a").to_string();
    let mut closed =
        Serve::start(&cluster, &install, &format!("{args} --heal-window={later}\u{a0}00:00-24:00\u{a0}UTC"));
    let mut apps: Vec<_> = (0..6).map(|n| app(&format!("app-{n}"))).collect();
    apps.extend([app("reloaded"), app("paused"), app("reverted").pod_annotated(BREAKS_ON_RESTART, kubelet::HANGS)]);
    Scene::play(&cluster, managed_secret("", "db"), &apps, |scene| {
        let restarts = |name: &str| {
            cluster.events(&scene.ns).iter().filter(|e| e.starts_with(&format!("Restarted Deployment/{name}"))).count()
        };
        scene.patch("paused", json!({"spec": {"paused": true}}));
        scene.rotate();
        scene.reload("reloaded");
        eventually("the staleness", || closed.metric("stale_workloads") == 8.0);
        eventually("the window to block them", || closed.metric("restarts_waiting{reason=\"window\"}") == 7.0);
        assert_eq!(cluster.replica_sets(&scene.ns), apps.len() + 1);
        closed.stop();

        let mut replicas = [Serve::start(&cluster, &install, args), Serve::second(&cluster, &install, args)];
        let most = scene.most_at_once(|| {
            cluster.meanwhile(
                || scene.revert("reverted"),
                || {
                    eventually("the first restarts", || restarts("app") == 6 && restarts("reverted") >= 1);
                    // The record of attempts must outlast whichever replica holds the Lease.
                    let holder = replicas.iter().position(|serve| serve.metric("heal_attempts_total") > 0.0).unwrap();
                    assert_eq!(replicas[1 - holder].metric("heal_attempts_total"), 0.0);
                    replicas[holder].stop();
                    eventually("it to give up", || {
                        cluster.events(&scene.ns).contains(&"HealGaveUp Deployment/reverted".to_owned())
                    });
                },
            );
        });
        assert!((1..=2).contains(&most), "{most}");
        assert_eq!(scene.staleness(), ["stale Deployment/paused", "stale Deployment/reverted"]);
        // Each round reads the Lease, which has the record of attempts.
        let rounds = || cluster.calls(&["get"], "/leases/secretwire-heal");
        let (writes, rounds_before) = (cluster.writes(), rounds());
        eventually("three more rounds", || rounds() >= rounds_before + 3);
        assert_eq!(cluster.writes(), writes);
        assert_eq!([restarts("app"), restarts("reverted"), restarts("reloaded"), restarts("paused")], [6, 3, 0, 0]);
    });
}

fn crash_restarted_pods(scene: &Scene) {
    let pods = format!("/api/v1/namespaces/{}/pods", scene.ns);
    for pod in scene.cluster.list(&pods).iter().filter(|pod| pod.annotation(kubelet::RESTARTED_AT).is_some()) {
        let exit = json!({"startedAt": kubelet::now(), "finishedAt": kubelet::now(), "exitCode": 1});
        let container = pod["status"]["containerStatuses"][0].with(json!({"lastState": {"terminated": exit}}));
        let path = format!("{pods}/{}/status", pod["metadata"]["name"].as_str().unwrap());
        scene.cluster.request("PATCH", &path, Some(&json!({"status": {"containerStatuses": [container]}}))).ok();
    }
}

pub fn bad_data_halts_the_consumers_of_its_secret_and_other_namespaces_go_on() {
    let cluster = Cluster::start();
    let install = cluster.install_objects(cluster.render_chart(&json!({"heal": {"enabled": true}})), true);
    let serve = Serve::start(&cluster, &install, "--heal --heal-grace 3s --max-restarts 1");
    let breaking = ["a", "b", "c"].map(|name| app(name).pod_annotated(BREAKS_ON_RESTART, kubelet::HANGS));
    Scene::play(&cluster, managed_secret("", "db"), &breaking, |bad| {
        Scene::play(&cluster, managed_secret("", "db"), &[app("app")], |good| {
            let heal_events = || {
                let events = cluster.events(&bad.ns).into_iter();
                events.filter(|event| event.starts_with("Heal") || event.starts_with("Restarted")).collect::<Vec<_>>()
            };
            bad.rotate();
            eventually("the first restart", || !heal_events().is_empty());
            assert_eq!(serve.metric("heal_held_up"), 0.0);
            cluster.await_running_pods(&bad.ns, "a", 2);
            crash_restarted_pods(bad);
            good.rotate();
            eventually("the other namespace", || cluster.events(&good.ns).contains(&"Restarted Deployment/app".into()));
            eventually("an Event on each consumer", || heal_events().len() >= 4);
            let expected = [
                "HealHalted Deployment/b",
                "HealHalted Deployment/c",
                "HealStuck Deployment/a",
                "Restarted Deployment/a",
            ];
            assert_eq!(heal_events(), expected);
            assert_eq!(serve.metric("heal_held_up"), 1.0);

            cluster.delete(&bad.own(&app("b")));
            cluster.delete(&bad.own(&app("c")));
            eventually("nothing to be held up", || serve.metric("heal_held_up") == 0.0);
        });
    });
}

pub fn a_workload_whose_status_keeps_changing_is_healed_at_the_first_attempt() {
    let cluster = Cluster::start();
    let install = cluster.install_objects(cluster.render_chart(&json!({"heal": {"enabled": true}})), true);
    let proxy = Proxy::start(&cluster, &install.kubeconfig);
    let serve = Serve::spawn(&cluster, &proxy.kubeconfig, install.port, "--heal --heal-grace 3s").ready();
    cluster.await_calls(&serve, "default");
    Scene::play(&cluster, managed_secret("", "db"), &[app("app")], |scene| {
        proxy.delay(Duration::from_millis(300));
        let change_status = || {
            let status = json!([{"type": "Busy", "status": "True", "message": cluster::unique("message")}]);
            let path = format!("{}/status", scene.own(&app("app")).path());
            cluster.request("PATCH", &path, Some(&json!({"status": {"conditions": status}})));
        };
        scene.rotate();
        cluster.meanwhile(change_status, || eventually("an attempt", || serve.metric("heal_attempts_total") > 0.0));
        assert_eq!(serve.metric("heal_attempts_total{result=\"restarted\"}"), 1.0);
        eventually("fresh pods", || scene.staleness().is_empty());
    });
}

pub fn argo_rollouts_are_wired_audited_and_restarted_when_named() {
    let cluster = Cluster::start();
    cluster.define("argoproj.io", "Rollout", "v1alpha1");
    let install =
        cluster.install_objects(cluster.render_chart(&json!({"workloads": ["deployments", "rollouts"]})), true);
    let _serve = Serve::start(&cluster, &install, "--workloads deployments,rollouts");
    Scene::play(&cluster, secret("", "db"), &[], |scene| {
        let rollout = scene.own(&app("app")).with(json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout"}));
        cluster.create(&rollout).ok();
        cluster.patch(&scene.db(), managed_secret(&scene.ns, "db")).ok();
        eventually("the backfill", || cluster.get(&rollout).is_wired());
        cluster.run_reloader(&reloader(&scene.ns, &[]));

        let owner =
            json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "app-1", "uid": "1", "controller": true});
        let pod = pod_template("app", &["db"]).with(object("v1", "Pod", &scene.ns, "app-1-a"));
        let pod =
            pod.with(json!({"metadata": {"labels": {"rollouts-pod-template-hash": "1"}, "ownerReferences": [owner]}}));
        cluster.create(&pod).ok();
        let mut restarted_at = Value::Null;
        let argo = || {
            let stored = cluster.get(&rollout);
            if std::mem::replace(&mut restarted_at, stored["spec"]["restartAt"].clone()) != restarted_at {
                cluster.delete(&pod);
                cluster.create(&pod).ok();
            }
            // The stand-in definition has no status subresource, so this patch moves the generation too.
            let status = json!({"observedGeneration": "1000", "restartedAt": restarted_at, "replicas": 1, "updatedReplicas": 1, "availableReplicas": 1});
            cluster.patch(&rollout, json!({"status": status})).ok();
        };
        cluster.meanwhile(argo, || {
            cluster.await_running_pods(&scene.ns, "app", 1);
            kubelet::let_time_pass();
            scene.rotate();
            assert_has(&scene.run("audit").out, &["its kind is not in --workloads"]);
            assert_eq!(
                findings(&scene.run("audit --workloads rollouts -o json")),
                ["no-reloader Rollout/app", "stale Rollout/app"]
            );
            assert_has(&scene.run("restart --workloads rollouts").ok().out, &["restarted, and its pods are fresh"]);
        });
        assert_eq!(cluster.get(&rollout)["spec"]["template"], rollout["spec"]["template"]);
    });
}
