//! Bad input to `wait`, and what only a real API server shows of the proof. ESO and the kubelet are stand-ins.

use crate::harness::*;
use crate::site::Site;
use crate::snapshots::pods;

const LEAKED: &str = "marker/7z3q+9c:leak";

#[test]
fn bad_input_exits_2_with_its_cause_and_repeats_no_value() {
    let site = Site::with_db();
    let file = |content: &str| site.cluster.dir.write(&cluster::unique("value"), content);
    let cases = [
        (format!("--old-value-file {}", file("\n")), "is empty"),
        (format!("--old-value-file {}", file(&"x".repeat((1 << 20) + 1))), "limit of 1 MiB"),
        (format!("--old-value-file {LEAKED}"), "No such file"),
        (format!("--old-value-file {}", file("A_TOKEN=7z3q-one-value\nB_TOKEN=7z3q-another")), "has 2 passwords"),
        (format!("--old-value-file {} --record /", file(LEAKED)), "is not a file"),
        ("db --record file".into(), "--old-value-file"),
        ("db --assume configmap/settings".into(), "KIND/NAMESPACE/NAME"),
        ("db --context nowhere".into(), "nowhere"),
        ("db --since 2999-01-01T00:00:00Z".into(), "future"),
    ];
    for (args, cause) in cases {
        let output = site.run(&format!("wait {args}"));
        assert_eq!(output.code, Some(2), "{args}");
        assert!(output.err.contains(cause) && !output.err.contains("7z3q"), "{}", output.err);
    }
}

#[test]
fn a_secret_that_nothing_in_sight_refers_to_is_never_called_up_to_date() {
    let site = Site::with_db();
    assert_eq!(site.look("db"), "2");
    let csi = json!({"driver": "d", "volumeHandle": "h", "nodeStageSecretRef": {"namespace": site.ns, "name": "db"}});
    let spec = json!({"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "csi": csi});
    site.create(&object("v1", "PersistentVolume", "", &site.ns).with(json!({"spec": spec})));
    assert_eq!(site.look("db"), "0");
}

#[test]
fn a_workload_that_only_lists_the_secret_is_possibly_stale_in_audit_too() {
    let site = Site::with_db();
    site.deploy(&deployment(&site.ns, "app", &[]).annotated("secret.reloader.stakater.com/reload", "db"));
    site.rotate("db", "password");
    assert_eq!(site.look("db"), "1, possibly-stale Deployment/app");
    assert_has(&site.staleness().join(""), &["possibly-stale"]);
}

#[test]
fn a_pod_that_fails_on_the_new_value_holds_is_reported_and_stops_all_advice_to_restart() {
    let site = Site::with_db();
    site.deploy(&deployment(&site.ns, "survivor", &["db"]));
    site.rotate("db", "password");
    kubelet::let_time_pass();
    let pod = site.deploy(&deployment(&site.ns, "broken", &["db"]));
    let exit = json!({"terminated": {"startedAt": pods::now(), "finishedAt": pods::now(), "exitCode": 1}});
    let waiting = json!({"waiting": {"reason": "CrashLoopBackOff"}});
    let crashed = json!({"name": "main", "ready": false, "restartCount": 1, "state": waiting, "lastState": exit});
    pods::set_status(site.cluster, &pod, json!({"containerStatuses": [crashed]}));

    assert_eq!(site.look("db"), "1, failing Deployment/broken, stale Deployment/survivor");
    for command in ["audit", "explain db", "wait db --timeout 0s"] {
        let text = site.run(command).out;
        assert!(text.contains("CrashLoopBackOff") && !text.contains("secretwire restart"), "{text}");
    }
    eventually("the Event", || {
        site.cluster.events(&site.ns).iter().any(|event| event.contains("FailingAfterRotation"))
    });
    assert!(!site.cluster.events(&site.ns).iter().any(|event| event.contains("RotationFinished")));
}
