//! Every command gives the same answer to "does Reloader restart this workload when this Secret rotates?".
//!
//! Each pair has a namespace of its own and annotations drawn from a seed. `explain` is asked first, and the others
//! must agree with it. Reloader and the kubelet are stand-ins.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use crate::harness::process::run;
use crate::harness::*;
use crate::snapshots::pods;

const SEED: u64 = 9;
const PAIRS: usize = 120;
const SECRET_AUTO: &str = "secret.reloader.stakater.com/auto";
const EXCLUDE: &str = "secrets.exclude.reloader.stakater.com/reload";

/// An annotation, how often it is there in a hundred, and its values.
type Odds = (&'static str, u8, &'static [&'static str]);

const ON_WORKLOAD: &[Odds] = &[
    (SEARCH, 55, &["true", "true", "true", "false", "True"]),
    (AUTO, 25, &["true", "false", "yes"]),
    (SECRET_AUTO, 8, &["true", "false"]),
    (RELOAD, 12, &["db", "d.*", "other"]),
    (EXCLUDE, 8, &["db", "other"]),
    (IGNORE, 6, &["true"]),
];
const ON_POD_TEMPLATE: &[Odds] =
    &[(SEARCH, 8, &["true", "false"]), (AUTO, 12, &["true", "false"]), (CONFIGMAP_RELOAD, 10, &["settings"])];
const ON_SECRET: &[Odds] = &[
    (MATCH, 70, &["true", "true", "true", "false", "True"]),
    ("reloader.stakater.com/ignore", 8, &["true"]),
    (IGNORE, 6, &["true"]),
];

fn draw(rng: &mut Rng, table: &[Odds]) -> Value {
    let mut annotations = json!({});
    for (key, odds, values) in table {
        if rng.u8(..100) < *odds {
            annotations[key] = json!(rng.choice(*values));
        }
    }
    json!({"metadata": {"annotations": annotations}})
}

struct Pair {
    ns: String,
    writer: Value,
    secret: Value,
    app: Value,
}

impl Pair {
    fn new(rng: &mut Rng, ns: String) -> Self {
        let template = json!({"spec": {"template": draw(rng, ON_POD_TEMPLATE)}});
        let mut app = deployment(&ns, "app", &["db"]).with(draw(rng, ON_WORKLOAD)).with(template);
        let mut secret = managed_secret(&ns, "db").with(draw(rng, ON_SECRET));
        for (object, half) in [(&mut app, SEARCH), (&mut secret, MATCH)] {
            if object.annotation(half) == Some("true") && rng.bool() {
                *object = object.annotated(WIRED, "true");
            }
        }
        Self { writer: external_secret(&ns, "db"), secret, app, ns }
    }

    /// The lines of a command's text that are about its workload.
    fn lines_in(&self, text: &str) -> String {
        text.lines().filter(|line| line.contains(&format!("Deployment {}/app", self.ns))).collect()
    }
}

/// By namespace.
fn explained(cluster: &Cluster) -> BTreeMap<String, String> {
    let report = cluster.run("explain secret/db -A -o json").json();
    let answer = |secret: &Value| {
        let [ns, pairing] = [&secret["namespace"], &secret["consumers"][0]["pairing"]];
        (ns.as_str().unwrap().to_owned(), pairing.as_str().unwrap().to_owned())
    };
    report["summary"]["secrets"].as_array().unwrap().iter().map(answer).collect()
}

#[test]
fn every_command_gives_the_same_pairing_for_the_same_objects() {
    let cluster = pods::start_cluster();
    cluster.run_reloader(&reloader("default", &[]));
    let mut rng = Rng::with_seed(SEED);
    let pairs: Vec<_> = (0..PAIRS).map(|_| Pair::new(&mut rng, cluster.namespace(""))).collect();
    for pair in &pairs {
        cluster.create(&pair.writer).ok();
        pods::run_for_an_hour(&cluster, &pair.app);
    }
    pods::next_second();
    for pair in &pairs {
        pods::create_changed(&cluster, &pair.secret);
    }

    let answers = explained(&cluster);
    assert_eq!(answers.len(), PAIRS);
    for answer in ["paired", "unpaired", "opted-out"] {
        let alike: Vec<_> = pairs.iter().filter(|pair| answers[&pair.ns] == answer).collect();
        assert!(alike.len() >= 15, "only {} are {answer}", alike.len());
        audit_and_check_count_them_so(&cluster, &alike, answer);
    }
    rotate_and_restart_plan_by(&cluster, &pairs, &answers);
    admission_acts_by(&cluster, &pairs, &answers);
    unwire_foresees_what_changes(&cluster, &pairs, &answers);
}

fn audit_and_check_count_them_so(cluster: &Cluster, pairs: &[&Pair], answer: &str) {
    for pair in pairs {
        cluster.patch(&pair.app, json!({"metadata": {"labels": {"answer": answer}}})).ok();
    }
    let manifests: Vec<_> = pairs.iter().flat_map(|pair| [&pair.writer, &pair.secret, &pair.app]).collect();
    let manifests = json!({"apiVersion": "v1", "kind": "List", "items": manifests}).to_string();
    let audit = cluster.run(&format!("audit -A -l answer={answer} -o json"));
    let check = run(secretwire().args(["check", "-", "-o", "json"]), manifests);
    for (command, report) in [("audit", audit), ("check", check)] {
        assert_eq!(report.json()["summary"][answer.replace('-', "_")], pairs.len(), "{answer} by {command}");
    }
}

fn rotate_and_restart_plan_by(cluster: &Cluster, pairs: &[Pair], answers: &BTreeMap<String, String>) {
    let rotate = cluster.run("rotate db -A --dry-run").out;
    let restart = cluster.run("restart -A --dry-run").out;
    for pair in pairs {
        let answer = &answers[&pair.ns];
        let context = format!("{answer}: {} {}", pair.app, pair.secret);
        assert_eq!(pair.lines_in(&rotate).contains("Reloader will restart it"), answer == "paired", "{context}");

        // These two keep secretwire from restarting it, whatever Reloader does.
        let refuses = [&pair.app, &pair.secret].iter().any(|object| object.annotation(IGNORE).is_some());
        let plan = pair.lines_in(&restart);
        assert!(plan.contains("opts out") || plan.contains("would be restarted"), "{plan}: {context}");
        assert_eq!(plan.contains("opts out"), refuses || answer == "opted-out", "{context}");
    }
}

/// The API server does not call this replica, so the objects stay as they were drawn.
fn admission_acts_by(cluster: &Cluster, pairs: &[Pair], answers: &BTreeMap<String, String>) {
    let install = cluster.install();
    for webhook in &install.webhooks {
        cluster.delete(webhook);
    }
    let wiring = Serve::second(cluster, &install, "--backfill off");
    let warning = Serve::second(cluster, &install, "--backfill off --inject off");
    for pair in pairs {
        let answer = &answers[&pair.ns];
        let context = format!("{answer}: {} {}", pair.app, pair.secret);
        let warnings: String = [&pair.app, &pair.secret]
            .map(|object| warning.review("/validate", &review(object))["warnings"].to_string())
            .concat();
        let has = |codes: &[&str]| codes.iter().any(|code| warnings.contains(code));
        let is_warned_of = has(&["missing-search", "missing-match", "cannot-wire"]);
        let adds_search = wiring.review("/mutate", &review(&pair.app))["warnings"].to_string().contains("added");
        if answer == "unpaired" {
            let is_silenced = [&pair.app, &pair.secret].iter().any(|object| object.annotation(IGNORE).is_some());
            assert!(is_warned_of || has(&["bad-value"]) || is_silenced, "{warnings}: {context}");
        } else {
            assert!(!is_warned_of && !adds_search, "{warnings}: {context}");
        }
    }
}

fn unwire_foresees_what_changes(cluster: &Cluster, pairs: &[Pair], before: &BTreeMap<String, String>) {
    let output = cluster.run("unwire -A --yes").ok().out;
    let after = explained(cluster);
    let namespaces = |holds: &dyn Fn(&Pair) -> bool| {
        BTreeSet::from_iter(pairs.iter().filter(|pair| holds(pair)).map(|pair| &pair.ns))
    };
    let foreseen = namespaces(&|pair| pair.lines_in(&output).contains("will no longer restart"));
    assert_eq!(foreseen, namespaces(&|pair| before[&pair.ns] == "paired" && after[&pair.ns] != "paired"));
    assert!(foreseen.len() >= 5, "{foreseen:?}");
}
