//! The annotations by which a workload says how secretwire is to restart it.

use jiff::{SignedDuration, Timestamp};

use super::annotations::{Annotation, Annotations};
use super::window::Window;
use crate::model::text::quote;

/// More than a week has room for.
const MAX_WINDOWS: usize = 50;

#[derive(Default)]
pub struct RestartOptions {
    /// It serves its credentials to their other consumers, so it is restarted before them.
    pub is_first: bool,
    /// Its pods are replaced through the Eviction API.
    pub by_eviction: bool,
    /// `None` when it has no windows of its own. Windows that cannot be read never open.
    pub windows: Option<Vec<Window>>,
    /// The annotations with a wrong value, each with what is wrong.
    pub faults: Vec<(Annotation, String)>,
}

impl RestartOptions {
    /// Each annotation is taken from the first of these maps that has it.
    pub fn read(maps: &[&Annotations]) -> Self {
        let map_with = |annotation| maps.iter().find(|map| map.has(annotation));
        let value = |annotation| map_with(annotation)?.get(annotation);
        let mut options = Self::default();
        if let Some(map) = map_with(Annotation::RestartFirst) {
            match map.flag(Annotation::RestartFirst) {
                Some(is_first) => options.is_first = is_first,
                None => options.faults.push((Annotation::RestartFirst, "expected \"true\" or \"false\"".to_owned())),
            }
        }
        match value(Annotation::RestartBy) {
            Some("eviction") => options.by_eviction = true,
            Some(other) => {
                options.faults.push((Annotation::RestartBy, format!("expected eviction, and not {}", quote(other))))
            }
            None => {}
        }
        options.windows = value(Annotation::RestartWindow).map(|text| {
            parse_windows(text).unwrap_or_else(|cause| {
                options.faults.push((Annotation::RestartWindow, cause));
                Vec::new()
            })
        });
        options
    }

    /// `usual` are the windows of a workload that has none of its own. Without any, it is always open.
    pub fn is_window_open(&self, usual: &[Window], now: Timestamp) -> bool {
        match &self.windows {
            Some(own) => own.iter().any(|window| window.contains(now)),
            None => usual.is_empty() || usual.iter().any(|window| window.contains(now)),
        }
    }

    pub fn window_opens_before(&self, usual: &[Window], now: Timestamp, end: Timestamp) -> bool {
        const MINUTES_IN_A_WEEK: i64 = 7 * 24 * 60;
        let times =
            (0..MINUTES_IN_A_WEEK).filter_map(|minutes| now.checked_add(SignedDuration::from_mins(minutes)).ok());
        times.take_while(|&time| time < end).any(|time| self.is_window_open(usual, time))
    }
}

fn parse_windows(text: &str) -> Result<Vec<Window>, String> {
    let parts = text.trim().trim_end_matches(';').split(';');
    if parts.clone().count() > MAX_WINDOWS {
        return Err(format!("expected at most {MAX_WINDOWS} windows"));
    }
    parts.map(str::parse).collect()
}
