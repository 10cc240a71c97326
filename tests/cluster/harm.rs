//! Wiring does no harm: it starts no restart loop, and promises no restart that will not come. Neither ESO nor Argo
//! runs here: the tests make their writes.

use crate::SHARED;
use crate::harness::process::run;
use crate::harness::scene::{Scene, app};
use crate::harness::*;

fn hashing(ns: &str) -> Value {
    let template = json!({"data": {"password": "{{ bcrypt .password }}"}});
    external_secret(ns, "db").with(json!({"spec": {"refreshInterval": "10s", "target": {"template": template}}}))
}

fn writer(ns: &str, name: &str, policy: &str) -> Value {
    let data = json!([{"secretKey": name, "remoteRef": {"key": name}}]);
    external_secret(ns, name).with(json!({"spec": {"data": data, "target": {"name": "db", "creationPolicy": policy}}}))
}

fn has_event(cluster: &Cluster, ns: &str, line: &str) -> bool {
    cluster.events(ns).iter().any(|event| event == line)
}

fn audit(cluster: &Cluster, ns: &str) -> Output {
    cluster.run(&format!("audit -n {ns} -o json"))
}

#[test]
fn a_template_with_bcrypt_loses_its_match_until_it_is_mended() {
    let cluster = &SHARED.cluster;
    let ns = cluster.namespace("validate=deny");
    let (db, app) = (managed_secret(&ns, "db"), deployment(&ns, "app", &["db"]));
    assert!(cluster.create(&db).ok().body.is_wired());

    assert_has(&cluster.create(&hashing(&ns)).ok().warnings, &["unstable-data", "bcrypt", MATCH]);
    eventually("the withdrawal", || has_event(cluster, &ns, "Unwired Secret/db"));
    let refreshed = cluster.patch(&db, json!({"data": {"password": base64("salted")}})).ok().body;
    assert_eq!((refreshed.annotation(MATCH), refreshed.annotation(WIRED)), (None, None));
    assert_has(&cluster.create(&app).ok().warnings, &["unstable-data"]);
    eventually("the Event", || has_event(cluster, &ns, "UnstableData ExternalSecret/db"));

    let report = audit(cluster, &ns);
    assert!(findings(&report).contains(&"unstable-data ExternalSecret/db".to_owned()), "{}", report.out);
    assert!(!report.out.contains("missing-match"), "{}", report.out);
    assert_eq!([&report.json()["summary"]["paired"], &report.json()["summary"]["unpaired"]], [0, 1]);
    assert_has(&cluster.run(&format!("explain secret/db -n {ns}")).out, &["Deployment app: the Secret gets no match"]);

    let mended = json!({"spec": {"target": {"template": {"data": {"password": "{{ .password }}"}}}}});
    assert_eq!(cluster.patch(&hashing(&ns), mended).ok().warnings, "");
    eventually("the wiring", || cluster.get(&db).is_wired() && cluster.get(&app).is_wired());
}

#[test]
fn two_orphans_with_one_target_conflict_and_two_that_merge_do_not() {
    let cluster = &SHARED.cluster;
    let ns = cluster.namespace("");
    let db = managed_secret(&ns, "db");
    cluster.create(&db).ok();
    assert_eq!(cluster.create(&writer(&ns, "user", "Orphan")).ok().warnings, "");
    let second = writer(&ns, "password", "Orphan");
    eventually("the warning", || cluster.dry_run(&second).ok().warnings.contains("conflicting-writers"));
    assert_has(&cluster.create(&second).ok().warnings, &["password and user"]);
    eventually("the withdrawal", || cluster.get(&db).annotation(MATCH).is_none());
    assert_has(
        &audit(cluster, &ns).out,
        &["ExternalSecrets password and user overwrite each other's data in Secret db"],
    );

    for name in ["user", "password"] {
        cluster.patch(&external_secret(&ns, name), writer(&ns, name, "Merge")).ok();
    }
    eventually("the wiring", || cluster.get(&db).is_wired());
    assert!(!audit(cluster, &ns).out.contains("conflicting-writers"));
}

#[test]
fn check_gives_the_same_findings_and_its_fix_adds_no_match() {
    let app = deployment("shop", "app", &["db"]).annotated(SEARCH, "true");
    let cluster_wide = |name, namespace| {
        let spec = json!({"namespaces": [namespace], "externalSecretSpec": writer("", name, "Orphan")["spec"]});
        object("external-secrets.io/v1", "ClusterExternalSecret", "", name).with(json!({"spec": spec}))
    };
    let table = [
        (vec![hashing("shop")], vec!["unstable-data ExternalSecret/db"]),
        (
            vec![writer("shop", "a", "Orphan"), writer("shop", "b", "Orphan")],
            vec!["conflicting-writers ExternalSecret/a"],
        ),
        (
            vec![cluster_wide("a", "shop"), cluster_wide("b", "shop")],
            vec!["conflicting-writers ClusterExternalSecret/a"],
        ),
        (vec![cluster_wide("a", "east"), cluster_wide("b", "west")], vec![]),
        // As in two overlays: which of them reaches the cluster is unknown.
        (vec![external_secret("shop", "db"), hashing("shop")], vec!["unstable-data ExternalSecret/db"]),
    ];
    for (writers, expected) in table {
        let text = writers.iter().chain([&app]).map(|object| format!("---\n{object}\n")).collect::<String>();
        let check = |args: &[&str]| run(secretwire().args(["check", "-"]).args(args), &text).ok();
        assert_eq!(findings(&check(&["-o", "json"])), expected, "{text}");
        assert!(!check(&["--fix", "--dry-run"]).out.contains("+++"), "{text}");
    }
}

#[test]
fn a_pause_period_on_the_pod_template_is_misplaced() {
    let cluster = &SHARED.cluster;
    let ns = cluster.namespace("");
    cluster.create(&managed_secret(&ns, "db")).ok();
    let key = "deployment.reloader.stakater.com/pause-period";
    let app = deployment(&ns, "app", &["db"]);
    assert_has(&cluster.create(&app.pod_annotated(key, "5m")).ok().warnings, &["misplaced", key]);
    assert!(findings(&audit(cluster, &ns)).contains(&"misplaced Deployment/app".to_owned()));

    assert_eq!(cluster.patch(&app, json!({}).annotated(key, "5m")).ok().warnings, "");
    assert!(!audit(cluster, &ns).out.contains("misplaced"));
}

#[test]
fn wave_beside_our_wiring_is_a_double_restart() {
    let cluster = &SHARED.cluster;
    let ns = cluster.namespace("");
    cluster.create(&managed_secret(&ns, "db")).ok();
    let app = deployment(&ns, "app", &["db"]).annotated("wave.pusher.com/update-on-config-change", "true");
    assert_has(&cluster.create(&app).ok().warnings, &["double-restart", "Wave"]);
    assert!(findings(&audit(cluster, &ns)).contains(&"double-restart Deployment/app".to_owned()));
}

#[test]
fn a_rollout_that_waits_at_a_manual_step_is_warned_of_and_restarted_in_place() {
    let cluster = Cluster::start();
    cluster.define("argoproj.io", "Rollout", "v1alpha1");
    let install = cluster.install();
    let _serve = Serve::start(&cluster, &install, "");
    Scene::play(&cluster, managed_secret("", "db"), &[], |scene| {
        let strategy = json!({"canary": {"steps": [{"setWeight": 50}, {"pause": {}}]}});
        let rollout = scene.own(&app("app")).annotated(SEARCH, "true").with(json!({
            "apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout", "spec": {"replicas": 2, "strategy": strategy},
        }));
        cluster.create(&rollout).ok();
        let pod = |hash: &str| {
            let name = format!("app-{hash}");
            let owner =
                json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name, "uid": hash, "controller": true});
            let metadata = json!({"labels": {"rollouts-pod-template-hash": hash}, "ownerReferences": [owner]});
            let pod = pod_template("app", &["db"]).with(object("v1", "Pod", &scene.ns, &format!("{name}-a")));
            pod.with(json!({"metadata": metadata}))
        };
        let (stable, canary) = (pod("stable"), pod("canary"));
        cluster.create(&stable).ok();
        let mut restarted_at = Value::Null;
        let argo = || {
            let restart_at = cluster.get(&rollout)["spec"]["restartAt"].clone();
            if restart_at != restarted_at {
                for pod in [&stable, &canary] {
                    cluster.delete(pod);
                    cluster.create(pod).ok();
                }
                restarted_at = restart_at;
            }
            // The stand-in definition has no status subresource, so this patch moves the generation too.
            let status = json!({
                "observedGeneration": "1000", "restartedAt": restarted_at, "currentStepIndex": 1,
                "pauseConditions": [{"reason": "CanaryPauseStep"}], "replicas": 2, "updatedReplicas": 1, "availableReplicas": 2,
            });
            cluster.patch(&rollout, json!({"status": status})).ok();
        };
        cluster.meanwhile(argo, || {
            eventually("the stable pod", || cluster.get(&stable)["status"]["phase"] == "Running");
            kubelet::let_time_pass();
            scene.rotate();
            kubelet::let_time_pass();
            cluster.create(&canary).ok();

            let report = scene.run("audit --workloads rollouts").out;
            assert_has(&report, &["will-not-roll", "reloader.stakater.com/rollout-strategy: restart", "stale"]);
            assert_has(&scene.run("restart --workloads rollouts").ok().out, &["restarted, and its pods are fresh"]);
        });
        assert_eq!(cluster.get(&rollout)["spec"]["template"], rollout["spec"]["template"]);
    });
}

#[test]
fn serve_reports_a_secret_that_keeps_changing_for_no_visible_cause() {
    let cluster = &SHARED.cluster;
    let ns = cluster.namespace("");
    let db = managed_secret(&ns, "db");
    cluster.create(&db).ok();
    cluster.create(&deployment(&ns, "app", &["db"])).ok();
    eventually("the Event", || {
        cluster.patch(&db, json!({"data": {"password": base64(&cluster::unique("token"))}})).ok();
        has_event(cluster, &ns, "RestartsOften Secret/db")
    });
    assert!(cluster.get(&db).is_wired());
}
