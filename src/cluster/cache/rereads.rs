//! When a namespace may next be read again, after its own Reloader has changed its keys.
//!
//! Each namespace has its own pause, which grows while the changes keep coming. So a team that keeps editing its
//! Reloader causes few lists, and delays nobody else's.

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::Instant;

const FIRST_PAUSE: Duration = Duration::from_secs(2);
const MAX_PAUSE: Duration = Duration::from_secs(60);
/// The watch stands still during a list, so the pause is at least this many times as long as the list took.
const PAUSE_PER_LIST: u32 = 20;

struct Pause {
    length: Duration,
    ends: Instant,
}

#[derive(Default)]
pub struct Rereads {
    pauses: HashMap<String, Pause>,
}

impl Rereads {
    /// `None` for at once.
    pub fn due(&self, namespace: &str) -> Option<Instant> {
        self.pauses.get(namespace).map(|pause| pause.ends)
    }

    pub fn note(&mut self, namespace: &str, started: Instant, ended: Instant) {
        self.pauses.retain(|_, pause| started < pause.ends + MAX_PAUSE);
        let length = self.pauses.get(namespace).map_or(FIRST_PAUSE, |last| (last.length * 2).min(MAX_PAUSE));
        let ends = ended + length.max((ended - started) * PAUSE_PER_LIST);
        self.pauses.insert(namespace.to_owned(), Pause { length, ends });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn endless_changes_get_one_list_a_minute_and_delay_no_other_namespace() {
        let (mut rereads, start) = (Rereads::default(), Instant::now());
        let (mut now, mut seconds) = (start, Vec::new());
        for _ in 0..8 {
            now = rereads.due("busy").unwrap_or(now);
            rereads.note("busy", now, now);
            seconds.push((now - start).as_secs());
        }
        assert_eq!(seconds, [0, 2, 6, 14, 30, 62, 122, 182]);
        assert_eq!(rereads.due("quiet"), None);

        let later = now + 3 * MAX_PAUSE;
        rereads.note("busy", later, later);
        assert_eq!(rereads.due("busy"), Some(later + FIRST_PAUSE));
    }
}
