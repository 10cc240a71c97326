//! Installing, upgrading and removing.

use std::process::Command;
use std::time::Duration;

use crate::harness::cluster::unique;
use crate::harness::load::without_a_failure;
use crate::harness::process::run;
use crate::harness::*;
use crate::node::{Node, chart, running};

const PAUSE: Duration = Duration::from_millis(50);

/// A real server-side apply that changes something each time.
fn apply(node: &Node, app: &Value, n: usize) -> Result<Value, String> {
    let app = app.with(json!({"metadata": {"labels": {"round": n.to_string()}}}));
    let request = node.agent.patch(format!("{}{}?fieldManager=stream", node.url, app.path()));
    let request =
        request.header("authorization", format!("Bearer {}", node.token)).content_type("application/apply-patch+yaml");
    let response = request.send(app.to_string()).map_err(|error| error.to_string())?;
    let (ok, text) = (response.status().is_success(), response.into_body().read_to_string().unwrap());
    if ok { Ok(serde_json::from_str(&text).unwrap()) } else { Err(text) }
}

#[test]
fn the_install_in_the_readme_warns_and_then_wires_a_running_workload() {
    let node = Node::new();
    let ns = node.namespace("");
    let (db, app) = (managed_secret(&ns, "db"), running(&ns, "app", &["db"], "/busybox sleep 9999"));
    for object in [&db, &app] {
        node.create(object).ok();
    }
    node.kubectl(&format!("-n {ns} rollout status deployment/app"), "").ok();
    let pod = node.pods(&ns)[0]["metadata"]["uid"].clone();

    // The line for kind, whose node has the image already, as this one does.
    let readme = std::fs::read_to_string(format!("{ROOT}/README.md")).unwrap();
    let install = readme.lines().filter_map(|line| line.strip_prefix("helm ")).find(|line| !line.contains("$IMAGE"));
    node.helm(&install.unwrap().replace("manifests/chart", &chart())).ok();
    node.await_rollout();
    eventually("the Event", || node.events(&ns).contains(&"MissingSearch Deployment/app".to_owned()));
    assert!(!node.get(&app).is_wired());

    node.kubectl(&format!("label namespace {ns} secretwire.dev/inject=on"), "").ok();
    eventually("the backfill", || node.get(&app).is_wired() && node.get(&db).is_wired());
    assert_eq!(node.pods(&ns)[0]["metadata"]["uid"], pod);
    node.assert_no_restarts();
    node.delete(&app);
}

#[test]
fn kustomize_goes_from_warn_only_to_wiring_to_nothing_with_no_failed_apply() {
    let node = Node::new();
    let ns = node.namespace("");
    node.create(&managed_secret(&ns, "db")).ok();
    let app = running(&ns, "app", &["db"], "/busybox sleep 9999");
    node.create(&app).ok();
    node.kubectl(&format!("-n {ns} rollout status deployment/app"), "").ok();
    let pod = || node.pods(&ns).iter().map(|pod| pod["metadata"]["uid"].clone()).collect::<Vec<_>>();
    let first = pod();

    let other = deployment(&ns, "other", &["db"]);
    without_a_failure(
        1,
        PAUSE,
        |n| apply(&node, &other, n).map(drop),
        || {
            node.kubectl(&format!("apply -k {ROOT}/manifests/warn-only"), "").ok();
            node.await_rollout();
            eventually("the Event", || node.events(&ns).contains(&"MissingSearch Deployment/app".to_owned()));
            assert!(!node.get(&app).is_wired());

            node.kubectl(&format!("apply -k {ROOT}/manifests"), "").ok();
            node.await_rollout();
            eventually("the backfill", || node.get(&app).is_wired() && node.get(&secret(&ns, "db")).is_wired());
            node.kubectl(&format!("delete -k {ROOT}/manifests"), "").ok();
        },
    );
    assert_eq!(node.webhook_configurations(), "");
    assert!(node.get(&app).is_wired());
    node.run("unwire -A").ok();
    assert_eq!((node.get(&app).annotation(SEARCH), pod()), (None, first));
    node.delete(&app);
}

#[test]
fn unwire_works_straight_after_helm_has_turned_injection_off() {
    let node = Node::with_helm_3();
    let ns = node.namespace("");
    node.release("");
    let (db, app) = (managed_secret(&ns, "db"), deployment(&ns, "app", &["db"]).with(json!({"spec": {"replicas": 0}})));
    node.create(&db).ok();
    node.create(&app).ok();
    eventually("the wiring", || node.get(&app).is_wired() && node.get(&db).is_wired());

    node.helm("upgrade secretwire manifests/chart --reset-then-reuse-values --wait --set warnOnly=true").ok();
    assert_has(&node.run(&format!("unwire -n {ns}")).ok().err, &["Waiting for the replicas"]);
    node.await_rollout();
    assert!(!node.get(&app).is_wired() && !node.get(&db).is_wired());
}

#[test]
fn with_no_access_to_secrets_a_rotation_finds_both_annotations_in_place() {
    let node = Node::new();
    let ns = node.namespace("");
    let (db, app) = (managed_secret(&ns, "db"), running(&ns, "app", &["db"], "/busybox sleep 9999"));
    for object in [&external_secret(&ns, "db"), &db, &app] {
        node.create(object).ok();
    }
    node.kubectl(&format!("-n {ns} rollout status deployment/app"), "").ok();
    let pod = node.pods(&ns)[0]["metadata"]["uid"].clone();

    // "With the least rights" in docs/install.md, and then the first right that it adds.
    let tls = node.dir.file("least-privilege");
    node.run(&format!("certs --out {tls} --host secretwire.secretwire.svc")).ok();
    node.kubectl(&format!("apply -f {ROOT}/manifests/base/namespace.yaml"), "").ok();
    node.kubectl(
        &format!("-n secretwire create secret tls secretwire-tls --cert {tls}/tls.crt --key {tls}/tls.key"),
        "",
    )
    .ok();
    node.release(&format!(
        "--set warnOnly=true,rbac.secrets=false,rbac.write=false \
         --set certificate.source=secret,certificate.secretName=secretwire-tls --set-file certificate.caBundle={tls}/ca.crt"
    ));
    eventually("the Event", || node.events(&ns) == ["MissingSearch Deployment/app"]);
    assert_has(&node.run("verify").ok().out, &["no access to Secrets"]);
    node.release("--reset-then-reuse-values --set warnOnly=false,rbac.write=true");
    for verb in ["get", "list", "watch", "patch", "update"] {
        let question = format!("auth can-i {verb} secrets -n {ns} --as {}", cluster::SERVICE_ACCOUNT);
        assert_eq!(node.kubectl(&question, "").out.trim(), "no", "{verb}");
    }

    eventually("the backfill", || node.get(&app).is_wired());
    assert!(!node.get(&db).is_wired());
    kubelet::let_time_pass();
    let rotated = node.patch(&db, json!({"data": {"password": base64("second")}})).ok().body;
    assert_eq!((rotated.annotation(MATCH), node.get(&app).annotation(SEARCH)), (Some("true"), Some("true")));

    // No Reloader runs here, so the pod stays, and the user's own rights find it.
    assert_eq!(node.pods(&ns)[0]["metadata"]["uid"], pod);
    assert!(findings(&node.run(&format!("audit -n {ns} -o json"))).contains(&"stale Deployment/app".to_owned()));
    let log = node.kubectl("-n secretwire logs -l app.kubernetes.io/name=secretwire --tail -1", "").ok().out;
    assert!(log.contains("off without access to Secrets") && !log.contains("forbidden"), "{log}");
    node.assert_no_restarts();
    node.delete(&app);
}

#[test]
fn under_fail_no_apply_fails_across_an_upgrade_a_deleted_pod_and_two_ca_rotations() {
    let node = Node::new();
    let ns = node.namespace("");
    let values = "--set certificate.caValidity=1m";
    node.release(values);
    node.release(&format!("{values} --set webhook.failurePolicy=Fail"));
    node.create(&external_secret(&ns, "db")).ok();
    let stored = || node.get(&secret("secretwire", "secretwire-ca"))["data"].clone();

    // Each change of a bundle makes the API server open new connections, so no old one hides a bad certificate.
    let request = |n: usize| {
        let app = apply(&node, &deployment(&ns, &format!("app-{}", n % 20), &["db"]), n)?;
        app.is_wired().then_some(()).ok_or("not wired".to_owned())
    };
    let applies = without_a_failure(2, PAUSE, request, || {
        let mut authorities = vec![stored()["current.crt"].clone()];
        node.release(&format!("{values} --set webhook.failurePolicy=Fail --set log.format=json"));
        for _ in 0..2 {
            eventually("a whole rotation", || {
                let data = stored();
                !authorities.contains(&data["current.crt"]) && data["retiring.crt"].is_null()
            });
            authorities.push(stored()["current.crt"].clone());
            node.delete(&object(
                "v1",
                "Pod",
                "secretwire",
                node.pods("secretwire")[0]["metadata"]["name"].as_str().unwrap(),
            ));
            node.await_rollout();
        }
        node.assert_no_restarts();
        node.release(values);
        node.helm("uninstall secretwire").ok();
    });
    println!("{applies} applies, none failed");
    assert_eq!(node.webhook_configurations(), "");
}

#[test]
fn helm_3_installs_it_and_verify_sees_a_firewall_and_zero_replicas_block_nothing() {
    let node = Node::with_helm_3();
    let ns = node.namespace("");
    node.release("");
    node.create(&external_secret(&ns, "db")).ok();
    assert!(node.dry_run(&deployment(&ns, "app", &["db"])).ok().body.is_wired());

    let nft = |script: &str| run(Command::new("nft").args(["-f", "-"]), script).ok();
    nft(
        "table inet test { chain out { type filter hook output priority 0; ip daddr != 10.244.0.1 tcp dport 10250 drop; }; }",
    );
    let blocked = node.run("verify");
    nft("delete table inet test");
    assert_eq!(blocked.code, Some(1));
    assert_has(&blocked.out, &["firewall", "port 10250"]);

    node.release("--set replicas=0");
    assert_has(&node.run("verify").out, &["no pod behind Service secretwire/secretwire is ready"]);
    node.create(&managed_secret(&ns, "db")).ok();
    node.patch(&external_secret(&ns, "db"), json!({"metadata": {"annotations": {"force-sync": "1"}}})).ok();
    let app = running(&ns, "app", &["db"], "/busybox sleep 9999");
    node.create(&app).ok();
    node.kubectl(&format!("-n {ns} rollout status deployment/app --timeout 120s"), "").ok();
    node.delete(&app);
}

#[test]
fn a_release_moves_to_a_certificate_from_a_secret_and_verify_sees_a_wrong_bundle() {
    let node = Node::new();
    let tls = node.dir.file("webhook");
    node.run(&format!("certs --out {tls} --host secretwire.secretwire.svc")).ok();
    node.release("");
    node.kubectl(&format!("-n secretwire create secret tls own --cert {tls}/tls.crt --key {tls}/tls.key"), "").ok();
    let values =
        "--set certificate.source=secret,certificate.secretName=own,rbac.write=false --set-file certificate.caBundle";
    node.release(&format!("--force-conflicts {values}={tls}/ca.crt"));
    assert!(node.dry_run(&managed_secret("default", "db")).ok().body.is_wired());

    node.helm(&format!("upgrade secretwire {} {values}={}", chart(), node.dir.file("tls/ca.crt"))).ok();
    eventually("verify to blame the bundle", || {
        node.run("verify").out.contains("the pods can be reached, so the caBundle")
    });
}

#[test]
fn the_kubelet_swaps_the_certificate_twice_under_load_and_no_apply_fails() {
    let node = Node::new();
    let ns = node.namespace("");
    let store = |days: u32| {
        let tls = node.dir.file(&format!("for-{days}"));
        let create = format!("create secret tls own --cert {tls}/tls.crt --key {tls}/tls.key --dry-run=client -o json");
        node.kubectl("-n secretwire apply -f -", node.kubectl(&create, "").ok().out).ok();
    };
    let cas = [10, 20, 30].map(|days| {
        let tls = node.dir.file(&format!("for-{days}"));
        node.run(&format!("certs --out {tls} --host secretwire.secretwire.svc --days {days}")).ok();
        std::fs::read_to_string(format!("{tls}/ca.crt")).unwrap()
    });
    let bundle = node.dir.write("bundle.crt", cas.concat());
    node.kubectl(&format!("apply -f {ROOT}/manifests/base/namespace.yaml"), "").ok();
    store(10);
    let values =
        format!("--set certificate.source=secret,certificate.secretName=own --set-file certificate.caBundle={bundle}");
    node.release(&values);
    node.release(&format!("{values} --set webhook.failurePolicy=Fail"));

    let days_left = |pod: &Value| {
        let metrics = node.metrics(pod);
        let expiry =
            metrics.lines().find_map(|line| line.strip_prefix("secretwire_certificate_expiry_timestamp_seconds "));
        ((expiry.unwrap().parse::<f64>().unwrap() - jiff::Timestamp::now().as_second() as f64) / 86400.0).round() as u32
    };
    let app = deployment(&ns, "app", &[]);
    without_a_failure(
        2,
        PAUSE,
        |n| apply(&node, &app, n).map(drop),
        || {
            for days in [20, 30] {
                store(days);
                eventually("both pods to serve the new certificate", || {
                    // A change to a pod has the kubelet refresh its volumes now, and not at its next sync.
                    node.kubectl(&format!("-n secretwire annotate pods --all --overwrite sync={}", unique("n")), "")
                        .ok();
                    node.pods("secretwire").iter().all(|pod| days_left(pod) == days)
                });
            }
        },
    );
    node.assert_no_restarts();
}

#[test]
fn an_upgrade_renders_the_same_and_a_foreign_selector_starts_no_fight() {
    let node = Node::new();
    node.release("");
    node.release("");
    let [first, second] = [1, 2].map(|n| node.helm(&format!("get manifest secretwire --revision {n}")).ok().out);
    assert_has(&first, &["kind: MutatingWebhookConfiguration"]);
    assert_eq!(first, second);

    // As AKS does.
    let mut edited =
        node.get(&object("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "", "secretwire"));
    let expressions = edited["webhooks"][0]["namespaceSelector"]["matchExpressions"].as_array_mut().unwrap();
    expressions.push(json!({"key": "control-plane", "operator": "DoesNotExist"}));
    let stored = node.request("PUT", &edited.path(), Some(&edited)).ok().body;

    // The loop that would undo the edit also restores a bundle, and sees this later change only after the edit.
    let validating = object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "", "secretwire");
    let wipe = r#"[{"op":"remove","path":"/webhooks/0/clientConfig/caBundle"}]"#;
    node.kubectl(&format!("patch validatingwebhookconfiguration secretwire --type json -p {wipe}"), "").ok();
    eventually("the bundle", || node.get(&validating)["webhooks"][0]["clientConfig"]["caBundle"].is_string());
    assert_eq!(node.get(&edited), stored);
}
