//! From a rotation that no Reloader acts on to the people who must hear of it, and back to quiet.

use crate::harness::kubelet::let_time_pass;
use crate::harness::prometheus::Prometheus;
use crate::harness::serve::record_in;
use crate::harness::*;
use crate::node::{Node, running};

#[test]
fn a_missed_rotation_reaches_prometheus_and_a_viewer_by_name_and_restart_clears_both() {
    let node = Node::new();
    node.define_reports("openreports.io");
    node.release("--set reports.enabled=true,log.format=json");
    let replicas = node.pods("secretwire");
    let address = |pod: &Value| format!("{}:8080", pod["status"]["podIP"].as_str().unwrap());
    let prometheus = Prometheus::start(&node, &Vec::from_iter(replicas.iter().map(address)));
    let ns = node.namespace("");
    node.kubectl(&format!("-n {ns} create rolebinding team --clusterrole view --user viewer"), "").ok();
    let as_viewer = |args: &str| node.kubectl(&format!("-n {ns} --as viewer {args}"), "");
    node.create(&managed_secret(&ns, "db")).ok();
    node.create(&running(&ns, "checkout", &["db"], "/busybox sleep 9999")).ok();
    node.await_available(&ns);
    let_time_pass();
    let rotation = json!({"data": {"password": base64("second")}});
    node.request("PATCH", &format!("{}?fieldManager=rotator", secret(&ns, "db").path()), Some(&rotation)).ok();

    let alerts = || {
        let mut alerts = prometheus.firing("SecretwireStaleWorkloads");
        alerts.retain(|alert| alert["labels"]["namespace"] == ns);
        alerts
    };
    eventually("the alert", || !alerts().is_empty());
    let [alert] = &alerts()[..] else { panic!("two replicas must raise one alert") };
    assert_eq!(alert["annotations"]["summary"], format!("Deployment {ns}/checkout runs on old data of Secret db."));
    let (_, command) = alert["annotations"]["description"].as_str().unwrap().split_once("Run: secretwire ").unwrap();
    assert_has(&node.run(command).out, &["stale", "Deployment/checkout"]);
    eventually("the report", || as_viewer("get reports.openreports.io -o yaml").out.contains("policy: stale"));
    assert_has(&as_viewer("get reports.openreports.io secretwire -o yaml").ok().out, &["name: checkout", "secret: db"]);
    as_viewer("get secret db").refused();

    node.run(&format!("restart -n {ns} --yes")).ok();
    eventually("the alert to end", || alerts().is_empty());
    eventually("the report to go", || as_viewer("get reports.openreports.io -o name").ok().out.is_empty());
    let record = || {
        let log =
            node.kubectl(&format!("-n secretwire logs {}", replicas[0]["metadata"]["name"].as_str().unwrap()), "");
        record_in(&log.ok().out, &ns)
    };
    eventually("the end of the story", || record().len() >= 4);
    let record = record();
    let events: Vec<_> = record.iter().map(|line| &line["event"]).collect();
    assert_eq!(events, ["rotation", "stale", "fresh", "rotation-finished"]);
    assert_eq!([&record[0]["keys"], &record[0]["manager"], &record[1]["name"]], ["password", "rotator", "checkout"]);
    node.kubectl(&format!("delete namespace {ns} --wait=false"), "").ok();
}
