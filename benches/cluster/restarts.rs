//! Delivery beside the real Reloader, on one cluster with the real controllers. The kubelet is a stand-in.

use std::time::{Duration, Instant};

use crate::harness::cluster::unique;
use crate::harness::kubelet::{is_settled, let_time_pass};
use crate::harness::process::in_network_namespace;
use crate::harness::upstream::{self, Reloader};
use crate::harness::*;
use crate::measure::{memory, target};

const IS_ISOLATED: &str = "SECRETWIRE_BENCH_IS_ISOLATED";
const CONSUMERS: usize = 200;
const READERS: usize = 50;
const SECRETS: usize = 5000;
/// Longer than the settle and the soak, so that a side which is still for this long has finished.
const STILL: Duration = Duration::from_secs(45);

/// The consumers in the namespace of one side. The times are in seconds from the change.
#[derive(Default)]
struct Outcome {
    restarts: usize,
    broken: usize,
    last_patch: f64,
    last_good_pod: f64,
}

pub fn run() {
    // Reloader listens on every address.
    if std::env::var_os(IS_ISOLATED).is_none() {
        upstream::built("reloader");
        let mut isolated = in_network_namespace(std::env::current_exe().unwrap());
        return assert!(isolated.arg("restarts").env(IS_ISOLATED, "1").status().unwrap().success());
    }
    let cluster = &Cluster::start_for_benchmark().with_controllers();
    let install = cluster.install();
    let mut serve = Serve::start(cluster, &install, "--settle 0s --soak 0s --max-restarts 1000");
    let sides = ["reloader", "secretwire"];
    sides.iter().for_each(|side| populate(cluster, side));
    let reloader = Reloader::start(cluster, &[]);

    let unpaced = sides.map(|side| rotate(cluster, side, false, Duration::from_secs(8)));
    let peak_unpaced = memory(serve.process.id(), "VmHWM").unwrap();
    serve.stop();
    // The harness would otherwise turn the soak off.
    let serve = Serve::start(cluster, &install, "--soak 30s");
    let bad = sides.map(|side| rotate(cluster, side, true, if side == "reloader" { STILL / 4 } else { STILL }));
    let paced = rotate(cluster, "secretwire", false, STILL);
    let peaks = [reloader.process.id(), serve.process.id()].map(|pid| memory(pid, "VmHWM").unwrap());
    let peaks = [peaks[0], peaks[1].max(peak_unpaced)];

    println!("Restarts: {CONSUMERS} consumers, of which {READERS} read the changed key, and {SECRETS} Secrets of 4 KB");
    println!("| | Reloader | secretwire, unpaced | secretwire, by default |\n|---|---|---|---|");
    let all = [&unpaced[0], &unpaced[1], &paced];
    println!("| Restarts | {} |", all.map(|each| each.restarts.to_string()).join(" | "));
    println!("| Seconds to the last patch | {} |", all.map(|each| format!("{:.1}", each.last_patch)).join(" | "));
    println!("| Seconds to the last good pod | {} |", all.map(|each| format!("{:.1}", each.last_good_pod)).join(" | "));
    println!("| Workloads broken by a bad value | {} | | {} |", bad[0].broken, bad[1].broken);
    println!("| Peak MiB | {:.0} | {:.0} | |", peaks[0], peaks[1]);
    target("peak memory over Reloader's", peaks[1] / peaks[0], ..=0.1);
    target("time to the last patch over Reloader's", unpaced[1].last_patch / unpaced[0].last_patch, ..=0.5);
}

fn populate(cluster: &Cluster, side: &str) {
    let ns = &namespace_of(side);
    cluster.create(&namespace(ns, &format!("restarts={side}"))).ok();
    for n in 0..SECRETS / 2 {
        let data = json!({"data": {"password": base64(&"x".repeat(4096))}});
        cluster.create(&secret(ns, &format!("other-{n}")).with(data)).ok();
    }
    cluster.create(&managed_secret(ns, "db").with(json!({"data": {"token": base64("first")}}))).ok();
    let_time_pass();
    for n in 0..CONSUMERS {
        let (name, key) = if n % (CONSUMERS / READERS) == 0 { ("reader", "password") } else { ("other", "token") };
        let app = needing_key(ns, &format!("{name}-{n}"), "db", key);
        cluster.create(&app.with(json!({"spec": {"replicas": 1}}))).ok();
    }
    cluster.with_kubelet(ns, || cluster.await_available(ns));
    let_time_pass();
}

fn namespace_of(side: &str) -> String {
    format!("by-{side}")
}

/// Changes the password, and watches until nothing has happened for `still`.
fn rotate(cluster: &Cluster, side: &str, is_bad: bool, still: Duration) -> Outcome {
    let ns = &namespace_of(side);
    let generation = |app: &Value| app["metadata"]["generation"].as_u64().unwrap() as usize;
    let templates = |apps: &[Value]| Vec::from_iter(apps.iter().map(|app| app["spec"]["template"].clone()));
    let before = cluster.deployments(ns);
    let (first_templates, mut outcome) = (templates(&before), Outcome::default());
    let mut last_state = (before.iter().map(generation).sum::<usize>(), 0);

    let works = |pod: &Value| !is_bad || !pod["metadata"]["name"].as_str().unwrap().starts_with("reader");
    let kubelet = || cluster.start_pods_where(ns, works);
    cluster.patch(&secret(ns, "db"), json!({"data": {"password": base64(&unique("password"))}})).ok();
    let changed = Instant::now();
    cluster.meanwhile(kubelet, || {
        while changed.elapsed().as_secs_f64() - outcome.last_good_pod < still.as_secs_f64() {
            let (apps, elapsed) = (cluster.deployments(ns), changed.elapsed().as_secs_f64());
            let restarts = templates(&apps).iter().zip(&first_templates).filter(|(now, first)| now != first).count();
            outcome.broken = apps.iter().filter(|app| !is_settled(app)).count();
            if restarts > outcome.restarts {
                (outcome.restarts, outcome.last_patch) = (restarts, elapsed);
            }
            let state = (apps.iter().map(generation).sum(), outcome.broken);
            if std::mem::replace(&mut last_state, state) != state {
                outcome.last_good_pod = elapsed;
            }

            std::thread::sleep(Duration::from_millis(250));
        }
    });
    assert!(outcome.restarts > 0 && (is_bad || outcome.broken == 0), "{side} did not finish");
    outcome
}
