//! `cargo bench [-- PART...]`: what secretwire costs, on a real API server on loopback. It needs Linux.

#[path = "../../tests/programs/bulk.rs"]
mod bulk_scenarios;
#[path = "../../tests/harness/mod.rs"]
mod harness;
#[allow(dead_code, reason = "the scenarios use a part of it")]
#[path = "../../tests/programs/shop.rs"]
mod shop;

mod bulk;
mod canned;
mod check;
mod commands;
mod direct;
mod latency;
mod look_alike;
mod measure;
mod plot;
mod populate;
mod restarts;
mod scale;
mod soak;
mod subject;
mod writes;

use clap::{Parser, ValueEnum};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    Latency,
    Scale,
    Delivery,
    Restarts,
    Check,
    Bulk,
    Soak,
}

#[derive(Parser)]
struct Args {
    /// All of them, if none is named
    parts: Vec<Part>,
    /// Write the latency plot to this file
    #[arg(long)]
    plot: Option<std::path::PathBuf>,
    #[arg(long, default_value_t = 600)]
    soak_seconds: u64,
    /// cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
    /// Be the canned webhook: a port and a folder of certificates
    #[arg(long, hide = true, num_args = 2)]
    canned: Vec<String>,
}

fn main() {
    let args = Args::parse();
    if let [port, tls] = &args.canned[..] {
        return canned::serve(port.parse().unwrap(), tls);
    }
    for program in ["etcd", "kube-apiserver"] {
        let version = harness::process::run(harness::binaries::command(program).arg("--version"), "").ok().out;
        println!("{}", version.lines().next().unwrap());
    }
    for part in Part::value_variants().iter().filter(|part| args.parts.is_empty() || args.parts.contains(part)) {
        match part {
            Part::Latency => latency::run(args.plot.as_deref()),
            Part::Scale => scale::run(),
            Part::Delivery => scale::delivery(),
            Part::Restarts => restarts::run(),
            Part::Check => check::run(),
            Part::Bulk => bulk::run(),
            Part::Soak => soak::run(std::time::Duration::from_secs(args.soak_seconds)),
        }
    }
}
