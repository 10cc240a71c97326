//! The tests' scenarios with many objects, at full size. A failed assertion ends the run.

use std::time::Instant;

use crate::bulk_scenarios::{report_stale_workloads, restart_two_at_a_time, wire_pairs_in_either_order};
use crate::harness::install::Stack;

pub fn run() {
    let Stack { cluster, .. } = &Stack::start("");
    println!("| Bulk | Seconds |\n|---|---|");
    time("Wire 200 pairs in each order", || wire_pairs_in_either_order(cluster, 200));
    time("Restart 50 workloads, two at a time", || restart_two_at_a_time(cluster, 50));
    time("Report 5,000 stale workloads, and then write nothing", || report_stale_workloads(5000));
}

fn time(name: &str, scenario: impl FnOnce()) {
    let start = Instant::now();
    scenario();
    println!("| {name} | {:.0} |", start.elapsed().as_secs_f64());
}
