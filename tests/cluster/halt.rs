//! `restart` by credential, and its advice where restarting cannot help. ESO and the kubelet are stand-ins.

use crate::harness::*;
use crate::site::Site;
use crate::snapshots::pods;

fn fetching(key: &str) -> Site {
    let site = Site::with_db();
    let data = json!([{"secretKey": "password", "remoteRef": {"key": key}}, {"secretKey": "a", "remoteRef": {"key": site.ns}}]);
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

/// Two namespaces that have got a new value of one key. In the first, a workload fails on it.
fn with_a_bad_value(prepare_second: impl FnOnce(&Site)) -> [Site; 2] {
    let key = cluster::unique("prod/db");
    let [east, west] = [fetching(&key), fetching(&key)];
    prepare_second(&west);
    [&east, &west].into_iter().for_each(|site| site.rotate("db", "password"));
    kubelet::let_time_pass();
    let pod = east.deploy(&deployment(&east.ns, "broken", &["db"]));
    break_pod(&east, &pod, json!({"waiting": {"reason": "CrashLoopBackOff"}}));
    [east, west]
}

#[test]
fn restart_in_one_namespace_is_halted_by_a_failure_in_another() {
    let [east, west] = with_a_bad_value(|west| drop(west.deploy(&deployment(&west.ns, "healthy", &["db"]))));
    let output = west.run("restart");
    assert_has(&output.out, &[&format!("healthy: not restarted, as Deployment {}/broken", east.ns)]);
    let generation = west.cluster.get(&deployment(&west.ns, "healthy", &[]))["metadata"]["generation"].take();
    assert_eq!((output.code, generation), (Some(1), json!(1)));
}

#[test]
fn a_halt_outlasts_failing_syncs_unless_no_sync_brought_the_value() {
    let [east, west] = with_a_bad_value(|west| drop(west.deploy(&deployment(&west.ns, "healthy", &["db"]))));
    let failing = json!([{"type": "Ready", "status": "False", "reason": "SecretSyncedError"}]);
    for (last_sync, expected) in [(pods::now(), "halted while"), (pods::now() - pods::HOUR, "would be restarted")] {
        let status = json!({"status": {"conditions": failing, "refreshTime": last_sync}});
        east.cluster.patch(&external_secret(&east.ns, "db"), status).ok();
        let plan = west.cluster.run("restart -A --dry-run").out;
        assert_has(&plan, &[&format!("{}/healthy: {expected}", west.ns)]);
    }
}

#[test]
fn a_restart_for_one_credential_does_not_bring_the_bad_value_of_another() {
    let good = cluster::unique("prod/mail");
    let [east, west] = with_a_bad_value(|west| {
        let data = json!([{"secretKey": "password", "remoteRef": {"key": good}}]);
        west.create(&external_secret(&west.ns, "mail").with(json!({"spec": {"data": data}})));
        west.create(&managed_secret(&west.ns, "mail"));
        west.deploy(&deployment(&west.ns, "both", &["db", "mail"]));
        west.deploy(&deployment(&west.ns, "only-mail", &["mail"]));
        west.rotate("mail", "password");
    });
    let plan = west.cluster.run(&format!("restart --remote-key {good} -A --dry-run")).ok().out;
    let halted = format!("both: halted while Deployment {}/broken", east.ns);
    assert_has(&plan, &[&halted, "only-mail: would be restarted"]);

    let audit = west.cluster.run("audit -A").out;
    let advises = |name| audit.contains(&format!("secretwire restart deployment/{name} -n {}", west.ns));
    assert_eq!(["both", "only-mail"].map(advises), [false, true], "{audit}");

    let output = west.cluster.with_kubelet(&west.ns, || west.cluster.run(&format!("restart --remote-key {good} -A")));
    let generation = |name| west.cluster.get(&deployment(&west.ns, name, &[]))["metadata"]["generation"].clone();
    assert_eq!((output.code, ["both", "only-mail"].map(generation)), (Some(1), [json!(1), json!(2)]), "{output:?}");
}

#[test]
fn a_stateful_set_that_waits_for_an_unready_pod_is_not_patched_and_that_pod_is_evicted() {
    let site = Site::with_db();
    let set = workload("StatefulSet", &site.ns, "set", &["db"]);
    let pod = site.deploy(&set);
    break_pod(&site, &pod, json!({"running": {"startedAt": pods::now() - pods::HOUR}}));
    site.rotate("db", "password");
    for command in ["audit", "wait db --timeout 0s"] {
        assert_has(&site.run(command).out, &[&format!("secretwire restart statefulset/set -n {}", site.ns)]);
    }
    site.run("restart --timeout 3s");
    assert_eq!(site.cluster.request("GET", &pod.path(), None).status, 404);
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
