//! A token bucket that can be refunded.

use std::time::Duration;

use tokio::time::Instant;

#[derive(Clone, Debug)]
pub struct Bucket {
    per_second: f64,
    burst: f64,
    tokens: f64,
    updated: Instant,
}

impl Bucket {
    pub fn new(per_second: u32, burst: u32) -> Self {
        Self { per_second: per_second.into(), burst: burst.into(), tokens: burst.into(), updated: Instant::now() }
    }

    fn add(&mut self, tokens: f64) {
        let now = Instant::now();
        let earned = (now - std::mem::replace(&mut self.updated, now)).as_secs_f64() * self.per_second;
        self.tokens = ((self.tokens + earned).min(self.burst) + tokens).min(self.burst);
    }

    pub fn has_token(&mut self) -> bool {
        self.add(0.0);
        self.tokens >= 1.0
    }

    pub fn is_full(&mut self) -> bool {
        self.add(0.0);
        self.tokens >= self.burst
    }

    /// Takes a token, and says how long to wait before it may be used.
    pub fn take(&mut self) -> Duration {
        self.add(-1.0);
        Duration::from_secs_f64((-self.tokens).max(0.0) / self.per_second)
    }

    pub fn refund(&mut self) {
        self.add(1.0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_burst_is_free_and_the_rest_is_paced() {
        let mut bucket = Bucket::new(10, 2);
        let waits: Vec<_> = (0..4).map(|_| bucket.take().as_millis()).collect();
        assert_eq!(waits, [0, 0, 100, 200]);
        tokio::time::advance(Duration::from_secs(60)).await;
        bucket.refund();
        let waits: Vec<_> = (0..3).map(|_| bucket.take().as_millis()).collect();
        assert_eq!(waits, [0, 0, 100]);
    }
}
