//! An API server that is busy, as a proxy in front of a real one makes it.

use std::collections::BTreeMap;

use crate::SHARED;
use crate::harness::proxy::Proxy;
use crate::harness::*;

/// Answers the first try of every read with a 429, and the second with a 500.
fn fail_each_read_twice(proxy: &Proxy) {
    let mut tries = BTreeMap::<String, usize>::new();
    proxy.intercept(move |request| {
        if !request.starts_with("GET ") || request.contains("watch=true") {
            return None;
        }
        let tries = tries.entry(request.to_owned()).or_default();
        *tries += 1;
        [429, 500].get(*tries - 1).copied()
    });
}

#[test]
fn audit_gives_the_same_report_when_every_read_fails_at_first() {
    let cluster = &SHARED.cluster;
    let ns = cluster.namespace("inject=off");
    cluster.create(&managed_secret(&ns, "db")).ok();
    cluster.create(&deployment(&ns, "app", &["db"])).ok();
    let proxy = Proxy::start(cluster, &cluster.kubeconfig);
    fail_each_read_twice(&proxy);
    let found = findings(&cluster.run(&format!("audit -n {ns} -o json --kubeconfig {}", proxy.kubeconfig)));
    assert!(found.contains(&"missing-search Deployment/app".to_owned()), "{found:?}");
    assert!(found.contains(&"missing-match Secret/db".to_owned()), "{found:?}");
}

#[test]
fn serve_becomes_ready_when_every_list_fails_at_first() {
    let proxy = Proxy::start(&SHARED.cluster, &SHARED.install.kubeconfig);
    fail_each_read_twice(&proxy);
    let serve = Serve::spawn(&SHARED.cluster, &proxy.kubeconfig, process::free_port(), "--backfill off").ready();
    assert!(serve.metric("watch_errors_total") >= 2.0);
}
