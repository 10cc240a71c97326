//! One module for each command, and what they share: a `session` with the cluster, and the loop in which they keep it `watched`.

pub mod audit;
pub mod certs;
pub mod check;
pub mod completions;
pub mod explain;
pub mod inventory;
pub mod restart;
pub mod rotate;
mod rounds;
pub mod serve;
mod session;
pub mod unwire;
mod verdict;
pub mod verify;
pub mod wait;
mod watched;
