//! Writes commands and their output down as text, without what differs from run to run.

use regex::Regex;

use crate::harness::process::run;
use crate::harness::{Cluster, Output, secretwire};

/// Times in 2020 are the fixtures' own, and stay.
const REDACTIONS: [(&str, &str); 5] = [
    (r"started (\d+[dhms]){1,2} before Secret", "started <span> before Secret"),
    (r"\b(202[1-9]|20[3-9]\d)-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z", "<time>"),
    (r"\b(\d+[dhms]){1,2} ago\b", "<age> ago"),
    (r"127\.0\.0\.1:\d+", "127.0.0.1:<port>"),
    (r"(/[\w.-]+)+/secretwire-[[:alnum:]]{6}\b", "<folder>"),
];

/// How often a command says what it waits for depends on the machine's speed.
pub fn without_progress(text: &str) -> String {
    text.split_inclusive('\n').filter(|line| !line.starts_with("Waiting for ")).collect()
}

pub fn entry(args: &str, output: &Output) -> String {
    let mut text = format!("$ secretwire {args}\n");
    for (stream, content) in [("stdout", &output.out), ("stderr", &without_progress(&output.err))] {
        if !content.is_empty() {
            text += &format!("[{stream}]\n{content}");
        }
    }
    text + &format!("[exit {}]\n\n", output.code.expect("no signal ended it"))
}

/// Runs each command with no cluster, in the folder of the manifests.
pub fn offline(commands: &[&str]) -> String {
    let output = |args: &str| run(secretwire().current_dir(super::MANIFESTS).args(args.split_whitespace()), "");
    commands.iter().map(|args| entry(args, &output(args))).collect()
}

/// Runs each command as the cluster's administrator.
pub fn online(cluster: &Cluster, commands: &[&str]) -> String {
    as_user(&cluster.kubeconfig, commands)
}

pub fn as_user(kubeconfig: &str, commands: &[&str]) -> String {
    let output = |args: &str| run(secretwire().env("KUBECONFIG", kubeconfig).args(args.split_whitespace()), "");
    commands.iter().map(|args| entry(args, &output(args))).collect()
}

/// Compares the text with `expected/NAME.snap`.
pub fn assert_snapshot(name: &str, text: &str) {
    let mut text = text.to_owned();
    for (pattern, placeholder) in REDACTIONS {
        text = Regex::new(pattern).unwrap().replace_all(&text, placeholder).into_owned();
    }
    insta::with_settings!({snapshot_path => "expected", prepend_module_to_snapshot => false, omit_expression => true}, {
        insta::assert_snapshot!(name, text);
    });
}
