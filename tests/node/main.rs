//! Tests with the shipped image in real pods. `tests/node/run.sh` starts the node, and runs them one at a time.

#[path = "../harness/mod.rs"]
mod harness;

mod alerting;
mod chain;
mod database;
mod delivery;
mod estate;
mod expiry;
mod leak;
mod lifecycle;
mod limits;
mod node;
mod outage;
mod recovery;
mod second_user;
mod stale;
mod truth;
