//! The pods that a finished rollout does not account for, in `restart` and `rotate` alike. The kubelet and the Deployment
//! controller are stand-ins.

use crate::harness::kubelet::RESTARTED_AT;
use crate::harness::process::Process;
use crate::harness::*;
use crate::site::Site;

#[derive(Clone, Copy)]
enum By {
    Restart,
    Rotate,
}

/// With a Secret `db` that has the keys `a` and `b`. It is a plain one for `rotate`, and so gets no stamp.
fn site_for(by: By) -> Site {
    let site = Site::new();
    let db = match by {
        By::Restart => site.db(),
        By::Rotate => secret(&site.ns, "db"),
    };
    site.create(&db.with(json!({"data": {"a": base64("first"), "b": base64("first")}})));
    site
}

/// The arguments that get a new value of the key `a` into the pods.
fn change_a(site: &Site, by: By) -> String {
    match by {
        By::Restart => {
            site.rotate("db", "a");
            "restart".to_owned()
        }
        By::Rotate => {
            kubelet::let_time_pass();
            format!("rotate db --from-file {}", site.cluster.dir.write(&format!("{}/a", site.ns), "second"))
        }
    }
}

fn is_restarted(site: &Site, name: &str) -> bool {
    site.cluster.get(&deployment(&site.ns, name, &[]))["spec"]["template"].annotation(RESTARTED_AT).is_some()
}

fn last_line(text: &str) -> &str {
    text.lines().last().unwrap()
}

fn spawn(site: &Site, args: &str) -> Process {
    let mut command = secretwire();
    command.env("KUBECONFIG", &site.cluster.kubeconfig).args(args.split_whitespace()).args(["-y", "-n", &site.ns]);
    Process::spawn(&mut command, site.cluster.dir.file(&cluster::unique("output")))
}

fn waits_for_a_draining_pod(by: By, all_clear: &str) {
    let site = site_for(by);
    let old = site.deploy(&deployment(&site.ns, "app", &["db"]));
    site.cluster.patch(&old, json!({"metadata": {"finalizers": ["example.com/drain"]}})).ok();
    let args = change_a(&site, by);
    site.cluster.with_kubelet(&site.ns, || {
        let mut process = spawn(&site, &args);
        let words = match by {
            By::Restart => "waiting until the old data is gone from app-0",
            By::Rotate => "Waiting for 1 draining (Deployment",
        };
        eventually("the wait", || process.log().contains(words));

        let impatient = site.run("restart --secrets all --timeout 1s");
        assert_eq!(impatient.code, Some(1), "{impatient:?}");
        assert_has(&impatient.out, &["pod app-0 is terminating"]);
        assert!(process.exit_status().is_none(), "{}", process.log());

        site.cluster.patch(&old, json!({"metadata": {"finalizers": null}})).ok();
        eventually("it to end", || process.exit_status().is_some());
        assert_eq!(process.exit_status().unwrap().code(), Some(0), "{}", process.log());
        assert_has(last_line(&process.log()), &[all_clear, &format!("namespace {}", site.ns)]);
    });
}

#[test]
fn restart_waits_for_a_draining_pod() {
    waits_for_a_draining_pod(By::Restart, "is stale (--secrets eso --workloads deployments,");
}

#[test]
fn rotate_waits_for_a_draining_pod() {
    waits_for_a_draining_pod(By::Rotate, "holds older data of a in Secret db");
}

#[test]
fn pods_that_are_not_ours_to_replace_are_named_with_who_can() {
    for (by, verdict) in [(By::Restart, "Not finished: something in namespace"), (By::Rotate, "Not up to date")] {
        let site = site_for(by);
        site.deploy(&deployment(&site.ns, "app", &["db"]));
        let pods = [
            site.pod("kafka-0", "db", Some(["core.strimzi.io/v1beta2", "StrimziPodSet", "kafka"])),
            site.pod("migrate-x", "db", Some(["batch/v1", "Job", "migrate"])),
            site.pod("bare", "db", None),
        ];
        let args = change_a(&site, by);
        let Output { out: plan, code, .. } = site.run(&format!("{args} --dry-run"));
        assert_eq!(code, Some(matches!(by, By::Rotate).into()));
        assert_eq!(plan.matches("secretwire does not restart pods of this kind").count(), 3, "{plan}");

        let output = site.cluster.with_kubelet(&site.ns, || site.run(&args));
        assert_eq!(output.code, Some(1), "{output:?}");
        assert_has(
            &output.out,
            &[
                "/app: restarted",
                "let Job migrate finish",
                "controller of StrimziPodSet kafka",
                "no controller would make this pod again",
            ],
        );
        assert_has(last_line(&output.out), &[verdict]);
        for pod in &pods {
            assert_eq!(site.cluster.get(pod)["metadata"]["uid"], pod["metadata"]["uid"]);
        }
        assert_eq!(site.run("restart --secrets all --possibly-stale").code, Some(1));
    }
}

#[test]
fn a_workload_whose_keys_did_not_change_is_not_restarted() {
    for by in [By::Restart, By::Rotate] {
        let site = site_for(by);
        for key in ["a", "b"] {
            site.deploy(&needing_key(&site.ns, &format!("reads-{key}"), "db", key));
        }
        let args = change_a(&site, by);
        site.cluster.with_kubelet(&site.ns, || site.run(&args).ok());
        assert_eq!((is_restarted(&site, "reads-a"), is_restarted(&site, "reads-b")), (true, false));
    }
}

#[test]
fn a_misspelt_key_restarts_nobody_who_reads_the_real_one() {
    let site = site_for(By::Rotate);
    site.deploy(&needing_key(&site.ns, "app", "db", "password"));
    let file = site.cluster.dir.write(&format!("{}/pasword", site.ns), "second");
    let output = site.run(&format!("rotate db --from-file {file}")).ok().out;
    assert_has(&output, &["/app: reads no key that changes"]);
    assert_has(last_line(&output), &["no existing key", "Did you mean password?"]);
    assert!(!is_restarted(&site, "app") && !output.contains("Every consumer is fresh"), "{output}");
}

#[test]
fn a_consumer_of_an_immutable_secret_is_not_called_fresh_on_a_guess() {
    let site = Site::with_db();
    let frozen = managed_secret(&site.ns, "frozen").with(json!({"immutable": true}));
    site.create(&frozen);
    site.deploy(&deployment(&site.ns, "only", &["frozen"]));
    site.deploy(&deployment(&site.ns, "both", &["frozen", "db"]));
    site.rotate("db", "a");
    site.cluster.delete(&frozen);
    site.create(&frozen.with(json!({"data": {"password": base64("second")}})));

    for args in ["restart", "restart --possibly-stale"] {
        let output = site.cluster.with_kubelet(&site.ns, || site.run(args));
        assert_eq!(output.code, Some(1), "{output:?}");
        assert_has(&output.out, &["stop every pod that uses this one"]);
        assert!(!output.out.contains("pods are fresh") && !output.out.contains("1 of 1"), "{}", output.out);
    }
    assert_eq!((is_restarted(&site, "both"), is_restarted(&site, "only")), (true, false));
    assert_has(&site.run("rotate frozen").refused(), &["immutable"]);
}
