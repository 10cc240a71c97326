//! `check` beside kubectl, and on large dumps.

use crate::harness::cluster::Options;
use crate::harness::process::{Process, run as run_program};
use crate::harness::*;
use crate::measure::{interleave, median, memory, seconds, target};
use crate::subject::sample;

fn pair(n: usize) -> [Value; 2] {
    let (namespace, name) = (format!("team-{}", n / 10), format!("app-{n}"));
    [external_secret(&namespace, &name), sample(&namespace, &name, &name)]
}

pub fn run() {
    let cluster = Cluster::start_with(Options { controllers: false, audit_everything: false });
    cluster.define_external_secrets("v1");
    for (n, object) in (0..5000).flat_map(pair).enumerate() {
        cluster.dir.write(&format!("tree/{}/{n}.yaml", n / 100), serde_saphyr::to_string(&object).unwrap());
    }
    let tree = cluster.dir.file("tree");
    let check = |args: &[&str]| {
        assert_has(&run_program(secretwire().args(["check", &tree]).args(args), "").out, &["10000 objects"])
    };
    let times = interleave(4, 3, |arm| {
        seconds(|| match arm {
            0 => drop(cluster.kubectl(&format!("create --dry-run=client --validate=false -R -f {tree}"), "").ok()),
            1 => drop(cluster.kubectl(&format!("create --dry-run=client -R -f {tree}"), "").ok()),
            2 => check(&["--inject", "on"]),
            _ => check(&[]),
        })
    });
    let [unvalidated, kubectl, clean, faulty] = [0, 1, 2, 3].map(|arm| median(&times[arm]));
    println!(
        "10,000 manifests, in seconds, median of 3: kubectl {kubectl:.2}, check {clean:.2}, check with a finding in each {faulty:.2}"
    );
    target("kubectl's time over check's", kubectl / clean, 10.0..);
    target("the same, with a finding in each", kubectl / faulty, 10.0..);

    println!("  kubectl with --validate=false: {unvalidated:.2}, which is {:.1} times check's", unvalidated / clean);

    let model = serde_saphyr::to_string(&pair(0)).unwrap();
    for megabytes in [20, 200] {
        let items = (0..megabytes * 1_000_000 / model.len()).map(|n| model.replace("app-0", &format!("app-{n}")));
        let dump = cluster
            .dir
            .write("dump.yaml", format!("apiVersion: v1\nitems:\n{}kind: List\n", items.collect::<String>()));
        let mut process = Process::spawn(secretwire().args(["check", &dump]), cluster.dir.file("dump.log"));
        let mut peak = 0.0;
        let took = seconds(|| {
            while process.exit_status().is_none() {
                peak = memory(process.id(), "VmHWM").unwrap_or(peak);
                std::thread::sleep(std::time::Duration::from_millis(10));
            }
        });
        assert_eq!(process.exit_status().unwrap().code(), Some(1));
        println!("  One List of {megabytes} MB: {took:.1} s, {peak:.0} MiB");
    }
}
