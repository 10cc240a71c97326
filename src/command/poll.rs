//! The one loop in which a command waits for a cluster to change.

use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, sleep};

const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
/// Between two looks it pauses this many times as long as the last one took, to spare a large cluster's API server.
const PAUSE_PER_LOOK: u32 = 3;

/// Looks until `is_final` takes an answer or the time is over. `waiting` hears of each answer but the last.
pub async fn poll<T>(
    deadline: Instant,
    look: impl AsyncFn() -> Result<T>,
    is_final: impl Fn(&T) -> bool,
    mut waiting: impl FnMut(&T),
) -> Result<T> {
    loop {
        let started = Instant::now();
        let answer = look().await?;
        let time_left = deadline.saturating_duration_since(Instant::now());
        if is_final(&answer) || time_left.is_zero() {
            return Ok(answer);
        }
        waiting(&answer);
        sleep(SHORTEST_PAUSE.max(started.elapsed() * PAUSE_PER_LOOK).min(time_left)).await;
    }
}
