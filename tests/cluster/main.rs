//! Tests of the built program, most of them against a real kube-apiserver under the manifests that we ship.
//! A test that needs Helm or kube-controller-manager belongs in `tests/programs`.

#[path = "../harness/mod.rs"]
mod harness;

mod acceptance;
mod agreement;
mod audit;
mod backfill;
mod bad_input;
mod binaries;
mod calls;
mod canary;
mod certs;
mod check;
mod commands;
mod coverage;
mod effect;
mod feed;
mod halt;
mod harm;
mod holders;
mod index;
mod inventory;
mod leaks;
mod left_behind;
mod login;
mod long_wait;
mod old_value;
mod operation;
mod output;
mod parity;
mod producers;
mod record;
mod released;
mod reloaders;
mod remote_key;
mod restart_targets;
mod retries;
mod revoke;
mod rotate;
mod scope;
mod site;
mod snapshots;
mod staleness;
mod tls;
mod validation;
mod wait;
mod wiring;

use std::sync::LazyLock;

use harness::assert_has;
use harness::install::Stack;

/// One cluster with default settings, for the tests that need only a namespace of their own.
static SHARED: LazyLock<Stack> = LazyLock::new(|| Stack::start("--log-level trace"));
