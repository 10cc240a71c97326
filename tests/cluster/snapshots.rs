//! The whole output of each command and of admission, compared with the files in `snapshots/expected`.
//!
//! After an intended change, run `INSTA_UPDATE=always cargo test --test cluster snapshots` and read the diff.

mod admission;
mod audit;
mod check;
pub mod estate;
pub mod events;
mod explain;
mod help;
mod installation;
mod manual;
pub mod pods;
mod restart;
mod transcript;
mod wait;

/// The folder of the manifests that `check` reads. Those in `catalogue` are also applied to a cluster.
pub const MANIFESTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cluster/snapshots/manifests");
