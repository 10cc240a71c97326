//! Trying a read again. Writes are never repeated here, because one that seemed to fail may have been applied.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use tokio::time::Instant;

use super::api::{Error, Result};

/// The pauses add up to about 20 seconds.
const BACKOFF: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(100)).with_max_times(7).with_jitter();
/// A wrong address or a dead VPN should be reported at once, so a failed connection is tried again only this long.
const RECONNECT_FOR: Duration = Duration::from_secs(1);

pub async fn with_backoff<T, F: Future<Output = Result<T>>>(read: impl FnMut() -> F) -> Result<T> {
    let started = Instant::now();
    let is_worth_it = |error: &Error| match error {
        Error::Transport(_) => started.elapsed() < RECONNECT_FOR,
        _ => error.may_pass(),
    };
    read.retry(BACKOFF).when(is_worth_it).adjust(|error, pause| Some(pause?.max(error.retry_after()))).await
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How often a read that always fails is made, and for how long on the paused clock.
    async fn tries(code: u16, retry_after: Duration) -> (u32, Duration) {
        let (started, mut tries) = (Instant::now(), 0);
        let read = || {
            tries += 1;
            std::future::ready(Err::<(), _>(Error::Status { code, message: String::new(), retry_after }))
        };
        assert!(with_backoff(read).await.is_err_and(|error| error.is(code)));
        (tries, started.elapsed())
    }

    #[tokio::test(start_paused = true)]
    async fn only_a_failure_that_may_pass_is_tried_again() {
        for (code, expected) in [(429, 8), (500, 8), (503, 8), (401, 1), (403, 1), (404, 1), (410, 1)] {
            assert_eq!(tries(code, Duration::ZERO).await.0, expected, "{code}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn no_pause_is_shorter_than_the_server_asks() {
        assert!(tries(429, Duration::from_secs(20)).await.1 >= Duration::from_secs(7 * 20));
    }
}
