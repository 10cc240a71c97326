//! Delivery, and `restart` by credential, under the shipped RBAC. The kubelet is a stand-in.

use std::time::Duration;

use crate::harness::install::Stack;
use crate::harness::kubelet::{BREAKS_ON_RESTART, RESTARTED_AT};
use crate::harness::proxy::Proxy;
use crate::harness::scene::{Scene, app};
use crate::harness::upstream::Reloader;
use crate::harness::*;

fn switch(scene: &Scene, restarts: &str) {
    scene.cluster.patch(&namespace(&scene.ns, ""), namespace(&scene.ns, &format!("restarts={restarts}"))).ok();
}

fn restarted(scene: &Scene) -> Vec<String> {
    let apps = scene.cluster.deployments(&scene.ns);
    let ours = apps.iter().filter(|app| app["spec"]["template"].annotation(RESTARTED_AT).is_some());
    ours.map(|app| app["metadata"]["name"].as_str().unwrap().to_owned()).collect()
}

pub fn delivery_goes_by_key_one_first_and_every_command_knows_the_mode() {
    let Stack { cluster, serve, .. } = &Stack::start("--soak 8s");
    let db = managed_secret("", "db").with(json!({"data": {"token": base64("first")}}));
    let apps = [
        app("fragile").with(json!({"spec": {"strategy": {"type": "Recreate"}}})),
        app("sturdy").with(json!({"spec": {"replicas": 2}})),
        app("opts-out").annotated(IGNORE, "true"),
        needing_key("", "other-key", "db", "token").with(json!({"spec": {"replicas": 1}})),
    ];
    Scene::play(cluster, db, &apps, |scene| {
        switch(scene, "secretwire");
        eventually("our annotations to go", || !scene.get("sturdy").is_wired() && !cluster.get(&scene.db()).is_wired());
        assert_eq!((findings(&scene.run("audit -o json")), cluster.replica_sets(&scene.ns)), (vec![], 4));
        assert_has(&scene.run("verify --canary --yes").ok().out, &["restarts secretwire", "saw the canary's rotation"]);
        assert_has(
            &scene.run("explain db").ok().out,
            &[&format!("1. Deployment {}/sturdy", scene.ns), "secretwire's delivery"],
        );

        scene.rotate();
        std::thread::sleep(Duration::from_secs(2));
        scene.rotate();
        eventually("the first", || !restarted(scene).is_empty());
        eventually("its soak", || serve.metric("restarts_waiting{reason=\"first\"}") == 1.0);
        assert_has(&scene.run("explain db").out, &["fragile: it waits for the new value to soak on Deployment"]);
        assert!(!scene.run("explain db").out.contains("not needed"));
        let audit = scene.run("audit").out;
        assert!(audit.contains("wait for secretwire's delivery") && !audit.contains("deployment/fragile"), "{audit}");
        assert_eq!(restarted(scene), ["sturdy"]);
        eventually("the second", || restarted(scene).len() == 2);
        cluster.await_available(&scene.ns);
        eventually("nothing to be owed", || serve.metric("restarts_waiting") == 0.0);
        assert_eq!(scene.staleness(), ["stale Deployment/opts-out"]);
        // With no garbage collector, the canary's ReplicaSet is still there.
        assert_eq!((restarted(scene), cluster.replica_sets(&scene.ns)), (vec!["fragile".into(), "sturdy".into()], 7));

        cluster.run_reloader(&reloader("default", &[]));
        scene.patch("fragile", json!({}).annotated(AUTO, "true"));
        assert_has(&scene.run("audit").out, &["double-restart", "with configmap.reloader.stakater.com/auto"]);
    });
}

pub fn delivery_catches_up_once_after_its_own_downtime() {
    let mut stack = Stack::start("--restarts secretwire --settle 0s");
    let (cluster, install) = (&stack.cluster, &stack.install);
    let serve = &mut stack.serve;
    Scene::play(cluster, managed_secret("", "db"), &[app("app")], |scene| {
        serve.stop();
        scene.rotate();
        let _serve = Serve::start(cluster, install, "--restarts secretwire --settle 0s");
        eventually("the restart", || restarted(scene) == ["app"]);
        cluster.await_available(&scene.ns);
        cluster.with_delivery_sentinel(|await_delivery| await_delivery());
        assert_eq!((scene.staleness(), cluster.replica_sets(&scene.ns)), (vec![], 2));
    });
}

pub fn a_lease_that_is_deleted_or_damaged_loses_no_restart() {
    let Stack { cluster, .. } = &Stack::start("--restarts secretwire --settle 0s --soak 2s --max-restarts 1");
    let lease = object("coordination.k8s.io/v1", "Lease", "secretwire", "secretwire-heal");
    Scene::play(cluster, managed_secret("", "db"), &["a", "b", "c", "d"].map(app), |scene| {
        scene.rotate();
        eventually("the first restart", || !restarted(scene).is_empty());
        let annotations = cluster.get(&lease)["metadata"]["annotations"].take();
        let damaged = Value::from_iter(annotations.as_object().unwrap().keys().map(|key| (key.clone(), "{")));
        cluster.patch(&lease, json!({"metadata": {"annotations": damaged}})).ok();
        eventually("the second", || restarted(scene).len() >= 2);
        cluster.delete(&lease);
        eventually("every restart", || restarted(scene).len() == 4);
        cluster.await_available(&scene.ns);
        eventually("fresh pods", || scene.staleness().is_empty());
        assert_eq!(cluster.replica_sets(&scene.ns), 8);
    });
}

pub fn an_outage_of_the_api_server_halts_nothing() {
    let cluster = Cluster::start();
    let install = cluster.install();
    let proxy = Proxy::start(&cluster, &install.kubeconfig);
    let serve =
        Serve::spawn(&cluster, &proxy.kubeconfig, install.port, "--restarts secretwire --settle 0s --soak 3s").ready();
    cluster.await_calls(&serve, "default");
    Scene::play(&cluster, managed_secret("", "db"), &["a", "b"].map(app), |scene| {
        scene.rotate();
        eventually("the first restart", || !restarted(scene).is_empty());
        proxy.cut(true);
        eventually("serve to miss the API server", || serve.metric("watch_up{kind=\"Pod\"}") == 0.0);
        cluster.await_available(&scene.ns);
        proxy.cut(false);
        eventually("the second", || restarted(scene).len() == 2);
        let events = cluster.events(&scene.ns);
        assert!(!events.iter().any(|event| event.starts_with("Heal") || event.starts_with("Failing")), "{events:?}");
    });
}

pub fn a_silent_watch_frees_no_slot_and_shows_in_a_metric() {
    let cluster = Cluster::start();
    let install = cluster.install();
    let proxy = Proxy::start(&cluster, &install.kubeconfig);
    let args = "--restarts secretwire --settle 4s --max-restarts 1";
    let serve = Serve::spawn(&cluster, &proxy.kubeconfig, install.port, args).ready();
    cluster.await_calls(&serve, "default");
    let apps = ["a", "b", "c"].map(|name| app(name).pod_annotated(BREAKS_ON_RESTART, "true"));
    Scene::play(&cluster, managed_secret("", "db"), &apps, |scene| {
        scene.rotate();
        eventually("the change to be seen", || serve.metric("restarts_waiting{reason=\"not-due\"}") == 3.0);
        proxy.hold_watches(true);
        eventually("the lag", || serve.metric("watch_lag_seconds{kind=\"Deployment\"}") >= 12.0);
        assert_eq!(restarted(scene), ["a"]);
    });
}

pub fn without_its_rights_delivery_says_so_and_the_wiring_stays() {
    let Stack { cluster, serve, .. } = &Stack::start("--restarts secretwire --backfill off");
    let ns = cluster.namespace("");
    cluster.create(&managed_secret(&ns, "db")).ok();
    let app = deployment(&ns, "app", &["db"]);
    assert_has(&cluster.apply(&app).ok().err, &["restarts=secretwire needs rbac.write"]);
    assert!(cluster.get(&app).is_wired() && serve.process.log().contains("needs rbac.write"));
}

pub fn rotate_follows_the_restarts_of_serve_and_makes_none_itself() {
    let cluster = Cluster::start();
    let values = json!({"restarts": "secretwire", "secrets": ["all"], "settle": "4s", "soak": "0s"});
    let objects = cluster.render_chart(&values);
    let install = cluster.install_objects(objects.clone(), true);
    // Commands read the mode from it.
    cluster.apply(objects.iter().find(|object| object["kind"] == "Deployment").unwrap()).ok();
    let serve = Serve::start(&cluster, &install, "--restarts secretwire --secrets all --settle 4s");
    Scene::play(&cluster, secret("", "db"), &[app("a"), app("b")], |scene| {
        let output = scene
            .run(&format!("rotate db --secrets all --from-file password={}", cluster.dir.write("new", "the-new-value")))
            .ok();
        assert_has(&output.out, &["the installed secretwire will restart it", "Every consumer is fresh"]);
        assert_eq!((serve.metric("heal_attempts_total"), cluster.replica_sets(&scene.ns)), (2.0, 4));
    });
}

pub fn a_rotation_during_either_switch_is_neither_lost_nor_doubled() {
    let Stack { cluster, .. } = &Stack::start("--settle 3s");
    let reloader = Reloader::start(cluster, &[]);
    let apps = ["a", "b", "c"].map(app);
    let switch_four_times = |scene: &Scene, await_delivery: &dyn Fn()| {
        let mut rollouts = 1;
        for rotates_first in [true, false] {
            for restarts in ["secretwire", "reloader"] {
                if rotates_first {
                    scene.rotate();
                }
                switch(scene, restarts);
                if !rotates_first {
                    scene.rotate();
                }
                rollouts += 1;
                eventually("every restart", || cluster.replica_sets(&scene.ns) >= rollouts * apps.len());
                cluster.await_available(&scene.ns);
                reloader.catch_up();
                await_delivery();
                let found = (scene.staleness(), cluster.replica_sets(&scene.ns), scene.get("a").is_wired());
                assert_eq!(
                    found,
                    (vec![], rollouts * apps.len(), restarts == "reloader"),
                    "{restarts} {rotates_first}"
                );
            }
        }
    };
    cluster.with_delivery_sentinel(|await_delivery| {
        Scene::play(cluster, managed_secret("", "db"), &apps, |scene| switch_four_times(scene, await_delivery));
    });
}
