//! The output that the manual shows. Each snapshot is one `console` block there, and `tests/docs` compares the two.
//! The webhook is real. ESO, Reloader, the Deployment controller and the kubelet are stand-ins.

use std::process::Command;

use super::pods;
use super::transcript::{assert_snapshot, without_progress};
use crate::harness::install::{Stack, find};
use crate::harness::kubelet::let_time_pass;
use crate::harness::process::run;
use crate::harness::*;

/// Runs a line as a user would type it in the repository's root, and gives its exit status.
fn show(cluster: &Cluster, name: &str, line: &str) -> Option<i32> {
    show_in(ROOT, cluster, name, line)
}

fn show_in(folder: impl AsRef<std::path::Path>, cluster: &Cluster, name: &str, line: &str) -> Option<i32> {
    let (name_of_program, args) = line.split_once(' ').unwrap();
    let program = if name_of_program == "kubectl" { cluster.client("kubectl") } else { secretwire() };
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", &format!("exec \"$0\" {args} 2>&1")]).arg(program.get_program()).current_dir(folder);
    shell.env_clear().env("HOME", &cluster.dir.path).env("KUBECONFIG", &cluster.kubeconfig).env("COLUMNS", "120");
    let output = run(&mut shell, "");
    assert_snapshot(&format!("manual-{name}"), &format!("$ {line}\n{}", without_progress(&output.out)));
    output.code
}

/// The commands read their settings from the Deployment of this kustomization. `flags` give `serve` the same ones.
fn install(manifests: &str, flags: &str) -> Stack {
    let cluster = pods::start_cluster();
    cluster.run_reloader(&reloader("default", &[]));
    for name in ["shop", "billing"] {
        cluster.create(&namespace(name, "")).ok();
    }
    let install = cluster.install();
    let serve = Serve::start(&cluster, &install, flags);
    let installed = find(&cluster.render_kustomization(manifests), "Deployment");
    cluster.create(&installed).ok();
    pods::set_status(&cluster, &installed, json!({"replicas": 2, "readyReplicas": 2}));
    Stack { serve, install, cluster }
}

/// A Secret `db` that holds the credential `prod/db`, and a consumer of it.
struct Team<'a> {
    cluster: &'a Cluster,
    namespace: &'a str,
    app: &'a str,
}

impl Team<'_> {
    fn create_secret(&self, refresh_interval: &str, password: &str) {
        let spec = json!({
            "refreshInterval": refresh_interval,
            "secretStoreRef": {"kind": "ClusterSecretStore", "name": "vault"},
            "data": [{"secretKey": "password", "remoteRef": {"key": "prod/db"}}],
        });
        self.cluster.create(&external_secret(self.namespace, "db").with(json!({"spec": spec}))).ok();
        self.cluster
            .create(&managed_secret(self.namespace, "db").with(json!({"data": {"password": base64(password)}})))
            .ok();
        self.report_sync();
    }

    fn sync(&self, password: &str) {
        self.cluster.patch(&secret(self.namespace, "db"), json!({"data": {"password": base64(password)}})).ok();
        self.report_sync();
    }

    fn report_sync(&self) {
        let conditions = json!([{"type": "Ready", "status": "True"}]);
        // The stand-in definition has no status subresource, so this write is itself a new generation.
        let stored = self.cluster.get(&external_secret(self.namespace, "db"));
        let synced = format!("{}-hash", stored["metadata"]["generation"].as_i64().unwrap() + 1);
        let status = json!({"refreshTime": pods::now(), "syncedResourceVersion": synced, "conditions": conditions});
        self.cluster.patch(&external_secret(self.namespace, "db"), json!({"status": status})).ok();
    }

    fn deployment(&self) -> Value {
        deployment(self.namespace, self.app, &["db"])
    }

    fn deploy(&self) {
        pods::start(self.cluster, &pods::roll_out(self.cluster, &self.deployment(), 1)[0], pods::now());
    }

    fn pod(&self) -> Value {
        let pods = self.cluster.list(&format!("/api/v1/namespaces/{}/pods", self.namespace));
        pods[0].with(json!({"apiVersion": "v1", "kind": "Pod"}))
    }

    fn replace_pod(&self) {
        let old = self.pod();
        self.cluster.delete(&old);
        let identity = json!({"metadata": {"uid": null, "resourceVersion": null, "managedFields": null}});
        pods::start(self.cluster, &self.cluster.create(&old.with(identity)).ok().body, pods::now());
    }

    /// The pod runs on, and its readiness probe begins to fail.
    fn lose_readiness(&self) {
        let pod = self.pod();
        let container = pod["status"]["containerStatuses"][0].with(json!({"ready": false}));
        let conditions = json!([{"type": "Ready", "status": "False", "lastTransitionTime": pods::now()}]);
        pods::set_status(self.cluster, &pod, json!({"containerStatuses": [container], "conditions": conditions}));
    }

    fn crash(&self) {
        let started = pods::now();
        let exit = json!({"terminated": {"startedAt": started, "finishedAt": started, "exitCode": 1}});
        let state = json!({"waiting": {"reason": "CrashLoopBackOff"}});
        let container = json!({"name": "main", "ready": false, "restartCount": 1, "state": state, "lastState": exit});
        pods::set_status(self.cluster, &self.pod(), json!({"containerStatuses": [container]}));
    }
}

/// Two teams whose pods have run on the first password for a while.
fn teams(cluster: &Cluster) -> [Team<'_>; 2] {
    teams_with(cluster, "first")
}

fn teams_with<'a>(cluster: &'a Cluster, password: &str) -> [Team<'a>; 2] {
    let teams =
        [("shop", "checkout"), ("billing", "invoicer")].map(|(namespace, app)| Team { cluster, namespace, app });
    teams[0].create_secret("5m", password);
    teams[1].create_secret("1h", password);
    let_time_pass();
    teams.iter().for_each(Team::deploy);
    let_time_pass();
    teams
}

#[test]
fn a_lagging_secret_and_then_stale_pods() {
    let Stack { cluster, .. } = &install("manifests", "");
    let [shop, billing] = teams(cluster);
    shop.sync("second");
    billing.lose_readiness();
    let_time_pass();
    shop.replace_pod();
    assert_eq!(show(cluster, "outage-lagging", "secretwire audit -A"), Some(1));
    // One namespace gets the same answer, and no finding of another.
    for command in ["audit -n billing", "explain secret/db -n billing"] {
        let output = cluster.run(command);
        assert_has(&output.out, &["lagging-secret", "externalsecret/db -n billing"]);
        assert!(output.code == Some(1) && !output.out.contains("checkout"), "{output:?}");
    }

    billing.sync("second");
    let_time_pass();
    assert_eq!(show(cluster, "outage-stale", "secretwire audit -A"), Some(1));

    let restart = || show(cluster, "outage-restart", "secretwire restart deployment/invoicer -n billing");
    assert_eq!(cluster.with_kubelet("billing", restart), Some(0));
    assert_eq!(show(cluster, "outage-over", "secretwire audit -A"), Some(0));
}

#[test]
fn a_wrong_value() {
    let Stack { cluster, .. } = &install("manifests", "");
    let [shop, billing] = teams(cluster);
    shop.sync("wrong");
    billing.sync("wrong");
    let_time_pass();
    shop.replace_pod();
    shop.crash();
    assert_eq!(show(cluster, "outage-wrong-value", "secretwire audit -A"), Some(1));
}

/// Both teams have a leaked password, and `billing` has a copy of it in a ConfigMap.
fn leak(cluster: &Cluster) -> ([Team<'_>; 2], Value) {
    let teams = teams_with(cluster, "the-leaked-password");
    let copy = object("v1", "ConfigMap", "billing", "reports")
        .with(json!({"data": {"DB_URL": "postgres://app:the-leaked-password@db"}}));
    cluster.create(&copy).ok();
    let mut reader = deployment("billing", "reports", &[]);
    reader["spec"]["template"]["spec"]["containers"][0]["envFrom"] = json!([{"configMapRef": {"name": "reports"}}]);
    pods::start(cluster, &pods::roll_out(cluster, &reader, 1)[0], pods::now());
    (teams, copy)
}

/// ESO answers each forced sync with a new password, Reloader acts on that, and new pods start.
fn rotating<T>(teams: &[Team; 2], body: impl FnOnce() -> T) -> T {
    let cluster = teams[0].cluster;
    let mut waiting = Vec::from_iter(teams);
    let eso = || {
        let is_forced =
            |team: &&Team| cluster.get(&external_secret(team.namespace, "db")).annotation("force-sync").is_some();
        if !waiting.is_empty() && waiting.iter().all(is_forced) {
            waiting.iter().for_each(|team| team.sync("the-second-password"));
            // One after the other, so that the output has one order.
            for team in waiting.drain(..) {
                let_time_pass();
                cluster
                    .patch(
                        &team.deployment(),
                        team.deployment().pod_annotated("reloaded", "true").with(json!({"spec": {"replicas": 1}})),
                    )
                    .ok();
            }
        }
    };
    cluster.with_kubelet("shop", || cluster.with_kubelet("billing", || cluster.meanwhile(eso, body)))
}

#[test]
fn the_drill_for_a_leaked_value() {
    let Stack { cluster, .. } = &install("manifests", "");
    let (teams, copy) = leak(cluster);
    let show = |name, line: &str| show_in(&cluster.dir.path, cluster, name, line);
    cluster.dir.write("leaked.txt", "the-leaked-password\n");
    let wait = "secretwire wait --remote-key prod/db -A --old-value-file leaked.txt";
    assert_eq!(show("revoke-first-look", &format!("{wait} --timeout 0s")), Some(1));
    let rotate = "secretwire rotate --remote-key prod/db -A --yes";
    assert_eq!(rotating(&teams, || show("revoke-rotate", rotate)), Some(1));
    cluster.patch(&copy, json!({"data": {"DB_URL": "postgres://app:the-second-password@db"}})).ok();
    assert_eq!(show("revoke-left", &format!("{wait} --timeout 0s")), Some(1));
    let_time_pass();
    cluster.kubectl("rollout restart deployment/reports -n billing", "").ok();
    assert_eq!(cluster.with_kubelet("billing", || show("revoke-clear", &format!("{wait} --soak 5s"))), Some(0));
    assert_eq!(show("up-to-date", "secretwire wait secret/db -n shop --since 1h"), Some(0));
}

#[test]
fn from_warnings_to_denials() {
    let Stack { cluster, .. } = &install("manifests/warn-only", "--inject off");
    assert_eq!(show(cluster, "check", "secretwire check tests/demo"), Some(1));
    assert_eq!(show(cluster, "verify", "secretwire verify"), Some(0));
    show(cluster, "apply-warn-only", "kubectl apply -n shop -f tests/demo/shop.yaml");
    show(cluster, "audit-inject", "secretwire audit -n shop --inject on");

    cluster.kubectl(&format!("delete -n shop -f {ROOT}/tests/demo/shop.yaml"), "").ok();
    cluster.patch(&namespace("shop", ""), namespace("shop", "inject=on")).ok();
    eventually("injection", || cluster.dry_run(&managed_secret("shop", "probe")).body.is_wired());
    show(cluster, "apply", "kubectl apply -n shop -f tests/demo/shop.yaml");
    cluster.create(&managed_secret("shop", "db-creds")).ok();
    assert_eq!(show(cluster, "explain", "secretwire explain secret/db-creds -n shop"), Some(0));

    cluster.deny_from_now_on("shop");
    let mistake = format!("kubectl annotate --overwrite --dry-run=server deployment/checkout -n shop {SEARCH}=yes");
    assert_eq!(show(cluster, "denial", &mistake), Some(1));
}
