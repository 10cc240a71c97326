//! Prometheus metrics. Every label value here comes from a fixed set.

mod findings;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::{Metric, Registry};

use self::findings::FindingGauges;
use super::states::States;
use crate::cluster::feed::FeedStatus;
use crate::model::answers::monitoring::series::{OLDEST_SECRETS, label_value};
use crate::model::policy::Restarts;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::restart::schedule::Hold;
use strum::VariantNames;

type Labels<const N: usize> = [(&'static str, &'static str); N];
type Counters<const N: usize> = Family<Labels<N>, Counter>;

const LATENCY_BUCKETS: [f64; 11] = [0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.025, 0.1, 0.5, 1.0, 2.5];
const ROTATION_BUCKETS: [f64; 11] = [5.0, 15.0, 30.0, 60.0, 120.0, 300.0, 900.0, 3600.0, 14400.0, 86400.0, 604800.0];

pub struct Metrics {
    pub states: Arc<States>,
    registry: Registry,
    decisions: Counters<3>,
    latency: Family<Labels<1>, Histogram>,
    pub faults: Counter,
    lookups: Counters<1>,
    /// Locked, so that one scrape does not empty them under another.
    findings: Mutex<FindingGauges>,
    backfills: Counters<1>,
    pub backfill_pending: Gauge,
    pub rotation_checks: Counter,
    rotations: Counters<1>,
    rotation_skips: Counters<1>,
    pub rotation_duration: Histogram,
    heals: Counters<1>,
    forced_syncs: Counters<1>,
    pub heal_held_up: Gauge,
    restarts_waiting: Family<Labels<1>, Gauge>,
    namespaces: Family<Labels<1>, Gauge>,
    pub events_dropped: Counter,
    secret_changes: Mutex<Family<[(&'static str, String); 2], Gauge>>,
    watch_lag: Family<Labels<1>, Gauge>,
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

impl Metrics {
    pub fn new() -> Self {
        let mut registry = Registry::with_prefix("secretwire");
        let latency: Family<_, _> = Family::new_with_constructor(|| Histogram::new(LATENCY_BUCKETS));
        registry.register("admission_duration_seconds", "Time to answer a review", latency.clone());
        let rotation_duration = Histogram::new(ROTATION_BUCKETS);
        let help = "Time from a change of data until its last old container is gone";
        registry.register("rotation_duration_seconds", help, rotation_duration.clone());
        let r = &mut registry;
        Self {
            states: Arc::default(),
            rotation_duration,
            latency,
            decisions: add(r, "admission_decisions", "Reviews answered"),
            faults: add(r, "admission_faults", "Reviews allowed unjudged because of an internal fault"),
            lookups: add(r, "lookups", "Live reads made for admission"),
            findings: Mutex::new(FindingGauges::new(r)),
            backfills: add(r, "backfill_attempts", "Attempts to wire or unwire an existing object"),
            backfill_pending: add(r, "backfill_pending", "Objects whose annotations are yet to be changed"),
            rotation_checks: add(r, "rotation_checks", "Updates of managed Secrets compared with the old version"),
            rotations: add(r, "rotation_detections", "Changes of data seen in admission, and writes found afterwards"),
            rotation_skips: add(r, "rotation_skips", "Writes of Secrets that were not checked"),
            heals: add(r, "heal_attempts", "Restarts of stale workloads"),
            forced_syncs: add(r, "forced_syncs", "Syncs of lagging Secrets that were asked of ESO"),
            heal_held_up: add(r, "heal_held_up", "Whether a workload is kept from its restart until someone acts"),
            restarts_waiting: add(r, "restarts_waiting", "Workloads that are owed a restart, by what holds it"),
            namespaces: add(r, "namespaces", "Namespaces in scope, by who restarts their workloads"),
            secret_changes: Mutex::new(add(
                r,
                "secret_changed_timestamp_seconds",
                "The last proven change of the oldest managed Secrets",
            )),
            events_dropped: add(r, "events_dropped", "Events that were given up"),
            watch_lag: add(r, "watch_lag_seconds", "How far the index was last seen to be behind the API server"),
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

    pub fn render(&self, mut changes: Vec<(jiff::Timestamp, Id)>) -> String {
        let secret_changes = self.secret_changes.lock();
        secret_changes.clear();
        changes.sort();
        for (time, id) in changes.into_iter().take(OLDEST_SECRETS) {
            secret_changes
                .get_or_create(&[("namespace", label_value(&id.namespace)), ("secret", label_value(&id.name))])
                .set(time.as_second());
        }
        let findings = self.findings.lock();
        findings.refill(&self.states.read());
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

    pub fn rotation_detected(&self, by: &'static str) {
        self.rotations.get_or_create(&[("by", by)]).inc();
    }

    pub fn rotation_skipped(&self, reason: &'static str) {
        self.rotation_skips.get_or_create(&[("reason", reason)]).inc();
    }

    pub fn healed(&self, result: &'static str) {
        self.heals.get_or_create(&[("result", result)]).inc();
    }

    pub fn forced_sync(&self, result: &'static str) {
        self.forced_syncs.get_or_create(&[("result", result)]).inc();
    }

    pub fn set_restarts_waiting(&self, reasons: impl Iterator<Item = &'static str> + Clone) {
        for &reason in Hold::VARIANTS {
            let count = reasons.clone().filter(|other| *other == reason).count();
            self.restarts_waiting.get_or_create(&[("reason", reason)]).set(count as i64);
        }
    }

    pub fn set_namespaces(&self, restarts: Restarts, count: usize) {
        self.namespaces.get_or_create(&[("restarts", restarts.into())]).set(count as i64);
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
            FeedStatus::Behind(lag) => {
                self.watch_lag.get_or_create(labels).set(lag.as_secs().max(0));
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
