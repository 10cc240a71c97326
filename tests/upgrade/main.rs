//! `cargo test --test upgrade`: Helm upgrades a live installation of the first release to the working tree, and rolls
//! it back, under `failurePolicy: Fail` and steady writes. It needs Helm, and the repository's history.
//!
//! `SECRETWIRE_RELEASED_BIN` names a binary of that release, in place of building one.

#[path = "../harness/mod.rs"]
mod harness;

mod pods;
mod release;

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use harness::cluster::{Reply, unique};
use harness::load::without_a_failure;
use harness::process::run;
use harness::scene::{Scene, app};
use harness::*;
use pods::Pods;
use release::Release;

/// How many rounds of writes each mix of configuration and programs gets, at least.
const ROUNDS_IN_EACH_MIX: usize = 10;

#[test]
fn an_upgrade_and_its_rollback_fail_no_request_restart_nothing_and_lose_no_verdict() {
    // The first release gives some warnings only in the validating call, which the new configuration does not make.
    upgrade_and_roll_back("", 0);
}

#[test]
fn with_always_validate_they_lose_no_warning_either() {
    upgrade_and_roll_back("--set webhook.alwaysValidate=true", 1);
}

/// `fewest_warnings` is how often a fault must be warned of while pods of the first release meet the new configuration.
fn upgrade_and_roll_back(values: &str, fewest_warnings: usize) {
    let cluster = &Cluster::start();
    cluster.define_external_secrets("v1");
    let mut pods = Pods::none();
    let [first, current] = [Release::First, Release::Current].map(|release| release.chart(cluster, pods.port));
    let helm =
        |args: &str| run(cluster.client("helm").args(["-n", "secretwire"]).args(args.split_whitespace()), "").ok();
    helm(&format!("install secretwire {first} --create-namespace"));
    pods.add(cluster, Release::First);
    pods.add(cluster, Release::First);
    eventually("the API server to call it", || cluster.dry_run(&managed_secret("default", "db")).body.is_wired());
    helm(&format!("upgrade secretwire {first} --set webhook.failurePolicy=Fail"));

    let traffic = Traffic::new(cluster);
    let consumer = |name, secret| app(name).with(json!({"spec": {"template": pod_template(name, &[secret])}}));
    let apps = [app("early"), consumer("midway", "cache"), consumer("fresh", "calm")];
    let scene = Scene { cluster, ns: cluster.namespace("") };
    for name in ["db", "cache", "calm"] {
        cluster.create(&managed_secret(&scene.ns, name)).ok();
    }
    kubelet::let_time_pass();
    cluster.with_kubelet(&scene.ns, || {
        apps.iter().for_each(|app| drop(cluster.create(&scene.own(app)).ok()));
        cluster.await_available(&scene.ns);
    });
    kubelet::let_time_pass();
    let before = running(&scene);
    scene.rotate();

    let rounds = without_a_failure(
        2,
        Duration::from_millis(50),
        |n| traffic.round(n),
        || {
            let mut stale = vec!["stale Deployment/early"];
            let dwell = |pods: &Pods, stale: &[&str]| {
                traffic.await_rounds();
                assert_verdicts(&scene, pods, stale);
            };
            dwell(&pods, &stale);

            traffic.fewest_warnings.store(fewest_warnings, SeqCst);
            helm(&format!("upgrade secretwire {current} --reuse-values {values}"));
            for _ in 0..2 {
                dwell(&pods, &stale);
                pods.replace_oldest(cluster, Release::Current);
            }
            traffic.await_rounds();
            traffic.fewest_warnings.store(1, SeqCst);
            cluster.patch(&secret(&scene.ns, "cache"), json!({"data": {"password": base64("second")}})).ok();
            stale.push("stale Deployment/midway");
            dwell(&pods, &stale);
            for release in [Release::First, Release::Current] {
                run(release.program().env("KUBECONFIG", &cluster.kubeconfig).arg("verify"), "").ok();
            }

            helm("rollback secretwire 2");
            for _ in 0..2 {
                dwell(&pods, &stale);
                pods.replace_oldest(cluster, Release::First);
            }
            dwell(&pods, &stale);
            cluster.run("verify").ok();
        },
    );
    assert_eq!(running(&scene), before);
    println!("{rounds} rounds of writes, none failed");
}

/// The pod templates, and the pods.
fn running(scene: &Scene) -> Vec<Value> {
    let templates = scene.cluster.deployments(&scene.ns).into_iter().map(|app| app["spec"]["template"].clone());
    let pods = scene.cluster.list(&format!("/api/v1/namespaces/{}/pods", scene.ns));
    templates.chain(pods.iter().map(|pod| pod["metadata"]["uid"].clone())).collect()
}

/// Both releases' `audit`, and the metrics of each pod, call these workloads stale and doubt no other.
fn assert_verdicts(scene: &Scene, pods: &Pods, stale: &[&str]) {
    for release in [Release::First, Release::Current] {
        let mut audit = release.program();
        audit.env("KUBECONFIG", &scene.cluster.kubeconfig).args(["audit", "-o", "json", "-n", &scene.ns]);
        let mut verdicts = findings(&run(&mut audit, ""));
        verdicts.retain(|line| line.contains("stale "));
        assert_eq!(verdicts, stale, "{release:?}");
    }
    let series = format!(r#"stale_workloads{{namespace="{}",state="stale""#, scene.ns);
    eventually("each pod's metric", || pods.running.iter().all(|pod| pod.metric(&series) == stale.len() as f64));
}

struct Traffic<'a> {
    cluster: &'a Cluster,
    warning: String,
    denying: String,
    rounds: AtomicUsize,
    fewest_warnings: AtomicUsize,
}

impl<'a> Traffic<'a> {
    fn new(cluster: &'a Cluster) -> Self {
        let [warning, denying] = ["", "validate=deny"].map(|modes| cluster.namespace(modes));
        for ns in [&warning, &denying] {
            cluster.create(&external_secret(ns, "db")).ok();
        }
        Self { cluster, warning, denying, rounds: AtomicUsize::new(0), fewest_warnings: AtomicUsize::new(1) }
    }

    fn await_rounds(&self) {
        let start = self.rounds.load(SeqCst);
        eventually("more rounds of writes", || self.rounds.load(SeqCst) > start + ROUNDS_IN_EACH_MIX);
    }

    fn round(&self, n: usize) -> Result<(), String> {
        self.rounds.fetch_add(1, SeqCst);
        let cluster = self.cluster;
        for ns in [&self.warning, &self.denying] {
            for object in [deployment(ns, &unique("app"), &["db"]), managed_secret(ns, &unique("db"))] {
                expect("wired", cluster.create(&object), |reply| reply.body.is_wired())?;
                let change = match object["kind"].as_str() {
                    Some("Secret") => json!({"data": {"password": base64(&n.to_string())}}),
                    _ => json!({"metadata": {"labels": {"round": n.to_string()}}}),
                };
                expect("still wired", cluster.patch(&object, change), |reply| reply.body.is_wired())?;
                cluster.delete(&object);
            }
            expect("allowed", cluster.dry_run(&deployment(ns, "bystander", &[])), |reply| reply.status == 201)?;
        }
        let faulty = |ns| deployment(ns, "faulty", &["db"]).annotated(SEARCH, "True");
        expect("denied", cluster.dry_run(&faulty(&self.denying)), |reply| reply.status == 403)?;
        for object in [faulty(&self.warning), managed_secret(&self.warning, "faulty").annotated(MATCH, "True")] {
            expect("warned of once", cluster.dry_run(&object), |reply| {
                let warnings = reply.warnings.matches("bad-value").count();
                reply.status == 201 && (self.fewest_warnings.load(SeqCst)..=1).contains(&warnings)
            })?;
        }
        Ok(())
    }
}

fn expect(what: &str, reply: Reply, holds: impl FnOnce(&Reply) -> bool) -> Result<(), String> {
    if holds(&reply) { Ok(()) } else { Err(format!("not {what}: {reply:?}")) }
}
