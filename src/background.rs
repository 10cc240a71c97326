//! The loops that cover what admission never sees.
//!
//! ```text
//! changed objects ─> survey ─┬─> queue ─> worker ─> backfill, Events
//!                            ├─> stale workloads ─> heal
//!                            └─> gauges
//! ```

mod backfill;
pub mod heal;
mod ledger;
pub mod queue;
pub mod survey;
pub mod worker;
