//! A command's feeds when a watch cannot go on, as a proxy in front of a real API server makes it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use crate::harness::process::run;
use crate::harness::proxy::Proxy;
use crate::harness::*;
use crate::site::Site;

/// Runs `wait` on a stale pod while every watch of pods gets this status. `then` is called after the second list of pods.
fn wait_with_refused_watch(status: u16, then: impl FnOnce(&Site, &Proxy, &Value)) -> Output {
    let site = Site::with_db();
    let pod = site.deploy(&deployment(&site.ns, "app", &["db"]));
    site.rotate("db", "password");
    let proxy = Proxy::start(site.cluster, &site.cluster.kubeconfig);
    let [pod_watches, secret_lists] = [(); 2].map(|()| Arc::new(AtomicUsize::new(0)));
    let counts = (pod_watches.clone(), secret_lists.clone());
    proxy.intercept(move |line| {
        let is_watch = line.contains("watch=true");
        counts.1.fetch_add((line.contains("/secrets?") && !is_watch).into(), SeqCst);
        (line.contains("/pods?") && is_watch).then(|| counts.0.fetch_add(1, SeqCst)).map(|_| status)
    });
    let args = ["wait", "db", "-n", &site.ns, "-o", "json"];
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| run(secretwire().env("KUBECONFIG", &proxy.kubeconfig).args(args), ""));
        eventually("another list and watch", || pod_watches.load(SeqCst) >= 2);
        assert_eq!(secret_lists.load(SeqCst), 1, "the other kinds are still watched");
        then(&site, &proxy, &pod);
        waiting.join().unwrap()
    })
}

#[test]
fn lists_of_one_kind_take_the_place_of_its_watch_and_show_what_was_deleted() {
    for status in [403, 410] {
        assert_eq!(verdict(&wait_with_refused_watch(status, |site, _, pod| site.cluster.delete(pod))), "0");
    }
}

#[test]
fn a_wait_ends_when_it_loses_the_right_to_list() {
    let output =
        wait_with_refused_watch(403, |_, proxy, _| proxy.intercept(|line| line.contains("/pods?").then_some(403)));
    assert_eq!(output.code, Some(2));
    assert_has(&output.err, &["you may not list pods"]);
}
