//! One watch request, read event by event.

use std::time::Duration;

use http::Method;
use jiff::Timestamp;
use kube::client::Body;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::api::{self, Api, ApiStatus, Error, Result};
use super::list::{Listed, Versioned};

/// The server ends each watch after about this long, so that silence for longer shows a dead connection.
const WATCH_SECONDS: u64 = 60;
pub const FIRST_BACKOFF: Duration = Duration::from_millis(200);

/// A write's time that is further ahead than this was set by hand.
const CLOCK_SKEW: Duration = Duration::from_secs(10);

pub struct WatchRequest {
    body: Body,
    patience: Duration,
    /// What has arrived and not been handed out, from `start` on.
    buffer: Vec<u8>,
    start: usize,
    /// When the object of the last event was last written, if it tells.
    pub written: Option<Timestamp>,
}

/// With an object's JSON.
pub enum WatchEvent {
    Changed(Box<str>),
    Deleted(Box<str>),
    Bookmark,
}

#[derive(Deserialize)]
struct RawEvent<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

/// Whether only a new list can follow this failure. 504 is a resource version from the future, as after etcd is restored.
pub fn needs_new_list(error: &Error) -> bool {
    matches!(error, Error::Decode(_) | Error::Status { code: 404 | 410 | 504, .. })
}

impl WatchRequest {
    pub async fn open(api: &Api, position: &Listed) -> Result<Self> {
        let seconds = WATCH_SECONDS + fastrand::u64(..WATCH_SECONDS / 4);
        let url = position.url.clone().with("watch", "true").with("allowWatchBookmarks", "true");
        let url = url.with("resourceVersion", &position.resource_version).with("timeoutSeconds", &seconds.to_string());
        let body = api.open(Method::GET, &url, position.accept, None).await?;
        Ok(Self { body, patience: Duration::from_secs(seconds + 10), buffer: Vec::new(), start: 0, written: None })
    }

    /// Moves `position` past the event. `None` when the server has ended the watch. Dropping the future loses nothing.
    pub async fn next(&mut self, position: &mut Listed) -> Result<Option<WatchEvent>> {
        let mut searched = self.start;
        loop {
            if let Some(offset) = memchr::memchr(b'\n', &self.buffer[searched..]) {
                let line = &self.buffer[std::mem::replace(&mut self.start, searched + offset + 1)..searched + offset];
                let event;
                (event, self.written) = read(line, position)?;
                return Ok(Some(event));
            }
            self.buffer =
                if self.start == 0 { std::mem::take(&mut self.buffer) } else { self.buffer[self.start..].to_vec() };
            (self.start, searched) = (0, self.buffer.len());
            let Some(chunk) = api::next_chunk(&mut self.body, self.patience).await? else { return Ok(None) };
            self.buffer.extend(chunk);
        }
    }
}

fn read(line: &[u8], position: &mut Listed) -> Result<(WatchEvent, Option<Timestamp>)> {
    let event: RawEvent = serde_json::from_slice(line)?;
    let json = event.object.get();
    if event.r#type == "ERROR" {
        let ApiStatus { code, message, .. } = serde_json::from_str(json)?;
        return Err(Error::Status { code, message, retry_after: Duration::ZERO });
    }
    let metadata = serde_json::from_str::<Versioned>(json)?.metadata;
    position.resource_version = metadata.resource_version;
    let written = metadata.managed_fields.iter().filter_map(|entry| entry.time).max();
    Ok(match event.r#type {
        "BOOKMARK" => (WatchEvent::Bookmark, None),
        "DELETED" => (WatchEvent::Deleted(json.into()), None),
        _ => (WatchEvent::Changed(json.into()), written.filter(|&time| time <= Timestamp::now() + CLOCK_SKEW)),
    })
}
