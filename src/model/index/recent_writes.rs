//! The last few writes to each consumed Secret's data, as one process saw them. Nothing stores them.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::model::resource::history::History;
use crate::model::resource::secret::Secret;
use crate::model::resource::stamp::Change;
use jiff::Timestamp;

/// This many are kept for each Secret.
pub const KEPT: usize = 4;

#[derive(Debug, Default)]
pub struct RecentWrites(BTreeMap<Arc<str>, Vec<Change>>);

impl RecentWrites {
    pub const EMPTY: Self = Self(BTreeMap::new());

    /// Oldest first.
    pub fn of(&self, secret: &str) -> &[Change] {
        self.0.get(secret).map_or(&[], Vec::as_slice)
    }

    pub fn note(&mut self, old: &Secret, new: &Secret) {
        let (Some(before), Some(write)) = (last_write(old), last_write(new)) else { return };
        if write.time() > before.time() {
            let writes = self.0.entry(new.id.name.clone()).or_default();
            if writes.len() == KEPT {
                writes.remove(0);
            }
            writes.push(write);
        }
    }

    pub fn forget(&mut self, secret: &str) {
        self.0.remove(secret);
    }
}

fn last_write(secret: &Secret) -> Option<Change> {
    // The index has no clock, so no time counts as being in the future.
    History::of(secret, Timestamp::MAX).map(|history| history.latest())
}
