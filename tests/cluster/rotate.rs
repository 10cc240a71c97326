//! What `rotate` says of the Secrets themselves. ESO is a stand-in.

use crate::SHARED;
use crate::harness::process::run;
use crate::harness::*;
use crate::site::Site;

#[test]
fn a_rotation_that_only_adds_a_key_ends_by_naming_the_closest_one() {
    let cluster = &SHARED.cluster;
    let ns = cluster.namespace("");
    cluster.create(&secret(&ns, "db").with(json!({"data": {"token": base64("old")}}))).ok();
    let rotate = |key: &str| {
        let mut command = secretwire();
        command.env("KUBECONFIG", &cluster.kubeconfig).args(["rotate", "db", "-y", "-n", &ns, "--from-stdin", key]);
        run(&mut command, "new").ok().out
    };
    assert_has(rotate("tokne").lines().last().unwrap(), &["no existing key", "tokne was added", "Did you mean token?"]);
    assert_has(rotate("token").lines().last().unwrap(), &["Every consumer is fresh", &ns, "token in Secret db"]);
}

#[test]
fn the_plan_says_when_a_forced_sync_goes_through_a_closed_window() {
    let cluster = &SHARED.cluster;
    let ns = cluster.namespace("");
    cluster.create(&managed_secret(&ns, "db")).ok();
    cluster.create(&external_secret(&ns, "db")).ok();
    for (kind, is_closed) in [("deny", true), ("allow", false)] {
        let windows = json!({"kind": kind, "windows": [{"schedule": "0 * * * *", "duration": "2h"}]});
        cluster.patch(&external_secret(&ns, "db"), json!({"spec": {"syncWindows": windows}})).ok();
        let plan = cluster.run(&format!("rotate db -n {ns} --dry-run")).ok().out;
        assert_eq!(plan.contains(&format!("the sync window of ExternalSecret {ns}/db is closed")), is_closed, "{plan}");
    }
}

#[test]
fn where_eso_has_already_synced_the_failure_points_to_wait() {
    let cluster = &SHARED.cluster;
    let ns = cluster.namespace("");
    cluster.create(&managed_secret(&ns, "db")).ok();
    cluster.create(&external_secret(&ns, "db")).ok();
    let rotate = || cluster.run(&format!("rotate db -n {ns} --timeout 1s")).refused();
    assert_has(&rotate(), &["no new data", &format!("secretwire wait secret/db -n {ns}")]);

    let failing = json!([{"type": "Ready", "status": "False", "reason": "SecretSyncedError"}]);
    cluster.patch(&external_secret(&ns, "db"), json!({"status": {"conditions": failing}})).ok();
    let failure = rotate();
    assert!(failure.contains("not Ready (SecretSyncedError)") && !failure.contains("secretwire wait"), "{failure}");
}

#[test]
fn where_the_stamp_proves_the_change_the_advised_restart_needs_no_wider_flag() {
    let site = Site::with_db();
    let writer = site.create(&external_secret(&site.ns, "db"));
    site.deploy(&deployment(&site.ns, "app", &["db"]));
    kubelet::let_time_pass();
    let eso = || {
        if site.cluster.get(&writer).annotation("force-sync").is_some() {
            site.cluster.patch(&site.db(), json!({"data": {"password": base64("second")}})).ok();
        }
    };
    let output = site.cluster.meanwhile(eso, || site.run("rotate db --workloads statefulsets --timeout 20s"));
    let advice = printed_restart(&output.out, "");
    assert_eq!(advice, format!("restart deployment/app -n {}", site.ns));
    assert_has(&site.cluster.run(&format!("{advice} --dry-run")).ok().out, &["app: would be restarted"]);
}

#[test]
fn the_restart_that_is_advised_for_a_workload_that_opts_out_finds_its_pods() {
    let site = Site::new();
    site.create(&secret(&site.ns, "db"));
    site.deploy(&deployment(&site.ns, "app", &["db"]).annotated(AUTO, "false"));
    kubelet::let_time_pass();
    let file = site.cluster.dir.write(&format!("{}/password", site.ns), "second");
    let output = site.run(&format!("rotate db --from-file {file} --timeout 20s"));
    let advice = printed_restart(&output.out, "");
    assert_has(&site.cluster.run(&format!("{advice} --dry-run")).ok().out, &["app: would be restarted"]);
}
