//! When to restart a workload.

pub mod window;
