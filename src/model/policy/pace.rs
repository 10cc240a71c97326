//! How `serve` restarts workloads.

use jiff::SignedDuration;

use crate::model::resource::window::Window;

#[derive(Clone, Debug)]
pub struct Pace {
    /// The most rollouts of ours at one time.
    pub cap: usize,
    pub soak: SignedDuration,
    /// How long a workload's Secrets must have been still before a delivery.
    pub settle: SignedDuration,
    /// Present when it heals: Reloader's head start, and the pause between attempts.
    pub heal_grace: Option<SignedDuration>,
    /// When a restart may begin. With none, at any time.
    pub windows: Vec<Window>,
    /// The chart value that it needs in order to restart anything, and is without.
    pub lacks: Option<&'static str>,
}

impl Pace {
    /// That of a `serve` with no flags.
    pub const DEFAULT: Self = Self {
        cap: 2,
        soak: SignedDuration::from_secs(30),
        settle: SignedDuration::from_secs(10),
        heal_grace: None,
        windows: Vec::new(),
        lacks: None,
    };
}
