//! The loops that cover what admission never sees.
//!
//! ```text
//! changed objects ─> reconciler ─┬─> queue ─> worker ─> backfill, Events
//!                                ├─> workloads that are behind ─> restarts
//!                                ├─> rotations ─> log lines, Events
//!                                └─> states ─> gauges, reports
//! ```

mod backfill;
mod lease;
pub mod queue;
pub mod reconciler;
pub mod reports;
mod restart_events;
pub mod restarts;
mod rotations;
pub mod worker;
