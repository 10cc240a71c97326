//! A finding: what is wrong, with which objects, and what to change.

use std::sync::Arc;

use jiff::Timestamp;

use super::code::{Code, Severity};
use super::fix::Fix;
use crate::model::resource::annotations::Annotation;
use crate::model::resource::id::Id;
use crate::model::text::{printable, shorten};

/// Kubernetes asks for warnings of this length, and may cut them at the second.
const WARNING_TARGET: usize = 120;
const WARNING_LIMIT: usize = 256;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Finding {
    /// The object to change.
    pub subject: Id,
    pub code: Code,
    pub secret: Option<Arc<str>>,
    /// The annotation at fault.
    pub annotation: Option<Annotation>,
    pub message: String,
    pub fix: Fix,
    /// The pods, and the keys of the Secret, that it is about.
    pub pods: Vec<Arc<str>>,
    pub keys: Vec<Box<str>>,
    /// When the certificate ends that it is about, where that is known.
    pub expires_at: Option<Timestamp>,
    /// Something is down because of it, or is sure to go down. It is an error, whatever its code.
    pub is_urgent: bool,
}

impl Finding {
    pub fn new(subject: &Id, code: Code, message: String, fix: Fix) -> Self {
        Self {
            subject: subject.clone(),
            code,
            secret: None,
            annotation: None,
            message,
            fix,
            pods: Vec::new(),
            keys: Vec::new(),
            expires_at: None,
            is_urgent: false,
        }
    }

    pub fn about(self, secret: &Arc<str>) -> Self {
        Self { secret: Some(secret.clone()), ..self }
    }

    pub fn at(self, annotation: Annotation) -> Self {
        Self { annotation: Some(annotation), ..self }
    }

    pub fn ending(self, until: Timestamp, now: Timestamp) -> Self {
        Self { expires_at: Some(until), is_urgent: until <= now, ..self }
    }

    pub fn severity(&self) -> Severity {
        if self.is_urgent { Severity::Error } else { self.code.severity() }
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
    pub fn distinguisher(&self) -> String {
        match &self.secret {
            Some(secret) if self.is_urgent => format!("{secret} urgent"),
            Some(secret) => secret.to_string(),
            None => self.fix.to_string(),
        }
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
