//! The drill in `docs/rotate.md`, with its commands as they stand there, in a cluster where other things happen too.

use crate::database::{Database, FIRST_PASSWORD, FIRST_USER, Reloader, deployment_with_env, stateful_set_with_files};
use crate::harness::process::Process;
use crate::harness::*;
use crate::node::running;

const SECOND_PASSWORD: &str = "the-second-password";

struct Drill {
    database: Database,
    /// Those that log in. The last reads a copy of the password in a ConfigMap.
    apps: Vec<Value>,
    copy: Value,
    /// A ConfigMap that never has the password, in the namespace of its reader.
    flags: Value,
}

impl Drill {
    fn start() -> Self {
        let database = Database::start(Reloader::Running, "");
        let [shop, billing] = ["1h"; 2].map(|refresh_interval| database.namespace(refresh_interval));
        let (node, tools) = (database.node(), database.node().namespace(""));
        let reading = |mut app: Value, name: &str| {
            app["spec"]["template"]["spec"]["containers"][0]["envFrom"] = json!([{"configMapRef": {"name": name}}]);
            app
        };
        let login = json!({"data": {"username": FIRST_USER, "password": FIRST_PASSWORD}});
        let (copy, flags) =
            (object("v1", "ConfigMap", &tools, "copy").with(login), object("v1", "ConfigMap", &tools, "flags"));
        node.create(&copy).ok();
        node.create(&flags.with(json!({"data": {"level": "0"}}))).ok();
        let apps = vec![
            deployment_with_env(&shop, "api"),
            stateful_set_with_files(&billing, "ledger"),
            reading(deployment_with_env(&tools, "reports"), "copy"),
        ];
        let bystander = reading(running(&tools, "bystander", &[], "exec /busybox sleep 86400"), "flags");
        database.deploy(&[&apps[..], &[bystander]].concat());
        eventually("the first sessions", || database.sessions(FIRST_USER).len() == 3);
        database.create_user("second", SECOND_PASSWORD);
        Self { database, apps, copy, flags }
    }

    /// The commands of one section of the page.
    fn commands<const N: usize>(heading: &str) -> [String; N] {
        let page = std::fs::read_to_string(format!("{ROOT}/docs/rotate.md")).unwrap();
        let section = page.split("\n## ").find(|section| section.starts_with(heading)).unwrap();
        let lines = section.lines().filter_map(|line| line.trim_start_matches("$ ").strip_prefix("secretwire "));
        Vec::from_iter(lines.map(|line| format!("secretwire {line}")))
            .try_into()
            .expect("other commands than this test")
    }

    fn edit_flags(&self) {
        self.database.node().patch(&self.flags, json!({"data": {"level": cluster::unique("level")}})).ok();
    }

    fn fix_copy(&self) {
        self.database
            .node()
            .patch(&self.copy, json!({"data": {"username": "second", "password": SECOND_PASSWORD}}))
            .ok();
        kubelet::let_time_pass();
    }

    /// Runs the restart that this output advises, which must be its only advice.
    fn follow_advice(&self, output: &str) {
        let [restart] =
            Vec::from_iter(printed_commands(output).into_iter().filter(|line| line.contains("restart")))[..]
        else {
            panic!("{output}")
        };
        assert_has(restart, &["deployment/reports"]);
        self.database.node().shell(restart).ok();
    }

    /// To be called at the moment of Clear.
    fn revoke(&self, receipt: &str) {
        let (database, tools) = (&self.database, self.flags["metadata"]["namespace"].as_str().unwrap());
        assert_eq!(database.sessions(FIRST_USER), [""; 0]);
        let outages = database.outages(&self.apps, || {
            database.sql(&format!("drop role {FIRST_USER}"));
            // Each app logs in twice a second, and is probed once a second.
            kubelet::let_time_pass();
        });
        assert!(outages.iter().all(|outage| outage.is_zero()) && database.sessions("second").len() == 3, "{outages:?}");
        assert_eq!(database.node().get(&deployment(tools, "bystander", &[]))["metadata"]["generation"], 1);
        assert_has(receipt, &["Clear: you may revoke it", &format!("ConfigMap {tools}/copy")]);
        assert!(!receipt.contains(FIRST_PASSWORD) && !receipt.contains(SECOND_PASSWORD) && !receipt.contains("flags"));
    }
}

#[test]
fn by_wait_no_session_of_the_old_user_is_left_at_clear() {
    let drill = Drill::start();
    let node = drill.database.node();
    let [see, bring, see_again, prove, save] = Drill::commands("Revoke a leaked value");
    node.dir.write("leaked.txt", format!("{FIRST_PASSWORD}\n"));
    assert_has(&node.shell(&see).out, &["old-value", "/copy", "not-rotated"]);

    drill.edit_flags();
    drill.database.write_to_vault("second", SECOND_PASSWORD);
    assert_eq!(node.shell(&bring).code, Some(1));
    drill.fix_copy();
    let left = node.shell(&see_again);
    assert_eq!((left.code, drill.database.sessions(FIRST_USER).len()), (Some(1), 1));
    drill.follow_advice(&left.out);
    drill.edit_flags();
    let clear = node.shell(&prove).ok();
    drill.revoke(&clear.out);
    node.shell(&save).ok();
    assert_has(
        &std::fs::read_to_string(node.dir.file("receipt.html")).unwrap(),
        &["you may revoke it", "read by Deployment"],
    );
}

#[test]
fn by_rotate_alone_no_session_of_the_old_user_is_left_at_clear() {
    let drill = Drill::start();
    let node = drill.database.node();
    let [rotate] = Drill::commands("The same in one command");
    let mut command = secretwire();
    command.env("KUBECONFIG", &node.kubeconfig).env_remove("SECRETWIRE_SOAK").args(rotate.split(' ').skip(1));
    let mut process = Process::spawn(&mut command, node.dir.file("rotate.log"));
    let await_line = |words: &str| eventually(words, || process.log().contains(words));
    await_line("Waiting for the provider");

    drill.edit_flags();
    drill.database.write_to_vault("second", SECOND_PASSWORD);
    await_line("old-value (ConfigMap");
    drill.fix_copy();
    await_line("kubectl rollout restart");
    drill.follow_advice(&process.log());
    drill.edit_flags();
    eventually("its verdict", || process.exit_status().is_some());
    drill.revoke(&process.log());
    assert!(process.exit_status().unwrap().success());
}
