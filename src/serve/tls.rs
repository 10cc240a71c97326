//! The webhook's certificate: issuing one, and keeping the one that is served up to date.

pub mod authority;
pub mod files;
pub mod issue;
mod rotation;
pub mod serving;
