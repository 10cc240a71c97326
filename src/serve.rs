//! The parts of `secretwire serve`.

pub mod background;
mod bucket;
pub mod listeners;
pub mod metrics;
pub mod record;
pub mod states;
pub mod tls;
pub mod webhook;
