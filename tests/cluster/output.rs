//! Output that cannot be written.

use std::fs::File;
use std::process::{Command, Stdio};

use crate::SHARED;
use crate::harness::process::Scratch;
use crate::harness::*;

const SHOP: &str = include_str!("../demo/shop.yaml");

fn full_disk() -> Stdio {
    File::options().write(true).open("/dev/full").unwrap().into()
}

fn closed_pipe() -> Stdio {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    writer.into()
}

/// The exit status, and what it wrote to standard error if that is `Stdio::piped()`.
fn run_into(command: &mut Command, stdout: Stdio, stderr: Stdio) -> (Option<i32>, String) {
    let output = command.stdin(Stdio::null()).stdout(stdout).stderr(stderr).output().unwrap();
    (output.status.code(), String::from_utf8(output.stderr).unwrap())
}

fn in_folder(dir: &Scratch, args: &str) -> Command {
    let mut command = secretwire();
    command.current_dir(&dir.path).args(args.split_whitespace());
    command
}

#[test]
fn a_full_disk_exits_2_and_a_closed_pipe_changes_nothing_in_every_command_and_format() {
    let cluster = &SHARED.cluster;
    let ns = cluster.namespace("");
    cluster.create(&managed_secret(&ns, "db")).ok();
    cluster.create(&deployment(&ns, "app", &["db"])).ok();
    let unwired = cluster.namespace("inject=off");
    let dir = Scratch::new();
    dir.write("shop.yaml", SHOP);

    let kubeconfig = format!("--kubeconfig {}", cluster.kubeconfig);
    let in_cluster = ["audit", "audit -o json", "explain secret/db", "explain secret/db -o json", "restart", "verify"];
    let mut cases = Vec::from(in_cluster.map(|args| format!("{args} -n {ns} {kubeconfig}")));
    cases.push(format!("unwire -n {unwired} {kubeconfig}"));
    cases.extend(["text", "json", "sarif", "github"].map(|format| format!("check . -o {format}")));
    cases.extend(["completions bash", "certs --out certs --host localhost --force"].map(String::from));
    for args in cases {
        let usual = run_into(&mut in_folder(&dir, &args), Stdio::null(), Stdio::piped());
        assert_ne!(usual.0, Some(2), "{args}: {usual:?}");
        assert_eq!(run_into(&mut in_folder(&dir, &args), closed_pipe(), Stdio::piped()), usual, "{args}");
        let (status, said) = run_into(&mut in_folder(&dir, &args), full_disk(), Stdio::piped());
        assert_eq!(status, Some(2), "{args}");
        assert_has(&said, &["cannot write to standard output", "No space left on device"]);
    }
}

#[test]
fn an_output_that_is_open_only_for_reading_exits_2() {
    let read_only = File::open("/dev/null").unwrap();
    let (status, said) = run_into(secretwire().args(["completions", "bash"]), read_only.into(), Stdio::piped());
    assert_eq!(status, Some(2));
    assert_has(&said, &["cannot write to standard output"]);
}

#[test]
fn nothing_panics_or_stops_halfway_when_both_streams_are_lost() {
    let dir = Scratch::new();
    dir.write("shop.yaml", SHOP);
    for format in ["text", "json", "sarif", "github"] {
        let mut preview = in_folder(&dir, &format!("check . --fix --dry-run -o {format}"));
        assert_eq!(run_into(&mut preview, closed_pipe(), closed_pipe()).0, Some(1), "{format}");
        assert_eq!(run_into(&mut preview, full_disk(), full_disk()).0, Some(2), "{format}");
    }
    assert_eq!(run_into(&mut in_folder(&dir, "check absent.yaml"), closed_pipe(), closed_pipe()).0, Some(2));
    assert_eq!(run_into(&mut in_folder(&dir, "check . --fix"), closed_pipe(), closed_pipe()).0, Some(0));
    assert_has(&std::fs::read_to_string(dir.file("shop.yaml")).unwrap(), &[SEARCH, MATCH]);
}
