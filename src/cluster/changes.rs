//! Keeps a command's snapshot up to date by watches, so that a long wait costs little more than one list.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::{LocalBoxStream, SelectAll};
use tokio::time::{Instant, sleep, timeout_at};

use super::api::{Api, Error};
use super::list::Listed;
use super::snapshot::Snapshot;
use super::watch_request::{FIRST_BACKOFF, WatchEvent, WatchRequest, needs_new_list};
use crate::model::resource::kind::Kind;

const RECONNECT_AFTER: Duration = Duration::from_secs(1);

pub struct Changes {
    streams: SelectAll<LocalBoxStream<'static, (Kind, Update)>>,
    /// The watches that are down for now, each with the cause.
    down: BTreeMap<Kind, Error>,
}

enum Update {
    Event(WatchEvent),
    Connected,
    Failed(Error),
}

struct Watch {
    api: Api,
    position: Listed,
    request: Option<WatchRequest>,
    pause: Duration,
}

impl Changes {
    /// No request is made until `apply` is called.
    pub fn of(api: &Api, snapshot: &Snapshot) -> Self {
        let stream = |(&kind, position): (&Kind, &Listed)| {
            let watch = Watch { api: api.clone(), position: position.clone(), request: None, pause: Duration::ZERO };
            futures::stream::unfold(watch, move |mut watch| async move { Some(((kind, watch.next().await), watch)) })
                .boxed_local()
        };
        Self { streams: snapshot.positions.iter().map(stream).collect(), down: BTreeMap::new() }
    }

    /// Applies what comes until this time. Gives false when the watches cannot go on, as without the right to watch.
    pub async fn apply(&mut self, snapshot: &mut Snapshot, until: Instant) -> bool {
        // Events that keep coming are always ready, and would keep a timeout from firing.
        while Instant::now() < until
            && let Ok(Some((kind, update))) = timeout_at(until, self.streams.next()).await
        {
            match update {
                Update::Event(WatchEvent::Changed(json)) => snapshot.take(kind, json.as_bytes()),
                Update::Event(WatchEvent::Deleted(json)) => snapshot.remove(kind, json.as_bytes()),
                Update::Event(WatchEvent::Bookmark) => {}
                Update::Connected => drop(self.down.remove(&kind)),
                Update::Failed(error) if needs_new_list(&error) || !error.may_pass() => return false,
                Update::Failed(error) => drop(self.down.insert(kind, error)),
            }
        }
        true
    }

    /// Why the snapshot is known to be behind.
    pub fn outage(&self) -> Option<&Error> {
        self.down.values().next()
    }
}

impl Watch {
    async fn next(&mut self) -> Update {
        loop {
            let step = match &mut self.request {
                Some(request) => request.next(&mut self.position).await.map(|event| event.map(Update::Event)),
                None => {
                    sleep(self.pause).await;
                    let opened = WatchRequest::open(&self.api, &self.position).await;
                    opened.map(|request| self.request = Some(request)).map(|()| Some(Update::Connected))
                }
            };
            match step {
                Ok(Some(update)) => return update,
                // A proxy that ends every watch at once must not make us spin.
                Ok(None) => (self.request, self.pause) = (None, FIRST_BACKOFF),
                Err(error) => {
                    (self.request, self.pause) = (None, RECONNECT_AFTER.max(error.retry_after()));
                    return Update::Failed(error);
                }
            }
        }
    }
}
