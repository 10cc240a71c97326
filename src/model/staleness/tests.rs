use serde_json::{Value, json};

use crate::model::fixture::{Fixture, World, annotations, at, deployment, pod, secret};
use crate::model::wiring::Plan;

/// A Secret whose data changed at second 100, by a stamp.
fn rotated() -> Fixture {
    secret("db", "eso match").written(100).stamped(Some(&json!({"changedAt": at(100), "bound": at(100)}).to_string()))
}

fn verdict(objects: [Fixture; 3]) -> String {
    World::new(objects).findings().iter().map(|finding| finding.code.name()).collect()
}

fn app() -> Fixture {
    deployment("search", "", &["db"])
}

#[test]
fn a_container_is_judged_by_its_start_against_the_stamp_or_the_bound() {
    let table = [(0, "stale"), (98, "stale"), (99, "possibly-stale"), (102, "possibly-stale"), (103, "")];
    for (started, expected) in table {
        assert_eq!(verdict([rotated(), app(), pod(0, started)]), expected, "{started}");
        let bounded = secret("db", "eso match").written(100);
        assert_eq!(verdict([bounded, app(), pod(0, started)]), if started < 103 { "possibly-stale" } else { "" });
    }
}

#[test]
fn a_pod_made_after_the_change_is_no_close_call() {
    assert_eq!(verdict([rotated(), app(), pod(101, 101)]), "");
    assert_eq!(verdict([rotated(), app(), pod(100, 101)]), "possibly-stale");
    let reloaded = |app: Fixture, second| {
        app.with(json!({"metadata": {"managedFields": [{"manager": "Reloader", "time": at(second)}]}}))
    };
    assert_eq!(verdict([rotated(), reloaded(app(), 100), pod(100, 101)]), "");
    assert_eq!(verdict([rotated(), reloaded(app(), 99), pod(100, 101)]), "possibly-stale");
    assert_eq!(
        verdict([rotated(), reloaded(deployment("opt-out", "", &["db"]), 100), pod(100, 101)]),
        "possibly-stale"
    );
}

#[test]
fn how_a_container_reads_the_secret_decides_how_sure_we_are() {
    let mounted = |mount: Value| {
        json!({"spec": {
            "containers": [{"name": "main", "volumeMounts": [mount]}],
            "volumes": [{"name": "v", "projected": {"sources": [{"secret": {"name": "db"}}]}}],
        }})
    };
    let init = |phase| {
        json!({
            "spec": {"containers": [{"name": "main"}], "initContainers": [{"name": "i", "envFrom": [{"secretRef": {"name": "db"}}]}]},
            "status": {"phase": phase, "initContainerStatuses": [{"name": "i", "state": {"terminated": {"startedAt": at(0)}}}]},
        })
    };
    let table = [
        (mounted(json!({"name": "v"})), "possibly-stale"),
        (mounted(json!({"name": "v", "subPath": "password"})), "stale"),
        (mounted(json!({"name": "v", "subPathExpr": "$(KEY)"})), "stale"),
        (mounted(json!({"name": "other"})), ""),
        (init("Running"), "stale"),
        (init("Succeeded"), ""),
        (json!({"metadata": {"deletionTimestamp": at(0)}}), ""),
        (json!({"status": {"containerStatuses": [{"name": "main", "state": {"waiting": {}}}]}}), ""),
    ];
    for (fields, expected) in table {
        assert_eq!(verdict([rotated(), app(), pod(0, 0).with(fields.clone())]), expected, "{fields}");
    }
}

#[test]
fn the_check_can_be_disabled_on_either_side() {
    let off = json!({"metadata": {"annotations": {"secretwire.dev/rotation-check": "disabled"}}});
    assert_eq!(verdict([rotated().with(off.clone()), app(), pod(0, 0)]), "");
    assert_eq!(verdict([rotated(), app().with(off), pod(0, 0)]), "");
}

#[test]
fn a_slow_node_clock_proves_nothing_and_a_first_install_is_fresh() {
    assert_eq!(verdict([rotated(), app(), pod(103, 95)]), "");
    assert_eq!(verdict([rotated(), app(), pod(103, 0)]), "possibly-stale");
    let original = secret("db", "eso match").written(100).with(json!({"metadata": {"creationTimestamp": at(100)}}));
    assert_eq!(verdict([original.clone(), app(), pod(90, 101)]), "");
    assert_eq!(verdict([original, app(), pod(90, 99)]), "possibly-stale");
}

#[test]
fn a_container_that_starts_in_an_older_pod_may_get_its_older_files() {
    let mounting = |pod: Fixture, sub_path: &str| {
        pod.with(json!({"spec": {
            "containers": [{"name": "main", "volumeMounts": [{"name": "v", "subPath": sub_path}]}],
            "volumes": [{"name": "v", "secret": {"secretName": "db"}}],
        }}))
    };
    for sub_path in ["", "password"] {
        for (created, started, expected) in [(0, 110, "possibly-stale"), (0, 220, ""), (101, 110, "")] {
            assert_eq!(verdict([rotated(), app(), mounting(pod(created, started), sub_path)]), expected);
        }
        let original = secret("db", "eso match").written(100).with(json!({"metadata": {"creationTimestamp": at(100)}}));
        let mut waited = mounting(pod(0, 110), sub_path);
        assert_eq!(verdict([original.clone(), app(), waited.clone()]), "");
        waited.1["status"]["containerStatuses"][0]["restartCount"] = json!(1);
        assert_eq!(verdict([original, app(), waited]), "possibly-stale");
    }
}

#[test]
fn reloads_files_speaks_only_for_containers_that_still_run_in_pods_that_it_was_said_of() {
    let reloads = "secretwire.dev/reloads-files";
    let mounting = json!({"name": "reader", "volumeMounts": [{"name": "v"}]});
    let spec = |containers: &str, restart_policy: &str| {
        let mut spec =
            json!({"containers": [{"name": "main"}], "volumes": [{"name": "v", "secret": {"secretName": "db"}}]});
        spec[containers] = json!([mounting]);
        spec[containers][0]["restartPolicy"] = json!(restart_policy);
        spec
    };
    let judge = |on_workload, on_template, on_pod, spec: Value| {
        let app = deployment(on_workload, on_template, &[]).with(json!({"spec": {"template": {"spec": spec}}}));
        let status = json!([{"name": "reader", "ready": true, "state": {"running": {"startedAt": at(-900)}}}]);
        let pod = pod(-900, -900).with(json!({
            "metadata": {"annotations": annotations(on_pod)}, "spec": spec, "status": {"containerStatuses": status},
        }));
        let stamp = json!({"changedAt": at(-300), "bound": at(-300)}).to_string();
        let rotated = secret("db", "eso match").written(-300).stamped(Some(&stamp));
        let is_wired = matches!(World::new([rotated.clone()]).plan(&app), Some(Plan::Wire { .. }));
        (verdict([rotated, app, pod]), is_wired)
    };
    assert_eq!(judge(reloads, "", "", spec("containers", "")), (String::new(), false));
    assert_eq!(judge("", reloads, reloads, spec("containers", "")), (String::new(), false));
    assert_eq!(judge("", reloads, "", spec("containers", "")), ("possibly-stale".into(), false));
    assert_eq!(judge(reloads, "", "", spec("initContainers", "Always")), (String::new(), false));
    assert_eq!(judge(reloads, "", "", spec("initContainers", "")), ("possibly-stale".into(), true));
}

#[test]
fn a_driver_may_keep_the_secret_with_which_it_mounted_a_volume() {
    let volumes = [
        json!({"name": "v", "csi": {"nodePublishSecretRef": {"name": "db"}}}),
        json!({"name": "v", "azureFile": {"secretName": "db"}}),
    ];
    for volume in volumes {
        let spec = json!({"containers": [{"name": "main", "volumeMounts": [{"name": "v"}]}], "volumes": [volume]});
        for (created, started, expected) in [(0, 0, "possibly-stale"), (0, 280, "possibly-stale"), (101, 110, "")] {
            assert_eq!(verdict([rotated(), app(), pod(created, started).with(json!({"spec": spec}))]), expected);
        }
    }
}
