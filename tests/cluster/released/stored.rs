//! The annotations that an earlier release stored are read whole.

use base64::Engine;

use crate::harness::kubelet::RESTARTED_AT;
use crate::harness::process::free_port;
use crate::harness::*;
use crate::snapshots::estate::ESTATE;
use crate::snapshots::pods::{self, WRITABLE, create_changed, create_written_at, run_for_an_hour, written_at};

const ATTEMPTS: &str = "secretwire.dev/attempts";
const DELIVERY: &str = "secretwire.dev/delivery";
const CHANGE: &str = "2020-01-01T00:00:00Z";
const OTHER_KEYS: &str = "2019-12-01T00:00:00Z";
const BOUND: &str = "2020-02-01T00:00:00Z";

fn stored(name: &str, namespace: &str) -> Value {
    let objects: Value = serde_saphyr::from_str(include_str!("stored.yaml")).unwrap();
    objects[name].with(json!({"metadata": {"namespace": namespace}}))
}

/// The stored Secret with three times a minute apart: its change, its bound and a later write. They lie just ahead,
/// since a time from before a Secret's creation is that of a backup, and a creation cannot be dated back.
fn stored_secret(name: &str, namespace: &str) -> (Value, [jiff::Timestamp; 3]) {
    let times = [2, 3, 4].map(|minutes| pods::now() + jiff::SignedDuration::from_mins(minutes));
    let secret = stored(name, namespace);
    let stamp = secret.annotation(STAMP).unwrap().replace(CHANGE, &times[0].to_string());
    (secret.annotated(STAMP, &stamp.replace(BOUND, &times[1].to_string())), times)
}

/// When `explain` says that the Secret changed, and whether that is proven.
fn last_change(namespace: &str, name: &str) -> Value {
    let report = WRITABLE.run(&format!("explain secret/{name} -n {namespace} -o json")).json();
    let secret = &report["summary"]["secrets"][0];
    json!([secret["last_change"], secret["change_proven"]])
}

/// The object as the mutating webhook leaves it after an update.
fn admitted(old: &Value, new: &Value) -> Value {
    let update = review(new).with(json!({"request": {"operation": "UPDATE", "oldObject": old}}));
    let mut object = new.clone();
    if let Some(patch) = ESTATE.serve.review("/mutate", &update)["patch"].as_str() {
        let patch = base64::engine::general_purpose::STANDARD.decode(patch).unwrap();
        json_patch::patch(&mut object, &serde_json::from_slice::<json_patch::Patch>(&patch).unwrap()).unwrap();
    }
    object
}

#[test]
fn both_forms_of_the_stamp_give_their_time_until_the_bound_moves() {
    let ns = WRITABLE.namespace("");
    for (name, is_proven) in [("changed", true), ("bounded", false)] {
        let (secret, [change, bound, missed_write]) = stored_secret(name, &ns);
        create_written_at(&WRITABLE, &secret, bound);
        assert_eq!(last_change(&ns, name), json!([change, is_proven]));

        WRITABLE.patch(&secret, written_at(missed_write).annotated("team", "shop")).ok();
        assert_eq!(last_change(&ns, name), json!([missed_write, false]));
    }
}

#[test]
fn admission_carries_both_forms_of_the_stamp_over_an_edit_of_the_metadata() {
    let ns = WRITABLE.namespace("");
    for (name, is_proven) in [("changed", true), ("bounded", false)] {
        let (secret, [change, bound, edited_at]) = stored_secret(name, "wiring");
        let old = secret.with(written_at(bound));
        let new = admitted(&old, &old.annotated("team", "shop").with(written_at(edited_at)));
        create_written_at(&WRITABLE, &new.with(json!({"metadata": {"namespace": ns}})), edited_at);
        assert_eq!(last_change(&ns, name), json!([change, is_proven]));
    }
}

#[test]
fn what_has_the_wired_marker_is_still_ours_to_withdraw_and_to_unwire() {
    for (name, key) in [("wired", SEARCH), ("changed", MATCH)] {
        let old = stored(name, "wiring");
        assert!(admitted(&old, &old.annotated("team", "shop")).is_wired());
        let opted_out = admitted(&old, &old.annotated(IGNORE, "true"));
        assert_eq!([opted_out.annotation(key), opted_out.annotation(WIRED)], [None, None]);
    }

    let ns = WRITABLE.namespace("");
    let objects = ["wired", "changed", "bounded"].map(|name| WRITABLE.create(&stored(name, &ns)).ok().body);
    WRITABLE.run(&format!("unwire -n {ns}")).ok();
    for object in objects.map(|object| WRITABLE.get(&object)) {
        assert_eq!([SEARCH, MATCH, WIRED, STAMP].map(|key| object.annotation(key)), [None; 4]);
    }
}

/// `serve` runs as the administrator, since only Helm renders the rights to heal.
#[test]
fn healing_goes_on_from_the_attempts_in_the_lease() {
    let (cluster, ns, own) = (&*WRITABLE, "released-heal", "released-healer");
    cluster.create(&namespace(ns, "")).ok();
    cluster.create(&namespace(own, "")).ok();
    let spent = [deployment(ns, "spent", &["db"]), workload("StatefulSet", ns, "spent-set", &["db"])];
    let tried_twice = deployment(ns, "tried-twice", &["db"]);
    spent.iter().chain([&tried_twice]).for_each(|app| run_for_an_hour(cluster, app));
    let change = create_changed(cluster, &managed_secret(ns, "db"));
    let lease = stored("lease", own);
    let attempts = lease.annotation(ATTEMPTS).unwrap().replace("CHANGE", &change.to_string());
    cluster.create(&lease.annotated(ATTEMPTS, &attempts)).ok();

    let scope = format!("--namespace {own} --namespace-selector kubernetes.io/metadata.name={ns}");
    let args = format!("--heal --heal-grace 1s --backfill off {scope}");
    let _serve = Serve::spawn(cluster, &cluster.kubeconfig, free_port(), &args).ready();
    let expected =
        ["HealGaveUp Deployment/spent", "HealGaveUp StatefulSet/spent-set", "Restarted Deployment/tried-twice"];
    eventually("healing", || {
        let events = cluster.events(ns);
        expected.iter().all(|line| events.iter().any(|event| event == line))
    });
    for app in &spent {
        assert_eq!(cluster.get(app)["spec"]["template"].annotation(RESTARTED_AT), None);
    }

    let before: Vec<Value> = serde_json::from_str(&attempts).unwrap();
    let after: Vec<Value> = serde_json::from_str(cluster.get(&lease).annotation(ATTEMPTS).unwrap()).unwrap();
    for attempt in before.iter().filter(|attempt| attempt["count"] == 3) {
        assert!(after.iter().any(|kept| kept.with(attempt.clone()) == *kept), "{attempt} is not in {after:?}");
    }
    assert_eq!(after.iter().find(|attempt| attempt["name"] == "tried-twice").unwrap()["count"], 3);
}

#[test]
fn a_stamp_of_format_3_gives_the_time_of_each_key_and_loses_no_field_in_an_edit_of_the_metadata() {
    let (secret, [change, bound, edited_at]) = stored_secret("by-key", "wiring");
    let earlier = change - jiff::SignedDuration::from_mins(1);
    let secret = secret.annotated(STAMP, &secret.annotation(STAMP).unwrap().replace(OTHER_KEYS, &earlier.to_string()));
    let stamp = |secret: &Value| serde_json::from_str::<Value>(secret.annotation(STAMP).unwrap()).unwrap();
    let old = secret.with(written_at(bound));
    let new = admitted(&old, &old.annotated("team", "shop").with(written_at(edited_at)));
    assert_eq!(stamp(&new), stamp(&old).with(json!({"bound": edited_at})));

    let ns = WRITABLE.namespace("");
    create_written_at(&WRITABLE, &secret.with(json!({"metadata": {"namespace": ns}})), bound);
    let report = WRITABLE.run(&format!("explain secret/by-key -n {ns} -o json")).json();
    let key = &report["summary"]["secrets"][0]["keys"][0];
    assert_eq!(json!([key["name"], key["changed_at"]]), json!(["password", change]));
}

/// Delivery is off and so is healing, so only the stored period says that a restart is still owed.
#[test]
fn a_delivery_is_finished_from_the_period_and_the_attempts_in_the_lease() {
    let (cluster, ns, own) = (&*WRITABLE, "released-delivery", "released-deliverer");
    cluster.create(&namespace(ns, "")).ok();
    cluster.create(&namespace(own, "")).ok();
    let [spent, owed] = ["spent", "owed"].map(|name| deployment(ns, name, &["db"]));
    [&spent, &owed].into_iter().for_each(|app| run_for_an_hour(cluster, app));
    let change = create_changed(cluster, &managed_secret(ns, "db"));
    let lease = stored("delivering-lease", own);
    let attempts = lease.annotation(ATTEMPTS).unwrap().replace("CHANGE", &change.to_string());
    let periods = lease.annotation(DELIVERY).unwrap().replace("UNTIL", &pods::next_second().to_string());
    cluster.create(&lease.annotated(ATTEMPTS, &attempts).annotated(DELIVERY, &periods)).ok();

    let args = format!("--namespace {own} --namespace-selector kubernetes.io/metadata.name={ns}");
    let _serve = Serve::spawn(cluster, &cluster.kubeconfig, free_port(), &args).ready();
    eventually("the end of the delivery", || {
        let events = cluster.events(ns);
        ["HealGaveUp Deployment/spent", "Restarted Deployment/owed"]
            .iter()
            .all(|line| events.iter().any(|event| event == line))
    });
    assert_eq!(cluster.get(&spent)["spec"]["template"].annotation(RESTARTED_AT), None);

    let written = cluster.get(&lease);
    assert_eq!(written.annotation(DELIVERY), Some(&*periods));
    assert_has(written.annotation(ATTEMPTS).unwrap(), &[attempts.trim_matches(['[', ']'])]);
}
