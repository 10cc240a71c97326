//! Stamps and the keys of Secrets, as admission sees them.

use crate::SHARED;
use crate::harness::*;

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
    let time_in = |secret: &Value| {
        let stamp: Value = serde_json::from_str(secret.annotation(STAMP).unwrap()).unwrap();
        stamp["noLaterThan"].as_str().unwrap().to_owned()
    };
    // The time of creation is set after admission, and can be a second later than the first stamp.
    let stored = cluster.get(&db);
    let expected = time_in(&stored).max(stored["metadata"]["creationTimestamp"].as_str().unwrap().to_owned());
    for value in [json!(forged), json!("junk"), Value::Null] {
        let stored = cluster.patch(&db, json!({"metadata": {"annotations": {STAMP: value}}})).ok().body;
        assert_eq!(time_in(&stored), expected);
    }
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
    // The warnings below come from the index alone.
    cluster.await_reconciled(&[&SHARED.serve]);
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
