//! The series that name an object, and which of them fit under their caps.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;

use super::ObjectState;
use super::unchecked::UncheckedPods;
use crate::model::findings::code::Code;
use crate::model::index::Index;
use crate::model::resource::annotations::Annotation;
use crate::model::resource::id::Id;
use crate::model::resource::secret::Secret;
use crate::model::staleness::stamp::{self, Change};

/// The longest name that Kubernetes allows.
const NAME_BYTES: usize = 253;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum NamedMetric {
    StaleSince,
    PossiblyStaleCause,
    FindingSubject,
    LaggingSecret,
    UncheckedSubject,
}

impl NamedMetric {
    /// With the longest names, these series stay under 1 MB in all.
    pub fn cap(self) -> usize {
        match self {
            Self::StaleSince => 1000,
            Self::PossiblyStaleCause | Self::FindingSubject | Self::LaggingSecret | Self::UncheckedSubject => 100,
        }
    }

    /// The label that tells the series of one object and Secret apart.
    pub fn label(self) -> &'static str {
        match self {
            Self::StaleSince => "state",
            Self::PossiblyStaleCause => "cause",
            Self::FindingSubject => "code",
            Self::LaggingSecret => "severity",
            Self::UncheckedSubject => "reason",
        }
    }
}

pub struct Series<'a> {
    pub metric: NamedMetric,
    pub subject: &'a Id,
    pub secret: &'a str,
    /// The value of the metric's own label.
    pub about: &'static str,
    pub value: i64,
    /// The lowest are kept first.
    rank: u8,
}

#[derive(Default)]
pub struct Chosen<'a> {
    pub kept: Vec<Series<'a>>,
    /// By what they are about.
    pub left_out: BTreeMap<&'static str, i64>,
}

/// The most urgent come first. Among those, namespaces take turns, so that no team can crowd out another's.
pub fn choose<'a>(states: impl IntoIterator<Item = (&'a Id, &'a ObjectState)>) -> Chosen<'a> {
    let mut all: Vec<_> = states.into_iter().flat_map(|(id, state)| of(id, state)).collect();
    all.sort_by_key(|series| series.value);
    let mut turns = HashMap::<_, usize>::new();
    let mut in_turns = Vec::new();
    for series in all {
        let turn = turns.entry((series.metric, series.rank, &series.subject.namespace)).or_default();
        *turn += 1;
        in_turns.push((*turn, series));
    }
    in_turns.sort_by_key(|(turn, series)| (series.rank, *turn));

    let (mut chosen, mut counts) = (Chosen::default(), HashMap::<_, usize>::new());
    for (_, series) in in_turns {
        let count = counts.entry(series.metric).or_default();
        *count += 1;
        if *count <= series.metric.cap() {
            chosen.kept.push(series);
        } else {
            let about =
                if series.metric == NamedMetric::LaggingSecret { Code::LaggingSecret.name() } else { series.about };
            *chosen.left_out.entry(about).or_default() += 1;
        }
    }
    chosen
}

fn of<'a>(subject: &'a Id, state: &'a ObjectState) -> Vec<Series<'a>> {
    let mut all = Vec::new();
    for finding in &state.evaluation.findings {
        let (secret, code) = (finding.secret.as_deref().unwrap_or_default(), finding.code);
        let mut add = |metric, about, value, rank| all.push(Series { metric, subject, secret, about, value, rank });
        let rank = match code {
            Code::FailingAfterRotation => Some(0),
            Code::Expiring => Some(if finding.expires_at.is_some() { 0 } else { 3 }),
            Code::SyncFailing | Code::SyncOverdue => Some(1),
            _ => code.may_be_denied().then_some(2),
        };
        if let Some(rank) = rank {
            add(NamedMetric::FindingSubject, code.name(), 1, rank);
        }
        if code == Code::LaggingSecret {
            add(NamedMetric::LaggingSecret, finding.severity().name(), 1, u8::from(!finding.is_urgent));
        }
        if let Some(old) = state.old_data_of(secret).filter(|old| old.code == code) {
            add(NamedMetric::StaleSince, code.name(), old.since.as_second(), u8::from(code != Code::Stale));
            if let Some(cause) = old.cause {
                add(NamedMetric::PossiblyStaleCause, cause.name(), 1, cause as u8);
            }
        }
    }
    for UncheckedPods { secret, reason } in &state.unchecked {
        all.push(Series { metric: NamedMetric::UncheckedSubject, subject, secret, about: reason, value: 1, rank: 0 });
    }
    all
}

/// So many of the Secrets with the oldest proven change have a series of it. One for each would not fit.
pub const OLDEST_SECRETS: usize = 100;

/// When each managed Secret of a namespace was last seen to change.
pub fn proven_changes(index: &Index, namespace: &str, now: Timestamp) -> Vec<(Timestamp, Id)> {
    let (Some(cx), namespace) = (index.context(namespace, now), index.namespace(namespace)) else { return Vec::new() };
    let stamped = namespace.secrets().filter(|stored| stored.annotations.has(Annotation::Stamp));
    let proven = |stored: &Secret| match stamp::last_change(stored, now)? {
        Change::At(time) if cx.is_managed(&namespace.secret(&stored.id.name)) => Some((time, stored.id.clone())),
        _ => None,
    };
    stamped.filter_map(proven).collect()
}

/// A pod may give its owner and its volumes any name at all, and alerts put these into commands.
pub fn label_value(name: &str) -> String {
    let plain = |c: char| if c.is_ascii_alphanumeric() || "-._:".contains(c) { c } else { '_' };
    name.chars().take(NAME_BYTES).map(plain).collect()
}
