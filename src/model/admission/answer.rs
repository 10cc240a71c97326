//! What the API server is told.

use std::collections::BTreeMap;

use super::rotation::StampCheck;
use crate::model::findings::finding::warning;

#[derive(Clone, Copy, Debug, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Decision {
    Allowed,
    Patched,
    Warned,
    Denied,
    /// Allowed without being judged, for want of knowledge or of room.
    Unchecked,
    Invalid,
    Fault,
}

#[derive(Debug)]
pub struct Answer {
    pub decision: Decision,
    pub patch: Option<json_patch::Patch>,
    pub message: Option<String>,
    pub warnings: Vec<String>,
    /// Annotations for the API server's audit log.
    pub audit: BTreeMap<&'static str, String>,
    /// For a Secret, what became of the check for a rotation.
    pub stamp_check: Option<StampCheck>,
}

/// A line of ours in kubectl's output.
pub fn notice(text: impl AsRef<str>) -> String {
    warning(&format!("secretwire: {}", text.as_ref()))
}

impl Answer {
    pub fn allow() -> Self {
        Self {
            decision: Decision::Allowed,
            patch: None,
            message: None,
            warnings: Vec::new(),
            audit: BTreeMap::new(),
            stamp_check: None,
        }
    }

    /// Allows the request, and says why it was not judged.
    pub fn unchecked(decision: Decision, cause: &str) -> Self {
        let message = warning(&format!("secretwire left this unchecked: {cause}"));
        let audit = BTreeMap::from([("unchecked", warning(cause))]);
        Self { decision, warnings: vec![message.clone()], message: Some(message), audit, ..Self::allow() }
    }
}
