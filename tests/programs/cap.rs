//! The cap on restarts, under bad data, a faulty API server and repeated runs. The kubelet is a stand-in.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use crate::SHARED;
use crate::harness::kubelet::{BREAKS_ON_RESTART, RESTARTED_AT};
use crate::harness::proxy::Proxy;
use crate::harness::scene::{Scene, app};
use crate::harness::*;

fn breaking_apps() -> Vec<Value> {
    ["a", "b", "c"].map(|name| app(name).pod_annotated(BREAKS_ON_RESTART, kubelet::HANGS)).into()
}

fn restarted(scene: &Scene) -> usize {
    let apps = scene.cluster.deployments(&scene.ns);
    apps.iter().filter(|app| app["spec"]["template"].annotation(RESTARTED_AT).is_some()).count()
}

pub fn a_rollout_that_cannot_be_read_keeps_its_slot() {
    Scene::play(&SHARED.cluster, managed_secret("", "db"), &breaking_apps(), |scene| {
        let proxy = Proxy::start(scene.cluster, &scene.cluster.kubeconfig);
        // After a patch, more reads of the workload fail than one round tries again.
        let mut failures_left: u32 = 0;
        proxy.intercept(move |request| {
            if request.starts_with("PATCH ") {
                failures_left = 8;
                return None;
            }
            if !request.contains("/deployments/a ") {
                return None;
            }
            failures_left = failures_left.checked_sub(1)?;
            Some(if failures_left == 7 { 429 } else { 500 })
        });
        scene.rotate();
        let output = scene.run(&format!("restart --max-restarts 1 --timeout 10s --kubeconfig {}", proxy.kubeconfig));
        assert_eq!((output.code, restarted(scene)), (Some(2), 1), "{output:?}");
        assert_has(&output.out, &["/a: its rollout could not be followed", "/b: not restarted", "/c: not restarted"]);
    });
}

/// Reports the pods of any restart after this one as ready, which the stand-in kubelet does not.
fn make_later_pods_ready(scene: &Scene, restarted_at: &str) {
    let pods = format!("/api/v1/namespaces/{}/pods", scene.ns);
    let ready = json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}});
    for pod in scene.cluster.list(&format!("{pods}?fieldSelector=status.phase=Running")) {
        if pod.annotation(RESTARTED_AT) > Some(restarted_at) {
            let name = pod["metadata"]["name"].as_str().unwrap();
            scene.cluster.request("PATCH", &format!("{pods}/{name}/status"), Some(&ready));
        }
    }
}

pub fn running_restart_again_breaks_nothing_more_and_finishes_once_the_data_is_mended() {
    Scene::play(&SHARED.cluster, managed_secret("", "db"), &breaking_apps(), |scene| {
        scene.rotate();
        assert_has(&scene.run("restart --max-restarts 1 --timeout 8s").out, &["/a: its rollout did not become ready"]);
        let again = scene.run("restart --max-restarts 2 --soak 1s --timeout 3s");
        assert_eq!((again.code, restarted(scene)), (Some(1), 1), "{again:?}");
        assert_has(&again.out, &["/a: its rollout did not become ready", "/b: not restarted"]);

        let first = scene.get("a")["spec"]["template"].annotation(RESTARTED_AT).unwrap().to_owned();
        scene.rotate();
        let last =
            scene.cluster.meanwhile(|| make_later_pods_ready(scene, &first), || scene.run("restart --timeout 1m"));
        assert_has(&last.ok().out, &["3 of 3 workloads now fresh"]);
    });
}

pub fn rotate_follows_many_consumers_over_a_few_connections() {
    let apps: Vec<_> = (0..20).map(|n| app(&format!("app-{n}")).annotated(AUTO, "true")).collect();
    Scene::play(&SHARED.cluster, secret("", "db"), &apps, |scene| {
        let proxy = Proxy::start(scene.cluster, &scene.cluster.kubeconfig);
        let single_reads = Arc::new(AtomicUsize::new(0));
        let counter = single_reads.clone();
        proxy.intercept(move |request| {
            counter.fetch_add(usize::from(request.contains("/deployments/app-")), SeqCst);
            None
        });
        let file = scene.cluster.dir.write(&format!("{}/password", scene.ns), "second");
        // No Reloader runs, and the time is over before its head start is.
        let output = scene.run(&format!(
            "rotate db --from-file {file} --workloads statefulsets --timeout 2s --kubeconfig {}",
            proxy.kubeconfig
        ));
        assert_eq!(output.out.matches("secretwire restart deployment/").count(), 20, "{output:?}");
        assert_eq!(single_reads.load(SeqCst), 0);
        assert!(proxy.connections() < 20, "{}", proxy.connections());
    });
}
