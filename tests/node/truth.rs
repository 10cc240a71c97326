//! What secretwire says of each container, against what the container itself says, through random rotations and restarts.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;

use crate::estate::{Estate, Held, SECRETS};
use crate::harness::*;
use crate::node::Node;

const SEED: u64 = 10;
const STEPS: usize = 45;

#[derive(Debug, Default)]
struct Tally {
    /// By what the container held, and what it was called.
    verdicts: BTreeMap<(&'static str, String), usize>,
    /// By the exit status of `wait`.
    waits: BTreeMap<i32, usize>,
}

impl Tally {
    fn count(&self, holds: impl Fn(&str, &str) -> bool) -> usize {
        self.verdicts.iter().filter(|((held, verdict), _)| holds(held, verdict)).map(|(_, count)| count).sum()
    }
}

#[test]
fn no_container_on_an_old_value_is_called_fresh_and_none_on_the_current_one_stale() {
    let node = Node::new();
    node.release("");
    let mut estate = Estate::new(&node);
    let (mut rng, mut tally) = (Rng::with_seed(SEED), Tally::default());
    for step in 0..STEPS {
        observe(&node, &estate, &mut tally);
        act(&node, &mut estate, step, &mut rng);
        estate.tend();
        std::thread::sleep(Duration::from_millis(rng.u64(..3000)));
    }
    println!("{tally:#?}");
    assert!(tally.count(|_, _| true) >= 200, "{tally:?}");
    assert!(tally.count(|held, verdict| held == "old" && verdict == "stale") >= 20, "{tally:?}");
    assert!(tally.count(|held, verdict| held == "current" && verdict == "fresh") >= 50, "{tally:?}");
    assert!(tally.waits.contains_key(&0) && tally.waits.contains_key(&1), "{tally:?}");
    node.kubectl(&format!("delete namespace {} --wait=false", estate.ns), "").ok();
}

fn act(node: &Node, estate: &mut Estate, step: usize, rng: &mut Rng) {
    let ns = estate.ns.clone();
    let kubectl = |args: &str| node.kubectl(&format!("-n {ns} {args}"), "");
    let (secret, key) = (rng.choice(["db", "db", "cache"]).unwrap(), rng.choice(["a", "b"]).unwrap());
    let place = rng.usize(..1000);
    let running = estate.read();
    let pod = &running[place % running.len()].pod;
    // A container may end of its own accord just before, so the commands about one pod may fail.
    let restart_in_place = |pod: &str| drop(kubectl(&format!("exec {pod} -- /busybox kill -USR1 1")));
    match (step, rng.u8(..10)) {
        (3, _) => estate.rotate("live", key),
        (8 | 30, _) => estate.rotate("frozen", key),
        (10, _) => drop(kubectl("rollout restart deployment/frozen-variables").ok()),
        (_, 0 | 1) => estate.rotate(secret, key),
        (_, 2) => {
            estate.rotate(secret, key);
            running.iter().filter(|held| held.secret == secret).for_each(|held| restart_in_place(&held.pod));
        }
        (_, 3 | 4) => restart_in_place(pod),
        (_, 5) => drop(kubectl(&format!("delete pod {pod} --wait=false"))),
        (_, 6) => drop(kubectl(&format!("delete pods -l reads={secret} --wait=false"))),
        (_, 7) => drop(node.run(&format!("restart -n {ns} --possibly-stale --yes --timeout 5s"))),
        _ => {}
    }
}

fn observe(node: &Node, estate: &Estate, tally: &mut Tally) {
    let run = |args: &str| node.run(&format!("{args} -n {} -o json", estate.ns));
    let before = estate.read();
    let audit = run("audit").json();
    let answers = SECRETS
        .map(|name| (name, run(&format!("explain secret/{name}")).json(), run(&format!("wait {name} --timeout 0s"))));
    let after = estate.read();

    for (name, explain, wait) in answers {
        *tally.waits.entry(wait.code.unwrap()).or_default() += 1;
        for held in after.iter().filter(|held| held.secret == name) {
            let is_current = estate.is_current(held);
            assert!(is_current || wait.code == Some(1), "{held:?} is old, and wait said {}", wait.out);
            // Only a container that was the same throughout can be held against what was said of it.
            if !before.contains(held) {
                continue;
            }
            let verdict = verdict_on(held, &explain).unwrap_or_else(|| panic!("{held:?} is left out of {explain:#}"));
            if is_current {
                assert_ne!(verdict, "stale", "{held:?} is current: {explain:#}");
            } else {
                assert_ne!(verdict, "fresh", "{held:?} is old: {explain:#}");
                assert!(verdict == "refreshing" || is_listed(held, &audit), "{held:?} is left out of {audit:#}");
            }
            *tally.verdicts.entry((if is_current { "current" } else { "old" }, verdict)).or_default() += 1;
        }
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn verdict_on(held: &Held, explain: &Value) -> Option<String> {
    let mut pods = items(&explain["summary"]["secrets"][0]["consumers"]).flat_map(|consumer| items(&consumer["pods"]));
    Some(pods.find(|pod| pod["name"] == held.pod)?["freshness"].as_str()?.to_owned())
}

fn is_listed(held: &Held, audit: &Value) -> bool {
    let in_findings = items(&audit["findings"]).flat_map(|finding| items(&finding["pods"]));
    let draining = items(&audit["summary"]["draining"]).map(|pod| &pod["name"]);
    in_findings.chain(draining).any(|name| *name == held.pod)
}
