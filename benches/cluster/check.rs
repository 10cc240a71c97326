//! `check` beside kubectl, and on large dumps.

use crate::harness::process::{Process, run as run_program};
use crate::harness::*;
use crate::measure::{interleave, median, memory, seconds, target};
use crate::subject::sample;

fn pair(n: usize) -> [Value; 2] {
    let (namespace, name) = (format!("team-{}", n / 10), format!("app-{n}"));
    [external_secret(&namespace, &name), sample(&namespace, &name, &name)]
}

pub fn run() {
    let cluster = Cluster::start_for_benchmark();
    cluster.define_external_secrets("v1");
    for (n, object) in (0..5000).flat_map(pair).enumerate() {
        let (name, text) = (format!("{}/{n}.yaml", n / 100), serde_saphyr::to_string(&object).unwrap());
        cluster.dir.write(&format!("manifests/{name}"), &text);
    }
    let folder = cluster.dir.file("manifests");
    let kubectl =
        |flags: &str| drop(cluster.kubectl(&format!("create --dry-run=client {flags} -R -f {folder}"), "").ok());
    let check = |inject: &str| {
        assert_has(&run_program(secretwire().args(["check", &folder, "--inject", inject]), "").out, &["10000 objects"])
    };
    let arms: [(&str, &dyn Fn()); 4] = [
        ("kubectl", &|| kubectl("")),
        ("kubectl --validate=false", &|| kubectl("--validate=false")),
        ("check, with no findings", &|| check("on")),
        ("check, with a finding in each file", &|| check("off")),
    ];
    let times = interleave(arms.len(), 5, |arm| seconds(arms[arm].1));
    println!("10,000 manifests, median of 5");
    arms.iter().zip(&times).for_each(|((name, _), times)| println!("  {name:<38} {:.2} s", median(times)));
    for ((name, _), ours) in arms.iter().zip(&times).skip(2) {
        target(&format!("kubectl's time over that of {name}"), median(&times[0]) / median(ours), 5.0..);
    }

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
