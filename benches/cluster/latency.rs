//! What admission adds to each kind of write, beside the alternatives.

use std::path::Path;
use std::time::Duration;

use crate::canned;
use crate::direct::{Caller, calls};
use crate::harness::install::find;
use crate::harness::*;
use crate::measure::{cpu, interleave, median, quantile, seconds, target};
use crate::plot::draw;
use crate::subject::{real_review, sample};
use crate::writes::Write;

const ROUNDS: usize = 5;
const SAMPLES: usize = 300;

/// A namespace for each kind of admission, with its name in the table and its mode labels.
const ADMISSIONS: [(&str, &str, &str); 8] = [
    ("none", "No admission", ""),
    ("apply-policy", "Policy, by ApplyConfiguration", ""),
    ("patch-policy", "Policy, by JSONPatch", ""),
    ("canned", "One canned webhook", ""),
    ("shipped", "secretwire as shipped", ""),
    ("warn-only", "secretwire, warn-only", "inject=off"),
    ("deny", "secretwire, denying", "validate=deny"),
    ("two-calls", "secretwire, alwaysValidate", ""),
];
const POLICIES: [&str; 2] = ["apply-policy", "patch-policy"];

/// Each write is timed in these namespaces. The first is what the others are compared with.
const WRITES: [(Write, &[&str]); 6] = [
    (Write::Consumer, &["none", "apply-policy", "patch-policy", "canned", "shipped", "warn-only", "deny"]),
    (Write::Bystander, &["none", "shipped", "deny"]),
    (Write::HelmRelease, &["none", "shipped"]),
    (Write::PlainSecret, &["none", "shipped"]),
    (Write::Rotation, &["none", "shipped", "two-calls"]),
    (Write::Renewal, &["none", "shipped"]),
];

struct Row {
    write: Write,
    namespace: &'static str,
    /// How many calls secretwire gets for one write.
    calls: f64,
    times: Vec<f64>,
}

impl Row {
    fn admission(&self) -> &'static str {
        ADMISSIONS.iter().find(|(namespace, ..)| *namespace == self.namespace).unwrap().1
    }
}

fn only(namespace: &str) -> Value {
    json!({"key": "kubernetes.io/metadata.name", "operator": "In", "values": [namespace]})
}

/// Takes the shipped webhooks off the namespaces that are there for comparison, and gives two of them their own.
fn configure_webhooks(cluster: &Cluster, install: &Install, canned_port: u16) {
    let elsewhere = json!({"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["none", "canned", POLICIES[0], POLICIES[1]]});
    for mut shipped in install.webhooks.clone() {
        for webhook in shipped["webhooks"].as_array_mut().unwrap() {
            webhook["namespaceSelector"]["matchExpressions"].as_array_mut().unwrap().push(elsewhere.clone());
        }
        cluster.apply(&shipped).ok();
    }
    let mutating = find(&install.webhooks, "MutatingWebhookConfiguration");
    let add = |kind: &str, namespace: &str, webhook: &Value, url: String| {
        let webhook = webhook.with(json!({
            "clientConfig": {"url": url}, "namespaceSelector": {"matchExpressions": [only(namespace)]},
            "objectSelector": null, "reinvocationPolicy": null,
        }));
        cluster
            .create(&mutating.with(json!({"kind": kind, "metadata": {"name": namespace}, "webhooks": [webhook]})))
            .ok();
    };
    let [workloads, secrets] = [&mutating["webhooks"][0], &mutating["webhooks"][1]];
    add("MutatingWebhookConfiguration", "canned", workloads, format!("https://127.0.0.1:{canned_port}/mutate"));
    add("ValidatingWebhookConfiguration", "two-calls", secrets, format!("https://127.0.0.1:{}/validate", install.port));
}

/// Both ways to write a MutatingAdmissionPolicy. Each keeps the annotations that a Deployment already has.
fn configure_policies(cluster: &Cluster) {
    let merged = format!(r#"Object{{metadata: Object.metadata{{annotations: {{"{SEARCH}": "true"}}}}}}"#);
    let patched = format!(
        r#"has(object.metadata.annotations)
            ? [JSONPatch{{op: "add", path: "/metadata/annotations/{}", value: "true"}}]
            : [JSONPatch{{op: "add", path: "/metadata/annotations", value: {{"{SEARCH}": "true"}}}}]"#,
        SEARCH.replace('/', "~1")
    );
    let mutations = [
        json!({"patchType": "ApplyConfiguration", "applyConfiguration": {"expression": merged}}),
        json!({"patchType": "JSONPatch", "jsonPatch": {"expression": patched}}),
    ];
    for (arm, mutation) in POLICIES.into_iter().zip(mutations) {
        let admission =
            |kind, spec| object("admissionregistration.k8s.io/v1beta1", kind, "", arm).with(json!({"spec": spec}));
        let rule = json!({"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": ["deployments"]});
        let policy = json!({
            "matchConstraints": {"resourceRules": [rule], "namespaceSelector": {"matchExpressions": [only(arm)]}},
            "reinvocationPolicy": "Never", "mutations": [mutation],
        });
        cluster.create(&admission("MutatingAdmissionPolicy", policy)).ok();
        cluster.create(&admission("MutatingAdmissionPolicyBinding", json!({"policyName": arm}))).ok();
    }
}

pub fn run(plot: Option<&Path>) {
    let cluster = Cluster::start_for_benchmark();
    cluster.define_external_secrets("v1");
    let install = cluster.install();
    let serve = Serve::start(&cluster, &install, "");
    let (canned, canned_port) = canned::start(&cluster);
    configure_webhooks(&cluster, &install, canned_port);
    configure_policies(&cluster);
    for (ns, _, modes) in ADMISSIONS {
        cluster.create(&namespace(ns, modes)).ok();
        cluster.create(&managed_secret(ns, "db")).ok();
        let is_annotated = || cluster.dry_run(&sample(ns, "app", "db")).ok().body.annotation(SEARCH).is_some();
        eventually(ns, || is_annotated() != matches!(ns, "none" | "warn-only"));
    }
    let rows = measure(&cluster, &serve);
    print_table(&rows);
    let inside = serve.metric(r#"admission_duration_seconds_sum{webhook="mutate""#)
        / serve.metric(r#"admission_duration_seconds_count{webhook="mutate""#);
    println!("Mean time inside /mutate: {:.3}", inside * 1e3);
    print_targets(&rows);
    if let Some(path) = plot {
        let consumers = rows.iter().filter(|row| row.write == Write::Consumer);
        let bars: Vec<_> =
            consumers.map(|row| (row.admission(), median(&row.times), quantile(&row.times, 0.99))).collect();
        std::fs::write(path, draw(&bars)).unwrap();
    }

    throughput(
        &cluster,
        &sample("shipped", "app", "db"),
        [(serve.port, serve.process.id()), (canned_port, canned.id())],
    );
    misses(&cluster, &serve);
}

fn measure(cluster: &Cluster, serve: &Serve) -> Vec<Row> {
    let arms =
        Vec::from_iter(WRITES.iter().flat_map(|&(write, namespaces)| namespaces.iter().map(move |&ns| (write, ns))));
    let requests = Vec::from_iter(arms.iter().map(|(write, ns)| write.prepare(cluster, ns)));
    interleave(arms.len(), 50, |arm| requests[arm].time(cluster));
    let reads = serve.metric("lookups_total");
    let times = interleave(arms.len(), ROUNDS * SAMPLES, |arm| requests[arm].time(cluster));
    target("live reads for known Secrets", serve.metric("lookups_total") - reads, ..=0.0);

    let mut rows = Vec::new();
    for (((write, namespace), request), times) in arms.into_iter().zip(&requests).zip(times) {
        let before = serve.metric("admission_decisions_total");
        request.time(cluster);
        rows.push(Row { write, namespace, calls: serve.metric("admission_decisions_total") - before, times });
    }
    rows
}

fn print_table(rows: &[Row]) {
    println!("Dry runs, in ms, with the range of the median over {ROUNDS} rounds of {SAMPLES}");
    println!("| Write | Admission | Calls to secretwire | Median, ms | Times no admission | 99th percentile, ms |");
    println!("|---|---|---|---|---|---|");
    for of_write in rows.chunk_by(|a, b| a.write == b.write) {
        for (n, row) in of_write.iter().enumerate() {
            let rounds: Vec<_> = row.times.chunks(SAMPLES).map(median).collect();
            println!(
                "| {} | {} | {} | {:.2} ({:.2} to {:.2}) | {:.2} | {:.1} |",
                if n == 0 { row.write.title() } else { "" },
                row.admission(),
                row.calls,
                median(&row.times),
                quantile(&rounds, 0.0),
                quantile(&rounds, 1.0),
                median(&row.times) / median(&of_write[0].times),
                quantile(&row.times, 0.99),
            );
        }
    }
}

fn print_targets(rows: &[Row]) {
    let row = |write, namespace| rows.iter().find(|row| row.write == write && row.namespace == namespace).unwrap();
    let ratios = [
        (Write::Consumer, "apply-policy", 0.95),
        (Write::Consumer, "patch-policy", 1.0),
        (Write::Bystander, "none", 1.35),
        (Write::HelmRelease, "none", 1.05),
        (Write::PlainSecret, "none", 1.1),
    ];
    for (write, namespace, most) in ratios {
        let (ours, other) = (row(write, "shipped"), row(write, namespace));
        let what = format!("{}, median over \"{}\"", write.title(), other.admission());
        target(&what, median(&ours.times) / median(&other.times), ..=most);
    }
    let [password, renewal] = [Write::Rotation, Write::Renewal].map(|write| median(&row(write, "shipped").times));
    target("a certificate's renewal over a password's rotation", renewal / password, ..=1.1);
    for row in [row(Write::Consumer, "warn-only"), row(Write::Rotation, "shipped")] {
        target(&format!("{}, calls to \"{}\"", row.write.title(), row.admission()), row.calls, 1.0..=1.0);
    }
}

/// `servers` has the port and the process of secretwire, and then of the canned webhook.
fn throughput(cluster: &Cluster, app: &Value, servers: [(u16, u32); 2]) {
    const TURN: Duration = Duration::from_millis(200);
    let review = real_review(cluster, app);
    let mut callers = servers.map(|(port, _)| Vec::from_iter((0..8).map(|_| Caller::new(cluster, port, &review))));
    let before = servers.map(|(_, pid)| cpu(pid));
    let counts = interleave(2, 50, |arm| calls(&mut callers[arm], TURN));
    println!("Directly, on 8 connections, with a review of {} bytes", review.to_string().len());
    for (arm, name) in ["secretwire", "canned"].into_iter().enumerate() {
        let cost = 1e6 * (cpu(servers[arm].1) - before[arm]) / counts[arm].iter().sum::<f64>();
        println!("  {name:<12} {:.0} requests/s, {cost:.0} µs of CPU each", median(&counts[arm]) / TURN.as_secs_f64());
    }
    // The machine's speed drifts, so each turn is compared with its neighbour.
    let shares = Vec::from_iter(counts[0].iter().zip(&counts[1]).map(|(ours, canned)| ours / canned));
    let [low, middle, high] = [0.25, 0.5, 0.75].map(|q| quantile(&shares, q));
    println!("  Median share of the canned rate: {middle:.2}, with the middle half from {low:.2} to {high:.2}");
}

/// Workloads whose Secret does not exist, or not yet.
fn misses(cluster: &Cluster, serve: &Serve) {
    let (reads, absent) = (serve.metric(r#"lookups_total{result="absent""#), sample("shipped", "app", "absent"));
    let took = seconds(|| (0..1000).for_each(|_| drop(cluster.dry_run(&absent).ok())));
    let reads = serve.metric(r#"lookups_total{result="absent""#) - reads;
    println!("1000 applies that name an absent Secret, in {took:.1} s, caused {reads} lookups");
    target("lookups a second, after the first burst of 10", (reads - 10.0) / took, ..=2.0);

    let wait = |n: usize| {
        let app = sample("shipped", &format!("early-{n}"), &format!("late-{n}"));
        cluster.create(&app).ok();
        cluster.create(&external_secret("shipped", &format!("late-{n}"))).ok();
        seconds(|| eventually("the backfill", || cluster.get(&app).is_wired()))
    };
    target(
        "seconds from an ExternalSecret to its wired workload, worst of 200",
        quantile(&Vec::from_iter((0..200).map(wait)), 1.0),
        ..=2.0,
    );
}
