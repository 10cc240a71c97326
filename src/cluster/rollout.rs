//! The reads and patches that restarting needs. What to do with them is decided in `model::restart`.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use crate::cluster::api::{self, Api, Url};
use crate::cluster::list::{self, Query};
use crate::cluster::write;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::object::{DecodeOptions, Object};
use crate::model::resource::selector::Selector;
use crate::model::resource::workload::Workload;
use crate::model::restart::fleet::Fleet;
use crate::model::restart::observation::{Observation, ObservedWorkload, Target};
use crate::model::restart::state::{Outcome, PatchResult};
use crate::model::staleness::stamp::whole_second;

const POLL: Duration = Duration::from_millis(500);

/// A workload and its pods, read just now.
pub struct LiveWorkload {
    url: Url,
    json: Value,
    pub observed: ObservedWorkload,
}

pub struct Restarter {
    pub api: Api,
    pub decode_options: DecodeOptions,
    pub field_manager: String,
}

impl Restarter {
    /// `None` when the workload is gone.
    pub async fn read(&self, target: &Target) -> api::Result<Option<LiveWorkload>> {
        let Id { kind, namespace, name } = &target.id;
        let Some((url, json)) = self.api.find(&target.id).await? else { return Ok(None) };
        let workload = Arc::new(Workload::decode(*kind, &json, &self.decode_options)?);
        let labels = Selector::from_json(&json["spec"]["selector"]).to_string();
        let query = Query { labels: &labels, ..Query::new(Kind::Pod, namespace) };
        let mut pods = Vec::new();
        list::views(&self.api, query, &self.decode_options, |item| {
            if let Ok(Object::Pod(pod)) = item
                && pod.workload == Some((*kind, name.clone()))
            {
                pods.push(pod);
            }
        })
        .await?;
        Ok(Some(LiveWorkload { url, json, observed: target.observe(&workload, &pods) }))
    }

    /// It is refused with a conflict if the workload has changed since it was read.
    pub async fn patch(&self, live: &LiveWorkload, at: Timestamp) -> api::Result<()> {
        let kind = live.observed.workload.id.kind;
        write::restart(&self.api, &live.url, kind, &live.json, whole_second(at), &self.field_manager).await?;
        Ok(())
    }

    /// Does what the fleet asks for until all of it has finished, and hands each outcome to `tell`.
    pub async fn run(&self, fleet: &mut Fleet, tell: impl Fn(&Id, &Outcome)) {
        loop {
            let targets = fleet.begin_round(Timestamp::now());
            let reads = futures::future::join_all(targets.iter().map(|target| self.read(target))).await;
            for (target, read) in targets.iter().zip(reads) {
                self.advance(fleet, &target.id, read).await;
            }
            let news = fleet.take_news();
            for (id, outcome) in &news {
                tell(id, outcome);
            }
            if targets.is_empty() {
                return;
            }
            // A workload that has finished leaves a slot to fill at once.
            if news.is_empty() {
                tokio::time::sleep(POLL).await;
            }
        }
    }

    async fn advance(&self, fleet: &mut Fleet, id: &Id, read: api::Result<Option<LiveWorkload>>) {
        let observation = match &read {
            Ok(Some(live)) => Observation::Present(live.observed.clone()),
            Ok(None) => Observation::Deleted,
            Err(error) => Observation::Unreadable(error.to_string()),
        };
        if let (Some(restart), Ok(Some(live))) = (fleet.observed(id, &observation, Timestamp::now()), read) {
            let result = match self.patch(&live, restart.at).await {
                Ok(()) => PatchResult::Accepted,
                Err(error) if error.is(409) => PatchResult::Conflict,
                Err(error) => PatchResult::Refused(error.to_string()),
            };
            fleet.patched(id, restart, result);
        }
    }
}
