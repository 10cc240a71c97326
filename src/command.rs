//! One module for each command.

pub mod audit;
pub mod certs;
pub mod check;
pub mod completions;
pub mod explain;
pub mod restart;
pub mod rotate;
pub mod serve;
pub mod unwire;
pub mod verify;
