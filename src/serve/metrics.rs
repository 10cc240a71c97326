//! Prometheus metrics. Every label value comes from a fixed set, except a namespace.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::{Metric, Registry};

use crate::cluster::watch::FeedStatus;
use crate::model::findings::code::Code;
use crate::model::resource::kind::Kind;

type Labels<const N: usize> = [(&'static str, &'static str); N];
type Counters<const N: usize> = Family<Labels<N>, Counter>;
type ByNamespace = Family<Vec<(&'static str, String)>, Gauge>;

const LATENCY_BUCKETS: [f64; 11] = [0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.025, 0.1, 0.5, 1.0, 2.5];

pub struct Metrics {
    registry: Registry,
    decisions: Counters<3>,
    latency: Family<Labels<1>, Histogram>,
    pub faults: Counter,
    lookups: Counters<1>,
    findings: ByNamespace,
    backfills: Counters<1>,
    pub backfill_pending: Gauge,
    pub rotation_checks: Counter,
    rotations: Counters<1>,
    rotation_skips: Counters<1>,
    stale: ByNamespace,
    heals: Counters<1>,
    pub heal_held_up: Gauge,
    watch_up: Family<Labels<1>, Gauge>,
    watch_errors: Counters<1>,
    lists: Counters<1>,
    unreadable: Counters<1>,
    pub reloader_up: Gauge,
    pub connections: Gauge,
    pub certificate_expiry: Gauge,
    pub certificate_errors: Counter,
}

fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

fn of(kind: Kind) -> Labels<1> {
    [("kind", kind.name())]
}

/// Drops a series at zero, so that namespaces that come and go leave nothing behind.
fn adjust(family: &ByNamespace, labels: &Vec<(&'static str, String)>, by: i64) {
    let before = family.get_or_create(labels).inc_by(by);
    if before + by == 0 {
        family.remove(labels);
    }
}

impl Metrics {
    pub fn new() -> Self {
        let mut registry = Registry::with_prefix("secretwire");
        let latency: Family<_, _> = Family::new_with_constructor(|| Histogram::new(LATENCY_BUCKETS));
        registry.register("admission_duration_seconds", "Time to answer a review", latency.clone());
        let r = &mut registry;
        Self {
            latency,
            decisions: add(r, "admission_decisions", "Reviews answered"),
            faults: add(r, "admission_faults", "Reviews allowed unjudged because of an internal fault"),
            lookups: add(r, "lookups", "Live reads made for admission"),
            findings: add(r, "findings", "Findings that hold now"),
            backfills: add(r, "backfill_attempts", "Attempts to wire or unwire an existing object"),
            backfill_pending: add(r, "backfill_pending", "Objects whose annotations are yet to be changed"),
            rotation_checks: add(r, "rotation_checks", "Updates of managed Secrets compared with the old version"),
            rotations: add(r, "rotation_detections", "Changes of data seen in admission, and writes found afterwards"),
            rotation_skips: add(r, "rotation_skips", "Writes of Secrets that were not checked"),
            stale: add(r, "stale_workloads", "Workloads with a pod that is, or may be, on old data"),
            heals: add(r, "heal_attempts", "Restarts of stale workloads"),
            heal_held_up: add(r, "heal_held_up", "Whether a stale workload is kept from being healed"),
            watch_up: add(r, "watch_up", "Whether the index is following this kind"),
            watch_errors: add(r, "watch_errors", "Failed lists and watches"),
            lists: add(r, "watch_lists", "Complete lists"),
            unreadable: add(r, "unreadable_objects", "Objects left unchecked because they could not be decoded"),
            reloader_up: add(r, "reloader_up", "Whether a Reloader that counts has a ready pod"),
            connections: add(r, "connections", "Open connections to the webhook"),
            certificate_expiry: add(r, "certificate_expiry_timestamp_seconds", "When the served certificate expires"),
            certificate_errors: add(r, "certificate_errors", "Failures to load, issue or publish a certificate"),
            registry,
        }
    }

    pub fn render(&self) -> String {
        let mut text = String::new();
        // Writing to a String cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }

    pub fn decided(&self, webhook: &'static str, kind: Option<Kind>, decision: &'static str, took: Duration) {
        let kind = kind.map_or("other", |kind| kind.name());
        self.decisions.get_or_create(&[("webhook", webhook), ("kind", kind), ("decision", decision)]).inc();
        self.latency.get_or_create(&[("webhook", webhook)]).observe(took.as_secs_f64());
    }

    pub fn lookup(&self, result: &'static str) {
        self.lookups.get_or_create(&[("result", result)]).inc();
    }

    pub fn count_finding(&self, namespace: &str, code: Code, by: i64) {
        adjust(&self.findings, &vec![("namespace", namespace.to_owned()), ("code", code.name().to_owned())], by);
    }

    pub fn count_stale(&self, namespace: &str, state: Code, by: i64) {
        adjust(&self.stale, &vec![("namespace", namespace.to_owned()), ("state", state.name().to_owned())], by);
    }

    pub fn rotation_detected(&self, by: &'static str) {
        self.rotations.get_or_create(&[("by", by)]).inc();
    }

    pub fn rotation_skipped(&self, reason: &'static str) {
        self.rotation_skips.get_or_create(&[("reason", reason)]).inc();
    }

    pub fn healed(&self, result: &'static str) {
        self.heals.get_or_create(&[("result", result)]).inc();
    }

    pub fn backfilled(&self, result: &'static str) {
        self.backfills.get_or_create(&[("result", result)]).inc();
    }

    pub fn feed_status(&self, kind: Kind, status: FeedStatus) {
        let labels = &of(kind);
        match status {
            FeedStatus::Listed => {
                self.lists.get_or_create(labels).inc();
            }
            FeedStatus::NotServed => {
                self.lists.get_or_create(labels).inc_by(0);
                self.watch_up.get_or_create(labels).set(1);
            }
            FeedStatus::Watching => {
                self.watch_up.get_or_create(labels).set(1);
            }
            FeedStatus::Failed => {
                self.watch_up.get_or_create(labels).set(0);
                self.watch_errors.get_or_create(labels).inc();
            }
            FeedStatus::UnreadableObject => {
                self.unreadable.get_or_create(labels).inc();
            }
        }
    }
}
