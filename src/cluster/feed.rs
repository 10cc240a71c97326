//! The one loop that keeps a copy of one kind up to date, for `serve` and for the commands: list, watch, and list again
//! whenever the watch cannot be resumed.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::pin::pin;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use futures::StreamExt;
use jiff::{SignedDuration, Timestamp};
use tokio::time::{Instant, sleep_until};

use super::api::{Api, Error, Result};
use super::discovery;
use super::list::{self, Collection, Listed, Part, Query};
use super::watch::{self, Events, WatchEvent};
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;

/// A proxy that ends every watch at once must not make us spin.
const SHORTEST_PAUSE: Duration = Duration::from_millis(200);
const ABSENT_POLL: Duration = Duration::from_secs(5);
const FORBIDDEN_POLL: Duration = Duration::from_mins(10);
/// The pause between two lists is at least this many times as long as the first took, to spare a large cluster.
const PAUSE_PER_LIST: u32 = 3;
/// A write's time that is further ahead than this was set by hand.
const CLOCK_SKEW: Duration = Duration::from_secs(10);

/// Where a feed keeps its objects.
pub trait Destination {
    /// Takes the present version of an object, and says which object that is.
    fn put(&self, kind: Kind, json: &[u8]) -> Id;
    fn remove(&self, id: &Id);
    /// A list is complete, and what it lacked must go.
    fn sweep(&self, kind: Kind, is_gone: impl Fn(&Id) -> bool);
    fn note(&self, _: Kind, _: FeedStatus) {}
}

/// What a feed has to tell whoever keeps count.
#[derive(Clone, Copy)]
pub enum FeedStatus {
    Listed,
    /// There is nothing to follow.
    NotServed,
    Watching,
    /// By how much the last event came after its write.
    Behind(SignedDuration),
    Failed,
    UnreadableObject,
}

pub enum Listing {
    Complete,
    /// The cluster lacks the kind.
    Absent,
    /// We may not list a kind that we can do without.
    Withheld,
    /// The cluster serves the kind only in these versions, which we cannot read.
    OtherVersions(Vec<String>),
}

pub struct Feed {
    api: Api,
    collection: Collection,
    /// `None` when the next step is a list.
    watch: Option<(Listed, Events)>,
    /// No request is made before this.
    resume_at: Instant,
    /// `None` until a list has succeeded.
    next_list_at: Option<Instant>,
    pauses: ExponentialBuilder,
    backoff: ExponentialBackoff,
    /// The time of the latest write that an event has brought.
    last_write: Timestamp,
    /// Why the copy is known to be behind.
    pub failure: Option<Error>,
}

enum Step {
    List,
    /// `None` when the server has ended the watch.
    Event(Option<Result<WatchEvent>>),
}

impl Feed {
    /// The pauses after failures grow to `longest_pause`.
    pub fn new(api: &Api, query: Query, longest_pause: Duration) -> Self {
        // Jitter makes a pause up to twice as long.
        let pauses = ExponentialBuilder::new().with_min_delay(SHORTEST_PAUSE / 2).with_max_delay(longest_pause / 2);
        let pauses = pauses.with_jitter().without_max_times();
        Self {
            api: api.clone(),
            collection: query.collection(),
            watch: None,
            resume_at: Instant::now(),
            next_list_at: None,
            pauses,
            backoff: pauses.build(),
            last_write: Timestamp::now(),
            failure: None,
        }
    }

    /// Whether there is a complete list for a watch to carry on from.
    pub fn is_listed(&self) -> bool {
        self.watch.is_some()
    }

    /// Cuts short the wait for a kind that the cluster did not serve.
    pub fn look_again_soon(&mut self) {
        if self.failure.is_none() {
            self.resume_at = self.resume_at.min(Instant::now() + SHORTEST_PAUSE);
        }
    }

    /// Goes on until `interruption` completes, but finishes a list that it has begun. Another call loses no event.
    pub async fn follow<T>(&mut self, to: &impl Destination, interruption: impl Future<Output = T>) -> T {
        let mut interruption = pin!(interruption);
        loop {
            let step = tokio::select! {
                step = self.next_step() => step,
                value = &mut interruption => return value,
            };
            match step {
                Step::List => {
                    if let Err(error) = self.list(to).await {
                        self.back_off(to, &error);
                        self.failure = Some(error);
                    }
                }
                Step::Event(Some(Ok(event))) => self.apply(to, event),
                Step::Event(Some(Err(error))) => {
                    self.back_off(to, &error);
                    self.resume_after(error);
                }
                Step::Event(None) => {
                    self.resume_at = Instant::now() + SHORTEST_PAUSE;
                    self.reconnect();
                }
            }
        }
    }

    async fn next_step(&mut self) -> Step {
        sleep_until(self.resume_at).await;
        match &mut self.watch {
            Some((_, events)) => Step::Event(events.next().await),
            None => Step::List,
        }
    }

    /// Updates the copy in place and then sweeps out what the list lacked, so a relist needs no second copy.
    pub async fn list(&mut self, to: &impl Destination) -> Result<Listing> {
        let (kind, started) = (self.collection.kind, Instant::now());
        let (hasher, mut seen) = (RandomState::new(), HashSet::new());
        let take = |part: Part| match part {
            Part::Start => seen.clear(),
            Part::Item(json) => drop(seen.insert(hasher.hash_one(to.put(kind, json)))),
        };
        let listed = list::objects(&self.api, &self.collection, take).await;
        // A right that goes later is a failure, as the copy would then be left behind.
        let is_withheld = is_optional(kind) && self.next_list_at.is_none() && listed.as_ref().is_err_and(|e| e.is(403));
        let listed = if is_withheld { None } else { listed? };
        to.sweep(kind, |id| !seen.contains(&hasher.hash_one(id)));
        self.failure = None;

        if let Some(listed) = listed {
            let events = watch::events(&self.api, &listed);
            self.watch = Some((listed, events));
            self.next_list_at = Some(Instant::now() + started.elapsed() * PAUSE_PER_LIST);
            to.note(kind, FeedStatus::Listed);
            return Ok(Listing::Complete);
        }
        self.resume_at = Instant::now() + if is_withheld { FORBIDDEN_POLL } else { ABSENT_POLL };
        if is_withheld {
            tracing::info!(%kind, "may not list these, so fewer Secrets are known to share a credential");
        } else if let Some(served) = discovery::only_other_versions(&self.api, kind).await? {
            tracing::warn!(%kind, ?served, known = ?kind.info().versions, "this release reads no version that the cluster serves");
            to.note(kind, FeedStatus::Failed);
            return Ok(Listing::OtherVersions(served));
        }
        to.note(kind, FeedStatus::NotServed);
        Ok(if is_withheld { Listing::Withheld } else { Listing::Absent })
    }

    fn apply(&mut self, to: &impl Destination, event: WatchEvent) {
        let kind = self.collection.kind;
        let position = match event {
            WatchEvent::Opened => {
                self.failure = None;
                to.note(kind, FeedStatus::Watching);
                return to.note(kind, FeedStatus::Behind(SignedDuration::ZERO));
            }
            WatchEvent::Changed(json, position) => {
                // A write that changes no manager's fields has no time of its own, and shows an older one.
                let (written, now) = (position.written(), Timestamp::now());
                if let Some(written) = written.filter(|&time| self.last_write < time && time <= now + CLOCK_SKEW) {
                    self.last_write = written;
                    to.note(kind, FeedStatus::Behind(now.duration_since(written)));
                }
                to.put(kind, json.get().as_bytes());
                position
            }
            WatchEvent::Deleted(json, position) => {
                to.remove(&list::id_of(kind, json.get().as_bytes()));
                position
            }
            WatchEvent::Bookmark(position) => position,
        };
        if let Some((listed, _)) = &mut self.watch {
            listed.resource_version = position.resource_version;
        }
        self.backoff = self.pauses.build();
    }

    fn back_off(&mut self, to: &impl Destination, error: &Error) {
        let kind = self.collection.kind;
        if error.is(410) {
            tracing::info!(%kind, "the watch has expired; listing again");
        } else {
            tracing::warn!(%kind, %error, "cannot list or watch; trying again");
            to.note(kind, FeedStatus::Failed);
        }
        self.resume_at = Instant::now() + self.backoff.next().unwrap_or_default().max(error.retry_after());
    }

    /// Lists take the place of a watch that is refused. 504 is a resource version from the future, as after etcd is restored.
    fn resume_after(&mut self, error: Error) {
        if error.may_pass() && !error.is(504) {
            self.failure = Some(error);
            self.reconnect();
        } else {
            self.watch = None;
            self.resume_at = self.resume_at.max(self.next_list_at.unwrap_or(self.resume_at));
        }
    }

    fn reconnect(&mut self) {
        if let Some((listed, events)) = &mut self.watch {
            *events = watch::events(&self.api, listed);
        }
    }
}

/// These kinds only sharpen an answer, and few users may list them.
pub fn is_optional(kind: Kind) -> bool {
    kind.is_store() || matches!(kind, Kind::PersistentVolume | Kind::PushSecret)
}
