//! Scenarios with many objects. The tests run each at a small size, and `cargo bench -- bulk` at a large one.

use crate::harness::install::Stack;
use crate::harness::scene::{Scene, app};
use crate::harness::*;
use crate::shop;

pub fn wire_pairs_in_either_order(cluster: &Cluster, count: usize) {
    let (forward, reverse) = (cluster.namespace(""), cluster.namespace(""));
    let names: Vec<_> = (0..count).map(|n| format!("app-{n}")).collect();
    for name in &names {
        cluster.create(&external_secret(&forward, name)).ok();
        assert!(cluster.create(&deployment(&forward, name, &[name])).ok().body.is_wired(), "{name}");
    }
    for name in &names {
        assert!(!cluster.create(&deployment(&reverse, name, &[name])).ok().body.is_wired());
        cluster.create(&external_secret(&reverse, name)).ok();
    }
    eventually("the backfill", || cluster.deployments(&reverse).iter().filter(|app| app.is_wired()).count() == count);
    cluster.await_observed(&reverse);
    assert_eq!(cluster.replica_sets(&reverse), count);
}

pub fn restart_two_at_a_time(cluster: &Cluster, count: usize) {
    let mut apps: Vec<_> = (0..count).map(|n| app(&format!("app-{n}"))).collect();
    // Otherwise every overlap of two rollouts can fall between two samples.
    apps[..2].iter_mut().for_each(|app| app["spec"]["minReadySeconds"] = json!(3));
    Scene::play(cluster, managed_secret("", "db"), &apps, |scene| {
        assert_has(&scene.run("restart").ok().out, &["is stale"]);
        scene.rotate();
        assert_eq!(scene.run("restart --dry-run").ok().out.matches("would be restarted").count(), count);
        assert_eq!(cluster.replica_sets(&scene.ns), count);

        let most = scene.most_at_once(|| {
            let output = scene.run("restart --max-restarts 2 --field-manager ops").ok();
            assert_has(&output.out, &[&format!("{count} of {count}")]);
        });
        assert_eq!((most, cluster.replica_sets(&scene.ns), scene.staleness().len()), (2, 2 * count, 0));
        assert_has(&scene.get("app-0")["metadata"]["managedFields"].to_string(), &[r#""manager":"ops""#]);
        assert_has(&scene.run("restart --field-manager kubectl-rollout").refused(), &["Flux"]);
    });
}

/// Bare pods count as workloads, and take the fewest requests to make. Their names are as long as names can be.
pub fn report_stale_workloads(count: usize) {
    const REPORTS: &str = "/apis/openreports.io/v1alpha1/reports";
    let Stack { cluster, install, mut serve } = shop::install(json!({"reports": {"enabled": true}}));
    cluster.define_reports("openreports.io");
    let (ns, name) = ("n".repeat(63), "s".repeat(253));
    cluster.create(&namespace(&ns, "")).ok();
    cluster.create(&managed_secret(&ns, &name)).ok();
    serve.stop();
    let start = |n: usize| {
        let pod = pod_template("app", &[&name]).with(object("v1", "Pod", &ns, &format!("{n:p>253}")));
        shop::start_pod(&cluster, &pod);
    };
    std::thread::scope(|scope| {
        (0..4).for_each(|first| drop(scope.spawn(move || (first..count).step_by(4).for_each(start))))
    });
    let serve = Serve::start(&cluster, &install, "--reports on --backfill-rate 2000");
    kubelet::let_time_pass();
    cluster.patch(&secret(&ns, &name), json!({"data": {"password": base64("second")}})).ok();

    eventually("the count", || serve.metric("stale_workloads") == count as f64);
    let (metrics, left_out) = (serve.ops("/metrics").1, serve.metric("series_left_out") as usize);
    assert!(metrics.len() < 1_000_000 && left_out > 0, "{} bytes, {left_out} series left out", metrics.len());
    assert_eq!(metrics.matches("\nsecretwire_stale_since").count() + left_out, count);
    let results = |report: &Value| report["results"].as_array().unwrap().len();
    eventually("the reports", || cluster.list(REPORTS).iter().map(results).sum::<usize>() == count);
    let reports = cluster.list(REPORTS);
    assert!(reports.len() > 1 && reports.iter().all(|report| report.to_string().len() < 1_000_000));
    eventually("the Events", || cluster.calls(&["create"], "/events") > count);

    let before = cluster.writes();
    shop::await_resyncs(&cluster, 1);
    cluster.await_reconciled(&[&serve]);
    eventually("the sentinel's report", || cluster.list(REPORTS).len() > reports.len());
    assert_eq!(cluster.writes(), before);
}
