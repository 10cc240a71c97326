//! Talking to the API server. Nothing here decides anything.

pub mod api;
pub mod cache;
pub mod event;
pub mod history;
pub mod list;
pub mod lookup;
mod split;
pub mod watch;
pub mod write;
