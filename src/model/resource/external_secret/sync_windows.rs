//! An ExternalSecret's `spec.syncWindows`. ESO applies them only to periodic refreshes, so a forced sync goes through
//! one that is closed.

use croner::Cron;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct SyncWindows {
    /// `allow` or `deny`.
    kind: String,
    windows: Vec<SyncWindow>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct SyncWindow {
    /// A cron expression in UTC, for when the window begins.
    schedule: String,
    duration: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Syncing {
    Allowed,
    Forbidden,
    /// We cannot read one of the windows.
    Unknown,
}

impl SyncWindows {
    pub fn syncing(&self, now: Timestamp) -> Syncing {
        let active: Vec<_> = self.windows.iter().map(|window| window.is_active(now)).collect();
        let any_is_active = active.contains(&Some(true));
        if active.contains(&None) && !any_is_active {
            return Syncing::Unknown;
        }
        match self.kind.as_str() {
            "deny" if any_is_active => Syncing::Forbidden,
            "allow" if !any_is_active && !active.is_empty() => Syncing::Forbidden,
            _ => Syncing::Allowed,
        }
    }
}

impl SyncWindow {
    fn is_active(&self, now: Timestamp) -> Option<bool> {
        let duration: SignedDuration = self.duration.parse().ok()?;
        let earliest_start = chrono::DateTime::from_timestamp(now.checked_sub(duration).ok()?.as_second(), 0)?;
        let start = self.schedule.parse::<Cron>().ok()?.find_next_occurrence(&earliest_start, true).ok()?;
        Some(start.timestamp() <= now.as_second())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn windows_are_read_as_eso_reads_them() {
        // 4 January 2030 is a Friday.
        let table = [
            ("allow", "0 22 * * 1-5", "2030-01-04T21:59:00Z", Syncing::Forbidden),
            ("allow", "0 22 * * 1-5", "2030-01-05T06:00:00Z", Syncing::Allowed),
            ("allow", "0 22 * * 1-5", "2030-01-05T23:00:00Z", Syncing::Forbidden),
            ("deny", "0 22 * * 1-5", "2030-01-04T22:00:00Z", Syncing::Forbidden),
            ("deny", "0 22 * * 1-5", "2030-01-05T06:00:01Z", Syncing::Allowed),
            ("deny", "@daily", "2030-01-05T07:00:00Z", Syncing::Forbidden),
            ("deny", "@every 1h", "2030-01-05T07:00:00Z", Syncing::Unknown),
        ];
        for (kind, schedule, now, expected) in table {
            let spec = json!({"kind": kind, "windows": [{"schedule": schedule, "duration": "8h0m0s"}]});
            let windows = SyncWindows::deserialize(spec).unwrap();
            assert_eq!(windows.syncing(now.parse().unwrap()), expected, "{kind} {schedule} {now}");
        }
        assert_eq!(SyncWindows::default().syncing(Timestamp::UNIX_EPOCH), Syncing::Allowed);
    }
}
