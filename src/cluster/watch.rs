//! Keeps one kind in the index up to date: list, watch, and list again whenever the watch cannot be resumed.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use http::Method;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::api::{self, Api, Error, JSON, METADATA, Result, Status};
use super::cache::Cache;
use super::list::{self, Item, Listed, Query, Versioned};
use crate::metrics::Metrics;
use crate::model::object::{Id, Kind, Lens};

const FIRST_BACKOFF: Duration = Duration::from_millis(200);
const MAX_BACKOFF: Duration = Duration::from_secs(10);
const ABSENT_POLL: Duration = Duration::from_secs(5);
/// The server ends each watch after about this long, so that silence for longer shows a dead connection.
const WATCH_SECONDS: u64 = 60;

pub struct Feed {
    pub api: Api,
    pub cache: Arc<Cache>,
    pub metrics: Arc<Metrics>,
    pub kind: Kind,
}

#[derive(Deserialize)]
struct WatchEvent<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

impl Feed {
    pub async fn run(self) {
        let mut lenses = self.cache.lens.subscribe();
        loop {
            let lens = lenses.borrow_and_update().clone();
            tokio::select! {
                () = self.follow(&lens) => {}
                _ = lenses.changed() => {}
            }
        }
    }

    async fn follow(&self, lens: &Lens) {
        let mut position = None;
        let mut backoff = FIRST_BACKOFF;
        loop {
            let step = match &mut position {
                Some(listed) => self.watch(listed, lens, &mut backoff).await,
                None => self.list(lens).await.map(|listed| position = listed),
            };
            let Err(error) = step else {
                if position.is_none() {
                    let _ = tokio::time::timeout(ABSENT_POLL, self.cache.on_new_kind.notified()).await;
                    tokio::time::sleep(FIRST_BACKOFF).await;
                }
                continue;
            };
            if error.is(410) {
                tracing::info!(kind = %self.kind, "the watch has expired; listing again");
            } else {
                tracing::warn!(kind = %self.kind, %error, "cannot list or watch; trying again");
                self.metrics.watch_failed(self.kind);
            }
            // 504 is a resource version from the future, as after etcd is restored.
            if matches!(error, Error::Decode(_) | Error::Status { code: 404 | 410 | 504, .. }) {
                position = None;
            }
            tokio::time::sleep(backoff.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
            backoff = (backoff * 2).min(MAX_BACKOFF);
        }
    }

    /// Updates the index in place and then sweeps out what the list lacked, so a relist needs no second copy.
    async fn list(&self, lens: &Lens) -> Result<Option<Listed>> {
        let hasher = RandomState::new();
        let mut seen = HashSet::new();
        let store = |item: Item| {
            seen.extend(item.as_ref().ok().map(|object| hasher.hash_one(object.id())));
            self.store(item);
        };
        let listed = list::views(&self.api, Query::new(self.kind, ""), lens, store).await?;
        let known = self.cache.read().ids(self.kind);
        known.iter().filter(|id| !seen.contains(&hasher.hash_one(id))).for_each(|id| self.remove(id));
        self.cache.mark_listed(self.kind, lens);
        self.metrics.listed(self.kind, listed.is_some());
        Ok(listed)
    }

    async fn watch(&self, position: &mut Listed, lens: &Lens, backoff: &mut Duration) -> Result<()> {
        let seconds = WATCH_SECONDS + fastrand::u64(..WATCH_SECONDS / 4);
        let url = position.url.clone().with("watch", "true").with("allowWatchBookmarks", "true");
        let url = url.with("resourceVersion", &position.resource_version).with("timeoutSeconds", &seconds.to_string());
        let accept = if Query::new(self.kind, "").is_metadata_only() { METADATA } else { JSON };
        let mut body = self.api.open(Method::GET, &url, accept, None).await?;
        self.metrics.watching(self.kind);
        let mut line = Vec::new();
        while let Some(chunk) = api::next_chunk(&mut body, Duration::from_secs(seconds + 10)).await? {
            for piece in chunk.split_inclusive(|&byte| byte == b'\n') {
                line.extend(piece);
                if piece.ends_with(b"\n") {
                    position.resource_version = self.apply(&std::mem::take(&mut line), lens)?;
                    *backoff = FIRST_BACKOFF;
                }
            }
        }
        // A proxy that ends every watch at once must not make us spin.
        tokio::time::sleep(FIRST_BACKOFF).await;
        Ok(())
    }

    /// Gives the resource version that the event brings us to.
    fn apply(&self, line: &[u8], lens: &Lens) -> Result<String> {
        let event: WatchEvent = serde_json::from_slice(line)?;
        let json = event.object.get().as_bytes();
        match event.r#type {
            "ERROR" => {
                let Status { code, message, .. } = serde_json::from_slice(json)?;
                return Err(Error::Status { code, message });
            }
            "BOOKMARK" => {}
            "DELETED" => match list::decode(self.kind, json, lens) {
                Ok(object) => self.remove(object.id()),
                Err(unreadable) => self.remove(&unreadable.id),
            },
            _ => self.store(list::decode(self.kind, json, lens)),
        }
        Ok(serde_json::from_slice::<Versioned>(json)?.metadata.resource_version)
    }

    fn store(&self, item: Item) {
        match item {
            Ok(object) => self.cache.update(|index| index.insert(object)),
            Err(unreadable) => {
                tracing::warn!(object = %unreadable.id, cause = unreadable.cause, "unchecked: cannot read this object");
                self.metrics.unreadable(self.kind);
                self.remove(&unreadable.id);
            }
        }
    }

    fn remove(&self, id: &Id) {
        self.cache.update(|index| index.remove(id));
    }
}
