//! Which Secrets and keys hold one credential.

pub mod feeds;
pub mod secrets;
