//! Keeps one kind in the index up to date: list, watch, and list again whenever the watch cannot be resumed.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use http::Method;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::Instant;

use super::api::{self, Api, Error, JSON, METADATA, Result, Status};
use super::cache::Cache;
use super::list::{self, Item, Listed, Query, Versioned};
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::object::DecodeOptions;

const FIRST_BACKOFF: Duration = Duration::from_millis(200);
const MAX_BACKOFF: Duration = Duration::from_secs(10);
const ABSENT_POLL: Duration = Duration::from_secs(5);
/// The server ends each watch after about this long, so that silence for longer shows a dead connection.
const WATCH_SECONDS: u64 = 60;
/// Someone who keeps changing the keys of their own Reloader gets their namespace read again only this often.
const REREAD_PAUSE: Duration = Duration::from_secs(2);

/// What a feed has to tell whoever keeps count.
#[derive(Clone, Copy)]
pub enum FeedStatus {
    Listed,
    /// The cluster does not serve the kind, so there is nothing to follow.
    NotServed,
    Watching,
    Failed,
    UnreadableObject,
}

pub struct Feed {
    pub api: Api,
    pub cache: Arc<Cache>,
    pub on_status: Box<dyn Fn(FeedStatus) + Send + Sync>,
    pub kind: Kind,
}

/// The options that this kind's views were made with.
struct Decoding {
    options: DecodeOptions,
    next_reread: Instant,
}

#[derive(Deserialize)]
struct WatchEvent<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

impl Feed {
    pub async fn run(self) {
        loop {
            let decode_options = self.cache.decode_options.borrow().clone();
            tokio::select! {
                () = self.follow(decode_options.clone()) => {}
                _ = self.cache.decode_options_when(|new| !new.agrees_but_for_exceptions(&decode_options)) => {}
            }
        }
    }

    async fn follow(&self, decode_options: DecodeOptions) {
        let mut decoding = Decoding { options: decode_options, next_reread: Instant::now() };
        let mut position = None;
        let mut backoff = FIRST_BACKOFF;
        loop {
            let step = match &mut position {
                Some(listed) => self.watch(listed, &mut decoding, &mut backoff).await,
                None => self.list(&decoding.options).await.map(|listed| position = listed),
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
                (self.on_status)(FeedStatus::Failed);
            }
            // 504 is a resource version from the future, as after etcd is restored.
            if matches!(error, Error::Decode(_) | Error::Status { code: 404 | 410 | 504, .. }) {
                position = None;
            }
            tokio::time::sleep(backoff.mul_f64(0.5 + fastrand::f64() / 2.0).max(error.retry_after())).await;
            backoff = (backoff * 2).min(MAX_BACKOFF);
        }
    }

    /// Updates the index in place and then sweeps out what the list lacked, so a relist needs no second copy.
    async fn list(&self, decode_options: &DecodeOptions) -> Result<Option<Listed>> {
        let hasher = RandomState::new();
        let mut seen = HashSet::new();
        let store = |item: Item| {
            if let Ok(object) = &item {
                seen.insert(hasher.hash_one(object.id()));
            }
            self.store(item);
        };
        // A page that was read twice could leave an object in `seen` that was deleted in between.
        let listed = list::views(&self.api.without_retries(), Query::new(self.kind, ""), decode_options, store).await?;
        let known = self.cache.read().ids(self.kind);
        for id in known.iter().filter(|id| !seen.contains(&hasher.hash_one(id))) {
            self.remove(id);
        }
        self.cache.mark_listed(self.kind, decode_options);
        (self.on_status)(if listed.is_some() { FeedStatus::Listed } else { FeedStatus::NotServed });
        Ok(listed)
    }

    async fn watch(&self, position: &mut Listed, decoding: &mut Decoding, backoff: &mut Duration) -> Result<()> {
        let seconds = WATCH_SECONDS + fastrand::u64(..WATCH_SECONDS / 4);
        let url = position.url.clone().with("watch", "true").with("allowWatchBookmarks", "true");
        let url = url.with("resourceVersion", &position.resource_version).with("timeoutSeconds", &seconds.to_string());
        let accept = if Query::new(self.kind, "").is_metadata_only() { METADATA } else { JSON };
        let mut body = self.api.open(Method::GET, &url, accept, None).await?;
        (self.on_status)(FeedStatus::Watching);
        let mut line = Vec::new();
        loop {
            let chunk = tokio::select! {
                chunk = api::next_chunk(&mut body, Duration::from_secs(seconds + 10)) => chunk?,
                options = self.changed_exceptions(decoding) => {
                    self.reread_exceptions(decoding, options).await?;
                    continue;
                }
            };
            let Some(chunk) = chunk else { break };
            for piece in chunk.split_inclusive(|&byte| byte == b'\n') {
                line.extend(piece);
                if piece.ends_with(b"\n") {
                    position.resource_version = self.apply(&std::mem::take(&mut line), &decoding.options)?;
                    *backoff = FIRST_BACKOFF;
                }
            }
        }
        // A proxy that ends every watch at once must not make us spin.
        tokio::time::sleep(FIRST_BACKOFF).await;
        Ok(())
    }

    async fn changed_exceptions(&self, decoding: &Decoding) -> DecodeOptions {
        let is_changed = |new: &DecodeOptions| new.exceptions != decoding.options.exceptions;
        self.cache.decode_options_when(is_changed).await;
        tokio::time::sleep_until(decoding.next_reread).await;
        self.cache.decode_options.borrow().clone()
    }

    /// Reads again only the namespaces whose own Reloaders have changed. The watch waits meanwhile, and its events then
    /// bring each object to its latest version, so nothing needs sweeping.
    async fn reread_exceptions(&self, decoding: &mut Decoding, options: DecodeOptions) -> Result<()> {
        let started = Instant::now();
        if !matches!(self.kind, Kind::Namespace | Kind::Pod) {
            for namespace in options.differing_exceptions(&decoding.options) {
                list::views(&self.api, Query::new(self.kind, namespace), &options, |item| self.store(item)).await?;
            }
        }
        decoding.options.exceptions = options.exceptions;
        decoding.next_reread = Instant::now() + REREAD_PAUSE.max(started.elapsed() * 10);
        Ok(())
    }

    /// Gives the resource version that the event brings us to.
    fn apply(&self, line: &[u8], decode_options: &DecodeOptions) -> Result<String> {
        let event: WatchEvent = serde_json::from_slice(line)?;
        let json = event.object.get().as_bytes();
        match event.r#type {
            "ERROR" => {
                let Status { code, message, .. } = serde_json::from_slice(json)?;
                return Err(Error::Status { code, message, retry_after: Duration::ZERO });
            }
            "BOOKMARK" => {}
            "DELETED" => match list::decode(self.kind, json, decode_options) {
                Ok(object) => self.remove(object.id()),
                Err(unreadable) => self.remove(&unreadable.id),
            },
            _ => self.store(list::decode(self.kind, json, decode_options)),
        }
        Ok(serde_json::from_slice::<Versioned>(json)?.metadata.resource_version)
    }

    fn store(&self, item: Item) {
        match item {
            Ok(object) => self.cache.update(|index| index.insert(object)),
            Err(unreadable) => {
                tracing::warn!(object = %unreadable.id, cause = unreadable.cause, "unchecked: cannot read this object");
                (self.on_status)(FeedStatus::UnreadableObject);
                self.remove(&unreadable.id);
            }
        }
    }

    fn remove(&self, id: &Id) {
        self.cache.update(|index| index.remove(id));
    }
}
