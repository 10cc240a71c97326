//! One release begins a delivery, and the other finishes it.

use crate::harness::kubelet::{RESTARTED_AT, let_time_pass};
use crate::harness::process::run;
use crate::harness::scene::{Scene, app};
use crate::harness::*;
use crate::pods::Pods;
use crate::release::Release;

const APPS: [&str; 3] = ["a", "b", "c"];
/// No delivery gets past its first workload while the test has this soak.
const LONG_SOAK: &str = "1h";

struct Installation<'a> {
    cluster: &'a Cluster,
    pods: Pods,
    previous_chart: String,
    current_chart: String,
}

impl<'a> Installation<'a> {
    fn of_previous_release(cluster: &'a Cluster) -> Self {
        let pods = Pods::none();
        let [previous_chart, current_chart] =
            [Release::Previous, Release::Current].map(|release| release.chart(cluster, pods.port));
        let mut installation = Self { cluster, pods, previous_chart, current_chart };
        let values = format!("restarts=secretwire,settle=0s,soak={LONG_SOAK},extraArgs={{--shutdown-delay=1s}}");
        installation
            .helm(&format!("install secretwire {} --create-namespace --set {values}", installation.previous_chart));
        installation.pods.add(cluster, Release::Previous);
        installation.pods.add(cluster, Release::Previous);
        cluster.await_calls(&installation.pods.running[0], "default");
        installation
    }

    fn helm(&self, args: &str) {
        run(self.cluster.client("helm").args(["-n", "secretwire"]).args(args.split_whitespace()), "").ok();
    }

    fn replace_pods(&mut self, release: Release) {
        self.pods.replace_oldest(self.cluster, release);
        self.pods.replace_oldest(self.cluster, release);
    }

    fn upgrade(&mut self, release: Release, soak: &str) {
        let chart = match release {
            Release::Previous => &self.previous_chart,
            Release::Current => &self.current_chart,
        };
        self.helm(&format!("upgrade secretwire {chart} --reset-then-reuse-values --set soak={soak}"));
        self.replace_pods(release);
    }

    /// Waits until each replica says that all but the first workload wait for the soak.
    fn await_soak(&self) {
        let waiting = |pod: &Serve| pod.metric(r#"restarts_waiting{reason="first"}"#);
        eventually("the soak", || self.pods.running.iter().all(|pod| waiting(pod) == 2.0));
    }
}

/// How many times each workload has been restarted.
fn restarts(scene: &Scene) -> [usize; 3] {
    APPS.map(|name| {
        let path = format!("/apis/apps/v1/namespaces/{}/replicasets?labelSelector=app={name}", scene.ns);
        let is_restart = |set: &&Value| set["spec"]["template"].annotation(RESTARTED_AT).is_some();
        scene.cluster.list(&path).iter().filter(is_restart).count()
    })
}

fn await_end_of_delivery(scene: &Scene, expected: [usize; 3]) {
    eventually("every restart", || restarts(scene).iter().sum::<usize>() >= expected.iter().sum());
    scene.cluster.await_available(&scene.ns);
    scene.cluster.with_delivery_sentinel(|await_delivery| await_delivery());
    assert_eq!((restarts(scene), scene.staleness()), (expected, vec![]));
}

#[test]
fn a_delivery_keeps_its_order_and_restarts_each_workload_once_across_an_upgrade_and_a_rollback() {
    let cluster = &Cluster::start();
    cluster.define_external_secrets("v1");
    let mut installation = Installation::of_previous_release(cluster);
    Scene::play(cluster, managed_secret("", "db"), &APPS.map(app), |scene| {
        scene.rotate();
        eventually("the first restart", || restarts(scene) == [1, 0, 0]);
        installation.await_soak();

        installation.upgrade(Release::Current, LONG_SOAK);
        installation.await_soak();
        assert_eq!(restarts(scene), [1, 0, 0]);
        installation.upgrade(Release::Current, "1s");
        await_end_of_delivery(scene, [1, 1, 1]);

        installation.upgrade(Release::Current, LONG_SOAK);
        let_time_pass();
        scene.rotate();
        assert_has(cluster.get(&scene.db()).annotation(STAMP).unwrap(), &["previous", "deliverSince"]);
        eventually("the first restart", || restarts(scene) == [2, 1, 1]);
        installation.await_soak();

        installation.helm("rollback secretwire 1");
        installation.replace_pods(Release::Previous);
        installation.await_soak();
        assert_eq!(restarts(scene), [2, 1, 1]);
        installation.upgrade(Release::Previous, "1s");
        await_end_of_delivery(scene, [2, 2, 2]);
    });
}
