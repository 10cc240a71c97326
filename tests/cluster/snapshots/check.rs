//! `check`, in every format.

use super::transcript::{assert_snapshot, offline};

fn check(name: &str, flags: &str) {
    let commands = ["catalogue", "offline -n shop --workloads deployments,rollouts", "broken"];
    let transcript = commands.map(|paths| offline(&[format!("check {paths} {flags}").trim_end()]));
    assert_snapshot(name, &transcript.concat());
}

#[test]
fn text() {
    check("check-text", "");
}

#[test]
fn json() {
    check("check-json", "-o json");
}

#[test]
fn sarif() {
    check("check-sarif", "-o sarif");
}

#[test]
fn github() {
    check("check-github", "-o github");
}

#[test]
fn with_injection() {
    check("check-inject", "--inject on");
}

#[test]
fn verbose() {
    let commands = ["check catalogue/pairs.yaml -v", "check offline -v", "check offline/chart -v", "check absent -v"];
    assert_snapshot("check-verbose", &offline(&commands));
}

#[test]
fn fix_as_a_dry_run() {
    check("check-fix", "--fix --dry-run");
    let formats =
        ["json", "github"].map(|format| offline(&[&format!("check offline -n shop --fix --dry-run -o {format}")]));
    assert_snapshot("check-fix-formats", &formats.concat());
}

#[test]
fn with_other_coverage() {
    let commands = [
        "check catalogue -o github --auto-reload-all --fail-on never",
        "check catalogue/pairs.yaml catalogue/secrets.yaml -o github --secrets all --skip-owned --workloads deployments",
        "check offline/base --auto-search-annotation example.com/search --search-match-annotation example.com/match",
    ];
    assert_snapshot("check-coverage", &offline(&commands));
}
