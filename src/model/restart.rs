//! Getting pods onto a Secret's current data. `restart`, `rotate`, healing and delivery all play the same rounds.
//!
//! ```text
//! serve:     owed, catch_up ─┐
//! restart:   selection ──────┼─> round ─┬─> observation ─> stage   what does one workload need?
//! rotate:    consumers ──────┘          └─> schedule               who is next?
//! ```
//!
//! `serve` keeps its attempts and delivery periods in its Lease. A command keeps its attempts in its `run`.

pub mod attempt;
pub mod catch_up;
pub mod consumers;
pub mod delivery_periods;

pub mod observation;
pub mod owed;
pub mod rotation;
pub mod round;
pub mod run;
pub mod schedule;
pub mod selection;
pub mod stage;

#[cfg(test)]
pub mod fixture;
