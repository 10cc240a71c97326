//! A real control plane on loopback with secretwire behind it, shared by the tests, the demo and the benchmarks.

#![allow(dead_code, unused_imports, reason = "each program uses its own part of the harness")]

pub mod binaries;
pub mod browser;
pub mod cluster;
pub mod control_plane;
pub mod install;
pub mod kubelet;
pub mod load;
pub mod objects;
mod pool;
pub mod process;
pub mod prometheus;
pub mod proxy;
mod reloader;
pub mod scene;
mod sentinel;
pub mod serve;
pub mod upstream;

pub use cluster::Cluster;
pub use install::Install;
pub use objects::*;
pub use process::{Output, eventually, secretwire};
pub use sentinel::SENTINEL;
pub use serde_json::{Value, json};
pub use serve::Serve;

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

/// The findings of a JSON report, as sorted lines of `code Kind/name`.
#[track_caller]
pub fn findings(report: &Output) -> Vec<String> {
    let line = |f: &Value| format!("{} {}/{}", f["code"], f["kind"], f["name"]).replace('"', "");
    let mut lines: Vec<_> = report.json()["findings"].as_array().unwrap().iter().map(line).collect();
    lines.sort();
    lines
}

/// The exit status of a `wait -o json`, with the state, kind and name of each blocker.
#[track_caller]
pub fn verdict(output: &Output) -> String {
    let line =
        |blocker: &Value| format!(", {} {}/{}", blocker["state"], blocker["kind"], blocker["name"]).replace('"', "");
    let blockers: String = output.json()["summary"]["blockers"].as_array().unwrap().iter().map(line).collect();
    format!("{}{blockers}", output.code.unwrap())
}

/// The verdict of a `wait` with a short timeout. On a busy machine that can end before the first list does, so it is run again.
pub fn verdict_at_timeout(wait: impl Fn() -> Output) -> String {
    let mut found = String::new();
    eventually("a wait that gets its lists in time", || {
        found = verdict(&wait());
        found != "2"
    });
    found
}

/// The commands that a report suggests. Each stands alone on its line.
pub fn printed_commands(report: &str) -> Vec<&str> {
    report
        .lines()
        .map(str::trim)
        .filter(|line| line.starts_with("kubectl ") || line.starts_with("secretwire "))
        .collect()
}

/// The arguments of the first `secretwire restart` among those that begin like this.
#[track_caller]
pub fn printed_restart<'a>(report: &'a str, start: &str) -> &'a str {
    let ours = printed_commands(report).into_iter().filter_map(|command| command.strip_prefix("secretwire "));
    ours.into_iter().find(|arguments| arguments.starts_with(&format!("restart {start}"))).expect(report)
}
