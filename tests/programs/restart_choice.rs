//! Which workloads `restart` takes, and how it and `rotate` end. The kubelet and ESO are stand-ins.

use crate::SHARED;
use crate::harness::kubelet::{BREAKS_ON_RESTART, RESTARTED_AT};
use crate::harness::process::Process;
use crate::harness::scene::{Scene, app};
use crate::harness::*;

fn is_restarted(scene: &Scene, name: &str) -> bool {
    scene.get(name)["spec"]["template"].annotation(RESTARTED_AT).is_some()
}

pub fn restart_takes_workloads_by_name_and_says_what_a_selector_matched() {
    let labelled = app("b").with(json!({"metadata": {"labels": {"team": "x"}}}));
    Scene::play(&SHARED.cluster, managed_secret("", "db"), &[app("a"), labelled], |scene| {
        assert_has(&scene.run("restart -l team=x").ok().out, &["with labels team=x is stale"]);
        scene.rotate();
        let unmatched = scene.run("restart -l team=y").ok().out;
        assert!(
            unmatched.contains("matches team=y, so none was checked") && !unmatched.contains("stale"),
            "{unmatched}"
        );

        assert_has(&scene.run("restart deploy/a deployment/typo").refused(), &["there is no Deployment", "/typo"]);
        assert_has(&scene.run("restart a").refused(), &["expected KIND/NAME"]);
        assert_has(&scene.run("restart deployment/a -A").refused(), &["cannot be used with"]);
        assert!(!is_restarted(scene, "a"));

        assert_has(&scene.run("restart deployment/a").ok().out, &["/a: restarted", "1 of 1 workload now fresh"]);
        assert_eq!(scene.staleness(), ["stale Deployment/b"]);
        assert_has(&scene.run("restart deployment/a").ok().out, &["/a: not restarted, as no pod was found stale"]);
    });
}

pub fn a_secret_that_changes_again_during_restart_is_not_called_fresh() {
    Scene::play(&SHARED.cluster, managed_secret("", "db"), &[app("a"), app("b")], |scene| {
        scene.rotate();
        let mut has_rotated_again = false;
        let rotate_again = || {
            if !has_rotated_again && is_restarted(scene, "b") {
                // Times are whole seconds, and this must be a later one than the start of the first new pod.
                std::thread::sleep(std::time::Duration::from_millis(1100));
                scene.rotate();
                scene.patch("b", json!({"spec": {"minReadySeconds": 0}}));
                has_rotated_again = true;
            }
        };
        scene.patch("b", json!({"spec": {"minReadySeconds": 3}}));
        scene.cluster.await_available(&scene.ns);
        let output = scene.cluster.meanwhile(rotate_again, || scene.run("restart --max-restarts 1"));
        assert_eq!(output.code, Some(1), "{output:?}");
        assert_has(&output.out, &[&format!("May still hold old data\n  Deployment {}/a: ", scene.ns)]);
        assert!(!output.out.contains("2 of 2"), "{}", output.out);
    });
}

/// Runs a command until `a` is restarted, interrupts it, and gives what it printed.
fn interrupt(scene: &Scene, args: &str) -> String {
    let mut command = secretwire();
    command.env("KUBECONFIG", &scene.cluster.kubeconfig).args(args.split_whitespace()).args(["-y", "-n", &scene.ns]);
    let mut process = Process::spawn(&mut command, scene.cluster.dir.file(&cluster::unique("interrupted")));
    process.until("the first restart", || is_restarted(scene, "a"));
    process.signal("INT");
    eventually("it to end", || process.exit_status().is_some());
    assert_eq!(process.exit_status().unwrap().code(), Some(130), "{}", process.log());
    process.log()
}

/// The first command that the message suggests, without the program's name.
fn suggested(message: &str) -> &str {
    printed_commands(message.split_once("To finish").unwrap().1)[0].strip_prefix("secretwire ").unwrap()
}

pub fn ctrl_c_names_who_is_left_and_a_command_that_finishes_the_job() {
    let apps = [app("a").pod_annotated(BREAKS_ON_RESTART, kubelet::HANGS), app("b")];
    for db in [managed_secret("", "db"), secret("", "db")] {
        Scene::play(&SHARED.cluster, db.clone(), &apps, |scene| {
            let args = if db.annotation(DATA_HASH).is_some() {
                scene.rotate();
                "restart".to_owned()
            } else {
                format!("rotate db --from-file {}", scene.cluster.dir.write(&format!("{}/password", scene.ns), "new"))
            };
            let said = interrupt(scene, &format!("{args} --max-restarts 1"));
            assert_has(&said, &[&format!("Not shown to be fresh: Deployment {0}/a, Deployment {0}/b.", scene.ns)]);
            assert_has(suggested(&said), &["--max-restarts 1"]);

            scene.patch("a", json!({"spec": {"template": {"metadata": {"annotations": {BREAKS_ON_RESTART: null}}}}}));
            scene.cluster.await_available(&scene.ns);
            assert_has(&scene.cluster.run(suggested(&said)).ok().out, &["/b: restarted, and its pods are fresh"]);
        });
    }
}
