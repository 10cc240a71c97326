//! The coverage flags of a command that only reads. Those that the user leaves out come from the installed secretwire.

use std::collections::BTreeMap;
use std::str::FromStr;

use anyhow::{Context, Result};
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use serde_json::Value;

use super::coverage::Coverage;
use super::pacing::ServePacing;
use super::values::Switch;
use crate::model::policy::pace::Pace;

/// The value of each coverage flag that was given, by the flag's long name.
#[derive(Clone, Default)]
pub struct GivenCoverage(BTreeMap<String, String>);

fn command_of<Flags: Args>() -> Command {
    let mut command = Flags::augment_args(Command::new("secretwire").no_binary_name(true).disable_help_flag(true));
    command.build();
    command
}

/// `value_of` gives the value of each of the command's flags that has one.
fn parse<Flags: FromArgMatches>(
    command: Command,
    value_of: impl Fn(&Arg) -> Option<String>,
) -> Result<Flags, clap::Error> {
    let mut words = Vec::new();
    for flag in command.get_arguments() {
        match flag.get_long().zip(value_of(flag)) {
            Some((long, value)) if flag.get_action().takes_values() => words.push(format!("--{long}={value}")),
            Some((long, value)) if value == "true" => words.push(format!("--{long}")),
            _ => {}
        }
    }
    Flags::from_arg_matches(&command.try_get_matches_from(words)?)
}

impl GivenCoverage {
    /// As `serve` takes them from its container's arguments and variables.
    pub fn of_container(container: &Value) -> Self {
        let given = |flag: &Arg| flag.get_long().map(str::to_owned).zip(setting(container, flag));
        Self(command_of::<Coverage>().get_arguments().filter_map(given).collect())
    }

    /// With these for the flags that were not given.
    pub fn or(&self, mut defaults: Self) -> Self {
        defaults.0.extend(self.0.clone());
        defaults
    }

    pub fn parse(&self) -> Result<Coverage> {
        let parsed = parse(command_of::<Coverage>(), |flag| self.0.get(flag.get_long()?).cloned());
        parsed.map_err(|error| anyhow::anyhow!(first_line(&error))).context("its flags cannot be read")
    }
}

/// As `serve` takes one flag from its container's arguments and variables.
fn setting(container: &Value, flag: &Arg) -> Option<String> {
    let items = |field: &str| container[field].as_array().into_iter().flatten();
    let words: Vec<_> = items("command").chain(items("args")).filter_map(Value::as_str).collect();
    let from_words = values_among(&words, flag, flag.get_long()?);
    if !from_words.is_empty() {
        return Some(from_words.join(","));
    }
    let variable = flag.get_env()?.to_str();
    Some(items("env").rfind(|entry| entry["name"].as_str() == variable)?["value"].as_str()?.to_owned())
}

/// One of the modes that the installed `serve` runs in. `None` where it has the default.
pub fn mode_of_container<T: FromStr>(container: &Value, long: &'static str, variable: &'static str) -> Option<T> {
    let flag = Arg::new(long).long(long).env(variable).action(ArgAction::Set);
    setting(container, &flag)?.parse().ok()
}

/// How the installed `serve` restarts workloads. `None` where this release cannot read its flags.
pub fn pace_of_container(container: &Value) -> Option<Pace> {
    let installed = command_of::<ServePacing>();
    let value_of =
        |flag: &Arg| setting(container, installed.get_arguments().find(|each| each.get_id() == flag.get_id())?);
    // Our own variables say nothing of the installation.
    let pacing: ServePacing = parse(installed.clone().mut_args(|flag| flag.env(None)), value_of).ok()?;
    let switches = [
        ("backfill", "SECRETWIRE_BACKFILL"),
        ("read-secrets", "SECRETWIRE_READ_SECRETS"),
        ("rotation-check", "SECRETWIRE_ROTATION_CHECK"),
    ];
    let switches = switches.map(|(long, variable)| mode_of_container(container, long, variable).unwrap_or(Switch::On));
    Some(pacing.pace(switches))
}

fn first_line(error: &clap::Error) -> String {
    error.to_string().lines().next().unwrap_or_default().trim_start_matches("error: ").to_owned()
}

fn values_among<'a>(words: &[&'a str], flag: &Arg, long: &str) -> Vec<&'a str> {
    let takes_next_word = flag.get_action().takes_values() && !flag.is_require_equals_set();
    let mut values = Vec::new();
    for (n, word) in words.iter().enumerate() {
        match word.strip_prefix("--").and_then(|name| name.strip_prefix(long)) {
            Some("") if takes_next_word => values.extend(words.get(n + 1)),
            Some("") => values.push("true"),
            Some(rest) => values.extend(rest.strip_prefix('=')),
            None => {}
        }
    }
    values
}

impl Args for GivenCoverage {
    fn augment_args(command: Command) -> Command {
        Coverage::augment_args(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Coverage::augment_args_for_update(command)
    }
}

impl FromArgMatches for GivenCoverage {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut given = Self::default();
        given.update_from_arg_matches(matches).map(|()| given)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        for flag in command_of::<Coverage>().get_arguments() {
            let id = flag.get_id().as_str();
            if matches.value_source(id).is_some_and(|source| source != ValueSource::DefaultValue)
                && let (Some(long), Some(values)) = (flag.get_long(), matches.get_raw(id))
            {
                self.0
                    .insert(long.to_owned(), values.map(|value| value.to_string_lossy()).collect::<Vec<_>>().join(","));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::policy::Inject;

    fn flags(typed: &str, container: &Value) -> String {
        let typed =
            GivenCoverage::from_arg_matches(&command_of::<Coverage>().get_matches_from(typed.split_whitespace()))
                .unwrap();
        typed.or(GivenCoverage::of_container(container)).parse().unwrap().for_command(Inject::Off).unwrap().flags
    }

    #[test]
    fn the_user_overrides_the_containers_arguments_and_those_its_variables() {
        let container = json!({
            "args": ["serve", "--heal", "--secrets", "eso", "--secrets=reflector", "--skip-owned", "--log-level", "debug"],
            "env": [{"name": "SECRETWIRE_SECRETS", "value": "all"}, {"name": "SECRETWIRE_WORKLOADS", "value": "rollouts"}],
        });
        assert_eq!(flags("", &container), " --secrets eso,reflector --workloads rollouts --skip-owned");
        assert_eq!(flags("--secrets eso", &container), " --workloads rollouts --skip-owned");
    }
}
