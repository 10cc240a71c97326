//! One watch request, as a stream of events.

use std::io;
use std::time::Duration;

use futures::stream::{self, BoxStream};
use futures::{AsyncBufReadExt, Stream, StreamExt, TryFutureExt, TryStreamExt};
use http::Method;
use kube::client::Body;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::api::{self, Api, ApiStatus, Error, Result};
use super::list::{Listed, Position, Versioned};

/// The server ends each watch after about this long, so that silence for longer shows a dead connection.
const WATCH_SECONDS: u64 = 60;

pub type Events = BoxStream<'static, Result<WatchEvent>>;

pub enum WatchEvent {
    /// The server has accepted the watch.
    Opened,
    Changed(Box<RawValue>, Position),
    Deleted(Box<RawValue>, Position),
    Bookmark(Position),
}

#[derive(Deserialize)]
struct RawEvent {
    r#type: String,
    object: Box<RawValue>,
}

/// What has happened since `from`. The request is made when the stream is first polled.
pub fn events(api: &Api, from: &Listed) -> Events {
    let seconds = WATCH_SECONDS + fastrand::u64(..WATCH_SECONDS / 4);
    let url = from.url.clone().with("watch", "true").with("allowWatchBookmarks", "true");
    let url = url.with("resourceVersion", &from.resource_version).with("timeoutSeconds", &seconds.to_string());
    let (api, accept) = (api.clone(), from.accept);
    let opened = async move {
        let body = api.open(Method::GET, &url, accept, None).await?;
        let events = lines(body, Duration::from_secs(seconds + 10)).map(|line| read(&line?));
        Ok(stream::iter([Ok(WatchEvent::Opened)]).chain(events))
    };
    opened.try_flatten_stream().boxed()
}

fn lines(body: Body, patience: Duration) -> impl Stream<Item = Result<String>> {
    let chunks = stream::try_unfold(body, move |mut body| async move {
        let chunk = api::next_chunk(&mut body, patience).await.map_err(io::Error::other)?;
        Ok(chunk.map(|chunk| (chunk, body)))
    });
    chunks.boxed().into_async_read().lines().map_err(|error| error.downcast().unwrap_or_else(Error::transport))
}

fn read(line: &str) -> Result<WatchEvent> {
    let RawEvent { r#type, object } = serde_json::from_str(line)?;
    if r#type == "ERROR" {
        let ApiStatus { code, message, .. } = serde_json::from_str(object.get())?;
        return Err(Error::Status { code, message, retry_after: Duration::ZERO });
    }
    let position = serde_json::from_str::<Versioned>(object.get())?.metadata;
    Ok(match &*r#type {
        "BOOKMARK" => WatchEvent::Bookmark(position),
        "DELETED" => WatchEvent::Deleted(object, position),
        _ => WatchEvent::Changed(object, position),
    })
}
