//! Getting a workload's pods onto a Secret's current data. `restart`, `rotate` and healing all decide here.
//!
//! ```text
//! observation ─> state::step ─┬─> fleet     the workloads of one `restart` or `rotate`, under the cap
//!  (one workload, just now)   └─> healing   the same for `serve --heal`, resumed from the attempts in its Lease
//!
//! selection                   the plan of `restart`
//! rotation, consumers         the plan of `rotate`: how the Secret gets new data, and who restarts whom
//! ```

pub mod attempt;
pub mod consumers;
pub mod fleet;
pub mod healing;
pub mod observation;
pub mod rotation;
pub mod selection;
pub mod state;
pub mod sync_windows;
pub mod window;

#[cfg(test)]
mod fixture;
#[cfg(test)]
mod simulation;
