//! The reads and patches that restarting needs. What to do with them is decided in `model::restart`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::StreamExt;
use serde_json::{Value, json};

use super::api::Url;
use super::list::Part;
use crate::cluster::api::{self, Api};
use crate::cluster::list::{self, Query};
use crate::cluster::write;
use crate::model::index::namespace::Namespace;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::object::{DecodeOptions, Object};
use crate::model::resource::pod::Pod;
use crate::model::resource::selector::Selector;
use crate::model::resource::workload::Workload;
use crate::model::restart::attempt::{Answer, Attempt, Failure};
use crate::model::restart::observation::Observed;
use crate::model::restart::round::{Live, Round};
use crate::model::restart::stage::Step;

/// More workloads than this in one namespace share one list of each kind.
const MAX_READ_SINGLY: usize = 4;
const CONCURRENT_READS: usize = 4;

const CONCURRENT_WRITES: usize = 8;

pub struct Rollouts {
    pub api: Api,
    pub decode_options: DecodeOptions,
    pub field_manager: String,
}

type Wanted<'a> = (&'a Id, &'a Vec<Arc<str>>);

impl Rollouts {
    /// Each workload with its pods and these Secrets.
    pub async fn read(&self, wanted: &BTreeMap<Id, Vec<Arc<str>>>) -> Live {
        let wanted = Vec::from_iter(wanted);
        let by_namespace = wanted.chunk_by(|a, b| a.0.namespace == b.0.namespace);
        let batches = by_namespace.flat_map(|all| all.chunks(if all.len() > MAX_READ_SINGLY { all.len() } else { 1 }));
        let reads = Vec::from_iter(batches.map(|batch| self.read_batch(batch)));
        futures::stream::iter(reads).buffered(CONCURRENT_READS).concat().await.into_iter().collect()
    }

    async fn read_batch(&self, batch: &[Wanted<'_>]) -> Vec<(Id, Result<Arc<Namespace>, Failure>)> {
        let read = self.read_namespace(batch).await.map(Arc::new).map_err(|error| failure(&error));
        batch.iter().map(|&(id, _)| (id.clone(), read.clone())).collect()
    }

    /// The workloads, their pods and their Secrets, in that order, so that nothing is judged against an older Secret.
    async fn read_namespace(&self, batch: &[Wanted<'_>]) -> api::Result<Namespace> {
        let (mut found, namespace) = (Namespace::default(), batch.first().map_or("", |(id, _)| &id.namespace));
        let mut labels = String::new();
        match batch {
            [(id, _)] if id.kind.is_wirable() => {
                let Some((_, json)) = self.api.find(id).await? else { return Ok(found) };
                found.insert(Object::decode(id.kind, &json, &self.decode_options)?);
                labels = Selector::from_json(&json["spec"]["selector"]).to_string();
            }
            _ => {
                for kind in BTreeSet::from_iter(batch.iter().map(|(id, _)| id.kind).filter(|kind| kind.is_wirable())) {
                    self.list_into(&mut found, Query::new(kind, namespace)).await?;
                }
            }
        }
        self.list_into(&mut found, Query { labels: &labels, ..Query::new(Kind::Pod, namespace) }).await?;
        let secrets = BTreeSet::from_iter(batch.iter().flat_map(|&(_, names)| names).map(|name| &**name));
        for name in if secrets.len() > MAX_READ_SINGLY { BTreeSet::from([""]) } else { secrets } {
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

    /// Gives an answer for each of the round's restarts.
    pub async fn restart(&self, round: &Round) -> Vec<Answer> {
        let restarts = round
            .to_restart
            .iter()
            .map(|(observed, step)| self.take_step(observed, step, &round.attempts[observed.subject.id()]));
        futures::stream::iter(Vec::from_iter(restarts)).buffered(CONCURRENT_WRITES).collect().await
    }

    async fn take_step(&self, observed: &Observed, step: &Step, attempt: &Attempt) -> Answer {
        let answer = match (step, observed.workload()) {
            (Step::Evict(pod), _) => self.evict(pod).await,
            (Step::Patch, Some(workload)) => self.patch(workload, attempt).await,
            (Step::Patch, None) => Ok(Answer::Conflict),
        };
        answer.unwrap_or_else(|error| Answer::Failed(failure(&error)))
    }

    /// Restarts a workload, unless its spec or its annotations have changed since it was observed.
    async fn patch(&self, observed: &Workload, attempt: &Attempt) -> api::Result<Answer> {
        let Some((url, json)) = self.api.find(&observed.id).await? else { return Ok(Answer::Conflict) };
        let current = Workload::decode(observed.id.kind, &json, &self.decode_options)?;
        if current.uid != observed.uid
            || current.generation != observed.generation
            || current.annotations != observed.annotations
        {
            return Ok(Answer::Conflict);
        }
        match write::restart(&self.api, &url, &json, attempt, &self.field_manager).await {
            Ok(_) => Ok(Answer::Accepted),
            Err(error) if error.is(409) => Ok(Answer::Conflict),
            // A precondition that fails gets the same status as an object that is invalid.
            Err(error) if error.is(422) && write::differ_for_restart(&json, &self.api.get(&url).await?) => {
                Ok(Answer::Conflict)
            }
            Err(error) => Err(error),
        }
    }

    /// A StatefulSet's next pod has the same name, so the eviction names the one that was observed.
    async fn evict(&self, pod: &Pod) -> api::Result<Answer> {
        let url = Url::collection("v1", "pods", &pod.id.namespace);
        let (query, mut uid) = (Query { name: &pod.id.name, ..Query::new(Kind::Pod, &pod.id.namespace) }, None);
        list::objects(&self.api, &query.collection(), |part| {
            let Part::Item(json) = part else { return };
            let is_it = matches!(list::decode(Kind::Pod, json, &self.decode_options), Ok(Object::Pod(found)) if found.created == pod.created && !found.draining);
            uid = serde_json::from_slice::<Value>(json).ok().filter(|_| is_it).map(|found| found["metadata"]["uid"].clone());
        })
        .await?;
        let Some(uid) = uid else { return Ok(Answer::Conflict) };
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.id.name}, "deleteOptions": {"preconditions": {"uid": uid}}});
        match self.api.create(&url.join(&pod.id.name).join("eviction"), &eviction).await {
            Ok(_) => Ok(Answer::Accepted),
            Err(error) if error.is(404) || error.is(409) => Ok(Answer::Conflict),
            Err(error) if error.is(429) && error.to_string().contains("disruption budget") => Ok(Answer::OverBudget),
            Err(error) => Err(error),
        }
    }
}

fn failure(error: &api::Error) -> Failure {
    Failure { cause: error.to_string(), may_pass: error.may_pass() }
}
