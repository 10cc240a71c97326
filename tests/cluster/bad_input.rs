//! Requests that no API server should send.

use base64::Engine;

use crate::harness::*;
use crate::{SHARED, assert_has};

const JSON: &str = "application/json";
const START: &str =
    r#"{"kind":"AdmissionReview","request":{"uid":"the-uid","kind":{"group":"apps","kind":"Deployment"},"#;

#[test]
fn each_bad_request_gets_its_cause_and_any_uid_and_the_server_stays_up() {
    let with_object = |object: &str| format!(r#"{START}"object":{object}}}}}"#).into_bytes();
    let deep = "[".repeat(100_000) + &"]".repeat(100_000);
    let cases: [(&str, Vec<u8>, u16, &str, bool); 15] = [
        (JSON, b"".into(), 400, "cut short", false),
        (JSON, b"{]".into(), 400, "malformed", false),
        (JSON, b"\xff\xfe".into(), 400, "not UTF-8", false),
        (JSON, b"{}".into(), 400, "no request", false),
        (JSON, br#"{"request":{}}"#.into(), 400, "no request.uid", false),
        (JSON, deep.clone().into(), 400, "wrong type", false),
        (JSON, START.into(), 400, "cut short", true),
        (JSON, format!(r#"{START}"dryRun":7}}}}"#).into(), 400, "wrong type", true),
        ("text/plain", with_object("{}"), 415, "application/json", true),
        (JSON, with_object("null"), 200, "no object", true),
        (JSON, with_object(&format!(r#"{{"metadata":{{}},"spec":{deep}}}"#)), 200, "wrong type", true),
        (JSON, review(&object("example.com/v1", "Widget", "default", "w")).to_string().into(), 200, "Widget", true),
        (JSON, with_object(&format!("{:?}", "x".repeat(33 << 20))), 200, "over 32 MiB", true),
        (JSON, with_object(&format!(r#"{{"spec":[{}{{}}]}}"#, "{},".repeat(5_000_000))), 200, "too many values", true),
        (JSON, vec![b' '; 33 << 20], 413, "over 32 MiB", false),
    ];
    for path in ["/mutate", "/validate"] {
        for (content_type, body, status, cause, has_uid) in &cases {
            // A body that is too large has one second to arrive, which a busy machine can miss.
            let tries = if *cause == "over 32 MiB" { 5 } else { 1 };
            let answer = (0..tries).find_map(|_| SHARED.serve.try_post(path, content_type, body).ok()).expect(cause);
            assert_eq!(answer.0, *status, "{cause}: {}", answer.1);
            assert_has(&answer.1, &[cause]);
            assert_eq!(answer.1.contains(r#""uid":"the-uid","allowed":true"#), *has_uid, "{}", answer.1);
        }
    }
    assert_eq!((SHARED.serve.ops("/readyz").0, SHARED.serve.metric("admission_faults_total")), (200, 0.0));
}

#[test]
fn fields_from_a_newer_kubernetes_pass_untouched() {
    let ns = SHARED.cluster.namespace("");
    SHARED.cluster.create(&external_secret(&ns, "db")).ok();
    let app = deployment(&ns, "app", &["db"])
        .with(json!({"spec": {"future": {"n": 1.5}, "template": {"spec": {"future": [1]}}}}));
    let response = SHARED.serve.review("/mutate", &review(&app).with(json!({"request": {"future": true}})));
    assert_eq!(response["patchType"], "JSONPatch");
    let patch = base64::engine::general_purpose::STANDARD.decode(response["patch"].as_str().unwrap()).unwrap();
    let mut patched = app.clone();
    json_patch::patch(&mut patched, &serde_json::from_slice::<json_patch::Patch>(&patch).unwrap()).unwrap();
    assert_eq!(patched, app.annotated(SEARCH, "true").annotated(WIRED, "true"));
}
