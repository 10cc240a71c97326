//! Stamps, and what `audit` and `serve` make of them. The kubelet is a stand-in; `tests/node` has the real one.

use crate::SHARED;
use crate::harness::binaries::have;
use crate::harness::install::Stack;
use crate::harness::kubelet::let_time_pass;
use crate::harness::*;
use crate::scene::{Scene, app};

#[test]
fn only_a_change_of_data_makes_a_workload_stale() {
    if !have("kube-controller-manager") {
        return;
    }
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
            cluster.events(&scene.ns) == ["Stale Deployment/app"] && serve.metric(&gauge) == 1.0
        });

        scene.reload("app");
        eventually("the gauge", || serve.metric(&gauge) == 0.0 && scene.staleness().is_empty());
        let_time_pass();
        cluster.patch(&scene.db(), json!({"data": {"added": null}})).ok();
        assert_eq!(scene.staleness(), ["stale Deployment/app"]);
    });
}

#[test]
fn a_write_that_changes_nothing_stays_one_and_a_stamp_cannot_be_forged() {
    let cluster = &SHARED.cluster;
    let ns = cluster.namespace("");
    let forged = r#"{"changedAt":"2001-01-01T00:00:00Z","bound":null}"#;
    let db = managed_secret(&ns, "db").with(json!({"data": null, "stringData": {"password": "first"}}));
    assert!(cluster.dry_run(&db.annotated(STAMP, forged)).ok().body.annotation(STAMP).unwrap().contains("noLaterThan"));

    for how in ["apply --server-side", "replace"] {
        let write = || cluster.kubectl(&format!("{how} -o json -f -"), db.to_string()).ok().json()["metadata"].clone();
        let first = write();
        std::thread::sleep(std::time::Duration::from_millis(1100));
        assert_eq!(write(), first, "{how}");
    }
    let stamp = cluster.get(&db).annotation(STAMP).unwrap().to_owned();
    for value in [json!(forged), json!("junk"), Value::Null] {
        let stored = cluster.patch(&db, json!({"metadata": {"annotations": {STAMP: value}}})).ok().body;
        assert_eq!(stored.annotation(STAMP).unwrap()[..38], stamp[..38]);
    }
}

#[test]
fn a_secret_that_is_deleted_and_made_again_has_its_consumers_reported() {
    if !have("kube-controller-manager") {
        return;
    }
    Scene::play(&SHARED.cluster, managed_secret("", "db"), &[app("app")], |scene| {
        let copy =
            scene.cluster.get(&scene.db()).with(json!({"metadata": {"resourceVersion": null, "managedFields": null}}));
        scene.cluster.delete(&copy);
        scene.cluster.create(&copy).ok();
        assert_eq!(scene.staleness(), ["possibly-stale Deployment/app"]);
    });
}

#[test]
fn a_rotation_in_an_outage_is_reported_afterwards_and_a_corrupt_stamp_is_repaired() {
    if !have("kube-controller-manager") {
        return;
    }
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

#[test]
fn missing_key_warns_the_workload_the_external_secret_and_the_secret() {
    let cluster = &SHARED.cluster;
    let ns = cluster.namespace("validate=deny");
    let (writer, plain, marked) = (external_secret(&ns, "db"), secret(&ns, "plain"), managed_secret(&ns, "marked"));
    for object in [&writer, &plain, &marked] {
        cluster.create(object).ok();
    }
    for name in ["db", "plain", "marked"] {
        let reply = cluster.dry_run(&needing_key(&ns, "app", name, "pasword")).ok();
        assert_has(&reply.warnings, &["missing-key", &format!("Secret {name}"), "pasword"]);
        assert!(!cluster.create(&needing_key(&ns, name, name, "password")).ok().warnings.contains("missing-key"));
    }
    let reads = cluster.calls(&["list"], &ns);
    cluster.dry_run(&needing_key(&ns, "app", "plain", "password")).ok();
    assert_eq!(cluster.calls(&["list"], &ns), reads);

    let renamed = json!({"spec": {"data": [{"secretKey": "token"}]}});
    assert_has(&cluster.patch(&writer, renamed).ok().warnings, &["missing-key", "Deployment db"]);
    let dropped = json!({"data": {"password": null, "token": base64("x")}});
    assert_has(&cluster.patch(&marked, dropped.clone()).ok().warnings, &["missing-key", "Deployment marked"]);
    cluster.patch(&plain, dropped).ok();
    let found: Vec<_> = findings(&cluster.run(&format!("audit -n {ns} -o json")))
        .into_iter()
        .filter(|f| f.starts_with("missing-key"))
        .collect();
    assert_eq!(found, ["missing-key Deployment/db", "missing-key Deployment/marked", "missing-key Deployment/plain"]);
}
