//! Live reads for admission, for when the index may be a moment behind.
//!
//! Each namespace has at most one read under way and one waiting. A request joins the waiting one, never the one
//! under way, which may have begun before the object that it needs was written. Reads that find nothing are
//! rate-limited, so a workload that names a Secret that does not exist cannot flood the API server.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::cluster::api::{Api, Error, Result};
use crate::cluster::cache::Cache;
use crate::cluster::list::{self, Query};
use crate::model::admission::live_read::LiveRead;
use crate::model::index::namespace::Namespace;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::object::Object;
use crate::serve::bucket::Bucket;
use crate::serve::metrics::Metrics;

const DEADLINE: Duration = Duration::from_millis(800);
/// For more Secrets than this, one list of the namespace is cheaper.
const MAX_BY_NAME: usize = 8;
const EXPECTED_FOR: Duration = Duration::from_secs(5);
const MAX_EXPECTED: usize = 256;

#[derive(Default)]
struct Batch {
    wanted: LiveRead,
    charged: bool,
    waiters: Vec<oneshot::Sender<Arc<Namespace>>>,
}

struct Slot {
    budget: Bucket,
    waiting: Option<Batch>,
    busy: bool,
}

struct Slots {
    budget: Bucket,
    by_namespace: HashMap<String, Slot>,
}

pub struct Lookup {
    api: Api,
    cache: Arc<Cache>,
    metrics: Arc<Metrics>,
    slots: Mutex<Slots>,
    /// The targets of the ExternalSecrets just admitted, oldest first.
    expected: Mutex<VecDeque<(Instant, Id)>>,
}

impl Lookup {
    pub fn new(api: Api, cache: Arc<Cache>, metrics: Arc<Metrics>) -> Arc<Self> {
        let slots = Mutex::new(Slots { budget: Bucket::new(20, 100), by_namespace: HashMap::new() });
        Arc::new(Self { api, cache, metrics, slots, expected: Mutex::default() })
    }

    /// Notes that a Secret is about to become managed, although the index may know it as a plain one.
    pub fn expect(&self, secret: Id) {
        let mut expected = self.expected.lock();
        if expected.len() == MAX_EXPECTED {
            expected.pop_front();
        }
        expected.push_back((Instant::now(), secret));
    }

    pub fn is_expected(&self, secret: &Id) -> bool {
        let expected = self.expected.lock();
        expected.iter().rev().take_while(|(since, _)| since.elapsed() < EXPECTED_FOR).any(|(_, id)| id == secret)
    }

    /// What was wanted, as it is now. `None` when the read failed, was too slow or was over the limit.
    pub async fn read(self: &Arc<Self>, namespace: &str, wanted: LiveRead) -> Option<Arc<Namespace>> {
        let Some(answer) = self.join(namespace, wanted) else {
            self.metrics.lookup("limited");
            return None;
        };
        tokio::time::timeout(DEADLINE, answer).await.ok()?.ok()
    }

    fn join(self: &Arc<Self>, namespace: &str, wanted: LiveRead) -> Option<oneshot::Receiver<Arc<Namespace>>> {
        let Slots { budget, by_namespace } = &mut *self.slots.lock();
        if !by_namespace.contains_key(namespace) {
            by_namespace.retain(|_, slot| slot.busy || !slot.budget.is_full());
        }
        let fresh = || Slot { budget: Bucket::new(2, 10), waiting: None, busy: false };
        let slot = by_namespace.entry(namespace.to_owned()).or_insert_with(fresh);
        let charged = slot.waiting.is_none() && !wanted.confirms;
        if charged {
            if !slot.budget.has_token() || !budget.has_token() {
                return None;
            }
            slot.budget.take();
            budget.take();
        }
        let (sender, receiver) = oneshot::channel();
        let batch = slot.waiting.get_or_insert_default();
        batch.charged |= charged;
        batch.wanted.labels |= wanted.labels;
        batch.wanted.secrets.extend(wanted.secrets);
        batch.wanted.keys_of.extend(wanted.keys_of);
        batch.waiters.push(sender);
        if !std::mem::replace(&mut slot.busy, true) {
            tokio::spawn(self.clone().serve(namespace.to_owned()));
        }
        Some(receiver)
    }

    fn next_batch(&self, namespace: &str, refund: bool) -> Option<Batch> {
        let Slots { budget, by_namespace } = &mut *self.slots.lock();
        let slot = by_namespace.get_mut(namespace)?;
        if refund {
            slot.budget.refund();
            budget.refund();
        }
        slot.busy = slot.waiting.is_some();
        slot.waiting.take()
    }

    async fn serve(self: Arc<Self>, namespace: String) {
        let mut refund = false;
        while let Some(Batch { wanted, charged, waiters }) = self.next_batch(&namespace, refund) {
            refund = false;
            match tokio::time::timeout(DEADLINE, self.fetch(&namespace, &wanted)).await.map_err(Error::from).flatten() {
                Ok(live) => {
                    let found = live.labels.is_some() || wanted.secrets.iter().any(|s| live.secret(s).is_known());
                    refund = charged && found && wanted.keys_of.is_empty();
                    self.metrics.lookup(if found { "found" } else { "absent" });
                    let live = Arc::new(live);
                    waiters.into_iter().for_each(|waiter| drop(waiter.send(live.clone())));
                }
                Err(error) => {
                    tracing::debug!(namespace, %error, "a live read failed");
                    self.metrics.lookup("failed");
                }
            }
        }
    }

    async fn fetch(&self, namespace: &str, wanted: &LiveRead) -> Result<Namespace> {
        let mut queries = Vec::new();
        if wanted.labels {
            queries.push(Query { name: namespace, ..Query::new(Kind::Namespace, "") });
        }
        if self.cache.read().visibility.secrets {
            queries.extend(secret_queries(namespace, wanted));
        }
        if !wanted.secrets.is_empty() && self.cache.read().policy.producers.covers_eso() {
            queries.push(Query::new(Kind::ExternalSecret, namespace));
        }
        let decode_options = self.cache.decode_options.borrow().clone();
        let live = Mutex::new(Namespace::default());
        let store = |item: list::Item| match item {
            Ok(Object::Namespace(view)) => live.lock().labels = Some(view.labels.clone()),
            Ok(object) => live.lock().insert(object),
            Err(_) => {}
        };
        futures::future::try_join_all(
            queries.into_iter().map(|query| list::views(&self.api, query, &decode_options, store)),
        )
        .await?;
        Ok(live.into_inner())
    }
}

fn secret_queries<'a>(namespace: &'a str, wanted: &'a LiveRead) -> Vec<Query<'a>> {
    let all = Query::new(Kind::Secret, namespace);
    if wanted.secrets.len() > MAX_BY_NAME {
        return vec![Query { with_keys: !wanted.keys_of.is_empty(), ..all }];
    }
    wanted.secrets.iter().map(|name| Query { name, with_keys: wanted.keys_of.contains(name), ..all }).collect()
}
