//! Restarting workloads and following them until their pods are fresh. Shared by `restart`, `rotate` and healing.
//! Success is judged by the pods, never by a patch having been accepted.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use futures::{Stream, StreamExt};
use jiff::Timestamp;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use crate::cluster::api::{self, Api, Url};
use crate::cluster::list::{self, Query};
use crate::cluster::write;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::object::{DecodeOptions, Object};
use crate::model::resource::progress::Progress;
use crate::model::resource::selector::Selector;
use crate::model::resource::workload::Workload;
use crate::model::staleness::stamp::whole_second;
use crate::model::staleness::{self, CLOSE_CALL, Freshness, SecretChange};

const POLL: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub struct Target {
    pub id: Id,
    pub changes: Vec<SecretChange>,
}

pub enum Outcome {
    Restarted,
    /// With no help from us.
    Fresh,
    LeftAlone(String),
    Reverted,
    NotReady,
    /// Likewise, but it was broken before, so that says nothing about the new data.
    StillBroken,
    /// Nothing began to replace the pods.
    Unmoved,
    /// Not tried, as an earlier one did not become ready.
    Halted,
    Failed(api::Error),
}

impl Outcome {
    pub fn is_fresh(&self) -> bool {
        matches!(self, Self::Restarted | Self::Fresh)
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Restarted => f.write_str("restarted, and its pods are fresh"),
            Self::Fresh => f.write_str("its pods are fresh"),
            Self::LeftAlone(reason) => write!(f, "left alone: {reason}"),
            Self::Reverted => {
                f.write_str("still stale: the restart was reverted, probably by an operator or a GitOps tool")
            }
            Self::NotReady => f.write_str("its rollout did not become ready"),
            Self::StillBroken => f.write_str("it was not ready before, and still is not"),
            Self::Unmoved => f.write_str("still on the old data: nothing replaced its pods"),
            Self::Halted => f.write_str("not restarted, as another workload did not become ready"),
            Self::Failed(error) => write!(f, "failed: {error}"),
        }
    }
}

/// A workload and its pods, read just now.
pub struct Observed {
    url: Url,
    json: Value,
    pub workload: Arc<Workload>,
    /// The exposures for which some pod is still behind.
    pub behind: Vec<SecretChange>,
}

#[derive(Clone)]
pub struct Roller {
    pub api: Api,
    pub decode_options: DecodeOptions,
    pub field_manager: String,
    /// The least staleness that calls for a restart.
    pub threshold: Freshness,
    /// For each workload.
    pub timeout: Duration,
}

impl Roller {
    /// `None` when the workload is gone.
    pub async fn observe(&self, target: &Target) -> api::Result<Option<Observed>> {
        let Id { kind, namespace, name } = &target.id;
        let Some((url, json)) = self.api.find(&target.id).await? else { return Ok(None) };
        let workload = Arc::new(Workload::decode(*kind, &json, &self.decode_options)?);
        let labels = Selector::from_json(&json["spec"]["selector"]).to_string();
        let mut pods = Vec::new();
        list::views(
            &self.api,
            Query { labels: &labels, ..Query::new(Kind::Pod, namespace) },
            &self.decode_options,
            |item| {
                if let Ok(Object::Pod(pod)) = item
                    && pod.workload == Some((*kind, name.clone()))
                {
                    pods.push(pod);
                }
            },
        )
        .await?;
        let behind = target.changes.iter().filter(|exposure| exposure.worst(&workload, &pods) >= self.threshold);
        Ok(Some(Observed { behind: behind.cloned().collect(), url, json, workload }))
    }

    /// Refused with a conflict if the workload has changed since it was observed.
    pub async fn patch(&self, observed: &Observed) -> api::Result<Timestamp> {
        let now = whole_second(Timestamp::now());
        write::restart(&self.api, &observed.url, observed.workload.id.kind, &observed.json, now, &self.field_manager)
            .await?;
        Ok(now)
    }

    /// Restarts a workload that needs it, once any rollout under way has ended, and follows it.
    pub async fn restart(&self, target: &Target) -> Outcome {
        self.drive(target, true, self.timeout).await.unwrap_or_else(Outcome::Failed)
    }

    /// Follows a workload that someone else should restart, and gives up if they do not begin within `patience`.
    pub async fn follow(&self, target: &Target, patience: Duration) -> Outcome {
        self.drive(target, false, patience).await.unwrap_or_else(Outcome::Failed)
    }

    async fn drive(&self, target: &Target, restarts: bool, patience: Duration) -> api::Result<Outcome> {
        let started = Instant::now();
        let (mut patched, mut has_moved, mut was_healthy) = (None, false, None);
        loop {
            let Some(observed) = self.observe(target).await? else {
                return Ok(Outcome::LeftAlone("it was deleted".into()));
            };
            let Observed { workload, behind, .. } = &observed;
            let (now, progress) = (Timestamp::now(), workload.progress);
            let is_held = workload.rollout_block.is_some_and(|rollout_block| !rollout_block.ends_by_itself(now));
            // A rollout that we only follow may have begun already.
            was_healthy.get_or_insert(!restarts && matches!(progress, Progress::Settled | Progress::Replacing));
            has_moved |= patched.is_some() || progress.is_rolling();
            if behind.is_empty() && (progress == Progress::Settled || !has_moved || is_held) {
                return Ok(if patched.is_some() { Outcome::Restarted } else { Outcome::Fresh });
            }
            if let Some(reason) =
                staleness::restraint(workload, behind, now).filter(|_| !behind.is_empty() && (restarts || is_held))
            {
                return Ok(Outcome::LeftAlone(reason.to_string()));
            }
            let is_idle = !progress.is_rolling() && !behind.is_empty() && workload.rollout_block.is_none();
            if is_idle && patched.is_some_and(|at| workload.restarted_at < Some(at)) {
                return Ok(Outcome::Reverted);
            }
            if progress == Progress::Failed
                || started.elapsed() > self.timeout
                || (is_idle && started.elapsed() > patience)
            {
                let not_ready = if was_healthy == Some(true) { Outcome::NotReady } else { Outcome::StillBroken };
                return Ok(if is_idle { Outcome::Unmoved } else { not_ready });
            }
            // Pods that started right after the change could not be told from stale ones.
            let is_clear = behind.iter().all(|exposure| now.duration_since(exposure.change.time()).abs() > CLOSE_CALL);
            if restarts && is_idle && is_clear && patched.is_none() {
                match self.patch(&observed).await {
                    Err(error) if error.is(409) => {}
                    outcome => (patched, was_healthy) = (Some(outcome?), Some(progress == Progress::Settled)),
                }
            }
            sleep(POLL).await;
        }
    }

    /// Restarts at most `at_once` at a time, and starts no more once one has not become ready.
    pub fn restart_all<'a>(
        &'a self,
        targets: &'a [Target],
        at_once: usize,
    ) -> impl Stream<Item = (&'a Target, Outcome)> {
        let halted = Arc::new(AtomicBool::new(false));
        let restart = move |target| {
            let halted = halted.clone();
            async move {
                let outcome = if halted.load(SeqCst) { Outcome::Halted } else { self.restart(target).await };
                halted.fetch_or(matches!(outcome, Outcome::NotReady), SeqCst);
                (target, outcome)
            }
        };
        futures::stream::iter(targets).map(restart).buffer_unordered(at_once)
    }
}
