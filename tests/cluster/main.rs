//! Tests of the built program, most of them against a real kube-apiserver under the manifests that we ship.

#[path = "../harness/mod.rs"]
mod harness;

mod backfill;
mod bad_input;
mod binaries;
mod certs;
mod coverage;
mod index;
mod leaks;
mod validation;
mod wiring;

use std::sync::LazyLock;

use harness::install::Stack;

/// One cluster with default settings, for the tests that need only a namespace of their own.
static SHARED: LazyLock<Stack> = LazyLock::new(|| Stack::start("--log-level trace"));

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}
