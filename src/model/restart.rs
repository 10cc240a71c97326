//! Getting a workload's pods onto a Secret's current data. `restart`, `rotate`, healing and delivery all decide here.
//!
//! ```text
//! observation ─┬─> state         one workload's next step
//!              └─> trial_status  what it shows of a new value ─> schedule  who is next, by credential
//!
//! run     both, for one `restart` (planned by selection) or `rotate` (planned by rotation and consumers)
//! round   both, for `serve`: from what each workload is owed, and the attempts and delivery periods in its Lease
//! ```

pub mod attempt;
pub mod consumers;
pub mod delivery_periods;
pub mod observation;
pub mod owed;
pub mod rotation;
pub mod round;
pub mod run;
pub mod schedule;
pub mod selection;
pub mod state;
pub mod sync_windows;
mod trial_status;

#[cfg(test)]
mod fixture;
#[cfg(test)]
mod simulation;
