//! `explain`

use super::estate::ESTATE;
use super::transcript::{as_user, assert_snapshot, online};

fn explain(namespace: &str, resources: &[&str]) -> String {
    resources.iter().map(|resource| online(&ESTATE.cluster, &[&format!("explain {resource} -n {namespace}")])).collect()
}

#[test]
fn a_secret_and_why_each_consumer_restarts_or_does_not() {
    let secrets = [
        "secret/db",
        "secret/wired",
        "secret/unmatched",
        "secret/plain",
        "secret/match-false",
        "secret/reloader-ignores",
        "secret/secretwire-ignores",
        "secret/no-match",
        "secret/absent",
    ];
    assert_snapshot("explain-secret", &explain("wiring", &secrets));
}

#[test]
fn an_external_secret() {
    let writers =
        ["externalsecret/cache", "es/created-once", "es/failing", "es/generated", "es/rendered-match", "es/absent"];
    assert_snapshot("explain-external-secret", &explain("wiring", &writers));
}

#[test]
fn a_workload() {
    let workloads = [
        "deployment/search-and-match",
        "deploy/needs-match",
        "deploy/search-with-auto-false",
        "deploy/auto-yes",
        "deploy/search-would-hide-for-two",
        "deploy/no-secrets",
        "deploy/undefined",
        "sts/on-delete",
        "ds/auto",
        "rollout/rollout",
        "deploy/absent",
    ];
    assert_snapshot("explain-workload", &explain("wiring", &workloads));
}

#[test]
fn pods_and_rollouts() {
    let resources = ["db", "unstamped", "unowned", "deploy/half-stale", "deploy/secret-gone"];
    assert_snapshot("explain-staleness", &explain("staleness", &resources));
}

#[test]
fn under_other_reloaders() {
    let transcript = ["reload-all", "selective", "unwatched"].map(|namespace| explain(namespace, &["secret/db"]));
    assert_snapshot("explain-reloaders", &transcript.concat());
}

#[test]
fn json() {
    let wiring = ["secret/match-false -o json", "es/failing -o json", "es/cache -o json", "deploy/needs-match -o json"];
    assert_snapshot("explain-json", &(explain("wiring", &wiring) + &explain("staleness", &["secret/db -o json"])));
}

#[test]
fn for_a_user_who_may_not_list_secrets() {
    let commands = [
        "explain deploy/wired -n wiring",
        "explain deploy/wired -n wiring -o json",
        "explain deploy/search-and-match -n wiring",
        "explain es/no-match -n wiring",
        "explain secret/wired -n wiring",
    ];
    assert_snapshot("explain-restricted", &as_user(&ESTATE.developer, &commands));
}
