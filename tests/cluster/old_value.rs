//! `wait --old-value-file`, and what only a real API server shows of the proof. ESO and the kubelet are stand-ins.

use crate::harness::process::run;
use crate::harness::proxy::Proxy;
use crate::harness::*;
use crate::site::Site;
use crate::snapshots::pods;

const LEAKED: &str = "marker/7f3a+9c:leak";

#[test]
fn the_value_is_found_in_every_kind_and_form_and_goes_nowhere() {
    let site = Site::new();
    let (ns, cluster) = (&site.ns, site.cluster);
    let with = |object: Value, field: &str, text: String| site.create(&object.with(json!({field: {"k": text}})));
    with(secret(ns, "url"), "stringData", "postgres://app:marker%2F7f3a%2B9c%3Aleak@db".into());
    with(
        secret(ns, "pull"),
        "stringData",
        json!({"auths": {"r": {"auth": base64(&format!("me:{LEAKED}"))}}}).to_string(),
    );
    with(secret(ns, "innocent"), "stringData", "marker/7f3a".into());
    with(object("v1", "ConfigMap", ns, "settings"), "data", format!("password = {LEAKED}\n"));
    let mut app = deployment(ns, "app", &[]);
    app["spec"]["template"]["spec"]["containers"][0]["env"] = json!([{"name": "PASSWORD", "value": LEAKED}]);
    site.deploy(&app);

    let proxy = Proxy::start(cluster, &cluster.kubeconfig);
    let (requests, seen) = std::sync::mpsc::channel();
    proxy.intercept(move |line| requests.send(line.to_owned()).err().map(|_| 500));
    let ask = |format: &str| {
        let args = ["wait", "-n", ns, "--old-value-file", "-", "--timeout", "0s", "-o", format];
        run(secretwire().env("KUBECONFIG", &proxy.kubeconfig).args(args), format!("{LEAKED}\r\n"))
    };
    let outputs = ["json", "text", "html"].map(ask);
    let found = verdict(&outputs[0]);
    let expected =
        ["Secret/pull", "Secret/url", "ConfigMap/settings", "Deployment/app"].map(|id| format!("old-value {id}"));
    assert!(found.starts_with("1, ") && found.matches("old-value").count() == 4, "{found}");
    assert_has(&found, &expected.each_ref().map(String::as_str));

    let requests = Vec::from_iter(seen.try_iter());
    assert!(requests.len() > 10 && requests.iter().all(|line| line.starts_with("GET ")), "{requests:?}");
    let digest = regex::Regex::new("[0-9a-f]{16}").unwrap();
    for text in outputs.iter().flat_map(|output| [&output.out, &output.err]).chain(&requests) {
        assert!(!text.contains("7f3a") && !text.contains(&base64(LEAKED)[..12]), "{text}");
        assert!(!digest.is_match(text), "a digest in {text}");
    }
}

#[test]
fn a_probe_holds_and_a_config_map_that_is_gone_under_its_pod_is_an_assumption() {
    let site = Site::with_db();
    let settings = site.create(&object("v1", "ConfigMap", &site.ns, "settings").with(json!({"data": {"k": LEAKED}})));
    let with = |name, container| {
        let mut app = deployment(&site.ns, name, &["db"]);
        let main = &mut app["spec"]["template"]["spec"]["containers"][0];
        *main = main.with(container);
        app
    };
    let probing = with("probing", json!({"livenessProbe": {"exec": {"command": ["redis-cli", "-a", LEAKED]}}}));
    site.create(&probing);
    site.deploy(&with(
        "reading",
        json!({"env": [{"name": "K", "valueFrom": {"configMapKeyRef": {"name": "settings", "key": "k"}}}]}),
    ));
    let question = format!(
        "db --strict --old-value-file {}",
        site.cluster.dir.write(&cluster::unique("old"), format!("PASSWORD={LEAKED}\n"))
    );
    assert_has(&site.look(&question), &["old-value ConfigMap/settings", "old-value Deployment/probing"]);
    site.cluster.delete(&probing);
    site.cluster.delete(&settings);
    assert_eq!(site.look(&question), "2");
    assert_has(
        &site.run(&format!("wait {question} --timeout 0s")).out,
        &["/settings: it never had the old value, although"],
    );
}

#[test]
fn a_missing_optional_source_is_an_assumption_until_its_pods_are_younger_than_the_rotation() {
    let site = Site::with_db();
    let reading = |name: &str, source: Value| {
        let mut app = deployment(&site.ns, name, &[]);
        app["spec"]["template"]["spec"]["containers"][0]["env"] = json!([{"name": "K", "valueFrom": source}]);
        site.deploy(&app)
    };
    let optional = |name| json!({"name": name, "key": "k", "optional": true});
    let deploy_readers = |suffix: &str| {
        [
            reading(&format!("secret-{suffix}"), json!({"secretKeyRef": optional("copy")})),
            reading(&format!("config-map-{suffix}"), json!({"configMapKeyRef": optional("settings")})),
        ]
    };
    let older = deploy_readers("old");
    site.rotate("db", "password");
    kubelet::let_time_pass();
    site.deploy(&deployment(&site.ns, "app", &["db"]));
    deploy_readers("new");

    let file = site.cluster.dir.write(&cluster::unique("old"), LEAKED);
    let wait = || site.run(&format!("wait db --strict --timeout 0s --old-value-file {file}"));
    let output = wait();
    assert_eq!(output.code, Some(2), "{output:?}");
    assert_has(
        &output.out,
        &["may have gone since secret-old-0 started", "may have gone since config-map-old-0 started"],
    );
    for pod in &older {
        site.cluster
            .kubectl(&format!("delete pod -n {} {} --force", site.ns, pod["metadata"]["name"].as_str().unwrap()), "")
            .ok();
    }
    wait().ok();
}

#[test]
fn bad_input_exits_2_with_its_cause_and_repeats_no_value() {
    let site = Site::with_db();
    let file = |content: &str| site.cluster.dir.write(&cluster::unique("value"), content);
    let cases = [
        (format!("--old-value-file {}", file("\n")), "is empty"),
        (format!("--old-value-file {}", file(&"x".repeat((1 << 20) + 1))), "limit of 1 MiB"),
        (format!("--old-value-file {LEAKED}"), "No such file"),
        (format!("--old-value-file {}", file(LEAKED)), "has the old value"),
        ("db --context nowhere".into(), "nowhere"),
        ("db --since 2999-01-01T00:00:00Z".into(), "future"),
    ];
    for (args, cause) in cases {
        let output = site.run(&format!("wait {args}"));
        assert_eq!(output.code, Some(2), "{args}");
        assert!(output.err.contains(cause) && !output.err.contains("7f3a"), "{}", output.err);
    }
}

#[test]
fn a_secret_that_only_an_operator_or_a_volume_reads_is_never_proven_clear() {
    let site = Site::with_db();
    assert_eq!(site.look("db"), "2");
    let csi = json!({"driver": "d", "volumeHandle": "h", "nodeStageSecretRef": {"namespace": site.ns, "name": "db"}});
    let spec = json!({"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "csi": csi});
    site.create(&object("v1", "PersistentVolume", "", &site.ns).with(json!({"spec": spec})));
    assert_has(&site.run("wait db").ok().out, &["Assumed", &format!("PersistentVolume {}", site.ns)]);
}

#[test]
fn a_workload_that_only_lists_the_secret_is_possibly_stale_in_audit_too() {
    let site = Site::with_db();
    site.deploy(&deployment(&site.ns, "app", &[]).annotated("secret.reloader.stakater.com/reload", "db"));
    site.rotate("db", "password");
    assert_eq!(site.look("db"), "1, possibly-stale Deployment/app");
    assert_has(&site.staleness().join(""), &["possibly-stale"]);
}

#[test]
fn a_pod_that_fails_on_the_new_value_holds_is_reported_and_stops_all_advice_to_restart() {
    let site = Site::with_db();
    site.deploy(&deployment(&site.ns, "survivor", &["db"]));
    site.rotate("db", "password");
    kubelet::let_time_pass();
    let pod = site.deploy(&deployment(&site.ns, "broken", &["db"]));
    let exit = json!({"terminated": {"startedAt": pods::now(), "finishedAt": pods::now(), "exitCode": 1}});
    let waiting = json!({"waiting": {"reason": "CrashLoopBackOff"}});
    let crashed = json!({"name": "main", "ready": false, "restartCount": 1, "state": waiting, "lastState": exit});
    pods::set_status(site.cluster, &pod, json!({"containerStatuses": [crashed]}));

    assert_eq!(site.look("db"), "1, failing Deployment/broken, stale Deployment/survivor");
    for command in ["audit", "explain db", "wait db --timeout 0s"] {
        let text = site.run(command).out;
        assert!(text.contains("CrashLoopBackOff") && !text.contains("secretwire restart"), "{text}");
    }
    eventually("the Event", || {
        site.cluster.events(&site.ns).iter().any(|event| event.contains("FailingAfterRotation"))
    });
    assert!(!site.cluster.events(&site.ns).iter().any(|event| event.contains("RotationFinished")));
}
