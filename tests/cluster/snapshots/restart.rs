//! `restart` and `rotate`. The kubelet, the Deployment controller and ESO are stand-ins.

use super::estate::ESTATE;
use super::pods::{WRITABLE, create_changed, run_for_an_hour};
use super::transcript::{as_user, assert_snapshot, online};
use crate::harness::kubelet::RESTARTED_AT;
use crate::harness::*;

/// Which Deployments have a restart of ours in their pod template.
fn restarts(namespace: &str) -> String {
    let line = |app: &Value| {
        let time = app["spec"]["template"].annotation(RESTARTED_AT).unwrap_or("none");
        format!("{RESTARTED_AT} of {}: {time}\n", app["metadata"]["name"])
    };
    WRITABLE.deployments(namespace).iter().map(line).collect()
}

fn paused(app: Value) -> Value {
    app.with(json!({"spec": {"paused": true}}))
}

#[test]
fn restart_as_a_dry_run() {
    let commands = [
        "restart -n staleness --dry-run",
        "restart -n staleness --dry-run --possibly-stale",
        "restart -A --dry-run",
        "restart -n unwatched --dry-run",
    ];
    let transcript = online(&ESTATE.cluster, &commands) + &as_user(&ESTATE.developer, &["restart -n wiring --dry-run"]);
    assert_snapshot("restart-dry-run", &transcript);
}

#[test]
fn restart() {
    let (cluster, ns) = (&*WRITABLE, "restart");
    cluster.create(&namespace(ns, "")).ok();
    let app = |name| deployment(ns, name, &["db"]);
    for app in [app("first"), app("second"), paused(app("paused")), app("opted-out").annotated(AUTO, "false")] {
        run_for_an_hour(cluster, &app);
    }
    create_changed(cluster, &managed_secret(ns, "db"));
    let transcript = cluster.with_kubelet(ns, || online(cluster, &["restart -n restart --max-restarts 1"]));
    assert_snapshot("restart", &(transcript + &restarts(ns)));
}

#[test]
fn rotate_as_a_dry_run() {
    let file = ESTATE.cluster.dir.write("password", "second\n");
    let commands = [
        "rotate db -n wiring --dry-run",
        "rotate es/db -n staleness --dry-run",
        &format!("rotate plain -n wiring --dry-run --from-file {file} --from-file token={file}"),
        &format!("rotate db -n wiring --dry-run --from-file {file}"),
        "rotate plain -n wiring --dry-run",
        "rotate created-once -n wiring --dry-run",
        "rotate unmatched -n wiring --dry-run",
        "rotate no-match -n wiring --dry-run",
        "rotate absent -n wiring --dry-run",
    ];
    let transcript =
        online(&ESTATE.cluster, &commands) + &as_user(&ESTATE.developer, &["rotate db -n wiring --dry-run"]);
    assert_snapshot("rotate-dry-run", &transcript);
}

#[test]
fn rotate_a_plain_secret() {
    let (cluster, ns) = (&*WRITABLE, "rotate");
    cluster.create(&namespace(ns, "")).ok();
    cluster.create(&secret(ns, "db")).ok();
    cluster.create(&secret(ns, "api")).ok();
    run_for_an_hour(cluster, &deployment(ns, "app", &["db"]));
    run_for_an_hour(cluster, &deployment(ns, "auto", &["api"]).annotated(AUTO, "true"));
    run_for_an_hour(cluster, &paused(deployment(ns, "paused", &["api"])));
    let file = cluster.dir.write("password", "second");
    let commands = ["db", "api"].map(|name| format!("rotate {name} -n rotate --from-file {file}"));
    let transcript = cluster.with_kubelet(ns, || online(cluster, &[&commands[0], &commands[1]]));
    assert_snapshot("rotate-plain", &(transcript + &restarts(ns)));
}

#[test]
fn rotate_an_external_secret() {
    let (cluster, ns) = (&*WRITABLE, "force");
    let (db, writer) = (managed_secret(ns, "db"), external_secret(ns, "db"));
    for object in [&namespace(ns, ""), &db, &writer] {
        cluster.create(object).ok();
    }
    run_for_an_hour(cluster, &deployment(ns, "unpaired", &["db"]));
    let eso = || {
        if cluster.get(&writer).annotation("force-sync").is_some() {
            cluster.patch(&db, json!({"data": {"password": base64("second")}})).ok();
        }
    };
    let transcript = cluster.meanwhile(eso, || online(cluster, &["rotate es/db -n force"]));
    assert_snapshot("rotate-external-secret", &(transcript + &restarts(ns)));
}
