//! Secret values, and digests of them, go nowhere.

use crate::SHARED;
use crate::harness::install::Stack;
use crate::harness::*;

const MARKER: &str = "marker-7f3a9c";

#[test]
fn a_secrets_value_reaches_no_log_warning_event_metric_or_audit_annotation() {
    let Stack { cluster, serve, .. } = &*SHARED;
    let ns = cluster.namespace("inject=off");
    let db = secret(&ns, "db")
        .annotated(DATA_HASH, MARKER)
        .annotated(SEARCH, "true")
        .with(json!({"stringData": {"k": MARKER}}));
    let mut app = deployment(&ns, "app", &["db"]).pod_annotated("reloader.stakater.com/last-reloaded-from", MARKER);
    app["spec"]["template"]["spec"]["containers"][0]["env"] = json!([{"name": "STAKATER_DB_SECRET", "value": MARKER}]);

    let mut said = cluster.apply(&db).ok().err + &cluster.apply(&app).ok().err;
    eventually("the findings", || cluster.events(&ns).len() == 3);
    cluster.patch(&namespace(&ns, ""), namespace(&ns, "inject=on")).ok();
    eventually("the backfill", || cluster.events(&ns).len() == 5);
    said += &cluster.apply(&db.with(json!({"stringData": {"k": format!("{MARKER}-2")}}))).ok().err;
    for broken in [db.with(json!({"metadata": {"labels": MARKER}})), db.with(json!({"metadata": MARKER}))] {
        said += &serve.review("/mutate", &review(&broken)).to_string();
    }
    said += &serve.post("/validate", "application/json", format!(r#"{{"request":"{MARKER}"}}"#).as_bytes()).1;

    let events = json!(cluster.list(&format!("/api/v1/namespaces/{ns}/events"))).to_string();
    for text in [said, events, serve.process.log(), serve.ops("/metrics").1, json!(cluster.audit(&ns)).to_string()] {
        assert!(text.len() > 100);
        assert!(!text.contains(MARKER) && !text.contains(&base64(MARKER)[..12]), "{text}");
    }
}
