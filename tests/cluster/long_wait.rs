//! `wait` over time and over several clusters: outages, watches that fall behind, and lists that stall or expire.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use crate::harness::process::run;
use crate::harness::proxy::Proxy;
use crate::harness::*;
use crate::site::Site;
use crate::snapshots::pods;

fn through(proxy: &Proxy, args: &str) -> Output {
    run(secretwire().env("KUBECONFIG", &proxy.kubeconfig).args(args.split_whitespace()), "")
}

/// Counts the requests whose first line has this text.
fn count(proxy: &Proxy, text: &'static str) -> Arc<AtomicUsize> {
    let count = Arc::new(AtomicUsize::new(0));
    let shared = count.clone();
    proxy.intercept(move |line| {
        shared.fetch_add(line.contains(text).into(), SeqCst);
        None
    });
    count
}

#[test]
fn it_lists_once_and_goes_on_through_an_outage() {
    let site = Site::with_db();
    let pod = site.deploy(&deployment(&site.ns, "app", &["db"]));
    site.rotate("db", "password");
    let proxy = Proxy::start(site.cluster, &site.cluster.kubeconfig);
    let (requests, args) = (count(&proxy, "/pods?"), format!("wait db -n {} -o json", site.ns));
    assert_eq!(verdict(&through(&proxy, &format!("{args} --timeout 6s"))), "1, stale Deployment/app");
    assert_eq!(requests.swap(0, SeqCst), 2, "one list and one watch");

    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| through(&proxy, &args));
        eventually("the watch", || requests.load(SeqCst) == 2);
        proxy.cut(true);
        site.cluster.delete(&pod);
        for _ in 0..2 {
            let before = proxy.refusals();
            eventually("another attempt to connect", || proxy.refusals() > before);
        }
        assert!(!waiting.is_finished());
        proxy.cut(false);
        assert_eq!(verdict(&waiting.join().unwrap()), "0");
    });
}

#[test]
fn a_watch_that_has_fallen_behind_never_gives_clear() {
    let site = Site::with_db();
    let proxy = Proxy::start(site.cluster, &site.cluster.kubeconfig);
    site.deploy(&deployment(&site.ns, "app", &["db"]));
    let requests = count(&proxy, "/secrets?");
    proxy.hold_watches(true);
    std::thread::scope(|scope| {
        // The soak ends with nothing but time, and by then the Secret has changed unseen.
        let waiting =
            scope.spawn(|| through(&proxy, &format!("wait db -n {} --soak 9s --timeout 14s -o json", site.ns)));
        eventually("the watch", || requests.load(SeqCst) >= 2);
        site.rotate("db", "password");
        assert_eq!(verdict(&waiting.join().unwrap()), "1, stale Deployment/app");
    });
}

#[test]
fn the_timeout_ends_a_list_that_stalls() {
    let site = Site::with_db();
    let proxy = Proxy::start(site.cluster, &site.cluster.kubeconfig);
    let (_release, stall) = std::sync::mpsc::channel::<()>();
    proxy.intercept(move |line| {
        line.contains("/pods?").then(|| stall.recv_timeout(Duration::from_secs(100)).map_or(500, |()| 500))
    });
    let output = through(&proxy, &format!("wait db -n {} --timeout 3s", site.ns));
    assert_eq!(output.code, Some(2));
    assert_has(&(output.out + &output.err), &["before the timeout"]);
}

#[test]
fn an_expired_continue_token_is_answered_with_a_new_list() {
    let site = Site::with_db();
    (0..510).for_each(|n| drop(site.create(&secret(&site.ns, &format!("filler-{n}")))));
    site.deploy(&deployment(&site.ns, "app", &["db"]));
    let proxy = Proxy::start(site.cluster, &site.cluster.kubeconfig);
    for command in ["wait db", "audit --fail-on never", "explain db --fail-on never", "restart --dry-run"] {
        let pages = Arc::new(AtomicUsize::new(0));
        let shared = pages.clone();
        proxy.intercept(move |line| (line.contains("continue=e") && shared.fetch_add(1, SeqCst) == 0).then_some(410));
        let output = through(&proxy, &format!("{command} -n {}", site.ns));
        assert!(output.success && pages.load(SeqCst) >= 2, "{command}: {}{}", output.out, output.err);
    }
}

#[test]
fn several_clusters_get_one_verdict_and_each_item_names_its_context() {
    let site = Site::new();
    let (ns, other) = (&site.ns, &*pods::WRITABLE);
    other.create(&namespace(&format!("{ns}-far"), "")).ok();
    let mut config = json!({"apiVersion": "v1", "kind": "Config", "clusters": [], "users": [], "contexts": []});
    let far = format!("{ns}-far");
    for (name, cluster, ns) in [("eu", site.cluster, ns), ("us", other, &far), ("down", other, &far)] {
        let server =
            if name == "down" { format!("https://127.0.0.1:{}", process::free_port()) } else { cluster.url.clone() };
        let mut add =
            |list: &str, entry: Value| config[list].as_array_mut().unwrap().push(entry.with(json!({"name": name})));
        add(
            "clusters",
            json!({"cluster": {"server": server, "certificate-authority": cluster.dir.file("tls/ca.crt")}}),
        );
        add("users", json!({"user": {"token": cluster.token}}));
        add("contexts", json!({"context": {"cluster": name, "user": name, "namespace": ns}}));
        if name != "down" {
            let data = json!({"spec": {"data": [{"secretKey": "password", "remoteRef": {"key": "prod/db"}}]}});
            cluster.create(&managed_secret(ns, "db")).ok();
            cluster
                .create(&external_secret(ns, "db").with(data).with(json!({"status": {"refreshTime": pods::now()}})))
                .ok();
            cluster.create(&deployment(ns, "app", &["db"]).with(json!({"spec": {"replicas": 0}}))).ok();
        }
    }
    let kubeconfig = other.dir.write(&far, config.to_string());
    let ask = |args: &str| run(secretwire().env("KUBECONFIG", &kubeconfig).args(args.split_whitespace()), "");
    let wait = |contexts: &str| ask(&format!("wait --remote-key prod/db --timeout 0s -o json {contexts}"));
    site.rotate("db", "password");

    assert_eq!(verdict(&wait("--context us")), "0");
    let both = wait("--context eu --context us");
    assert_eq!(verdict(&both), "1, not-synced ExternalSecret/db");
    assert_eq!(both.json()["summary"]["blockers"][0]["context"], "us");
    other.patch(&secret(&far, "db"), json!({"data": site.cluster.get(&site.db())["data"]})).ok();
    assert_eq!(verdict(&wait("--context eu --context us")), "0");
    let all = wait("--all-contexts");
    assert_eq!(verdict(&all), "2");
    assert_has(&all.json()["summary"]["unchecked"].to_string(), &["[down]"]);

    let audit = ask("audit --context eu --context us -o json").json();
    assert!(audit["findings"].as_array().unwrap().iter().any(|finding| finding["context"] == "us"), "{audit}");
    assert_eq!(ask("audit --all-contexts --fail-on never").code, Some(2));
}
