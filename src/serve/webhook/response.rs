//! The response in an AdmissionReview.

use std::collections::BTreeMap;

use base64::Engine;
use serde::Serialize;

use crate::model::admission::answer::{Answer, Decision};

pub fn encode(answer: &Answer, uid: &str) -> Vec<u8> {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Envelope<'a> {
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

    let allowed = answer.decision != Decision::Denied;
    let patch = answer.patch.as_ref().and_then(|patch| serde_json::to_vec(patch).ok());
    let response = Response {
        uid,
        allowed,
        status: answer.message.as_deref().map(|message| Status { code: if allowed { 200 } else { 403 }, message }),
        patch_type: patch.is_some().then_some("JSONPatch"),
        patch: patch.map(|patch| base64::engine::general_purpose::STANDARD.encode(patch)),
        warnings: &answer.warnings,
        audit_annotations: &answer.audit,
    };
    let mut out = Vec::with_capacity(1024);
    // Strings and maps with string keys always serialise.
    let _ = serde_json::to_writer(
        &mut out,
        &Envelope { api_version: "admission.k8s.io/v1", kind: "AdmissionReview", response },
    );
    out
}
