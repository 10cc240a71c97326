//! The loops that cover what admission never sees.
//!
//! ```text
//! changed objects ─> reconciler ─┬─> queue ─> worker ─> backfill, Events
//!                                ├─> stale workloads ─> heal
//!                                ├─> rotations ─> log lines, Events
//!                                └─> states ─> gauges, reports
//! ```

mod backfill;
pub mod heal;
mod lease;
pub mod queue;
pub mod reconciler;
pub mod reports;
mod rotations;
pub mod worker;
