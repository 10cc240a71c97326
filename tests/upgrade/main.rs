//! `cargo test --test upgrade`: Helm upgrades a live installation of the previous release to the working tree, and rolls
//! it back, under `failurePolicy: Fail` and steady writes, and in the middle of a delivery. It needs Helm, and the
//! repository's history.
//!
//! `SECRETWIRE_RELEASED_BIN` names a binary of that release, in place of building one.

#[path = "../harness/mod.rs"]
mod harness;

mod delivery;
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
    let cluster = &Cluster::start();
    cluster.define_external_secrets("v1");
    let mut pods = Pods::none();
    let [previous, current] = [Release::Previous, Release::Current].map(|release| release.chart(cluster, pods.port));
    let helm =
        |args: &str| run(cluster.client("helm").args(["-n", "secretwire"]).args(args.split_whitespace()), "").ok();
    helm(&format!("install secretwire {previous} --create-namespace"));
    pods.add(cluster, Release::Previous);
    pods.add(cluster, Release::Previous);
    eventually("the API server to call it", || cluster.dry_run(&managed_secret("default", "db")).body.is_wired());
    helm(&format!("upgrade secretwire {previous} --set webhook.failurePolicy=Fail"));

    let traffic = Traffic::new(cluster);
    let consumer = |name, secret| app(name).with(json!({"spec": {"template": pod_template(name, &[secret])}}));
    let apps = [app("early"), consumer("midway", "cache"), consumer("fresh", "calm")];
    let scene = Scene { cluster, ns: cluster.namespace("") };
    for name in ["db", "cache", "calm"] {
        let data = json!({"data": {"tls.crt": base64(&certificate(-10, 80).0)}});
        cluster.create(&managed_secret(&scene.ns, name).with(data)).ok();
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

            helm(&format!("upgrade secretwire {current} --reuse-values"));
            for _ in 0..2 {
                dwell(&pods, &stale);
                pods.replace_oldest(cluster, Release::Current);
            }
            traffic.await_rounds();
            // The previous release must read this stamp, which has the dates of two certificates.
            let renewal = json!({"data": {"password": base64("second"), "tls.crt": base64(&certificate(0, 90).0)}});
            let renewed = cluster.patch(&secret(&scene.ns, "cache"), renewal).ok().body;
            assert_has(renewed.annotation(STAMP).unwrap(), &["replaced"]);
            stale.push("stale Deployment/midway");
            dwell(&pods, &stale);
            for release in [Release::Previous, Release::Current] {
                run(release.program().env("KUBECONFIG", &cluster.kubeconfig).arg("verify"), "").ok();
            }

            helm("rollback secretwire 2");
            for _ in 0..2 {
                dwell(&pods, &stale);
                pods.replace_oldest(cluster, Release::Previous);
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
    for release in [Release::Previous, Release::Current] {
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
}

impl<'a> Traffic<'a> {
    fn new(cluster: &'a Cluster) -> Self {
        let [warning, denying] = ["", "validate=deny"].map(|modes| cluster.namespace(modes));
        for ns in [&warning, &denying] {
            cluster.create(&external_secret(ns, "db")).ok();
        }
        Self { cluster, warning, denying, rounds: AtomicUsize::new(0) }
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
                reply.status == 201 && reply.warnings.matches("bad-value").count() == 1
            })?;
        }
        Ok(())
    }
}

fn expect(what: &str, reply: Reply, holds: impl FnOnce(&Reply) -> bool) -> Result<(), String> {
    if holds(&reply) { Ok(()) } else { Err(format!("not {what}: {reply:?}")) }
}
