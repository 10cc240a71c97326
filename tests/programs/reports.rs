//! Report objects, against the real definitions and the chart's RBAC.

use crate::harness::install::Stack;
use crate::harness::*;
use crate::shop::{self, MARKER, NS};

const OPEN_REPORTS: &str = "/apis/openreports.io/v1alpha1/reports";
const POLICY_REPORTS: &str = "/apis/wgpolicyk8s.io/v1alpha2/policyreports";

fn with_reports() -> Stack {
    shop::install(json!({"reports": {"enabled": true}}))
}

/// As sorted lines of `result policy name`.
fn results(cluster: &Cluster, path: &str) -> Vec<String> {
    let line = |each: &Value| {
        format!("{} {} {}", each["result"], each["policy"], each["resources"][0]["name"]).replace('"', "")
    };
    let mut lines = Vec::new();
    for report in cluster.list(path) {
        lines.extend(report["results"].as_array().unwrap().iter().map(line));
    }
    lines.sort();
    lines
}

pub fn reports_follow_the_findings_under_either_definition_and_settle() {
    let Stack { cluster, install, mut serve } = with_reports();
    let second = Serve::second(&cluster, &install, "--reports on");
    shop::open(&cluster, "restarted on Sundays");
    let expected = ["fail cannot-wire mailer", "fail stale checkout", "skip stale ledger", "warn sync-failing mail"];

    for (group, path) in [("wgpolicyk8s.io", POLICY_REPORTS), ("openreports.io", OPEN_REPORTS)] {
        cluster.define_reports(group);
        eventually("the report", || results(&cluster, path) == expected);
        let report = cluster.list(path).remove(0);
        assert_eq!(report["summary"], json!({"pass": 0, "fail": 2, "warn": 1, "error": 0, "skip": 1}));
        // The API server drops each field that the schema lacks.
        for result in report["results"].as_array().unwrap() {
            let fields: Vec<_> = result.as_object().unwrap().keys().map(String::as_str).collect();
            assert_eq!(
                fields.join(" "),
                "category message policy properties resources result rule scored severity source"
            );
        }
    }
    eventually("the earlier report to go", || cluster.list(POLICY_REPORTS).is_empty());
    assert_eq!(serve.process.log().matches("has neither").count(), 1);

    cluster.delete(&cluster.list(OPEN_REPORTS)[0]);
    eventually("it to be back", || results(&cluster, OPEN_REPORTS) == expected);
    let dissenter = Serve::second(&cluster, &install, "--reports on --rotation-check off");
    eventually("its own view", || results(&cluster, OPEN_REPORTS).len() == 2);
    let before = cluster.calls(&["update", "delete"], "/reports");
    // One for each replica, and one more that comes after whatever those have written.
    shop::await_resyncs(&cluster, 4);
    assert!(cluster.calls(&["update", "delete"], "/reports") <= before + 1, "replicas that disagree must not fight");

    drop((second, dissenter));
    serve.stop();
    for path in
        ["api/v1", "apis/apps/v1", "apis/external-secrets.io/v1"].iter().zip(["pods", "deployments", "externalsecrets"])
    {
        cluster.request("DELETE", &format!("/{}/namespaces/{NS}/{}", path.0, path.1), None).ok();
    }
    let _serve = Serve::start(&cluster, &install, "--reports on");
    eventually("the report to go with its findings", || cluster.list(OPEN_REPORTS).is_empty());
}

pub fn more_stale_workloads_than_there_are_series_fit_the_metrics_and_the_reports_and_settle() {
    crate::bulk::report_stale_workloads(1010);
}

pub fn a_secrets_value_reaches_no_report_page_record_or_series() {
    let Stack { cluster, serve, .. } = &with_reports();
    cluster.define_reports("openreports.io");
    shop::open(cluster, "restarted on Sundays");
    eventually("the report", || results(cluster, OPEN_REPORTS).len() == 4);
    cluster.deny_from_now_on(NS);
    let mut denied = deployment(NS, "denied", &[]).annotated(RELOAD, "(");
    denied["spec"]["template"]["spec"]["containers"][0]["env"] = json!([{"name": "PASSWORD", "value": MARKER}]);
    assert_eq!(cluster.create(&denied).status, 403);
    cluster.request("DELETE", &format!("/api/v1/namespaces/{NS}/pods"), None).ok();
    let events = || json!(cluster.list(&format!("/api/v1/namespaces/{NS}/events"))).to_string();
    let mut outputs = vec![json!(cluster.list(OPEN_REPORTS)).to_string(), serve.ops("/metrics").1];
    eventually("the end of the rotation", || events().contains("RotationFinished"));
    shop::start_pod(cluster, &shop::pod_of(&deployment(NS, "api", &["db"]), "x"));
    outputs.extend([events(), serve.process.log()]);
    for command in ["audit", "audit --inject on", "explain secret/db", "explain deployment/api"] {
        outputs
            .extend(["text", "json", "html"].map(|format| cluster.run(&format!("{command} -n {NS} -o {format}")).out));
    }
    outputs.push(cluster.run(&format!("wait db -n {NS} --timeout 0s -o json")).out);
    assert_has(
        &serve.process.log(),
        &["\"rotation\"", "\"stale\"", "\"fresh\"", "\"denial\"", "\"rotation-finished\""],
    );
    for text in outputs {
        assert!(text.len() > 100, "{text}");
        assert!(!text.contains(MARKER) && !text.contains(&base64(MARKER)[..12]), "{text}");
    }
}
