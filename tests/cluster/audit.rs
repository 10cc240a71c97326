//! `audit` and `explain`, on a cluster that has nothing of ours installed.

use std::sync::LazyLock;

use crate::harness::binaries::have;
use crate::harness::*;
use crate::scene::{Scene, app};

static BARE: LazyLock<Cluster> = LazyLock::new(|| {
    let cluster = Cluster::start();
    cluster.define_external_secrets("v1");
    cluster.define("apps.openshift.io", "DeploymentConfig", "v1");
    cluster
});

/// A namespace with a Reloader of its own.
fn watched(args: &[&str]) -> String {
    let ns = BARE.namespace("");
    BARE.create(&reloader(&ns, &[args, &[&format!("--namespaces={ns}")]].concat())).ok();
    ns
}

#[test]
fn audit_reports_each_kind_of_finding_and_writes_nothing() {
    let ns = watched(&[]);
    let job = json!({"template": pod_template("job", &["db"]).with(json!({"spec": {"restartPolicy": "Never"}}))});
    let failing = json!({"status": {"conditions": [{"type": "Ready", "status": "False", "reason": "SecretSyncedError", "message": "hunter2"}]}});
    let generator =
        json!({"spec": {"refreshInterval": "15m", "dataFrom": [{"sourceRef": {"generatorRef": {"name": "g"}}}]}});
    let objects = [
        managed_secret(&ns, "db").annotated(MATCH, "true"),
        external_secret(&ns, "db").with(failing),
        external_secret(&ns, "token").with(generator),
        deployment(&ns, "paired", &["db"])
            .annotated(SEARCH, "true")
            .with(json!({"metadata": {"labels": {"tier": "web"}}})),
        deployment(&ns, "unpaired", &["db"]),
        deployment(&ns, "unmatched", &["token"]).annotated(SEARCH, "true"),
        deployment(&ns, "opted-out", &["db"]).annotated(AUTO, "false"),
        workload("StatefulSet", &ns, "prometheus", &[]).annotated("prometheus-operator-input-hash", "1"),
        object("apps.openshift.io/v1", "DeploymentConfig", &ns, "old")
            .annotated("operator.openshift.io/dep-x.db.secret", "1"),
        object("batch/v1", "CronJob", &ns, "cron")
            .annotated(SEARCH, "true")
            .with(json!({"spec": {"schedule": "@yearly", "jobTemplate": {"spec": job}}})),
    ];
    objects.iter().for_each(|object| drop(BARE.create(object).ok()));
    let audit = |args: &str| BARE.run(&format!("audit -n {ns} {args}"));

    let report = audit("-o json");
    assert_eq!(report.code, Some(1));
    let unfixable = [
        "operator-managed DeploymentConfig/old",
        "operator-managed StatefulSet/prometheus",
        "restarts-often ExternalSecret/token",
        "runs-job CronJob/cron",
        "sync-failing ExternalSecret/db",
    ];
    assert_eq!(
        findings(&report),
        [&["missing-match ExternalSecret/token", "missing-search Deployment/unpaired"][..], &unfixable].concat()
    );
    let summary = &report.json()["summary"];
    assert_eq!([&summary["paired"], &summary["unpaired"], &summary["opted_out"], &summary["errors"]], [1, 2, 1, 2]);
    let fields: Vec<_> = report.json()["findings"][0].as_object().unwrap().keys().cloned().collect();
    assert_eq!(fields, ["code", "file", "fix", "kind", "line", "message", "name", "namespace", "secret", "severity"]);
    assert!(!report.out.contains("hunter2"));

    let preview = audit("--inject on -o json").ok();
    assert_eq!(findings(&preview), unfixable);
    assert_eq!(preview.json()["summary"]["patches"][0]["name"], "unpaired");
    assert_eq!(audit("--inject on --fail-on warning").code, Some(1));
    assert_eq!(findings(&audit("-l tier=web -o json").ok()), [""; 0]);
    assert_has(
        &audit("").out,
        &["1 paired, 2 unpaired, 1 opted out", "fix: add reloader", &format!("secretwire audit -n {ns} --inject on")],
    );
    assert_has(&BARE.run("audit -A").out, &[&format!("\n{ns}\n")]);
    assert_has(&BARE.run("audit -n absent").refused(), &["no namespace absent"]);
    let is_write = |entry: &Value| {
        entry["userAgent"].to_string().contains("secretwire/") && !["get", "list"].iter().any(|v| entry["verb"] == *v)
    };
    assert!(!BARE.audit("secretwire/").iter().any(is_write));
}

#[test]
fn audit_honours_reloaders_flags_and_scope() {
    let cases = [
        (Some("--auto-reload-all"), vec![]),
        (Some("--resource-label-selector=reload=yes"), vec!["missing-search Deployment/app", "no-reloader Secret/db"]),
        (Some("--resources-to-ignore=secrets"), vec!["missing-search Deployment/app", "no-reloader Namespace/"]),
        (None, vec!["missing-search Deployment/app", "no-reloader Namespace/"]),
    ];
    for (flag, expected) in cases {
        let ns = flag.map_or_else(|| BARE.namespace(""), |flag| watched(&[flag]));
        BARE.create(&managed_secret(&ns, "db").annotated(MATCH, "true")).ok();
        BARE.create(&deployment(&ns, "app", &["db"])).ok();
        let found = findings(&BARE.run(&format!("audit -n {ns} -o json")));
        assert_eq!(found.iter().map(|line| line.replace(&ns, "")).collect::<Vec<_>>(), expected, "{flag:?}");
    }
}

#[test]
fn audit_says_what_rbac_hides() {
    let ns = BARE.namespace("");
    for object in
        [external_secret(&ns, "db"), deployment(&ns, "app", &["db"]), object("v1", "ServiceAccount", &ns, "dev")]
    {
        BARE.create(&object).ok();
    }
    let audit = || BARE.run(&format!("audit -n {ns} -o json --kubeconfig {}", BARE.kubeconfig_for(&ns, "dev")));
    assert_eq!(audit().code, Some(2));
    BARE.kubectl(&format!("-n {ns} create role dev --verb list --resource deployments,externalsecrets"), "").ok();
    BARE.kubectl(&format!("-n {ns} create rolebinding dev --role dev --serviceaccount {ns}:dev"), "").ok();
    eventually("the role", || audit().code == Some(1));
    assert_eq!(findings(&audit()), ["missing-search Deployment/app"]);
    let unchecked = audit().json()["summary"]["unchecked"].to_string();
    assert_has(
        &unchecked,
        &["list secrets", "list pods", "list statefulsets", "whether a Reloader runs", "match on Secret db"],
    );
    assert!(!unchecked.contains("rollouts"));
}

#[test]
fn explain_tells_who_restarts_why_and_what_caused_the_last_rollout() {
    if !have("kube-controller-manager") {
        return;
    }
    let apps = [
        app("reloaded").annotated(SEARCH, "true"),
        app("by-hand"),
        app("synced").pod_annotated(AUTO, "true"),
        app("idle"),
    ];
    Scene::play(&BARE, managed_secret("", "db").annotated(MATCH, "true"), &apps, |scene| {
        BARE.create(&reloader(&scene.ns, &[&format!("--namespaces={}", scene.ns)])).ok();
        let synced = json!({"spec": {"refreshInterval": "1h0m0s"}, "status": {"refreshTime": kubelet::now()}});
        BARE.create(&external_secret(&scene.ns, "db").with(synced)).ok();
        scene.rotate();
        kubelet::let_time_pass();
        scene.reload("reloaded");
        BARE.kubectl(&format!("-n {} rollout restart deployment/by-hand", scene.ns), "").ok();
        BARE.kubectl(&format!("-n {} set image deployment/synced main=new --field-manager flux", scene.ns), "").ok();
        BARE.await_available(&scene.ns);

        let tree = scene.run("explain secret/db").out;
        let (restarts, misses) = tree.split_once("└─ a rotation misses").unwrap();
        assert_has(
            restarts,
            &["refreshes every 1h, last synced", "Deployment reloaded: search and match", "last rollout: Reloader, "],
        );
        assert_has(
            restarts,
            &[
                "auto in spec.template",
                "GitOps sync (last written by flux)",
                ": fresh; main started",
                "after the change",
            ],
        );
        assert_has(
            misses,
            &["Deployment by-hand: the Secret has match, but the workload lacks search", "kubectl rollout restart"],
        );
        assert_has(misses, &["last rollout: its creation", ": possibly stale; main started", "before the change"]);
        assert!(!tree.contains("digest"));

        scene.run("restart --possibly-stale").ok();
        assert_has(
            &scene.run("explain deploy/idle").out,
            &["├─ last rollout: secretwire, ", "└─ Secret db (managed, has match)", "a rotation misses it"],
        );
        assert_eq!(
            scene.run("explain es/db -o json").json()["summary"]["secrets"][0]["consumers"].as_array().unwrap().len(),
            4
        );
        assert_has(&scene.run("explain sts/absent").refused(), &["there is no StatefulSet"]);
    });
}
