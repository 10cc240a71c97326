//! `explain`, on a cluster that has nothing of ours installed and whose controllers keep the revisions.

use crate::harness::scene::{Scene, app};
use crate::harness::*;

pub fn explain_tells_who_restarts_why_and_what_caused_the_last_rollout() {
    let apps = [
        app("reloaded").annotated(SEARCH, "true"),
        app("by-hand"),
        app("synced").pod_annotated(AUTO, "true"),
        app("idle"),
    ];
    let cluster = Cluster::start();
    cluster.define_external_secrets("v1");
    Scene::play(&cluster, managed_secret("", "db").annotated(MATCH, "true"), &apps, |scene| {
        cluster.run_reloader(&reloader(&scene.ns, &[&format!("--namespaces={}", scene.ns)]));
        let synced = json!({"spec": {"refreshInterval": "1h0m0s"}, "status": {"refreshTime": kubelet::now()}});
        cluster.create(&external_secret(&scene.ns, "db").with(synced)).ok();
        scene.rotate();
        kubelet::let_time_pass();
        scene.reload("reloaded");
        cluster.kubectl(&format!("-n {} rollout restart deployment/by-hand", scene.ns), "").ok();
        cluster.kubectl(&format!("-n {} set image deployment/synced main=new --field-manager flux", scene.ns), "").ok();
        cluster.await_available(&scene.ns);

        let tree = scene.run("explain secret/db").out;
        let (restarts, misses) = tree.split_once("└─ a rotation misses").unwrap();
        assert_has(
            restarts,
            &["refreshes every 1h, last synced", "Deployment reloaded: search and match", "last rollout: Reloader, "],
        );
        assert_has(
            restarts,
            &[
                "auto in spec.template",
                "GitOps sync (last written by flux)",
                ": fresh; main started",
                "after the change",
            ],
        );
        assert_has(
            misses,
            &["Deployment by-hand: the Secret has match, but the workload lacks search", "kubectl rollout restart"],
        );
        assert_has(misses, &["last rollout: its creation", ": possibly stale; main started", "before the change"]);
        assert!(!tree.contains("digest"));

        scene.run("restart --possibly-stale").ok();
        assert_has(
            &scene.run("explain deploy/idle").out,
            &[
                "├─ last rollout: secretwire, ",
                "└─ Secret db (managed, has the match annotation)",
                "a rotation misses it",
            ],
        );
        assert_eq!(
            scene.run("explain es/db -o json").json()["summary"]["secrets"][0]["consumers"].as_array().unwrap().len(),
            4
        );
        assert_has(&scene.run("explain sts/absent").refused(), &["there is no StatefulSet"]);
    });
}
