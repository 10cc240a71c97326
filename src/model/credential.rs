//! Which Secrets and keys hold one credential.

pub mod secrets;
