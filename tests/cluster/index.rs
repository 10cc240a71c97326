//! The index when it lags, breaks, or lacks a kind.

use crate::assert_has;
use crate::harness::process::free_port;
use crate::harness::proxy::Proxy;
use crate::harness::*;

const READS: &[&str] = &["get", "list"];

#[test]
fn a_lagging_index_is_checked_by_live_reads_that_are_few() {
    // A controller's write could conflict with the replace.
    let cluster = Cluster::start_without_controllers();
    cluster.define_external_secrets("v1");
    let install = cluster.install();
    let proxy = Proxy::start(&cluster, &install.kubeconfig);
    let (ns, strict) = (cluster.namespace(""), cluster.namespace("inject=off validate=deny"));
    for object in
        [managed_secret(&ns, "known").annotated(MATCH, "true"), secret(&ns, "plain"), external_secret(&strict, "gone")]
    {
        cluster.create(&object).ok();
    }
    let serve = Serve::spawn(&cluster, &proxy.kubeconfig, install.port, "--backfill off").ready();
    cluster.await_calls(&serve, "default");
    proxy.hold_watches(true);

    // Known Secrets cost no read.
    assert!(cluster.dry_run(&deployment(&ns, "app", &["known", "plain"])).ok().body.is_wired());
    assert!(!cluster.dry_run(&deployment(&ns, "app", &["plain"])).ok().body.is_wired());
    assert_eq!(cluster.calls(READS, &ns), 0);

    // Reads that find something are not rationed.
    for name in (0..30).map(|n| format!("app-{n}")) {
        cluster.create(&external_secret(&ns, &name)).ok();
        assert!(cluster.dry_run(&deployment(&ns, &name, &[&name])).ok().body.is_wired(), "{name}");
    }
    assert!(cluster.create(&deployment(&ns, "app-0", &["app-0"])).ok().body.is_wired());
    assert_eq!(serve.metric("lookups_total{result=\"limited\""), 0.0);

    // A Secret that the index knows as plain is looked up once its ExternalSecret has passed through admission.
    cluster.create(&external_secret(&ns, "plain")).ok();
    assert!(cluster.dry_run(&deployment(&ns, "app", &["plain"])).ok().body.is_wired());

    // Neither a namespace's modes nor a denial rest on what the index has not seen.
    let unseen = cluster.namespace("inject=off validate=deny");
    cluster.create(&external_secret(&unseen, "db")).ok();
    assert_eq!(cluster.dry_run(&deployment(&unseen, "app", &["db"])).status, 403);
    cluster.delete(&external_secret(&strict, "gone"));
    assert_eq!(cluster.dry_run(&deployment(&strict, "app", &["gone"])).ok().warnings, "");

    // A Secret that does not exist uses up the namespace's allowance, and then the reads stop.
    let (before, started) = (cluster.calls(READS, "externalsecrets"), std::time::Instant::now());
    let flood = review(&deployment(&ns, "app", &["absent"]));
    (0..300).for_each(|_| assert_eq!(serve.review("/mutate", &flood)["allowed"], true));
    let allowance = 11.0 + 2.0 * started.elapsed().as_secs_f64();
    assert!((cluster.calls(READS, "externalsecrets") - before) as f64 <= allowance);
    assert!(serve.metric("lookups_total{result=\"limited\"") > 0.0);

    // With no way to find out, a replace keeps its wiring and nothing is denied.
    cluster.create(&external_secret(&strict, "gone")).ok();
    proxy.cut(true);
    assert!(
        cluster
            .kubectl("replace -o json -f -", deployment(&ns, "app-0", &["app-0"]).to_string())
            .ok()
            .json()
            .is_wired()
    );
    assert_has(
        &cluster.dry_run(&deployment(&strict, "app", &["gone"])).ok().warnings,
        &["missing-search", "not denied"],
    );
    assert_eq!(serve.ops("/readyz").0, 200);
}

#[test]
fn the_index_converges_after_a_cut_connection_and_after_a_410() {
    let cluster = Cluster::start();
    cluster.define_external_secrets("v1");
    let install = cluster.install();
    let proxy = Proxy::start(&cluster, &install.kubeconfig);
    let ns = cluster.namespace("inject=off");
    proxy.cut(true);
    let serve = Serve::spawn(&cluster, &proxy.kubeconfig, free_port(), "");
    assert_eq!(serve.ops("/readyz").0, 503);
    cluster.create(&external_secret(&ns, "db").annotated(MATCH, "true")).ok();
    cluster.create(&deployment(&ns, "a", &["db"])).ok();
    proxy.cut(false);
    let serve = serve.ready();
    let await_findings =
        |count| eventually("the gauge", || serve.metric("findings{") == count && serve.metric("watch_up") == 10.0);
    await_findings(1.0);

    proxy.cut(true);
    cluster.create(&deployment(&ns, "b", &["db"])).ok();
    proxy.cut(false);
    await_findings(2.0);
    assert_eq!(serve.metric("watch_lists_total{kind=\"Deployment\""), 1.0);

    // A restarted API server has no history from before, and answers a resumed watch with 410.
    proxy.cut(true);
    cluster.delete(&deployment(&ns, "a", &[]));
    cluster.stop_api_server();
    cluster.start_api_server();
    proxy.cut(false);
    await_findings(1.0);
    assert_has(&serve.process.log(), &["the watch has expired"]);
}

#[test]
fn eso_may_be_installed_later_and_move_from_v1beta1_to_v1() {
    let cluster = Cluster::start();
    let install = cluster.install();
    let serve = Serve::start(&cluster, &install, "");
    let ns = cluster.namespace("");
    for version in ["v1beta1", "v1"] {
        let early = deployment(&ns, version, &[version]);
        assert!(!cluster.create(&early).ok().body.is_wired());
        cluster.define_external_secrets(version);
        let writer =
            external_secret(&ns, version).with(json!({"apiVersion": format!("external-secrets.io/{version}")}));
        cluster.create(&writer).ok();
        assert!(cluster.dry_run(&deployment(&ns, "late", &[version])).ok().body.is_wired());
        eventually("the backfill", || cluster.get(&early).is_wired());

        // One object that cannot be read does not stop the watch.
        let before = serve.metric("unreadable_objects_total");
        cluster.create(&writer.with(json!({"metadata": {"name": "odd"}, "spec": {"target": 7}}))).ok();
        eventually("the count", || serve.metric("unreadable_objects_total") > before);
        cluster.kubectl("delete crd externalsecrets.external-secrets.io", "").ok();
    }
}
