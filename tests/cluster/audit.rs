//! `audit`, on a cluster that has nothing of ours installed.

use std::sync::LazyLock;

use crate::harness::*;

static BARE: LazyLock<Cluster> = LazyLock::new(|| {
    let cluster = Cluster::start();
    cluster.define_external_secrets("v1");
    cluster.define("apps.openshift.io", "DeploymentConfig", "v1");
    cluster
});

/// A namespace with a Reloader of its own.
fn watched(args: &[&str]) -> String {
    let ns = BARE.namespace("");
    BARE.run_reloader(&reloader(&ns, &[args, &[&format!("--namespaces={ns}")]].concat()));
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
    assert_eq!(
        fields,
        [
            "code",
            "command",
            "file",
            "fix",
            "keys",
            "kind",
            "line",
            "message",
            "name",
            "namespace",
            "pods",
            "secret",
            "severity"
        ]
    );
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
        // An access review is sent as a create, but stores nothing.
        let only_reads = ["get", "list"].iter().any(|verb| entry["verb"] == *verb)
            || entry["objectRef"]["resource"] == "subjectaccessreviews";
        entry["userAgent"].to_string().contains("secretwire/") && !only_reads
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
