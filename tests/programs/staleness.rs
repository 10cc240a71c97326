//! What `audit` and `serve` make of stamps and pods. The kubelet is a stand-in; `tests/node` has the real one.

use crate::SHARED;
use crate::harness::install::Stack;
use crate::harness::kubelet::let_time_pass;
use crate::harness::scene::{Scene, app};
use crate::harness::*;

pub fn only_a_change_of_data_makes_a_workload_stale() {
    let Stack { cluster, serve, .. } = &*SHARED;
    let off = app("off").annotated("secretwire.dev/rotation-check", "disabled");
    Scene::play(cluster, managed_secret("", "db"), &[app("app"), off], |scene| {
        // The same manager that owns the data, as when ESO changes its digest algorithm or copies force-sync.
        cluster.patch(&scene.db(), json!({"metadata": {"annotations": {DATA_HASH: "longer"}}})).ok();
        assert_eq!(scene.staleness(), [""; 0]);

        let detections = serve.metric(r#"rotation_detections_total{by="admission""#);
        cluster.patch(&scene.db(), json!({"data": {"added": base64("key")}})).ok();
        assert_eq!(scene.staleness(), ["stale Deployment/app"]);
        assert!(serve.metric(r#"rotation_detections_total{by="admission""#) > detections);
        let gauge = format!(r#"stale_workloads{{namespace="{}",state="stale"}}"#, scene.ns);
        eventually("the Event", || {
            cluster.events(&scene.ns) == ["Rotated Secret/db", "Stale Deployment/app"] && serve.metric(&gauge) == 1.0
        });

        scene.reload("app");
        eventually("the gauge", || serve.metric(&gauge) == 0.0 && scene.staleness().is_empty());
        let_time_pass();
        cluster.patch(&scene.db(), json!({"data": {"added": null}})).ok();
        assert_eq!(scene.staleness(), ["stale Deployment/app"]);
    });
}

pub fn a_secret_that_is_deleted_and_made_again_has_its_consumers_reported() {
    Scene::play(&SHARED.cluster, managed_secret("", "db"), &[app("app")], |scene| {
        let copy =
            scene.cluster.get(&scene.db()).with(json!({"metadata": {"resourceVersion": null, "managedFields": null}}));
        scene.cluster.delete(&copy);
        scene.cluster.create(&copy).ok();
        assert_eq!(scene.staleness(), ["possibly-stale Deployment/app"]);
    });
}

pub fn a_rotation_in_an_outage_is_reported_afterwards_and_a_corrupt_stamp_is_repaired() {
    let Stack { mut serve, install, cluster } = Stack::start("");
    Scene::play(&cluster, managed_secret("", "db"), &[app("app")], |scene| {
        serve.stop();
        scene.rotate();
        let other = managed_secret(&scene.ns, "other").annotated(MATCH, "true").annotated(STAMP, "{");
        cluster.create(&other).ok();
        assert_eq!(scene.staleness(), ["possibly-stale Deployment/app"]);

        let serve = Serve::start(&cluster, &install, "");
        let expected = ["PossiblyStale Deployment/app", "StampRepaired Secret/other", "WriteMissed Secret/db"];
        eventually("the Events", || cluster.events(&scene.ns) == expected);
        assert_eq!(serve.metric(r#"rotation_detections_total{by="afterwards""#), 1.0);
        assert!(cluster.get(&other).annotation(STAMP).unwrap().contains("noLaterThan"));
        assert_eq!(scene.staleness(), ["possibly-stale Deployment/app"]);
    });
}
