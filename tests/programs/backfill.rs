//! The backfill wires what came first, and restarts nothing.

use crate::SHARED;
use crate::harness::install::Stack;
use crate::harness::process::run;
use crate::harness::*;

pub fn pairs_are_wired_in_either_order_with_no_new_replica_set() {
    crate::bulk::wire_pairs_in_either_order(&SHARED.cluster, 20);
}

pub fn what_an_outage_missed_is_wired_and_unwired_with_no_new_replica_set() {
    let Stack { mut serve, install, cluster } = Stack::start("");
    serve.stop();
    let ns = cluster.namespace("");
    let app = deployment(&ns, "app", &["db"]);
    let hidden = deployment(&ns, "hidden", &["db"])
        .annotated(SEARCH, "true")
        .annotated(WIRED, "true")
        .pod_annotated(AUTO, "true");
    for object in [&external_secret(&ns, "db"), &app, &hidden] {
        cluster.create(object).ok();
    }
    cluster.await_observed(&ns);

    let _serve = Serve::start(&cluster, &install, "");
    eventually("the backfill", || cluster.get(&app).is_wired() && !cluster.get(&hidden).is_wired());
    cluster.await_observed(&ns);
    assert_eq!(cluster.replica_sets(&ns), 2);
}

pub fn helm_installs_a_workload_before_its_external_secret_and_it_ends_up_wired() {
    let cluster = &SHARED.cluster;
    let ns = cluster.namespace("validate=deny");
    let app = deployment(&ns, "app", &["db"]);
    cluster.dir.write(&format!("{ns}/Chart.yaml"), "{apiVersion: v2, name: app, version: 1.0.0}");
    cluster.dir.write(&format!("{ns}/templates/secret.yaml"), external_secret(&ns, "db").to_string());
    for (verb, app) in [("install", app.clone()), ("upgrade", app.pod_annotated("round", "2"))] {
        cluster.dir.write(&format!("{ns}/templates/app.yaml"), serde_json::to_string_pretty(&app).unwrap());
        run(cluster.client("helm").args([verb, "app", &cluster.dir.file(&ns), "-n", &ns]), "").ok();
        eventually("the wiring", || cluster.get(&app).is_wired());
    }
}
