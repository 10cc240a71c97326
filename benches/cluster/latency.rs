//! One Deployment's way through admission, beside the alternatives.

use std::path::Path;
use std::time::Duration;

use crate::canned;
use crate::direct::{Caller, calls};
use crate::harness::cluster::Options;
use crate::harness::*;
use crate::measure::{cpu, interleave, median, quantile, seconds, target};
use crate::plot::draw;
use crate::subject::{real_review, sample, timed_dry_run};

const ROUNDS: usize = 5;
const SAMPLES: usize = 300;
/// Each arm has a namespace, which only its own configuration selects.
const ARMS: [(&str, &str); 8] = [
    ("none", "No admission"),
    ("apply-policy", "Policy, by ApplyConfiguration"),
    ("patch-policy", "Policy, by JSONPatch"),
    ("shipped", "secretwire as shipped"),
    ("canned", "Two canned webhooks"),
    ("two-calls", "secretwire, always calling /validate"),
    ("one-call", "secretwire's /mutate alone"),
    ("unmanaged", "secretwire, with nothing to wire"),
];
const POLICIES: [&str; 2] = ["apply-policy", "patch-policy"];

fn position(arm: &str) -> usize {
    ARMS.iter().position(|(name, _)| *name == arm).unwrap()
}

fn only(arm: &str) -> Value {
    json!({"key": "kubernetes.io/metadata.name", "operator": "In", "values": [arm]})
}

fn configure_webhooks(cluster: &Cluster, install: &Install, canned_port: u16) {
    for shipped in &install.webhooks {
        cluster.delete(shipped);
        let is_validating = shipped["kind"] == "ValidatingWebhookConfiguration";
        let has_webhook = |arm| arm != "none" && !POLICIES.contains(&arm) && !(is_validating && arm == "one-call");
        for &(arm, _) in ARMS.iter().filter(|(arm, _)| has_webhook(*arm)) {
            let port = if arm == "canned" { canned_port } else { install.port };
            let text =
                shipped.to_string().replace(&format!("127.0.0.1:{}", install.port), &format!("127.0.0.1:{port}"));
            let mut copy = serde_json::from_str::<Value>(&text).unwrap().with(json!({"metadata": {"name": arm}}));
            let webhooks = copy["webhooks"].as_array_mut().unwrap();
            webhooks
                .iter_mut()
                .for_each(|hook| hook["namespaceSelector"]["matchExpressions"].as_array_mut().unwrap().push(only(arm)));
            if !matches!(arm, "shipped" | "unmanaged") {
                *webhooks = vec![webhooks[0].with(json!({"matchConditions": null}))];
            }
            cluster.create(&copy).ok();
        }
    }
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
    let cluster = Cluster::start_with(Options { controllers: false, audit_everything: false });
    cluster.define_external_secrets("v1");
    let install = cluster.install();
    let serve = Serve::start(&cluster, &install, "");
    let (canned, canned_port) = canned::start(&cluster);
    let apps = ARMS.map(|(arm, _)| {
        cluster.create(&namespace(arm, "")).ok();
        cluster.create(&if arm == "unmanaged" { secret(arm, "db") } else { managed_secret(arm, "db") }).ok();
        sample(arm, "app", "db")
    });
    configure_webhooks(&cluster, &install, canned_port);
    configure_policies(&cluster);
    for (app, (arm, _)) in apps.iter().zip(ARMS) {
        let is_annotated = || cluster.dry_run(app).ok().body.annotation(SEARCH).is_some();
        eventually(arm, || is_annotated() != matches!(arm, "none" | "unmanaged"));
    }
    interleave(ARMS.len(), 50, |arm| timed_dry_run(&cluster, &apps[arm]));
    let reads = serve.metric("lookups_total");
    let samples = interleave(ARMS.len(), ROUNDS * SAMPLES, |arm| timed_dry_run(&cluster, &apps[arm]));

    println!("Dry-run create of a 5 KB Deployment, in ms, with the range over {ROUNDS} rounds of {SAMPLES}");
    let mut bars = Vec::new();
    for (samples, (_, name)) in samples.iter().zip(ARMS) {
        let figure = |q| {
            let rounds: Vec<_> = samples.chunks(SAMPLES).map(|round| quantile(round, q)).collect();
            format!("{:5.2} ({:.2} to {:.2})", quantile(samples, q), quantile(&rounds, 0.0), quantile(&rounds, 1.0))
        };
        println!("  {name:<38} median {}   p99 {}", figure(0.5), figure(0.99));
        bars.push((name, median(samples), quantile(samples, 0.99)));
    }
    let inside = serve.metric(r#"admission_duration_seconds_sum{webhook="mutate""#)
        / serve.metric(r#"admission_duration_seconds_count{webhook="mutate""#);
    println!("  Mean time inside /mutate: {:.3}", inside * 1e3);
    let shipped = position("shipped");
    for policy in POLICIES.map(position) {
        target(&format!("secretwire's median over \"{}\"", ARMS[policy].1), bars[shipped].1 / bars[policy].1, ..=1.0);
    }
    target("live reads for known Secrets", serve.metric("lookups_total") - reads, ..=0.0);
    plot.inspect(|path| std::fs::write(path, draw(&bars)).unwrap());

    throughput(&cluster, &apps[shipped], [(serve.port, serve.process.id()), (canned_port, canned.id())]);
    misses(&cluster, &serve);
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
    println!("  The middle half of the shares: {:.2} to {:.2}", quantile(&shares, 0.25), quantile(&shares, 0.75));
    target("median share of the canned webhook's rate", median(&shares), 0.7..);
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
