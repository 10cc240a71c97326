//! One module for each command, and the `session` that the cluster commands share.

pub mod audit;
pub mod certs;
pub mod check;
pub mod completions;
pub mod explain;
pub mod restart;
pub mod rotate;
pub mod serve;
mod session;
pub mod unwire;
pub mod verify;
pub mod wait;
