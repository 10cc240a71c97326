//! Findings: what is wrong, with which objects, and what to change.

use std::fmt;
use std::sync::Arc;

use serde::Serialize;

use crate::model::resource::annotations::Annotation;
use crate::model::resource::id::Id;
use crate::model::text::{printable, shorten};

/// Kubernetes asks for warnings of this length, and may cut them at the second.
const WARNING_TARGET: usize = 120;
const WARNING_LIMIT: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Code {
    MissingSearch,
    MissingMatch,
    CannotWire,
    BadValue,
    BadPattern,
    Shadowed,
    Misplaced,
    UnseenReference,
    WillNotRoll,
    MissingKey,
    RunsJob,
    NoReloader,
    SyncFailing,
    Stale,
    PossiblyStale,
    RestartsOften,
    OperatorManaged,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Note,
    Warning,
    Error,
}

impl Severity {
    pub fn name(self) -> &'static str {
        ["note", "warning", "error"][self as usize]
    }
}

impl Code {
    fn entry(self) -> (&'static str, Severity) {
        match self {
            Self::MissingSearch => ("missing-search", Severity::Error),
            Self::MissingMatch => ("missing-match", Severity::Error),
            Self::CannotWire => ("cannot-wire", Severity::Error),
            Self::BadValue => ("bad-value", Severity::Error),
            Self::BadPattern => ("bad-pattern", Severity::Error),
            Self::Shadowed => ("shadowed", Severity::Warning),
            Self::Misplaced => ("misplaced", Severity::Warning),
            Self::UnseenReference => ("unseen-reference", Severity::Warning),
            Self::WillNotRoll => ("will-not-roll", Severity::Warning),
            Self::MissingKey => ("missing-key", Severity::Warning),
            Self::RunsJob => ("runs-job", Severity::Warning),
            Self::NoReloader => ("no-reloader", Severity::Error),
            Self::SyncFailing => ("sync-failing", Severity::Warning),
            Self::Stale => ("stale", Severity::Error),
            Self::PossiblyStale => ("possibly-stale", Severity::Warning),
            Self::RestartsOften => ("restarts-often", Severity::Note),
            Self::OperatorManaged => ("operator-managed", Severity::Note),
        }
    }

    pub fn name(self) -> &'static str {
        self.entry().0
    }

    pub fn severity(self) -> Severity {
        self.entry().1
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.name())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Finding {
    /// The object to change.
    pub subject: Id,
    pub code: Code,
    pub secret: Option<Arc<str>>,
    /// The annotation at fault.
    pub annotation: Option<Annotation>,
    pub message: String,
    pub fix: String,
}

impl Finding {
    pub fn new(subject: &Id, code: Code, message: String, fix: String) -> Self {
        Self { subject: subject.clone(), code, secret: None, annotation: None, message, fix }
    }

    pub fn about(self, secret: &Arc<str>) -> Self {
        Self { secret: Some(secret.clone()), ..self }
    }

    pub fn at(self, annotation: Annotation) -> Self {
        Self { annotation: Some(annotation), ..self }
    }

    pub fn sentence(&self) -> String {
        printable(&format!("{}: {}; {}", self.code, self.message, self.fix))
    }

    /// One line for kubectl. Where all of it is too long, the code and the Secret stand for the message.
    pub fn warning(&self) -> String {
        let whole = format!("secretwire {}", self.sentence());
        match &self.secret {
            _ if whole.len() <= WARNING_TARGET => whole,
            Some(secret) => warning(&format!("secretwire {}: Secret {secret}: {}", self.code, self.fix)),
            None => warning(&format!("secretwire {}: {}", self.code, self.fix)),
        }
    }

    /// What tells it from others with the same subject and code.
    pub fn occasion(&self) -> &str {
        self.secret.as_deref().unwrap_or(&self.fix)
    }

    /// Whether it is one of these, as a pair of code and Secret.
    pub fn is_among(&self, earlier: &[Self]) -> bool {
        earlier.iter().any(|old| old.code == self.code && (old.secret == self.secret || self.secret.is_none()))
    }
}

/// Makes text fit for an admission warning: the API server drops one with a control character.
pub fn warning(text: &str) -> String {
    shorten(&printable(text), WARNING_LIMIT)
}
