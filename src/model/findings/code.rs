//! The table of finding codes.

use std::fmt;

use serde::Serialize;

use super::case::{Audience, Case};
use super::finding::Finding;

/// From the least to the most severe.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Note,
    Warning,
    Error,
}

impl Severity {
    pub fn name(self) -> &'static str {
        match self {
            Self::Note => "note",
            Self::Warning => "warning",
            Self::Error => "error",
        }
    }
}

/// The earliest way in which a user can hear of a finding. Each way takes in those below it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Earliest {
    /// Admission may deny the request, where the namespace asks for that.
    Denial,
    /// Admission warns.
    Warning,
    /// `serve` records an Event, and counts it in its metrics.
    Event,
    /// A command reports it.
    Report,
}

struct Row {
    name: &'static str,
    event_reason: &'static str,
    severity: Severity,
    earliest: Earliest,
    check: fn(&Case) -> Vec<Finding>,
}

/// Makes the enum from the rows, so that no code can lack its row. An object's findings come in the order of the rows.
macro_rules! codes {
    ($($code:ident: $name:literal, $reason:literal, $severity:ident, $earliest:ident, $module:ident::$check:ident;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Code {
            $($code,)*
        }

        impl Code {
            pub const ALL: &[Self] = &[$(Self::$code,)*];

            fn row(self) -> Row {
                match self {
                    $(Self::$code => Row {
                        name: $name,
                        event_reason: $reason,
                        severity: Severity::$severity,
                        earliest: Earliest::$earliest,
                        check: super::$module::$check,
                    },)*
                }
            }
        }
    };
}

// Code: name, Event reason, severity, earliest, check. The name and the Event reason are public.
codes! {
    MissingSearch: "missing-search", "MissingSearch", Error, Denial, unpaired::missing_search;
    MissingMatch: "missing-match", "MissingMatch", Error, Denial, missing_match::check;
    CannotWire: "cannot-wire", "CannotWire", Error, Denial, unpaired::cannot_wire;
    BadValue: "bad-value", "BadValue", Error, Denial, bad_value::check;
    BadPattern: "bad-pattern", "BadPattern", Error, Denial, bad_pattern::check;
    NeverMatches: "never-matches", "NeverMatches", Warning, Warning, never_matches::check;
    Shadowed: "shadowed", "Shadowed", Warning, Warning, shadowed::check;
    Misplaced: "misplaced", "Misplaced", Warning, Warning, misplaced::check;
    UnseenReference: "unseen-reference", "UnseenReference", Warning, Warning, unpaired::unseen_reference;
    WillNotRoll: "will-not-roll", "WillNotRoll", Warning, Warning, will_not_roll::check;
    MissingKey: "missing-key", "MissingKey", Warning, Warning, missing_key::check;
    UnstableData: "unstable-data", "UnstableData", Warning, Warning, unstable::unstable_data;
    ConflictingWriters: "conflicting-writers", "ConflictingWriters", Warning, Warning, unstable::conflicting_writers;
    DoubleRestart: "double-restart", "DoubleRestart", Warning, Warning, double_restart::check;
    ImmutableSecret: "immutable-secret", "ImmutableSecret", Warning, Warning, immutable_secret::check;
    BadAccept: "bad-accept", "BadAccept", Warning, Warning, acceptance::bad_accept;
    RunsJob: "runs-job", "RunsJob", Warning, Report, runs_job::check;
    NoReloader: "no-reloader", "NoReloader", Error, Report, no_reloader::check;
    SyncFailing: "sync-failing", "SyncFailing", Warning, Event, sync_failing::check;
    SyncOverdue: "sync-overdue", "SyncOverdue", Warning, Event, sync_overdue::check;
    LaggingSecret: "lagging-secret", "LaggingSecret", Warning, Event, lagging_secret::check;
    FailingAfterRotation: "failing-after-rotation", "FailingAfterRotation", Error, Event, failing_after_rotation::check;
    Stale: "stale", "Stale", Error, Event, stale::stale;
    PossiblyStale: "possibly-stale", "PossiblyStale", Warning, Event, stale::possibly_stale;
    Expiring: "expiring", "Expiring", Warning, Event, expiring::check;
    RestartsOften: "restarts-often", "RestartsOften", Note, Event, restarts_often::check;
    NeverRefreshes: "never-refreshes", "NeverRefreshes", Note, Report, never_refreshes::check;
    OperatorManaged: "operator-managed", "OperatorManaged", Note, Event, operator_managed::check;
}

impl Code {
    pub fn name(self) -> &'static str {
        self.row().name
    }

    pub fn event_reason(self) -> &'static str {
        self.row().event_reason
    }

    pub fn severity(self) -> Severity {
        self.row().severity
    }

    pub fn is_about_old_data(self) -> bool {
        matches!(self, Self::Stale | Self::PossiblyStale)
    }

    /// Its place in a report, and that part's title. The order is the one in which to act, as a sync or a restart may
    /// spread a wrong value.
    pub fn section(self) -> (u8, &'static str) {
        match self {
            Self::FailingAfterRotation => (0, "Pods that fail on new data"),
            Self::LaggingSecret => (1, "Secrets with old data"),
            _ if self.is_about_old_data() => (2, "Pods on old data"),
            _ => (3, "Wiring and other findings"),
        }
    }

    pub fn may_be_denied(self) -> bool {
        self.row().earliest == Earliest::Denial
    }

    pub(super) fn is_told_to(self, audience: Audience) -> bool {
        match self.row().earliest {
            Earliest::Denial | Earliest::Warning => true,
            Earliest::Event => audience != Audience::Admission,
            Earliest::Report => audience == Audience::Report,
        }
    }

    pub(super) fn check(self, case: &Case) -> Vec<Finding> {
        (self.row().check)(case)
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.name())
    }
}
