//! The chart's dashboard and alerts, on a real Prometheus that scrapes `serve`.

use crate::harness::install::{Stack, find};
use crate::harness::prometheus::Prometheus;
use crate::harness::*;
use crate::shop::{self, NS};

pub fn every_query_of_the_dashboard_has_data_and_the_alerts_name_their_objects() {
    let Stack { cluster, serve, .. } = &shop::install(json!({}));
    let prometheus = Prometheus::start(cluster, std::slice::from_ref(&serve.ops));
    eventually("the alert on Reloader", || prometheus.firing("SecretwireReloaderDown").len() == 1);
    shop::open(cluster, "restarted on Sundays");
    cluster.delete(&secret(NS, "mail"));
    cluster.create(&managed_secret(NS, "mail")).ok();
    let owner =
        json!({"apiVersion": "example.com/v1", "kind": "Odd", "name": "a\"} 1\n$(b)", "uid": "1", "controller": true});
    let odd = pod_template("odd", &["own"]).with(object("v1", "Pod", NS, "odd"));
    cluster.create(&managed_secret(NS, "own")).ok();
    shop::start_pod(cluster, &odd.with(json!({"metadata": {"ownerReferences": [owner]}})));
    cluster.create(&external_secret(NS, "gone").annotated(MATCH, "true")).ok();
    shop::start_pod(cluster, &pod_template("orphan", &["gone"]).with(object("v1", "Pod", NS, "orphan")));
    kubelet::let_time_pass();
    cluster.patch(&secret(NS, "own"), json!({"data": {"password": base64("second")}})).ok();

    let named = |alert: &str| {
        let name =
            |alert: &Value| format!("{}/{}", alert["labels"]["name"], alert["labels"]["secret"]).replace('"', "");
        let mut names: Vec<_> = prometheus.firing(alert).iter().map(name).collect();
        names.sort();
        names.join(" ")
    };
    for (alert, expected, code) in [
        ("SecretwireStaleWorkloads", "a___1___b_/own checkout/db", "stale"),
        ("SecretwirePossiblyStale", "mailer/mail", "possibly-stale"),
        ("SecretwireUnchecked", "orphan/gone", "does not exist"),
        ("SecretwireWiringErrors", "mailer/mail", "cannot-wire"),
        ("SecretwireSyncFailing", "mail/mail", "sync-failing"),
    ] {
        eventually(alert, || named(alert) == expected);
        let description = prometheus.firing(alert)[0]["annotations"]["description"].as_str().unwrap().to_owned();
        assert_has(&cluster.run(description.split_once("Run: secretwire ").unwrap().1).out, &[code]);
    }
    assert_eq!(
        prometheus.firing("SecretwireReloaderDown").len() + prometheus.firing("SecretwireUnexplainedWrite").len(),
        0
    );

    shop::start_pod(cluster, &odd.with(json!({"metadata": {"name": "successor"}})));
    cluster.delete(&odd);
    // It last syncs before `db` changes again, so it lags.
    let spec = cluster.get(&external_secret(NS, "db"))["spec"].clone();
    let status = json!({"refreshTime": kubelet::now(), "conditions": [{"type": "Ready", "status": "True"}]});
    cluster.create(&external_secret(NS, "db-hourly").with(json!({"spec": spec, "status": status}))).ok();
    cluster.create(&managed_secret(NS, "db-hourly")).ok();
    for _ in 0..3 {
        kubelet::let_time_pass();
    }
    cluster.patch(&secret(NS, "db"), json!({"data": {"password": base64("third")}})).ok();
    let config_map = find(&cluster.render_chart(&json!({"grafanaDashboard": {"enabled": true}})), "ConfigMap");
    let dashboard: Value = serde_json::from_str(config_map["data"]["secretwire.json"].as_str().unwrap()).unwrap();
    let ids: Vec<_> = dashboard["panels"].as_array().unwrap().iter().map(|panel| panel["id"].as_u64()).collect();
    assert_eq!(std::collections::BTreeSet::from_iter(&ids).len(), ids.len(), "each panel has its own id");
    let targets = dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap());
    let queries: Vec<_> = targets.map(|target| target["expr"].as_str().unwrap()).collect();
    assert!(queries.len() > 10);
    for query in queries {
        let query = query.replace("$namespace", NS).replace("$__rate_interval", "5m");
        eventually(&query, || prometheus.query(&query).iter().any(|series| series["value"][1] != "NaN"));
    }
}
