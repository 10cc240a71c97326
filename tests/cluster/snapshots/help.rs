//! `--help`, mistakes on the command line, and completions.

use super::transcript::{assert_snapshot, offline};
use crate::harness::process::run;
use crate::harness::{assert_has, secretwire};

/// The commands that `--help` lists.
fn commands() -> Vec<String> {
    let help = run(secretwire().arg("--help"), "").ok().out;
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names = listed.filter(|line| !line.starts_with("   ")).filter_map(|line| line.split_whitespace().next());
    let names: Vec<_> = names.filter(|name| *name != "help").map(str::to_owned).collect();
    assert!(names.len() >= 10, "{help}");
    names
}

#[test]
fn of_the_program_and_of_every_command() {
    assert_snapshot("help", &offline(&["--help"]));
    for command in commands() {
        assert_snapshot(&format!("help-{command}"), &offline(&[&format!("{command} --help")]));
    }
}

#[test]
fn mistakes_on_the_command_line() {
    let commands = [
        "audit",
        "audit -o sarif",
        "audit --secrets vault",
        "audit --workloads jobs",
        "check catalogue --auto-annotation reloader.stakater.com/search",
        "check catalogue --fix --inject on",
        "check catalogue --dry-run",
        "explain pod/app",
        "rotate deployment/app",
        "restart --timeout soon",
        "restart --field-manager kubectl-rollout",
        "serve --heal-window never",
    ];
    assert_snapshot("usage-errors", &offline(&commands));
}

#[test]
fn completions_name_every_command_in_every_shell() {
    let commands = commands();
    for shell in ["bash", "zsh", "fish", "elvish", "powershell"] {
        let script = run(secretwire().args(["completions", shell]), "").ok().out;
        assert_has(&script, &commands.iter().map(String::as_str).collect::<Vec<_>>());
    }
}
