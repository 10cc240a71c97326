//! `secretwire completions`, and the answers that kubectl asks of a plugin.

use std::process::ExitCode;

use anyhow::Result;

use crate::report::terminal::{emit, say};

/// kubectl completes a plugin's arguments by running a program of this name.
pub const KUBECTL_HELPER: &str = "kubectl_complete-secretwire";

#[derive(clap::Args)]
pub struct Args {
    shell: clap_complete::Shell,
}

pub fn run(args: &Args, mut cli: clap::Command) -> Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut cli, "secretwire", &mut script);
    emit(&String::from_utf8(script)?);
    Ok(ExitCode::SUCCESS)
}

/// Prints the candidates for the last word, then cobra's directive: 4 for "no file names", 0 for the shell's default.
pub fn for_kubectl(words: &[String], cli: &clap::Command) -> ExitCode {
    let (partial, before) = match words {
        [before @ .., last] => (last.as_str(), before),
        [] => ("", words),
    };
    let candidates: Vec<String> = match before.first().and_then(|name| cli.find_subcommand(name)) {
        None => cli.get_subcommands().map(|command| command.get_name().to_owned()).collect(),
        Some(command) if partial.starts_with('-') => {
            command.get_arguments().filter_map(|arg| arg.get_long()).map(|name| format!("--{name}")).collect()
        }
        Some(command) => before.last().map(|previous| values_of_flag(command, previous)).unwrap_or_default(),
    };
    for candidate in candidates.iter().filter(|candidate| candidate.starts_with(partial)) {
        say!("{candidate}");
    }
    say!(":{}", if candidates.is_empty() { 0 } else { 4 });
    ExitCode::SUCCESS
}

fn values_of_flag(command: &clap::Command, word: &str) -> Vec<String> {
    let Some(name) = word.strip_prefix("--") else { return Vec::new() };
    let Some(flag) = command.get_arguments().find(|arg| arg.get_long() == Some(name)) else { return Vec::new() };
    flag.get_possible_values().iter().map(|value| value.get_name().to_owned()).collect()
}
