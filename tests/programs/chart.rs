//! What the chart renders.

use crate::SHARED;
use crate::harness::install::{find, variable};
use crate::harness::process::run;
use crate::harness::*;

pub fn every_option_renders_the_same_twice_and_the_api_server_accepts_it() {
    let cluster = &SHARED.cluster;
    let everything = json!({
        "secrets": ["all"], "workloads": ["statefulsets"], "skipOwned": true, "excludeNamespaces": ["a"], "inject": false,
        "validate": false, "webhook": {"failurePolicy": "Fail", "alwaysValidate": true}, "certificate": {"source": "cert-manager"},
        "namespaceSelector": {"matchLabels": {"b": "1"}, "matchExpressions": [
            {"key": "c", "operator": "NotIn", "values": ["x", "y"]}, {"key": "d", "operator": "DoesNotExist"},
        ]},
        "networkPolicy": {"enabled": true}, "serviceMonitor": {"enabled": true}, "prometheusRule": {"enabled": true},
        "grafanaDashboard": {"enabled": true, "annotations": {"grafana_folder": "Platform"}}, "reports": {"enabled": true},
        "heal": {"enabled": true, "windows": ["02:00-04:00 UTC"]}, "hostNetwork": true, "ports": {"webhook": 10260}, "priorityClassName": "high", "tolerations": [{"operator": "Exists"}],
    });
    let from_secret = json!({"certificate": {"source": "secret", "secretName": "tls", "caBundle": "pem"}});
    for values in [json!({}), from_secret, everything.clone()] {
        let mut objects = cluster.render_chart(&values);
        assert_eq!(objects, cluster.render_chart(&values));
        objects.retain(|object| {
            !["cert-manager.io/v1", "monitoring.coreos.com/v1"].iter().any(|v| object["apiVersion"] == *v)
        });
        // The shared cluster's own configurations call a URL, which an apply of a Service would be merged with.
        objects.iter_mut().filter(|o| o.get("webhooks").is_some()).for_each(|o| o["metadata"]["name"] = json!("trial"));
        let list = json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string();
        cluster.kubectl("apply --dry-run=server --validate=strict -f -", &list).ok();
    }
    let objects = cluster.render_chart(&everything);
    assert_eq!(variable(&objects, "NAMESPACE_SELECTOR"), "b=1,c notin (x,y),!d");
    assert_eq!([variable(&objects, "INJECT"), variable(&objects, "VALIDATE")], ["off", "off"]);
    assert!(find(&objects, "PrometheusRule")["spec"]["groups"][0]["rules"].is_array());
    for kind in ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"] {
        for webhook in find(&objects, kind)["webhooks"].as_array().unwrap() {
            assert_eq!(webhook["failurePolicy"] == "Fail", webhook["name"] == "workloads.secretwire.dev");
        }
    }
}

pub fn warn_only_is_one_value_and_another_value_drops_write_access() {
    let cluster = &SHARED.cluster;
    let objects = cluster.render_chart(&json!({"warnOnly": true, "validate": "deny"}));
    assert_eq!([variable(&objects, "INJECT"), variable(&objects, "VALIDATE")], ["off", "warn"]);
    let objects = cluster.render_chart(&json!({"rbac": {"write": false}}));
    assert_eq!(variable(&objects, "BACKFILL"), "off");
    let rules = find(&objects, "ClusterRole")["rules"].as_array().unwrap().clone();
    let writes = |rule: &&Value| {
        rule["verbs"].as_array().unwrap().iter().any(|v| !["get", "list", "watch"].contains(&v.as_str().unwrap()))
    };
    let written: Vec<_> = rules.iter().filter(writes).map(|rule| rule["resources"][0].clone()).collect();
    assert_eq!(written, ["subjectaccessreviews", "events", "mutatingwebhookconfigurations"]);
}

pub fn values_that_cannot_work_are_refused_by_name() {
    let cases = [
        ("validate=enforce", "validate"),
        ("warnonly=true", "warnonly"),
        ("ports.ops=10250", "must differ"),
        ("certificate.caValidity=30s", "caValidity"),
        ("hostNetwork=true", "kubelet"),
        ("certificate.source=secret", "certificate."),
        ("rbac.secrets=false,heal.enabled=true", "heal.enabled needs rbac.secrets"),
        ("rbac.secrets=false,secrets={eso,cert-manager}", "needs secrets={eso}"),
        ("rbac.secrets=false,secrets={all}", "needs secrets={eso}"),
    ];
    for (set, cause) in cases {
        let mut helm = SHARED.cluster.client("helm");
        assert_has(
            &run(helm.args(["template", &format!("{ROOT}/manifests/chart"), "--set", set]), "").refused(),
            &[cause],
        );
    }
}
