//! What `wait` costs on the large cluster.

use std::process::Stdio;
use std::time::Duration;

use crate::harness::proxy::Proxy;
use crate::harness::*;
use crate::measure::{interleave, median, memory, seconds, target};
use crate::populate::namespace_name;
use crate::scale::{LISTS, fetch};

const WHOLE: &str = "application/json";

/// Runs a command that is to be held. Gives its peak memory in MiB.
fn held(kubeconfig: &str, args: &str) -> f64 {
    let mut command = secretwire();
    let mut child = command.env("KUBECONFIG", kubeconfig).args(args.split(' ')).stdout(Stdio::null()).spawn().unwrap();
    let mut peak = 0.0;
    while child.try_wait().unwrap().is_none() {
        peak = memory(child.id(), "VmHWM").unwrap_or(peak);
        std::thread::sleep(Duration::from_millis(10));
    }
    assert_eq!(child.wait().unwrap().code(), Some(1), "{args}");
    peak
}

pub fn wait(cluster: &Cluster) {
    let (ns, proxy) = (namespace_name(9), Proxy::start(cluster, &cluster.kubeconfig));
    for scope in [format!("-n {ns}"), "-A".to_owned()] {
        // No pod has been ready for so long.
        let megabytes = |timeout: &str| {
            held(&proxy.kubeconfig, &format!("wait secret-0 {scope} --soak 100h --timeout {timeout}"));
            proxy.take_received() as f64 / 1e6
        };
        let (once, minute) = (megabytes("0s"), megabytes("1m"));
        println!("  MB for wait {scope}: one look {once:.2}, a minute {minute:.2}");
        target("bytes of a minute's wait over one look", minute / once, ..=1.2);
    }

    cluster.create(&secret(&ns, "leaked").with(json!({"stringData": {"url": "x://u:the-leaked-password@h"}}))).ok();
    // A new file has no record, so each run is a first look, which has the most to do.
    let search = || {
        format!(
            "wait -A --timeout 0s --old-value-file {}",
            cluster.dir.write(&cluster::unique("leaked"), "the-leaked-password")
        )
    };
    let lists = LISTS.map(|(path, _)| (path, WHOLE));
    let mut peak = 0.0_f64;
    let times = interleave(2, 3, |arm| match arm {
        0 => seconds(|| fetch(cluster, &lists)),
        _ => seconds(|| peak = peak.max(held(&cluster.kubeconfig, &search()))),
    });
    let (fetching, searching) = (median(&times[0]), median(&times[1]));
    println!(
        "  Seconds, median of 3: fetching with the Secrets' data {fetching:.1}, the search by value {searching:.1}"
    );
    target("the search by value over fetching", searching / fetching, ..=1.5);
    target("peak MiB of the search by value", peak, ..150.0);
}
