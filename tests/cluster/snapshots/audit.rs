//! `audit`

use super::estate::ESTATE;
use super::transcript::{as_user, assert_snapshot, online};

#[test]
fn text() {
    assert_snapshot("audit-text", &online(&ESTATE.cluster, &["audit -n wiring", "audit -n staleness"]));
}

#[test]
fn json() {
    assert_snapshot("audit-json", &online(&ESTATE.cluster, &["audit -A -o json"]));
}

#[test]
fn with_injection() {
    let commands = ["audit -n wiring --inject on", "audit -n wiring --inject on -l tier=web -o json"];
    assert_snapshot("audit-inject", &online(&ESTATE.cluster, &commands));
}

#[test]
fn of_all_namespaces() {
    assert_snapshot("audit-all", &online(&ESTATE.cluster, &["audit -A"]));
}

#[test]
fn with_other_coverage() {
    let commands = [
        "audit -n default",
        "audit -n absent",
        "audit -n wiring -l tier=web --fail-on never",
        "audit -n wiring --workloads rollouts,daemonsets --secrets all",
        "audit -A --exclude-namespaces wiring,staleness --reloader-namespaces selective",
    ];
    assert_snapshot("audit-coverage", &online(&ESTATE.cluster, &commands));
}

#[test]
fn for_a_user_who_may_not_list_secrets() {
    let commands = ["audit -n wiring", "audit -n wiring -l tier=web -o json", "audit -A"];
    assert_snapshot("audit-restricted", &as_user(&ESTATE.developer, &commands));
}
