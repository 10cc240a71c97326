//! One module for each command, and what they share: a `session` with the cluster, and the wait to `settle`.

pub mod audit;
pub mod certs;
pub mod check;
pub mod completions;
pub mod explain;
pub mod restart;
pub mod rotate;
pub mod serve;
mod session;
mod settle;
pub mod unwire;
pub mod verify;
pub mod wait;
