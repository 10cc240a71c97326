//! `verify`, `unwire` and `certs`.

use super::estate::{ESTATE, catalogue};
use super::pods::WRITABLE;
use super::transcript::{as_user, assert_snapshot, offline, online};
use crate::harness::process::Scratch;
use crate::harness::*;

/// On a busy machine a call to the webhook can time out, which the API server ignores.
fn once_it_has(text: &str, command: &str) -> String {
    let mut transcript = String::new();
    eventually(text, || {
        transcript = online(&ESTATE.cluster, &[command]);
        transcript.contains(text)
    });
    transcript
}

#[test]
fn verify() {
    let transcript = [
        once_it_has("[exit 0]", "verify -n unwatched"),
        once_it_has("[exit 0]", "verify -n reload-all --canary --dry-run"),
        online(&ESTATE.cluster, &["verify -n kube-system", "verify -n absent"]),
        as_user(&ESTATE.developer, &["verify -n wiring"]),
    ];
    assert_snapshot("verify", &transcript.concat());
}

#[test]
fn unwire() {
    let cluster = &*WRITABLE;
    cluster.create(&namespace("unwire", "")).ok();
    let is_concerned = |object: &Value| object.annotation(WIRED).is_some() || object["metadata"]["name"] == "db";
    let objects = catalogue().into_iter().filter(is_concerned);
    let mut objects: Vec<_> = objects.map(|object| object.with(json!({"metadata": {"namespace": "unwire"}}))).collect();
    objects.push(deployment("unwire", "own-search", &["wired"]).annotated(SEARCH, "true"));
    objects.push(deployment("unwire", "own-auto", &["wired"]).annotated(AUTO, "true"));
    for object in &objects {
        cluster.create(object).ok();
    }
    let mut transcript = online(cluster, &["unwire -n unwire --dry-run", "unwire -n unwire", "unwire -n unwire"]);
    for object in &objects {
        transcript += &format!("{}: {}\n", object.path(), cluster.get(object)["metadata"]["annotations"]);
    }
    assert_snapshot("unwire", &transcript);
}

#[test]
fn unwire_while_injection_is_on() {
    assert_snapshot("unwire-refused", &once_it_has("2 of 7", "unwire -n wiring --dry-run"));
}

#[test]
fn certs() {
    let dir = Scratch::new();
    let command = format!("certs --out {} --host localhost,127.0.0.1", dir.file("tls"));
    let commands =
        [&command, &command, &format!("{command} --force --days 1"), &format!("{command},https://localhost")];
    assert_snapshot("certs", &offline(&commands.map(String::as_str)));
}
