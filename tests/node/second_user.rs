//! A rotation from one database user to another, while both can log in.

use std::time::Duration;

use crate::database::{Database, FIRST_USER, Reloader, deployment_with_env, stateful_set_with_files};
use crate::harness::*;

#[test]
fn delivery_moves_every_session_to_the_second_user_and_a_deployment_stays_up() {
    let database = Database::start(Reloader::Absent, "--set restarts=secretwire,settle=1s,soak=2s");
    let ns = database.namespace("2s");
    let apps = [deployment_with_env(&ns, "api"), stateful_set_with_files(&ns, "ledger")];
    database.deploy(&apps);
    eventually("the first sessions", || database.sessions(FIRST_USER).len() == 2);

    let outages = database.outages(&apps, || {
        database.create_user("second", "the-second-password");
        database.write_to_vault("second", "the-second-password");
        eventually("the new sessions", || database.sessions("second").len() == 2);
        eventually("the old sessions to end", || database.sessions(FIRST_USER).is_empty());
        eventually("both apps", || apps.iter().all(|app| database.is_up(app)));
    });
    assert_has(&database.sessions("second").join(" "), &[&format!("{ns}/api-"), &format!("{ns}/ledger-0")]);
    // A StatefulSet stops its one pod before it starts the next.
    assert!(outages[0] == Duration::ZERO && outages[1] > Duration::ZERO, "{outages:?}");
}
