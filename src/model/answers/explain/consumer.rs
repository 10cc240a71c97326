//! One consumer of a Secret: whether a rotation restarts it, which keys it reads, and what its pods hold.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Serialize, Serializer};

use super::reason::reason;
use crate::model::credential::status::Status;
use crate::model::effect::{self, Effect, Outcome};
use crate::model::index::pods::PodGroup;
use crate::model::pairing::{Gap, OptOut, Pairing};
use crate::model::policy::Context;
use crate::model::resource::annotations::Annotation;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::pod_health::Health;
use crate::model::resource::pod_spec::KeysRead;
use crate::model::resource::secret::SecretWithWriters;
use crate::model::staleness::Freshness;
use crate::model::staleness::container::{Evidence, JudgedPod};
use crate::model::staleness::trial::keys_read;

#[derive(Serialize)]
pub struct Consumer {
    #[serde(flatten)]
    pub id: Id,
    /// False where it is unknown, too.
    pub restarts: bool,
    /// What Reloader's rules say. A paired workload may still not restart, as when it is paused.
    #[serde(serialize_with = "by_name")]
    pub pairing: Pairing,
    pub reason: String,
    /// Where delivery restarts it: its place among the credential's consumers, from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub order: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting: Option<super::order::Waiting>,
    /// Null where it reads them all.
    #[serde(serialize_with = "as_list")]
    pub keys: KeysRead,
    pub last_rollout: Option<String>,
    pub pods: Vec<PodAge>,
    /// The containers that read the Secret and fail to start, or to keep running.
    pub failing: Vec<FailingContainer>,
}

#[derive(Serialize)]
pub struct PodAge {
    pub name: Arc<str>,
    pub container: Box<str>,
    pub started: Option<Timestamp>,
    pub freshness: Freshness,
    pub draining: bool,
    pub health: Health,
    /// What is wrong with it, as the rest of a sentence that begins with it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failing: Option<String>,
    /// The keys of which it may lack the last change.
    pub keys: Vec<Box<str>>,
    #[serde(skip)]
    pub evidence: Evidence,
}

#[derive(Serialize)]
pub struct FailingContainer {
    pub pod: Arc<str>,
    pub container: Box<str>,
    pub reason: Box<str>,
    pub pod_created: Option<Timestamp>,
    /// Of its pod.
    pub health: Health,
}

fn by_name<S: Serializer>(pairing: &Pairing, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(pairing.name())
}

fn as_list<S: Serializer>(keys: &KeysRead, serializer: S) -> Result<S::Ok, S::Error> {
    match keys {
        KeysRead::All => serializer.serialize_none(),
        KeysRead::Named(names) => names.serialize(serializer),
    }
}

impl Consumer {
    /// A job with no running pod reads the Secret afresh at its next run, and some programs reread their files.
    pub fn needs_no_restart(&self) -> bool {
        match self.pairing {
            Pairing::OptedOut(OptOut::Workload(by) | OptOut::PodTemplate(by)) if by == Annotation::ReloadsFiles => true,
            _ => self.id.kind.is_job() && self.pods.is_empty() && !self.restarts,
        }
    }

    /// One failing container of each pod in which no running container has the Secret's data.
    pub fn pods_not_running(&self) -> impl Iterator<Item = &FailingContainer> {
        let firsts = self.failing.chunk_by(|a, b| a.pod == b.pod).map(|containers| &containers[0]);
        firsts.filter(|failing| self.pods.iter().all(|pod| pod.name != failing.pod))
    }

    pub fn of(status: &Status, group: &PodGroup, secret: &Id, last_rollout: Option<String>) -> Self {
        let (staleness, cx) = (status.holdings(0, group, secret, &KeysRead::All), status.context(0, &secret.namespace));
        let (effect, reason) = effect_and_reason(group, &staleness.secret, &cx);
        let (pairing, restarts, keys) = (effect.pairing, effect.restarts(), keys_read(group, &secret.name));
        let pods = staleness.pods.into_iter().map(|judged| PodAge::of(judged, group, cx.now)).collect();
        let failing = failing_containers(group, &secret.name, cx.now);
        Self {
            id: group.id.clone(),
            restarts,
            pairing,
            reason,
            order: None,
            waiting: None,
            keys,
            last_rollout,
            pods,
            failing,
        }
    }
}

fn effect_and_reason(group: &PodGroup, secret: &SecretWithWriters, cx: &Context) -> (Effect, String) {
    let unseen = |reason: &str| {
        (Effect { pairing: Pairing::Unpaired(Gap::UnseenReference), outcome: Outcome::NotPaired }, reason.to_owned())
    };
    if effect::is_delivered(group, secret, cx) && group.workload.is_none_or(|workload| workload.borrows_template) {
        let effect = Effect { pairing: Pairing::Delivered, outcome: Outcome::SecretwireRestarts };
        return (effect, "secretwire's delivery, for the keys that its pods read".to_owned());
    }
    let Some(workload) = group.workload else {
        return match group.id.kind {
            Kind::Pod => unseen("it has no controller, so nothing restarts it"),
            _ => unseen("Reloader does not restart this kind, or secretwire cannot read the workload"),
        };
    };
    let effect = Effect::of(workload, secret, cx);
    if effect.pairing == Pairing::Unpaired(Gap::UnseenReference) && workload.reference(&secret.name).is_none() {
        return unseen("its pods read the Secret, and its pod template does not");
    }
    let reason = reason(workload, secret, &effect, cx);
    (effect, reason)
}

fn failing_containers(group: &PodGroup, secret: &Arc<str>, now: Timestamp) -> Vec<FailingContainer> {
    let mut failing = Vec::<FailingContainer>::new();
    for pod in group.pods.iter().filter(|pod| !pod.draining) {
        for waiting in pod.waiting.iter().filter(|waiting| waiting.secret == *secret) {
            let Some(reason) = waiting.failure.clone() else { continue };
            let (container, health) = (waiting.container.clone(), pod.health.judge(group.pods, Timestamp::MIN, now));
            failing.push(FailingContainer {
                pod: pod.id.name.clone(),
                container,
                reason,
                pod_created: pod.created,
                health,
            });
        }
    }
    failing.dedup_by(|a, b| a.pod == b.pod && a.container == b.container);
    failing
}

impl PodAge {
    /// The change that its start is shown against: the one that it lacks, or else the Secret's last.
    pub fn compared_with(&self, last_change: Option<Timestamp>) -> Option<Timestamp> {
        self.evidence.change_time().or(last_change)
    }

    fn of(judged: JudgedPod, group: &PodGroup, now: Timestamp) -> Self {
        let health = judged.pod.health.judge(group.pods, Timestamp::MIN, now);
        Self {
            failing: health.problem().filter(|_| !judged.pod.draining),
            health,
            name: judged.pod.id.name.clone(),
            container: judged.container.into(),
            started: judged.started,
            freshness: judged.freshness(),
            draining: judged.pod.draining,
            evidence: judged.evidence,
            keys: judged.keys.into_iter().collect(),
        }
    }
}
