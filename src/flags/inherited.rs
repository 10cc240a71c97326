//! The coverage flags of a command that only reads. Those that the user leaves out come from the installed secretwire.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches, ValueEnum};
use serde_json::Value;

use super::coverage::Coverage;
use super::pacing::ServePacing;
use super::values::Switch;
use crate::model::policy::pace::Pace;

/// The value of each coverage flag that was given, by the flag's long name.
#[derive(Clone, Default)]
pub struct GivenCoverage(BTreeMap<String, String>);

fn coverage_command() -> Command {
    let mut command = Coverage::augment_args(Command::new("secretwire").no_binary_name(true).disable_help_flag(true));
    command.build();
    command
}

impl GivenCoverage {
    /// As `serve` takes them from its container's arguments and variables.
    pub fn of_container(container: &Value) -> Self {
        let mut given = BTreeMap::new();
        for flag in coverage_command().get_arguments() {
            given.extend(flag.get_long().map(str::to_owned).zip(setting(container, flag)));
        }
        Self(given)
    }

    /// With these for the flags that were not given.
    pub fn or(&self, mut defaults: Self) -> Self {
        defaults.0.extend(self.0.clone());
        defaults
    }

    pub fn parse(&self) -> Result<Coverage> {
        let command = coverage_command();
        let mut words = Vec::new();
        for flag in command.get_arguments() {
            let Some((long, value)) = flag.get_long().and_then(|long| self.0.get_key_value(long)) else { continue };
            if flag.get_action().takes_values() {
                words.push(format!("--{long}={value}"));
            } else if value == "true" {
                words.push(format!("--{long}"));
            }
        }
        let parsed = command.try_get_matches_from(words).and_then(|matches| Coverage::from_arg_matches(&matches));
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
pub fn mode_of_container<T: ValueEnum>(container: &Value, long: &'static str, variable: &'static str) -> Option<T> {
    let flag = Arg::new(long).long(long).env(variable).action(ArgAction::Set);
    T::from_str(&setting(container, &flag)?, true).ok()
}

/// How the installed `serve` restarts workloads. `None` where this release cannot read its flags.
pub fn pace_of_container(container: &Value) -> Option<Pace> {
    let mut command =
        ServePacing::augment_args(Command::new("secretwire").no_binary_name(true).disable_help_flag(true));
    command.build();
    let mut words = Vec::new();
    for flag in command.get_arguments() {
        match (flag.get_long()?, setting(container, flag)) {
            (long, Some(value)) if flag.get_action().takes_values() => words.push(format!("--{long}={value}")),
            (long, Some(value)) if value == "true" => words.push(format!("--{long}")),
            _ => {}
        }
    }
    // Our own variables say nothing of the installation.
    let matches = command.mut_args(|flag| flag.env(None)).try_get_matches_from(words).ok()?;
    let switches = [
        ("backfill", "SECRETWIRE_BACKFILL"),
        ("read-secrets", "SECRETWIRE_READ_SECRETS"),
        ("rotation-check", "SECRETWIRE_ROTATION_CHECK"),
    ];
    let switches = switches.map(|(long, variable)| mode_of_container(container, long, variable).unwrap_or(Switch::On));
    Some(ServePacing::from_arg_matches(&matches).ok()?.pace(switches))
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
        for flag in coverage_command().get_arguments() {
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
            GivenCoverage::from_arg_matches(&coverage_command().get_matches_from(typed.split_whitespace())).unwrap();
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
