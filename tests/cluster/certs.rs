//! `secretwire certs`, and what `serve` says when it cannot start.

use std::os::unix::fs::PermissionsExt;

use crate::assert_has;
use crate::harness::process::{Scratch, run};
use crate::harness::secretwire;

#[test]
fn certs_keeps_the_key_private_and_replaces_nothing_unasked() {
    let dir = Scratch::new();
    let certs = |args: &[&str]| run(secretwire().args(["certs", "--out", &dir.file("tls")]).args(args), "");
    certs(&["--host", "localhost", "::1"]).ok();
    let key = || std::fs::read(dir.file("tls/tls.key")).unwrap();
    let first = key();
    assert_eq!(std::fs::metadata(dir.file("tls/tls.key")).unwrap().permissions().mode() & 0o777, 0o600);
    assert_has(&certs(&["--host", "localhost"]).refused(), &["--force"]);
    assert_has(&certs(&["--force", "--host", "https://localhost:1"]).refused(), &["no scheme or port"]);
    assert_eq!(key(), first);
    certs(&["--force", "--host", "localhost"]).ok();
    assert_ne!(key(), first);
}

#[test]
fn serve_names_what_keeps_it_from_starting() {
    let dir = Scratch::new();
    for name in ["a", "b"] {
        run(secretwire().args(["certs", "--out", &dir.file(name), "--host", "localhost"]), "").ok();
    }
    std::fs::copy(dir.file("a/tls.key"), dir.file("b/tls.key")).unwrap();
    let cases = [
        ("--tls-dir none", "cannot read none/tls.crt"),
        ("--tls-dir b", "the key does not go with the certificate"),
        ("--tls-dir a", "cannot read the kubeconfig /nonexistent"),
        ("--tls-dir a --workloads jobs", "invalid value 'jobs'"),
        ("--tls-dir a --auto-annotation a/b/c", "expected an annotation key"),
        ("--tls-dir a --auto-annotation reloader.stakater.com/search", "two different annotations"),
    ];
    for (args, cause) in cases {
        let output = run(secretwire().current_dir(&dir.path).arg("serve").args(args.split(' ')), "");
        assert_eq!(output.code, Some(2));
        assert_has(&output.err, &[cause]);
    }
}
