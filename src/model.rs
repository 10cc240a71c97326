//! The pure middle: no I/O, no async, no clock.
//!
//! ```text
//! JSON ─ raw ─> narrow views ─> index ─> wiring   (which annotations change)
//!                                     └> evaluate (which findings hold)
//! ```

pub mod assessment;
pub mod data_keys;
pub mod evaluate;
pub mod external_secret;
pub mod finding;
pub mod index;
pub mod install;
pub mod marks;
pub mod namespace;
pub mod object;
pub mod pattern;
pub mod pod;
pub mod policy;
pub mod producer;
pub mod progress;
pub mod raw;
pub mod reference;
pub mod reloader;
pub mod revision;
pub mod secret;
pub mod selector;
pub mod staleness;
pub mod stamp;
pub mod variables;
pub mod window;
pub mod wiring;
pub mod workload;

#[cfg(test)]
pub mod fixture;
