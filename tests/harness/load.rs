//! A steady stream of requests while something else happens.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

const LONGEST: Duration = Duration::from_secs(900);

pub struct StopOnDrop<'a>(pub &'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

/// Calls `request` on some threads until `meanwhile` returns. Fails if any call does, and gives their number.
pub fn without_a_failure(
    threads: usize,
    pause: Duration,
    request: impl Fn(usize) -> Result<(), String> + Sync,
    meanwhile: impl FnOnce(),
) -> usize {
    let (stop, count, start) = (AtomicBool::new(false), AtomicUsize::new(0), Instant::now());
    let stream = || {
        let mut failures = Vec::new();
        while !stop.load(SeqCst) && start.elapsed() < LONGEST {
            failures.extend(
                request(count.fetch_add(1, SeqCst)).err().map(|cause| format!("{:?}: {cause}", start.elapsed())),
            );
            std::thread::sleep(pause);
        }
        failures
    };
    let failures: Vec<_> = std::thread::scope(|scope| {
        let streams: Vec<_> = (0..threads).map(|_| scope.spawn(stream)).collect();
        let stopper = StopOnDrop(&stop);
        super::eventually("the stream to flow", || count.load(SeqCst) > 2 * threads);
        meanwhile();
        drop(stopper);
        streams.into_iter().flat_map(|stream| stream.join().unwrap()).collect()
    });
    assert!(failures.is_empty(), "{} of {count:?} failed: {:#?}", failures.len(), &failures[..failures.len().min(5)]);
    count.into_inner()
}
