//! An API server that is busy, as a proxy in front of a real one makes it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::SHARED;
use crate::harness::install::Stack;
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

/// Answers the first list of StatefulSets with a 429, and gives the times of all such lists.
fn throttle_one_list(proxy: &Proxy) -> Arc<Mutex<Vec<Instant>>> {
    let times = Arc::new(Mutex::new(Vec::new()));
    let shared = times.clone();
    proxy.intercept(move |request| {
        if !request.contains("/statefulsets") || request.contains("watch=true") {
            return None;
        }
        let mut times = shared.lock().unwrap();
        times.push(Instant::now());
        (times.len() == 1).then_some(429)
    });
    times
}

#[test]
fn a_command_and_serve_both_wait_as_long_as_retry_after_says() {
    let cluster = &SHARED.cluster;
    let proxy = Proxy::start(cluster, &SHARED.install.kubeconfig);
    let of_audit = throttle_one_list(&proxy);
    cluster.run(&format!("audit -n {} --kubeconfig {}", cluster.namespace(""), proxy.kubeconfig)).ok();
    let of_serve = throttle_one_list(&proxy);
    let _serve = Serve::spawn(cluster, &proxy.kubeconfig, process::free_port(), "--backfill off").ready();
    for times in [of_audit, of_serve] {
        let times = times.lock().unwrap();
        assert!(times[1] - times[0] >= Duration::from_secs(1), "{times:?}");
    }
}

#[test]
fn serve_believes_reloader_and_wires_when_its_watches_reviews_and_patches_fail_at_first() {
    let Stack { mut serve, install, cluster } = Stack::start("");
    serve.stop();
    let (tools, ns) = (cluster.namespace(""), cluster.namespace(""));
    cluster.run_reloader(&reloader(&tools, &["--auto-annotation=example.com/auto"]));
    let app = cluster.create(&deployment(&ns, "app", &["db"])).ok().body;
    let opted_out = cluster.create(&deployment(&ns, "out", &["db"]).annotated("example.com/auto", "false")).ok().body;

    let proxy = Proxy::start(&cluster, &install.kubeconfig);
    let mut tries = BTreeMap::<_, usize>::new();
    proxy.intercept(move |request| {
        let path = request.split(['?', ' ']).take(2).collect::<String>();
        let tries = tries.entry((path, request.contains("watch=true"))).or_default();
        *tries += 1;
        [500, 429].get(*tries - 1).copied()
    });
    let serve = Serve::spawn(&cluster, &proxy.kubeconfig, install.port, "").ready();
    cluster.create(&external_secret(&ns, "db")).ok();
    eventually("the backfill", || cluster.get(&app).is_wired());
    assert_eq!((serve.metric("reloader_up"), cluster.get(&opted_out).is_wired()), (1.0, false));
}
