//! The commonest rotation: a database has one user, whose old password stops working at once.

use std::time::Duration;

use crate::database::{Database, FIRST_PASSWORD, FIRST_USER, Reloader, deployment_with_env};
use crate::harness::*;

const NEW_PASSWORD: &str = "the-second-password";

#[test]
fn the_commands_that_audit_prints_end_the_outage_of_apps_whose_secrets_lag() {
    let database = Database::start(Reloader::Running, "");
    let node = database.node();
    let namespaces = ["2s", "1h", "1h"].map(|refresh_interval| database.namespace(refresh_interval));
    let apps = namespaces.each_ref().map(|ns| deployment_with_env(ns, "app"));
    database.deploy(&apps);
    let passwords = || namespaces.each_ref().map(|ns| node.value(ns, "db", "password"));
    let are_up = || apps.each_ref().map(|app| database.is_up(app));

    let outages = database.outages(&apps, || {
        database.change_password(FIRST_USER, NEW_PASSWORD);
        eventually("Reloader to restart the first app", || node.replica_sets(&namespaces[0]) == 2);
        node.await_available(&namespaces[0]);
        eventually("only the apps on hourly Secrets to be down", || are_up() == [true, false, false]);

        let audit = node.shell("secretwire audit -A");
        println!("{}{}", audit.out, audit.err);
        assert_eq!(audit.code, Some(1));
        assert_has(&audit.out, &["lagging-secret", &namespaces[1], &namespaces[2]]);
        assert_eq!(passwords(), [NEW_PASSWORD, FIRST_PASSWORD, FIRST_PASSWORD]);

        let commands = printed_commands(&audit.out);
        assert!(!commands.is_empty(), "audit printed no command");
        for command in commands {
            let output = node.shell(command);
            println!("$ {command}\n{}{}", output.out, output.err);
            // A command of ours exits with 1 when it has findings to report.
            let has_findings = command.starts_with("secretwire ") && output.code == Some(1);
            assert!(output.success || has_findings, "{command} ended with {:?}", output.code);
        }
        eventually("the outage to end", || are_up() == [true; 3]);
    });
    println!("outages: {outages:.1?}");
    assert_eq!(passwords(), [NEW_PASSWORD; 3]);
    assert!(outages[1..].iter().all(|outage| *outage > Duration::ZERO), "{outages:?}");
    eventually("audit to pass", || node.shell("secretwire audit -A").success);
}
