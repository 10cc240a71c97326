//! Tests of the built program, most of them against a real kube-apiserver under the manifests that we ship.

#[path = "../harness/mod.rs"]
mod harness;

mod audit;
mod backfill;
mod bad_input;
mod binaries;
mod certs;
mod chart;
mod check;
mod commands;
mod coverage;
mod heal;
mod index;
mod leaks;
mod operation;
mod parity;
mod released;
mod restart;
mod scene;
mod snapshots;
mod staleness;
mod tls;
mod validation;
mod wiring;

use std::sync::LazyLock;

use harness::assert_has;
use harness::install::Stack;

/// One cluster with default settings, for the tests that need only a namespace of their own.
static SHARED: LazyLock<Stack> = LazyLock::new(|| Stack::start("--log-level trace"));
