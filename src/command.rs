//! One module for each command.

pub mod certs;
pub mod completions;
pub mod serve;
pub mod unwire;
pub mod verify;
