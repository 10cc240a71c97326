//! The reads and patches that restarting needs. What to do with them is decided in `model::restart`.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use tokio::time::Instant;

use crate::cluster::api::{self, Api};
use crate::cluster::list::{self, Query};
use crate::cluster::write;
use crate::model::index::namespace::Namespace;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::object::{DecodeOptions, Object};
use crate::model::resource::selector::Selector;
use crate::model::resource::workload::Workload;
use crate::model::restart::observation::{Failure, Observation, Target};
use crate::model::restart::run::Run;
use crate::model::restart::state::{Outcome, PatchResult, Restart};

const POLL: Duration = Duration::from_millis(500);
/// More workloads than this in one namespace share one list of each kind.
const MAX_READ_SINGLY: usize = 4;
const CONCURRENT_READS: usize = 4;

pub struct Restarter {
    pub api: Api,
    pub decode_options: DecodeOptions,
    pub field_manager: String,
}

impl Restarter {
    /// Does what the run asks for until all of it has finished, and hands the outcomes of each round to `tell`.
    pub async fn run(&self, run: &mut Run<'_>, mut tell: impl FnMut(Vec<(Id, Outcome)>)) {
        loop {
            let started = Instant::now();
            let targets = run.begin_round(Timestamp::now());
            for (id, observation) in self.observe(&targets).await {
                if let Some(restart) = run.observed(&id, &observation, Timestamp::now())
                    && let Observation::Present(observed) = observation
                {
                    run.patched(&id, restart, self.patch(&observed.workload, &restart).await);
                }
            }
            let news = run.take_news();
            // A workload that has finished leaves a slot to fill at once. A slow API server is asked less often.
            let pause = if news.is_empty() { POLL.max(started.elapsed()) } else { Duration::ZERO };
            tell(news);
            if targets.is_empty() {
                return;
            }
            tokio::time::sleep(pause).await;
        }
    }

    /// `targets` must be in order.
    pub async fn observe(&self, targets: &[Target]) -> Vec<(Id, Observation)> {
        let by_namespace = targets.chunk_by(|a, b| a.id.namespace == b.id.namespace);
        let batches = by_namespace.flat_map(|all| all.chunks(if all.len() > MAX_READ_SINGLY { all.len() } else { 1 }));
        let reads = Vec::from_iter(batches.map(|batch| self.observe_batch(batch)));
        futures::stream::iter(reads).buffered(CONCURRENT_READS).concat().await
    }

    async fn observe_batch(&self, batch: &[Target]) -> Vec<(Id, Observation)> {
        let read = match batch {
            [target] => self.read_one(target).await,
            _ => self.read_many(batch).await,
        };
        let observe = |target: &Target| match &read {
            Ok(namespace) => {
                target.observe(namespace, Timestamp::now()).map_or(Observation::Deleted, Observation::Present)
            }
            Err(error) => Observation::Unreadable(failure(error)),
        };
        batch.iter().map(|target| (target.id.clone(), observe(target))).collect()
    }

    /// The workload, its pods and its Secrets, in that order, so that nothing is judged against an older Secret.
    async fn read_one(&self, target: &Target) -> api::Result<Namespace> {
        let mut found = Namespace::default();
        let Id { kind, namespace, .. } = &target.id;
        let Some((_, json)) = self.api.find(&target.id).await? else { return Ok(found) };
        found.insert(Object::Workload(Arc::new(Workload::decode(*kind, &json, &self.decode_options)?)));
        let labels = Selector::from_json(&json["spec"]["selector"]).to_string();
        self.list_into(&mut found, Query { labels: &labels, ..Query::new(Kind::Pod, namespace) }).await?;
        for name in target.secrets_to_read() {
            self.list_into(&mut found, Query { name, ..Query::new(Kind::Secret, namespace) }).await?;
        }
        Ok(found)
    }

    /// The same for workloads of one namespace.
    async fn read_many(&self, targets: &[Target]) -> api::Result<Namespace> {
        let mut found = Namespace::default();
        let namespace = targets.first().map_or("", |target| &target.id.namespace);
        let kinds: BTreeSet<_> = targets.iter().map(|target| target.id.kind).collect();
        for kind in kinds.into_iter().chain([Kind::Pod]) {
            self.list_into(&mut found, Query::new(kind, namespace)).await?;
        }
        let secrets = BTreeSet::from_iter(targets.iter().flat_map(Target::secrets_to_read));
        let names = if secrets.len() > MAX_READ_SINGLY {
            vec![""]
        } else {
            Vec::from_iter(secrets.into_iter().map(|name| &**name))
        };
        for name in names {
            self.list_into(&mut found, Query { name, ..Query::new(Kind::Secret, namespace) }).await?;
        }
        Ok(found)
    }

    /// An object that cannot be decoded fails the read, because it may be a pod with old data.
    async fn list_into(&self, found: &mut Namespace, query: Query<'_>) -> api::Result<()> {
        let mut result = Ok(());
        list::views(&self.api, query, &self.decode_options, |item| match item {
            Ok(object) => found.insert(object),
            Err(unreadable) => result = Err(api::Error::Decode(format!("{}: {}", unreadable.id, unreadable.cause))),
        })
        .await?;
        result
    }

    /// Restarts a workload, unless its spec or its annotations have changed since it was observed.
    pub async fn patch(&self, observed: &Workload, restart: &Restart) -> PatchResult {
        self.try_patch(observed, restart).await.unwrap_or_else(|error| PatchResult::Failed(failure(&error)))
    }

    async fn try_patch(&self, observed: &Workload, restart: &Restart) -> api::Result<PatchResult> {
        let Some((url, json)) = self.api.find(&observed.id).await? else { return Ok(PatchResult::Conflict) };
        let current = Workload::decode(observed.id.kind, &json, &self.decode_options)?;
        if current.uid != observed.uid
            || current.generation != observed.generation
            || current.annotations != observed.annotations
        {
            return Ok(PatchResult::Conflict);
        }
        match write::restart(&self.api, &url, observed.id.kind, &json, restart, &self.field_manager).await {
            Ok(_) => Ok(PatchResult::Accepted),
            Err(error) if error.is(409) => Ok(PatchResult::Conflict),
            // A precondition that fails gets the same status as an object that is invalid.
            Err(error) if error.is(422) && write::differ_for_restart(&json, &self.api.get(&url).await?) => {
                Ok(PatchResult::Conflict)
            }
            Err(error) => Err(error),
        }
    }
}

fn failure(error: &api::Error) -> Failure {
    Failure { cause: error.to_string(), may_pass: error.may_pass() }
}
