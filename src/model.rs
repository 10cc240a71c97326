//! Every decision that secretwire makes. Nothing here reads a clock, a file or a cluster: the other folders fetch
//! objects, call this one, and carry out what it returns.
//!
//! Each module uses only those to its left:
//!
//! ```text
//! text, resource ─> reloader ─> policy ─> index ─> instability ─> pairing ─> wiring ─> staleness
//!
//! staleness ─┬─> findings ─┬─> admission
//!            └─> restart   └─> assessment, explanation, clearance, monitoring
//! ```

pub mod admission;
pub mod assessment;
pub mod clearance;
pub mod explanation;
pub mod findings;
pub mod holders;
pub mod index;
pub mod instability;
pub mod monitoring;
pub mod pairing;
pub mod policy;
pub mod reloader;
pub mod resource;
pub mod restart;
pub mod scope;
pub mod staleness;
pub mod text;
pub mod wiring;

#[cfg(test)]
pub mod fixture;
