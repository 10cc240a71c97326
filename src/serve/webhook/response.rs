//! The answer to an AdmissionReview.

use std::collections::BTreeMap;

use base64::Engine;
use serde::Serialize;

use crate::model::findings::finding::warning;

#[derive(Clone, Copy, Debug, PartialEq)]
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

impl Decision {
    pub fn name(self) -> &'static str {
        match self {
            Self::Allowed => "allowed",
            Self::Patched => "patched",
            Self::Warned => "warned",
            Self::Denied => "denied",
            Self::Unchecked => "unchecked",
            Self::Invalid => "invalid",
            Self::Fault => "fault",
        }
    }
}

pub struct Answer {
    pub decision: Decision,
    pub patch: Option<json_patch::Patch>,
    pub message: Option<String>,
    pub warnings: Vec<String>,
    pub audit: BTreeMap<&'static str, String>,
}

/// A line of ours in kubectl's output.
pub fn notice(text: impl AsRef<str>) -> String {
    warning(&format!("secretwire: {}", text.as_ref()))
}

impl Answer {
    pub fn allow() -> Self {
        Self { decision: Decision::Allowed, patch: None, message: None, warnings: Vec::new(), audit: BTreeMap::new() }
    }

    /// Allows the request, and says why it was not judged.
    pub fn unchecked(decision: Decision, cause: &str) -> Self {
        let message = warning(&format!("secretwire left this unchecked: {cause}"));
        let audit = BTreeMap::from([("unchecked", warning(cause))]);
        Self { decision, warnings: vec![message.clone()], message: Some(message), audit, patch: None }
    }

    pub fn to_review(&self, uid: &str) -> Vec<u8> {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Answer<'a> {
            api_version: &'a str,
            kind: &'a str,
            response: Response<'a>,
        }
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Response<'a> {
            uid: &'a str,
            allowed: bool,
            #[serde(skip_serializing_if = "Option::is_none")]
            status: Option<Status<'a>>,
            #[serde(skip_serializing_if = "Option::is_none")]
            patch_type: Option<&'a str>,
            #[serde(skip_serializing_if = "Option::is_none")]
            patch: Option<String>,
            #[serde(skip_serializing_if = "<[_]>::is_empty")]
            warnings: &'a [String],
            #[serde(skip_serializing_if = "BTreeMap::is_empty")]
            audit_annotations: &'a BTreeMap<&'a str, String>,
        }
        #[derive(Serialize)]
        struct Status<'a> {
            code: u16,
            message: &'a str,
        }

        let allowed = self.decision != Decision::Denied;
        let patch = self.patch.as_ref().filter(|_| allowed).and_then(|patch| serde_json::to_vec(patch).ok());
        let response = Response {
            uid,
            allowed,
            status: self.message.as_deref().map(|message| Status { code: if allowed { 200 } else { 403 }, message }),
            patch_type: patch.is_some().then_some("JSONPatch"),
            patch: patch.map(|patch| base64::engine::general_purpose::STANDARD.encode(patch)),
            warnings: &self.warnings,
            audit_annotations: &self.audit,
        };
        let mut out = Vec::with_capacity(1024);
        // Strings and maps with string keys always serialise.
        let _ = serde_json::to_writer(
            &mut out,
            &Answer { api_version: "admission.k8s.io/v1", kind: "AdmissionReview", response },
        );
        out
    }
}
