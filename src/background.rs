//! The loops that cover what admission never sees.
//!
//! ```text
//! changed objects ─> survey ─┬─> queue ─> worker ─> backfill, Events
//!                            └─> gauges
//! ```

mod backfill;
pub mod queue;
pub mod survey;
pub mod worker;
