//! Talking to the API server. Nothing here decides anything.

pub mod access_review;
pub mod api;
pub mod cache;
pub mod digest;
pub mod discovery;
pub mod driver;
pub mod event;
pub mod feed;
pub mod history;
pub mod identity;
pub mod installation;
pub mod list;
mod login;
mod retry;
pub mod rollout;
pub mod single;
pub mod snapshot;
mod split;
mod values;
mod watch;
pub mod write;
