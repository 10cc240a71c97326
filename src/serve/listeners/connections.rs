//! A cap on open connections that slow clients cannot turn against the API server: when the table is full, the
//! connection that has been of least use makes room for the new one.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use prometheus_client::metrics::gauge::Gauge;
use tokio_util::sync::CancellationToken;

#[derive(Default)]
pub struct Connection {
    /// When it last had an answer, by the table's clock. Zero for never.
    answered: AtomicU64,
    pub evicted: CancellationToken,
}

pub struct Table {
    limit: usize,
    clock: AtomicU64,
    open: Mutex<HashMap<u64, Arc<Connection>>>,
    gauge: Gauge,
}

/// A place in the table, given up on drop.
pub struct OpenConnection {
    table: Arc<Table>,
    opened: u64,
    pub connection: Arc<Connection>,
}

impl Table {
    pub fn new(limit: usize, gauge: Gauge) -> Arc<Self> {
        Arc::new(Self { limit, clock: AtomicU64::new(1), open: Mutex::default(), gauge })
    }

    pub fn admit(self: &Arc<Self>) -> OpenConnection {
        let mut open = self.open.lock();
        if open.len() >= self.limit {
            let least_used = open.iter().map(|(&opened, held)| (held.answered.load(Relaxed), opened)).min();
            least_used.and_then(|(_, opened)| open.remove(&opened)).inspect(|held| held.evicted.cancel());
        }
        let open_connection = OpenConnection {
            table: self.clone(),
            opened: self.clock.fetch_add(1, Relaxed),
            connection: Arc::default(),
        };
        open.insert(open_connection.opened, open_connection.connection.clone());
        self.gauge.inc();
        open_connection
    }
}

impl OpenConnection {
    pub fn note_answer(&self) {
        self.connection.answered.store(self.table.clock.fetch_add(1, Relaxed), Relaxed);
    }

    pub fn was_answered(&self) -> bool {
        self.connection.answered.load(Relaxed) != 0
    }
}

impl Drop for OpenConnection {
    fn drop(&mut self) {
        self.table.open.lock().remove(&self.opened);
        self.table.gauge.dec();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_silent_connection_makes_room_before_an_older_useful_one() {
        let table = Table::new(3, Gauge::default());
        let seats = [table.admit(), table.admit(), table.admit()];
        seats[0].note_answer();
        let _newcomer = table.admit();
        assert_eq!(
            seats.map(|open_connection| open_connection.connection.evicted.is_cancelled()),
            [false, true, false]
        );
    }
}
