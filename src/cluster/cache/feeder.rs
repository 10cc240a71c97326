//! Feeds one kind into the cache, and reads again whatever was decoded with keys that Reloader no longer uses.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::Cache;
use super::rereads::Rereads;
use crate::cluster::api::Api;
use crate::cluster::feed::{Destination, Feed, FeedStatus};
use crate::cluster::list::{self, Item, Query};
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::object::DecodeOptions;

const LONGEST_PAUSE: Duration = Duration::from_secs(10);

pub struct Feeder {
    /// Without retries. A page that was read twice could leave behind an object that was deleted in between.
    pub api: Api,
    pub cache: Arc<Cache>,
    pub on_status: Box<dyn Fn(FeedStatus) + Send + Sync>,
    pub kind: Kind,
}

/// The way into the cache for views that are made with these options.
struct Decoder<'a> {
    feeder: &'a Feeder,
    options: DecodeOptions,
}

impl Feeder {
    pub async fn run(self) {
        loop {
            let options = self.cache.decode_options.borrow().clone();
            tokio::select! {
                () = self.follow(Decoder { feeder: &self, options: options.clone() }) => {}
                _ = self.cache.decode_options_when(|new| !new.agrees_but_for_exceptions(&options)) => {}
            }
        }
    }

    async fn follow(&self, mut decoder: Decoder<'_>) {
        let mut feed = Feed::new(&self.api, Query::new(self.kind, ""), LONGEST_PAUSE);
        let mut rereads = Rereads::default();
        loop {
            let interruption = async {
                tokio::select! {
                    namespace = self.namespace_to_reread(&decoder.options, &rereads) => Some(namespace),
                    () = self.cache.on_new_kind.notified() => None,
                }
            };
            let Some(namespace) = feed.follow(&decoder, interruption).await else {
                feed.look_again_soon();
                continue;
            };
            let started = Instant::now();
            self.reread(&namespace, &mut decoder, feed.is_listed()).await;
            rereads.note(&namespace, started, Instant::now());
        }
    }

    /// Waits for a namespace whose own Reloaders have changed its keys, and whose turn has come.
    async fn namespace_to_reread(&self, used: &DecodeOptions, rereads: &Rereads) -> String {
        let mut seen = used.clone();
        loop {
            let differing = seen.differing_exceptions(used).into_iter();
            let first = differing.map(|namespace| (rereads.due(namespace), namespace.to_owned())).min();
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
    async fn reread(&self, namespace: &str, decoder: &mut Decoder<'_>, is_listed: bool) {
        let exception = self.cache.decode_options.borrow().exceptions.get(namespace).cloned();
        let Some(options) = decoder.options.with_exception(namespace, exception) else { return };
        if is_listed
            && !matches!(self.kind, Kind::Namespace | Kind::Pod)
            && let Err(error) =
                list::views(&self.api, Query::new(self.kind, namespace), &options, |item| drop(self.store(item))).await
        {
            // The watch goes on for the other namespaces, and this one is tried again after its pause.
            return tracing::warn!(kind = %self.kind, namespace, %error, "cannot list a namespace again");
        }
        decoder.options = options;
    }

    fn store(&self, item: Item) -> Id {
        match item {
            Ok(object) => {
                let id = object.id().clone();
                self.cache.update(|index| index.insert(object));
                id
            }
            Err(unreadable) => {
                tracing::warn!(object = %unreadable.id, cause = unreadable.cause, "unchecked: cannot read this object");
                (self.on_status)(FeedStatus::UnreadableObject);
                self.cache.update(|index| index.remove(&unreadable.id));
                unreadable.id
            }
        }
    }
}

impl Destination for Decoder<'_> {
    fn put(&self, kind: Kind, json: &[u8]) -> Id {
        self.feeder.store(list::decode(kind, json, &self.options))
    }

    fn remove(&self, id: &Id) {
        self.feeder.cache.update(|index| index.remove(id));
    }

    fn sweep(&self, kind: Kind, is_gone: impl Fn(&Id) -> bool) {
        let gone = self.feeder.cache.read().ids_where(kind, is_gone);
        gone.iter().for_each(|id| self.remove(id));
        self.feeder.cache.mark_listed(kind, &self.options);
    }

    fn note(&self, _: Kind, status: FeedStatus) {
        (self.feeder.on_status)(status);
    }
}
