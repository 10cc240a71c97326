//! Reads a request body within a budget of time and memory that all requests share.

use std::time::Duration;

use axum::body::Body;
use http_body_util::BodyExt;
use hyper::body::Body as _;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout, timeout_at};

/// JSON escaping can make the review of a valid update 17 MB.
const MAX_BYTES: usize = 32 << 20;
/// Decoded, three bytes of JSON can take a few hundred.
const MAX_VALUES: usize = 150_000;
/// A body up to this size needs no share of the budget, so large ones cannot crowd out the usual kind.
const SMALL_BYTES: usize = 64 << 10;
const BUDGET_BYTES: usize = 48 << 20;
/// Enough of a refused body to find its UID in.
const HEAD_BYTES: usize = 4 << 10;
const READ_TIMEOUT: Duration = Duration::from_secs(5);
const BUDGET_WAIT: Duration = Duration::from_secs(1);
const DISCARD_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BodyRefusal {
    TooLarge,
    TooIntricate,
    Busy,
    TooSlow,
    CutShort,
}

impl BodyRefusal {
    /// Whether a sound review from a real API server can meet it.
    pub fn is_our_limit(self) -> bool {
        matches!(self, Self::TooLarge | Self::TooIntricate | Self::Busy)
    }
}

pub struct Received<'a> {
    /// The whole body, or after a refusal its beginning.
    pub bytes: Vec<u8>,
    pub refusal: Option<BodyRefusal>,
    share: Option<SemaphorePermit<'a>>,
}

pub struct Budget(Semaphore);

impl Budget {
    pub fn new() -> Self {
        Self(Semaphore::new(BUDGET_BYTES))
    }

    pub async fn read(&self, mut body: Body) -> Received<'_> {
        let mut received = Received { bytes: Vec::new(), refusal: None, share: None };
        received.refusal = self.fill(&mut body, &mut received).await.err();
        if let Some(refusal) = received.refusal {
            received.bytes.truncate(HEAD_BYTES);
            received.bytes.shrink_to_fit();
            received.share = None;
            // Closing on unread bytes resets the connection, and the client would never see the answer.
            // A review that only found no room has as long to arrive as any other.
            let patience = match refusal {
                BodyRefusal::Busy => READ_TIMEOUT,
                BodyRefusal::TooLarge => DISCARD_TIMEOUT,
                _ => return received,
            };
            let _ = timeout(patience, async { while let Some(Ok(_)) = body.frame().await {} }).await;
        }
        received
    }

    async fn fill<'a>(&'a self, body: &mut Body, received: &mut Received<'a>) -> Result<(), BodyRefusal> {
        let declared = body.size_hint().exact().map(|bytes| usize::try_from(bytes).unwrap_or(usize::MAX));
        let too_large = declared.is_some_and(|bytes| bytes > MAX_BYTES);
        let deadline = Instant::now() + if too_large { DISCARD_TIMEOUT } else { READ_TIMEOUT };
        let late = if too_large { BodyRefusal::TooLarge } else { BodyRefusal::TooSlow };
        received.bytes.reserve_exact(declared.unwrap_or(0).min(SMALL_BYTES));
        while let Some(frame) = timeout_at(deadline, body.frame()).await.map_err(|_| late)? {
            let Ok(data) = frame.map_err(|_| BodyRefusal::CutShort)?.into_data() else { continue };
            let size = received.bytes.len() + data.len();
            if size > MAX_BYTES || (too_large && size > HEAD_BYTES) {
                received.bytes.extend(data.iter().take(HEAD_BYTES.saturating_sub(received.bytes.len())));
                return Err(BodyRefusal::TooLarge);
            }
            if size > SMALL_BYTES && received.share.is_none() {
                // The whole share is taken at once: bodies that each held a part could wait on one another.
                let whole = declared.unwrap_or(MAX_BYTES);
                let share = timeout(BUDGET_WAIT, self.0.acquire_many(whole as u32)).await;
                received.share = Some(share.ok().and_then(Result::ok).ok_or(BodyRefusal::Busy)?);
                received.bytes.reserve_exact(whole - received.bytes.len());
            }
            received.bytes.extend_from_slice(&data);
        }
        if has_too_many_values(&received.bytes) { Err(BodyRefusal::TooIntricate) } else { Ok(()) }
    }
}

/// Counts the commas and brackets outside strings.
fn has_too_many_values(json: &[u8]) -> bool {
    if json.len() <= MAX_VALUES {
        return false;
    }
    let (mut rest, mut values) = (json, 0);
    while !rest.is_empty() && values <= MAX_VALUES {
        let (outside, mut string) = rest.split_at(memchr::memchr(b'"', rest).map_or(rest.len(), |at| at + 1));
        values += memchr::memchr3_iter(b',', b'[', b'{', outside).count();
        rest = loop {
            match memchr::memchr2(b'"', b'\\', string) {
                Some(at) if string[at] == b'"' => break &string[at + 1..],
                Some(at) => string = string.get(at + 2..).unwrap_or_default(),
                None => break &[],
            }
        };
    }
    values > MAX_VALUES
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use futures::StreamExt;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_slow_review_that_finds_no_room_is_still_read_to_its_end() {
        let sent = Arc::new(AtomicUsize::new(0));
        let counter = sent.clone();
        let frames =
            futures::stream::iter(0..8).then(|_| tokio::time::sleep(Duration::from_millis(500))).map(move |()| {
                counter.fetch_add(1, Relaxed);
                std::io::Result::Ok(vec![b' '; SMALL_BYTES])
            });
        let full = Budget(Semaphore::new(0));
        assert_eq!(full.read(Body::from_stream(frames)).await.refusal, Some(BodyRefusal::Busy));
        assert_eq!(sent.load(Relaxed), 8);
    }
}
