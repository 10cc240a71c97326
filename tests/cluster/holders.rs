//! Every container that reads a managed Secret is judged, by the keys that it reads, or is listed as unchecked.

use crate::harness::*;
use crate::site::Site;
use crate::snapshots::pods::{self, HOUR, WRITABLE};

#[test]
fn pods_of_any_owner_are_judged_and_never_restarted() {
    let site = Site::with_db();
    site.pod("kafka-0", "db", Some(["core.strimzi.io/v1beta2", "StrimziPodSet", "kafka"]));
    site.pod("migrate-x", "db", Some(["batch/v1", "Job", "migrate"]));
    site.pod("bare", "db", None);
    assert_eq!(site.look("db"), "0");
    site.rotate("db", "password");
    let expected = ["stale Job/migrate", "stale Pod/bare", "stale StrimziPodSet/kafka"];
    assert_eq!(site.staleness(), expected);
    assert_has(
        &site.run("audit").out,
        &["let Job migrate finish", "the controller of StrimziPodSet kafka", "no controller would make this pod again"],
    );
    assert_has(&site.run("explain db").out, &["StrimziPodSet kafka: ", "pod migrate-x: stale", "Pod bare: "]);
    assert_eq!(site.look("db"), "1, stale Job/migrate, stale Pod/bare, stale StrimziPodSet/kafka");
    let events = expected.map(|line| line.replace("stale", "Stale"));
    eventually("the Events", || events.iter().all(|event| site.cluster.events(&site.ns).contains(event)));
    site.run("restart --yes");
    assert_eq!(site.cluster.list(&format!("/api/v1/namespaces/{}/pods", site.ns)).len(), 3);
}

#[test]
fn only_the_readers_of_a_changed_key_are_stale() {
    let site = Site::with_db();
    for key in ["a", "b"] {
        site.deploy(&needing_key(&site.ns, &format!("reads-{key}"), "db", key));
    }
    site.deploy(&deployment(&site.ns, "reads-all", &["db"]));
    site.rotate("db", "added");
    assert_eq!(site.staleness(), ["stale Deployment/reads-all"]);
    site.rotate("db", "a");
    assert_eq!(site.staleness(), ["stale Deployment/reads-a", "stale Deployment/reads-all"]);
    let first = site.run("audit -o json").json()["findings"][0].take();
    assert_eq!((&first["pods"], &first["keys"]), (&json!(["reads-a-0"]), &json!(["a"])));
    assert_has(first["fix"].as_str().unwrap(), &[&format!("secretwire restart deployment/reads-a -n {}", site.ns)]);
}

#[test]
fn explain_shows_keys_remote_keys_needless_restarts_and_a_new_pod_that_crashes() {
    let site = Site::with_db();
    site.cluster.run_reloader(&reloader(&site.ns, &[&format!("--namespaces={}", site.ns)]));
    let data = ["a", "b"].map(|key| json!({"secretKey": key, "remoteRef": {"key": "prod/db", "property": key}}));
    site.create(
        &external_secret(&site.ns, "db").with(json!({"spec": {"secretStoreRef": {"name": "vault"}, "data": data}})),
    );
    site.deploy(&needing_key(&site.ns, "reads-b", "db", "b"));
    site.rotate("db", "a");
    let new = pods::roll_out(site.cluster, &needing_key(&site.ns, "reads-a", "db", "a"), 1).remove(0);
    let crashing = json!([{"name": "main", "state": {"waiting": {"reason": "CrashLoopBackOff"}}}]);
    pods::set_status(site.cluster, &new, json!({"phase": "Running", "containerStatuses": crashing}));
    assert_has(
        &site.run("explain --remote-key prod/db --store vault").out,
        &[
            "fetches remote key prod/db from store vault, into a, b",
            "read by Deployment reads-a; a change of it also restarts Deployment reads-b, which is not needed",
            "reads only b",
            "pod reads-b-0: fresh",
            "pod reads-a-0: main is failing with CrashLoopBackOff; the pod was made after the change",
        ],
    );
    assert_has(
        &site.run("explain --remote-key prod/db --store aws").refused(),
        &["there is no ExternalSecret that fetches"],
    );
}

#[test]
fn a_program_that_rereads_its_files_is_neither_wired_nor_stale_unless_it_has_a_sub_path() {
    let site = Site::with_db();
    for (name, sub_path) in [("whole", None), ("sub-path", Some("a"))] {
        let container = json!({"name": "main", "image": "app", "volumeMounts": [{"name": "db", "mountPath": "/db", "subPath": sub_path}]});
        let spec = json!({"containers": [container], "volumes": [{"name": "db", "secret": {"secretName": "db"}}]});
        let app = deployment(&site.ns, name, &[]).with(json!({"spec": {"template": {"spec": spec}}}));
        site.deploy(&app.annotated("secretwire.dev/reloads-files", "true"));
        assert_eq!(site.cluster.get(&app).is_wired(), sub_path.is_some());
    }
    site.rotate("db", "a");
    assert_eq!(site.staleness(), ["stale Deployment/sub-path"]);
    assert_eq!(site.look("db"), "1, stale Deployment/sub-path, refreshing Deployment/whole");
}

#[test]
fn a_later_start_proves_nothing_while_a_kubelet_may_cache_an_immutable_secret() {
    let site = Site::new();
    let db = site.db().with(json!({"immutable": true}));
    assert_has(&site.cluster.create(&db).ok().warnings, &["immutable-secret"]);
    let old = site.pod("old", "db", None);
    assert_eq!(site.look("db"), "0");
    kubelet::let_time_pass();
    site.cluster.delete(&db);
    site.create(&db.with(json!({"data": {"password": base64("second")}})));
    kubelet::let_time_pass();
    let new = site.pod("new", "db", None);
    site.cluster.delete(&old);
    assert_eq!(site.look("db"), "1, possibly-stale Pod/new");
    assert_has(&site.run("audit").out, &["immutable-secret", "stop every pod that uses this one"]);

    site.cluster.delete(&new);
    eventually("the stamp to say so", || site.cluster.get(&db).annotation(STAMP).unwrap().contains("clear"));
    kubelet::let_time_pass();
    site.pod("newest", "db", None);
    assert_eq!(site.look("db"), "0");
}

#[test]
fn secrets_outside_the_coverage_that_changed_under_pods_are_named_with_the_flag_that_covers_them() {
    let site = Site::new();
    site.create(
        &secret(&site.ns, "synced").with(json!({"metadata": {"labels": {"secrets-store.csi.k8s.io/managed": "true"}}})),
    );
    site.pod("app", "synced", None);
    site.run("audit --strict").ok();
    site.rotate("synced", "password");
    assert_has(&site.run("audit").ok().out, &["/synced): add --secrets eso,secrets-store-csi", "1 thing not checked"]);
    assert_eq!(site.run("audit --strict").code, Some(2));
    assert_eq!(findings(&site.run("audit --secrets secrets-store-csi -o json")), ["possibly-stale Pod/app"]);
}

#[test]
fn times_that_cannot_be_right_never_make_a_pod_fresh() {
    let site = Site { cluster: &WRITABLE, ns: WRITABLE.namespace("") };
    let (cluster, now) = (site.cluster, pods::now());
    let stamp = |changed: Value, bound: Value| json!({"changedAt": changed, "bound": bound}).to_string();
    let far = "2099-01-01T00:00:00Z".parse().unwrap();
    let cases = [
        ("restored", pods::written_at(now - HOUR * 48), -HOUR, "1, possibly-stale Pod/restored"),
        ("restored-stamp", pods::changed_at(now - HOUR * 48), -HOUR, "1, possibly-stale Pod/restored-stamp"),
        (
            "cleared",
            json!({"metadata": {"managedFields": [{}]}}).annotated(STAMP, &stamp(json!(now + HOUR / 60), Value::Null)),
            HOUR / 30,
            "2",
        ),
        ("future", pods::written_at(far), HOUR / 60, "2"),
        ("future-stamp", pods::changed_at(far), HOUR / 60, "2"),
    ];
    for (name, metadata, start, expected) in cases {
        let (pod, db) = (site.pod(name, name, None), managed_secret(&site.ns, name));
        site.create(&db);
        cluster.patch(&db, metadata).ok();
        pods::start(cluster, &pod, now + start);
        assert_eq!(site.look(name), expected, "{name}");
        let report = site.run("audit").out;
        assert_has(&report, &[&format!("{}/{name}", if expected == "2" { &site.ns } else { "Pod" })]);
    }
}
