//! `BENCH=outage tests/node/run.sh`: how long apps are down on the real node when the old password dies at once.

#![allow(dead_code, unused_imports, reason = "it uses a part of the node tests' fixtures")]

#[path = "../../tests/node/chain.rs"]
mod chain;
#[path = "../../tests/node/database.rs"]
mod database;
#[path = "../../tests/harness/mod.rs"]
mod harness;
#[path = "../cluster/measure.rs"]
mod measure;
#[path = "../../tests/node/node.rs"]
mod node;

use std::time::{Duration, Instant};

use database::{Database, FIRST_USER, Reloader, deployment_with_env, stateful_set_with_files};
use harness::cluster::unique;
use harness::*;

const ROUNDS: usize = 5;
/// An app that is down for this long is taken to stay down.
const PATIENCE: Duration = Duration::from_secs(30);
const APPS: [&str; 6] = ["first/api", "first/web", "second/api", "second/web", "third/api", "third/ledger"];

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Reloader,
    ReloaderForcedByHand,
    Healing,
    Delivery,
}

/// The seconds for which each app was down. They are infinite for one that stayed down.
type Outages = [f64; APPS.len()];

fn main() {
    let [alone, by_hand, healing, delivery] =
        [Mode::Reloader, Mode::ReloaderForcedByHand, Mode::Healing, Mode::Delivery].map(median_outages);
    println!("Seconds of outage from the first Secret's change, as the median of {ROUNDS} rotations");
    println!("| App | Reloader | Reloader, every Secret forced by hand | Reloader with healing | Delivery |");
    println!("|---|---|---|---|---|");
    let cell = |seconds: f64| if seconds.is_finite() { format!("{seconds:.1}") } else { "stays down".to_owned() };
    for (place, app) in APPS.iter().enumerate() {
        println!("| {app} | {} |", [alone, by_hand, healing, delivery].map(|mode| cell(mode[place])).join(" | "));
    }
    // An app that stays down under Reloader is left out of its longest, and not out of ours.
    let longest_by_hand = by_hand.into_iter().filter(|seconds| seconds.is_finite()).fold(0.0, f64::max);
    for (name, ours) in [("healing", healing), ("delivery", delivery)] {
        let ratio = ours.into_iter().fold(0.0, f64::max) / longest_by_hand;
        measure::target(&format!("the longest outage under {name}, over that with every Secret forced"), ratio, ..=1.2);
    }
}

fn median_outages(mode: Mode) -> Outages {
    let database = match mode {
        Mode::Reloader | Mode::ReloaderForcedByHand => Database::start(Reloader::Running, ""),
        Mode::Healing => Database::start(Reloader::Running, "--set heal.enabled=true"),
        Mode::Delivery => Database::start(Reloader::Absent, "--set restarts=secretwire"),
    };
    let rounds = Vec::from_iter((0..ROUNDS).map(|_| rotate(&database, mode)));
    std::array::from_fn(|place| {
        let mut seconds = Vec::from_iter(rounds.iter().map(|outages| outages[place]));
        seconds.sort_by(f64::total_cmp);
        seconds[ROUNDS / 2]
    })
}

/// Three new namespaces with hourly Secrets. A forced sync of the first stands for its refresh.
fn rotate(database: &Database, mode: Mode) -> Outages {
    let node = database.node();
    let namespaces = [(); 3].map(|()| database.namespace("1h"));
    let apps: [Value; APPS.len()] = std::array::from_fn(|place| match APPS[place].split_once('/').unwrap().1 {
        "ledger" => stateful_set_with_files(&namespaces[place / 2], "ledger"),
        name => deployment_with_env(&namespaces[place / 2], name),
    });
    database.deploy(&apps);

    let password = unique("password");
    database.change_password(FIRST_USER, &password);
    eventually("the outage", || !apps.iter().any(|app| database.is_up(app)));
    let forced = if mode == Mode::ReloaderForcedByHand { &namespaces[..] } else { &namespaces[..1] };
    for ns in forced {
        node.patch(&external_secret(ns, "db"), json!({}).annotated("force-sync", &password)).ok();
    }
    eventually("the first Secret's change", || node.value(&namespaces[0], "db", "password") == password);

    let (changed, mut outages) = (Instant::now(), [f64::INFINITY; APPS.len()]);
    while changed.elapsed() < PATIENCE && outages.contains(&f64::INFINITY) {
        for (app, outage) in apps.iter().zip(&mut outages).filter(|(_, outage)| outage.is_infinite()) {
            if database.is_up(app) {
                *outage = changed.elapsed().as_secs_f64();
            }
        }
        std::thread::sleep(Duration::from_millis(100));
    }
    eprintln!("one rotation: {outages:.1?}");
    for ns in &namespaces {
        node.kubectl(&format!("-n {ns} delete deployments,statefulsets,externalsecrets --all"), "").ok();
    }
    eventually("the pods to go", || namespaces.iter().all(|ns| node.pods(ns).is_empty()));
    outages
}
