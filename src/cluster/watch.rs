//! Keeps one kind in the index up to date: list, watch, and list again whenever the watch cannot be resumed.

mod rereads;

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use tokio::time::Instant;

use self::rereads::Rereads;
use super::api::{Api, Result};
use super::cache::Cache;
use super::discovery;
use super::list::{self, Item, Listed, Query};
use super::watch_request::{FIRST_BACKOFF, WatchEvent, WatchRequest, needs_new_list};
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::object::DecodeOptions;

const MAX_BACKOFF: Duration = Duration::from_secs(10);
const FORBIDDEN_POLL: Duration = Duration::from_mins(10);
const ABSENT_POLL: Duration = Duration::from_secs(5);

/// What a feed has to tell whoever keeps count.
#[derive(Clone, Copy)]
pub enum FeedStatus {
    Listed,
    /// The cluster does not serve the kind, so there is nothing to follow.
    NotServed,
    Watching,
    /// By how much the last event came after its write.
    Behind(SignedDuration),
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
    rereads: Rereads,
    /// The time of the latest write that an event has brought.
    last_write: Timestamp,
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
        let mut decoding =
            Decoding { options: decode_options, rereads: Rereads::default(), last_write: Timestamp::now() };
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
            if needs_new_list(&error) {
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
        // A page or a list that was read twice could leave an object in `seen` that was deleted in between.
        let listed = match list::views(&self.api.without_retries(), Query::new(self.kind, ""), decode_options, store)
            .await
        {
            // Stores are then told apart by their names.
            Err(error) if error.is(403) && self.kind.is_store() => {
                tracing::info!(kind = %self.kind, "may not list these, so a credential is shared only through one store");
                self.cache.mark_listed(self.kind, decode_options);
                (self.on_status)(FeedStatus::NotServed);
                tokio::time::sleep(FORBIDDEN_POLL).await;
                return Ok(None);
            }
            listed => listed?,
        };
        let gone = self.cache.read().ids_where(self.kind, |id| !seen.contains(&hasher.hash_one(id)));
        for id in &gone {
            self.remove(id);
        }
        self.cache.mark_listed(self.kind, decode_options);
        (self.on_status)(if listed.is_some() { FeedStatus::Listed } else { self.why_absent().await? });
        Ok(listed)
    }

    /// A kind that is served only in versions that we cannot read must not pass for one that has no objects.
    async fn why_absent(&self) -> Result<FeedStatus> {
        let served = discovery::served_versions(&self.api, self.kind).await?;
        let known = self.kind.info().versions;
        if served.is_empty() || served.iter().any(|version| known.contains(&version.as_str())) {
            return Ok(FeedStatus::NotServed);
        }
        tracing::warn!(kind = %self.kind, ?served, ?known, "this release reads no version that the cluster serves");
        Ok(FeedStatus::Failed)
    }

    async fn watch(&self, position: &mut Listed, decoding: &mut Decoding, backoff: &mut Duration) -> Result<()> {
        let mut request = WatchRequest::open(&self.api, position).await?;
        (self.on_status)(FeedStatus::Watching);
        (self.on_status)(FeedStatus::Behind(SignedDuration::ZERO));
        loop {
            let event = tokio::select! {
                event = request.next(position) => event?,
                namespace = self.namespace_to_reread(decoding) => {
                    self.reread(&namespace, decoding).await;
                    continue;
                }
            };
            let Some(event) = event else { break };
            // A write that changes no manager's fields has no time of its own, and shows an older one.
            if let Some(written) = request.written.filter(|&time| time > decoding.last_write) {
                decoding.last_write = written;
                (self.on_status)(FeedStatus::Behind(Timestamp::now().duration_since(written)));
            }
            self.apply(event, &decoding.options);
            *backoff = FIRST_BACKOFF;
        }
        // A proxy that ends every watch at once must not make us spin.
        tokio::time::sleep(FIRST_BACKOFF).await;
        Ok(())
    }

    /// Waits for a namespace whose own Reloaders have changed its keys, and whose turn has come.
    async fn namespace_to_reread(&self, decoding: &Decoding) -> String {
        let mut seen = decoding.options.clone();
        loop {
            let differing = seen.differing_exceptions(&decoding.options).into_iter();
            let first = differing.map(|namespace| (decoding.rereads.due(namespace), namespace.to_owned())).min();
            let change = self.cache.decode_options_when(|new| new.exceptions != seen.exceptions);
            seen = match first {
                None => change.await,
                Some((None, namespace)) => return namespace,
                Some((Some(due), namespace)) => match tokio::time::timeout_at(due, change).await {
                    Ok(options) => options,
                    Err(_) => return namespace,
                },
            };
        }
    }

    /// The watch waits meanwhile, and its events then bring each object to its latest version, so nothing needs sweeping.
    async fn reread(&self, namespace: &str, decoding: &mut Decoding) {
        let exception = self.cache.decode_options.borrow().exceptions.get(namespace).cloned();
        let Some(options) = decoding.options.with_exception(namespace, exception) else { return };
        let started = Instant::now();
        let mut listed = Ok(None);
        if !matches!(self.kind, Kind::Namespace | Kind::Pod) {
            let (api, query) = (self.api.without_retries(), Query::new(self.kind, namespace));
            listed = list::views(&api, query, &options, |item| self.store(item)).await;
        }
        decoding.rereads.note(namespace, started, Instant::now());
        match listed {
            Ok(_) => decoding.options = options,
            // The watch goes on for the other namespaces, and this one is tried again after its pause.
            Err(error) => tracing::warn!(kind = %self.kind, namespace, %error, "cannot list a namespace again"),
        }
    }

    fn apply(&self, event: WatchEvent, decode_options: &DecodeOptions) {
        match event {
            WatchEvent::Bookmark => {}
            WatchEvent::Deleted(json) => self.remove(&list::id_of(self.kind, json.as_bytes())),
            WatchEvent::Changed(json) => self.store(list::decode(self.kind, json.as_bytes(), decode_options)),
        }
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
