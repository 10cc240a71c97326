//! Getting a workload's pods onto a Secret's current data. `restart`, `rotate`, healing and delivery all decide here.
//!
//! ```text
//! observation ─┬─> state      one workload's next step
//!              └─> standing   what it shows of a new value ─> schedule  who is next, by credential
//!
//! run     both, for one `restart` (planned by selection) or `rotate` (planned by rotation and consumers)
//! round   both, for `serve`: from each workload's duty, and the attempts and periods in its Lease
//! ```

pub mod attempt;
pub mod consumers;
pub mod duty;
pub mod observation;
pub mod periods;
pub mod rotation;
pub mod round;
pub mod run;
pub mod schedule;
pub mod selection;
mod standing;
pub mod state;
pub mod sync_windows;

#[cfg(test)]
mod fixture;
#[cfg(test)]
mod simulation;
