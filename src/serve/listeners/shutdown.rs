//! Stopping without losing a request. The API server goes on calling a pod for a while after its SIGTERM, keeps its
//! connections alive, and does not retry. So we first keep answering, and close each connection behind its answer.

use std::io;

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

#[derive(Clone, Default)]
pub struct Shutdown {
    /// Not ready any more, and answers carry `Connection: close`.
    pub draining: CancellationToken,
    /// No new connections, and idle ones are closed.
    pub closing: CancellationToken,
    pub connections: TaskTracker,
}

/// Listens from the call on, and completes at the first SIGTERM or SIGINT.
pub fn requested() -> io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
