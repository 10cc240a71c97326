//! How `restart` and `rotate` end: the wait for terminating pods, Ctrl-C and the exit status.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, sleep};

use crate::model::resource::id::Id;
use crate::model::restart::fleet::Fleet;
use crate::model::restart::remainder::Remainder;
use crate::report::remainder::interruption;
use crate::report::terminal::complain;

const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
/// Between two looks it pauses this many times as long as the last one took, to spare a large cluster's API server.
const PAUSE_PER_LOOK: u32 = 3;
/// As a shell reports a program that SIGINT ended.
const INTERRUPTED: u8 = 130;

/// Looks until nothing is left that clears by itself, or the time is over. `waiting` hears of each look but the last.
pub async fn settle(
    timeout: Duration,
    look: impl AsyncFn() -> Result<Remainder>,
    mut waiting: impl FnMut(&Remainder),
) -> Result<Remainder> {
    let begun = Instant::now();
    loop {
        let started = Instant::now();
        let remainder = look().await?;
        let time_left = timeout.saturating_sub(begun.elapsed());
        if remainder.passing().next().is_none() || time_left.is_zero() {
            return Ok(remainder);
        }
        waiting(&remainder);
        sleep(SHORTEST_PAUSE.max(started.elapsed() * PAUSE_PER_LOOK).min(time_left)).await;
    }
}

/// Says who is left, and which commands finish the job.
pub fn interrupted<'a>(left: impl IntoIterator<Item = &'a Id>, commands: &[String]) -> ExitCode {
    complain(&interruption(&left.into_iter().collect(), commands));
    ExitCode::from(INTERRUPTED)
}

/// The exit status when some pod may be left on old data.
pub fn unfinished(fleet: &Fleet) -> ExitCode {
    ExitCode::from(if fleet.has_failed_requests() { 2 } else { 1 })
}
