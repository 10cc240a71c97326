//! Stopping, slow and many clients, logs and metrics.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use crate::SHARED;
use crate::harness::cluster::agent;
use crate::harness::load::without_a_failure;
use crate::harness::*;

/// A replica that nothing else uses, and that leaves the shared cluster's objects alone.
fn bystander(args: &str) -> Serve {
    Serve::second(&SHARED.cluster, &SHARED.install, &format!("--namespace-selector none {args}"))
}

fn client() -> ureq::Agent {
    agent(&std::fs::read(SHARED.cluster.dir.file("tls/ca.crt")).unwrap())
}

fn post(agent: &ureq::Agent, url: &str, body: &str) -> Result<http::Response<String>, String> {
    let (head, mut body) = agent
        .post(format!("{url}/mutate"))
        .content_type("application/json")
        .send(body)
        .map_err(|e| e.to_string())?
        .into_parts();
    let text = body.read_to_string().map_err(|error| error.to_string())?;
    if head.status == 200 && text.contains("the-uid") { Ok(http::Response::from_parts(head, text)) } else { Err(text) }
}

#[test]
fn sigterm_under_keep_alive_load_loses_no_request_and_logs_in_json() {
    let mut serve = bystander("--shutdown-delay 5s --log-format json");
    let (agent, body) = (client(), review(&deployment("default", "app", &[])).to_string());
    let closes =
        || post(&agent, &serve.url, &body).unwrap().headers().get("connection").is_some_and(|value| value == "close");
    assert!(!closes());
    without_a_failure(
        4,
        Duration::from_millis(1),
        |_| post(&agent, &serve.url, &body).map(drop),
        || {
            serve.process.signal("TERM");
            eventually("readiness to go", || serve.ops("/readyz").0 == 503);
            assert!(closes());
            std::thread::sleep(Duration::from_millis(500));
        },
    );
    eventually("the exit", || serve.process.exit_status().is_some());
    assert_eq!(serve.process.exit_status().unwrap().code(), Some(0));
    let lines: Vec<Value> = serve.process.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.iter().any(|line| line["message"] == "draining" && line["level"] == "INFO"));
}

#[test]
fn silent_connections_are_capped_and_dropped_and_never_shut_out_a_real_client() {
    let serve = bystander("");
    let body = review(&deployment("default", "app", &[])).to_string();
    let mut silent: Vec<_> = (0..600).map(|_| TcpStream::connect(("127.0.0.1", serve.port)).unwrap()).collect();
    post(&client(), &serve.url, &body).unwrap();
    eventually("the cap", || serve.metric("connections") <= 512.0);
    let mut last = silent.pop().unwrap();
    last.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    last.write_all(&[0x16, 0x03]).unwrap();
    assert_eq!(last.read(&mut [0; 16]).unwrap(), 0);
}

#[test]
fn a_body_that_trickles_in_is_answered_with_a_timeout() {
    struct Trickle(usize);
    impl Read for Trickle {
        fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
            std::thread::sleep(Duration::from_millis(500));
            self.0 = self.0.saturating_sub(1);
            buffer[0] = b' ';
            Ok(self.0.min(1))
        }
    }
    let serve = bystander("");
    let _ = client()
        .post(format!("{}/mutate", serve.url))
        .content_type("application/json")
        .send(ureq::SendBody::from_owned_reader(Trickle(60)));
    assert_eq!(serve.metric(r#"admission_decisions_total{webhook="mutate",kind="other",decision="invalid""#), 1.0);
    assert!(serve.metric("admission_duration_seconds_sum") < 29.0, "it waited for the whole body");
}

#[test]
fn every_metric_that_an_alert_uses_is_exported() {
    let ns = SHARED.cluster.namespace("");
    SHARED.cluster.create(&managed_secret(&ns, "db")).ok();
    SHARED.cluster.patch(&secret(&ns, "db"), json!({"data": {"password": base64("second")}})).ok();
    eventually("a Secret's age", || SHARED.serve.metric("secret_changed_timestamp_seconds") > 0.0);
    SHARED.cluster.create(&deployment(&ns, "app", &[]).annotated(RELOAD, "(")).ok();
    eventually("a finding", || {
        SHARED.serve.metric(&format!(r#"findings{{namespace="{ns}",code="bad-pattern"}}"#)) == 1.0
    });
    let alerts = std::fs::read_to_string(format!("{ROOT}/manifests/chart/files/alerts.yaml")).unwrap();
    let names: Vec<_> =
        regex::Regex::new("secretwire_[a-z_]+").unwrap().find_iter(&alerts).map(|name| name.as_str()).collect();
    // These have no series while all is well. `record.rs` and the tests in `tests/programs` read them.
    let is_only_in_trouble =
        |name: &&str| ["stale", "lagging", "unchecked_subject", "left_out"].iter().any(|part| name.contains(part));
    let names: Vec<_> = names.into_iter().filter(|name| !is_only_in_trouble(name)).collect();
    assert!(names.len() >= 7);
    assert_has(&SHARED.serve.ops("/metrics").1, &names);
}
