//! The gauges about findings. They are made afresh for each scrape, so a series is there only while it holds.

use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use super::add;
use crate::model::answers::monitoring::series::{self, NamedMetric, Series, label_value};
use crate::model::findings::code::Code;
use crate::serve::states::ByNamespace;

type Gauges = Family<Vec<(&'static str, String)>, Gauge>;

pub struct FindingGauges {
    findings: Gauges,
    accepted: Gauges,
    stale: Gauges,
    stale_since: Gauges,
    causes: Gauges,
    subjects: Gauges,
    lagging: Gauges,
    unchecked: Gauges,
    left_out: Gauges,
}

impl FindingGauges {
    pub fn new(r: &mut Registry) -> Self {
        Self {
            findings: add(r, "findings", "Findings that hold now"),
            accepted: add(r, "accepted_findings", "Findings that hold now, and are accepted"),
            stale: add(r, "stale_workloads", "Workloads with a pod that is, or may be, on old data"),
            stale_since: add(r, "stale_since_timestamp_seconds", "When the data changed that a workload lacks"),
            causes: add(r, "possibly_stale_cause", "Why a workload is possibly stale"),
            subjects: add(
                r,
                "finding_subject",
                "An object with a wiring error, a sync that fails or is overdue, failing pods or a certificate that is ending",
            ),
            lagging: add(r, "lagging_secret", "A Secret that lacks the newest value of its credential"),
            unchecked: add(r, "unchecked_subject", "A workload whose pods cannot be judged"),
            left_out: add(r, "series_left_out", "Series that name an object, and that a cap left out"),
        }
    }

    pub fn refill(&self, states: &ByNamespace) {
        let Self { findings, accepted, stale, stale_since, causes, subjects, lagging, unchecked, left_out } = self;
        for gauges in [findings, accepted, stale, stale_since, causes, subjects, lagging, unchecked, left_out] {
            gauges.clear();
        }
        for (id, state) in states.values().flatten() {
            let count = |gauges: &Gauges, label, code: Code| {
                gauges
                    .get_or_create(&vec![("namespace", id.namespace.to_string()), (label, code.name().to_owned())])
                    .inc();
            };
            let codes = || state.evaluation.findings.iter().map(|finding| finding.code);
            codes().for_each(|code| count(findings, "code", code));
            state.evaluation.accepted.iter().for_each(|each| count(accepted, "code", each.finding.code));
            if let Some(worst) =
                [Code::Stale, Code::PossiblyStale].into_iter().find(|&state| codes().any(|code| code == state))
            {
                count(stale, "state", worst);
            }
        }

        let chosen = series::choose(states.values().flatten());
        for Series { metric, subject, secret, about, value, .. } in chosen.kept {
            let gauges = match metric {
                NamedMetric::StaleSince => stale_since,
                NamedMetric::PossiblyStaleCause => causes,
                NamedMetric::FindingSubject => subjects,
                NamedMetric::LaggingSecret => lagging,
                NamedMetric::UncheckedSubject => unchecked,
            };
            let labels = [
                ("namespace", &*subject.namespace),
                ("kind", subject.kind.name()),
                ("name", &subject.name),
                ("secret", secret),
                (metric.label(), about),
            ];
            gauges.get_or_create(&labels.map(|(label, name)| (label, label_value(name))).into()).set(value);
        }
        for (about, count) in chosen.left_out {
            left_out.get_or_create(&vec![("about", about.to_owned())]).set(count);
        }
    }
}
