//! `restart` by credential, and its advice where restarting cannot help. ESO and the kubelet are stand-ins.

use crate::harness::*;
use crate::site::Site;
use crate::snapshots::pods;

fn fetching(key: &str) -> Site {
    let site = Site::with_db();
    let data =
        json!([{"secretKey": "password", "remoteRef": {"key": key}}, {"secretKey": "a", "remoteRef": {"key": "a"}}]);
    let spec = json!({"secretStoreRef": {"kind": "ClusterSecretStore", "name": "vault"}, "data": data});
    site.create(&external_secret(&site.ns, "db").with(json!({"spec": spec, "status": {"refreshTime": pods::now()}})));
    site
}

fn break_pod(site: &Site, pod: &Value, state: Value) {
    let container = json!({"name": "main", "ready": false, "state": state});
    pods::set_status(site.cluster, pod, json!({"containerStatuses": [container]}));
}

#[test]
fn a_failure_in_one_namespace_halts_the_credential_in_another_unless_forced() {
    let key = cluster::unique("prod/db");
    let [east, west] = [fetching(&key), fetching(&key)];
    west.deploy(&deployment(&west.ns, "healthy", &["db"]));
    west.deploy(&needing_key(&west.ns, "other-key", "db", "a"));
    west.deploy(&deployment(&west.ns, "opts-out", &["db"]).annotated(IGNORE, "true"));
    west.rotate("db", "a");
    [&east, &west].into_iter().for_each(|site| site.rotate("db", "password"));
    kubelet::let_time_pass();
    let pod = east.deploy(&deployment(&east.ns, "broken", &["db"]));
    break_pod(&east, &pod, json!({"waiting": {"reason": "CrashLoopBackOff"}}));
    let generations =
        || Vec::from_iter(west.cluster.deployments(&west.ns).iter().map(|app| app["metadata"]["generation"].clone()));

    let plan = |flags| west.cluster.run(&format!("restart --remote-key {key} -A --dry-run {flags}")).ok().out;
    assert_has(&plan(""), &[&format!("healthy: halted while Deployment {}/broken fails", east.ns)]);
    assert!(!plan("").contains("would be restarted"));
    assert_has(&plan("--force"), &["healthy: would be restarted"]);

    let output = west.cluster.run(&format!("restart --remote-key {key} -A"));
    assert_has(&output.out, &[&format!("healthy: not restarted, as Deployment {}/broken", east.ns)]);
    assert!(!output.out.contains("other-key") && !output.out.contains("run secretwire restart"), "{}", output.out);
    assert_eq!((output.code, generations()), (Some(1), vec![json!(1); 3]));

    west.cluster.with_kubelet(&west.ns, || {
        west.cluster.run(&format!("restart --remote-key {key} -A --force"));
        assert_eq!(generations(), [2, 1, 1]);
        west.run("restart deployment/opts-out --force").ok();
    });
    assert_eq!(generations(), [2, 2, 1]);
    assert_has(&west.run("restart --remote-key absent").refused(), &["there is no"]);
}

#[test]
fn a_stateful_set_that_waits_for_an_unready_pod_is_not_patched_and_the_advice_is_to_delete_that() {
    let site = Site::with_db();
    let set = workload("StatefulSet", &site.ns, "set", &["db"]);
    let pod = site.deploy(&set);
    break_pod(&site, &pod, json!({"running": {"startedAt": pods::now() - pods::HOUR}}));
    site.rotate("db", "password");
    for command in ["audit", "restart", "wait db --timeout 0s"] {
        assert_has(&site.run(command).out, &[&format!("kubectl delete pod -n {} set-0", site.ns)]);
    }
    assert_eq!(site.cluster.get(&set)["metadata"]["generation"], 1);
}

#[test]
fn an_event_that_a_namespace_refuses_is_given_up() {
    let stack = install::Stack::start("");
    let (cluster, ns) = (&stack.cluster, stack.cluster.namespace("inject=off"));

    let rules = json!({"resourceRules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["events"]}]});
    let policy =
        |kind, spec| object("admissionregistration.k8s.io/v1", kind, "", "no-events").with(json!({"spec": spec}));
    cluster
        .apply(&policy(
            "ValidatingAdmissionPolicy",
            json!({"matchConstraints": rules, "validations": [{"expression": "false"}]}),
        ))
        .ok();
    cluster
        .apply(&policy(
            "ValidatingAdmissionPolicyBinding",
            json!({"policyName": "no-events", "validationActions": ["Deny"]}),
        ))
        .ok();
    cluster.create(&managed_secret(&ns, "db")).ok();
    eventually("an Event to be given up", || {
        cluster.create(&deployment(&ns, &cluster::unique("app"), &["db"]).with(json!({"spec": {"replicas": 0}}))).ok();
        stack.serve.metric("events_dropped_total") > 0.0
    });
}
