use base64::Engine;
use serde_json::{Value, json};

use crate::model::findings::code::Code;
use crate::model::fixture::{Fixture, World, at, certificate, deployment, pod, secret};
use crate::model::index::namespace::NameUse;
use crate::model::policy::Restarts;
use crate::model::resource::object::Object;
use crate::model::staleness::stamp::{self, Write};

const DAY: i64 = 86_400;
const KEYS: [&str; 5] = ["ca.crt", "keystore.jks", "keystore.p12", "tls-combined.pem", "tls.crt"];

/// In days from now: when each certificate was put into the Secret, and when it ends. Only the last `missed` are unstamped.
fn renewed(certificates: &[(i64, i64)], missed: usize) -> Fixture {
    let view = |fixture: &Fixture| match fixture.object() {
        Object::Secret(secret) => secret,
        _ => unreachable!(),
    };
    let mut stored: Option<Fixture> = None;
    for (place, &(from, until)) in certificates.iter().enumerate() {
        let data = base64::engine::general_purpose::STANDARD.encode(certificate(from * DAY, until * DAY));
        let data = Value::from_iter(KEYS.map(|key| (key, data.clone())));
        let mut new = stored.clone().unwrap_or(secret("db", "eso")).written(from * DAY).with(json!({"data": data}));
        if place + missed < certificates.len() {
            let (old, write) = (stored.as_ref().map(view), Write::Data(KEYS.map(Into::into).to_vec()));
            let stamp = stamp::next(
                &view(&new),
                old.as_deref().map(|old| (old, &write)),
                NameUse::InUse,
                Restarts::Reloader,
                at(from * DAY),
            );
            new = new.stamped(stamp.as_deref());
        }
        stored = Some(new);
    }
    stored.unwrap()
}

/// Each finding's subject, severity and days left, for a pod that started on this day.
fn expiring(db: Fixture, started: i64, annotations: &str) -> String {
    expiring_with_items(db, started, annotations, Value::Null)
}

fn expiring_with_items(db: Fixture, started: i64, annotations: &str, items: Value) -> String {
    let files = json!({"containers": [{"name": "main", "volumeMounts": [{"name": "v"}]}], "volumes": [{"name": "v", "secret": {"secretName": "db", "items": items}}]});
    let pod = pod(started * DAY + 60, started * DAY + 60).with(json!({"spec": files}));
    let findings = World::new([db, deployment(annotations, "", &["db"]), pod]).findings().into_iter();
    let lines = findings.filter(|finding| finding.code == Code::Expiring).map(|finding| {
        let days = finding.expires_at.map(|time| time.duration_since(at(0)).as_hours() / 24);
        format!("{} {} {days:?}", finding.subject.name, finding.severity().name())
    });
    lines.collect::<Vec<_>>().join(", ")
}

#[test]
fn a_container_gets_the_end_of_the_certificate_that_it_started_with() {
    let thrice = [(-400, -35), (-356, 9), (-200, 165), (-1, 364)];
    let many = Vec::from_iter((0..20).map(|n| (n * 10 - 360, n * 10 + 5)));
    let table = [
        (renewed(&thrice, 0), -380, "", "app error Some(-35)"),
        (renewed(&thrice, 0), -300, "", "app warning Some(9)"),
        (renewed(&thrice, 0), -100, "", ""),
        (renewed(&thrice, 0), -300, "secretwire.dev/reloads-files", ""),
        (renewed(&many, 0), -355, "", "app warning Some(5)"),
        (renewed(&[(-356, 9), (-1, 364)], 1), -300, "", "app warning Some(9)"),
        (renewed(&[(-1, 364)], 1), -300, "", "app warning None"),
        (renewed(&[(-10, 355)], 1), -5, "", ""),
        (renewed(&[(-356, 9)], 0), -300, "", "db warning Some(9)"),
        // As when a chain keeps its issuer: a restart would not move the end.
        (renewed(&[(-356, 9), (-300, 9)], 0), -350, "", "db warning Some(9)"),
        (renewed(&thrice, 0).with(json!({"data": {"tls.crt": null}})), -300, "", "app warning Some(9)"),
        (
            renewed(&[(-90, 275)], 1).written(0).with(json!({"metadata": {"creationTimestamp": at(0)}})),
            -5,
            "",
            "app warning None",
        ),
        (renewed(&[(-6, 1), (-2, 5)], 0), -5, "", ""),
        (renewed(&[(-7, 0)], 0), -5, "", "db error Some(0)"),
    ];
    for (place, (db, started, annotations, expected)) in table.into_iter().enumerate() {
        assert_eq!(expiring(db, started, annotations), expected, "row {place}");
    }
    assert!(
        renewed(&many, 0).1["metadata"]["annotations"]["secretwire.dev/rotation"].as_str().unwrap().len()
            < super::BYTES + 200 + KEYS.len() * 40
    );
}

#[test]
fn the_certificate_is_followed_in_each_format_that_cert_manager_writes() {
    for key in KEYS {
        let db = renewed(&[(-356, 9), (-1, 364)], 0);
        let expected = if key == "ca.crt" { "" } else { "app warning Some(9)" };
        assert_eq!(expiring_with_items(db, -300, "", json!([{"key": key, "path": "file"}])), expected, "{key}");
    }
}
