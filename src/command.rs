//! One module for each command.

pub mod certs;
pub mod serve;
