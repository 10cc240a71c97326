//! What is known of a pod: whose it is, and when each of its containers read which keys of which Secret.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Deserializer};

use super::annotations::Annotations;
use super::history::CLOSE_CALL;
use super::id::Id;
use super::json::{Condition, List, Metadata, OrEmpty, Text, group_of};
use super::kind::Kind;
use super::object::DecodeOptions;
use super::other_kind::OtherKind;
use super::pod_health::{Exit, PodHealth, Trouble, is_about_image};
use super::pod_spec::{Delivery, KeysRead, PodSpec};

#[derive(Debug, PartialEq)]
pub struct Pod {
    pub id: Id,
    pub owner: Arc<PodOwner>,
    /// The workload behind its ReplicaSet, going by the ReplicaSet's name.
    pub workload: Option<(Kind, Arc<str>)>,
    pub annotations: Annotations,
    pub created: Option<Timestamp>,
    /// It is being deleted, and holds its data until it is gone.
    pub draining: bool,
    /// Of the containers that hold a Secret's data, or crashed on it and are to be started again.
    pub secret_uses: Box<[SecretUse]>,
    /// The containers that read a Secret and are not running, or whose image it has failed to pull.
    pub waiting: Box<[WaitingContainer]>,
    pub health: PodHealth,
}

/// A pod's controller, or the pod itself if it has none.
#[derive(Debug, PartialEq)]
pub struct PodOwner {
    pub id: Id,
    pub uid: Box<str>,
}

#[derive(Debug, PartialEq)]
pub struct SecretUse {
    pub secret: Arc<str>,
    pub container: Arc<str>,
    /// The container's own start, which a restart in place moves. `None` if its status does not say.
    pub started: Option<Timestamp>,
    /// An earlier container of this name ran in the same pod.
    pub is_restarted: bool,
    pub is_optional: bool,
    pub delivery: Delivery,
    pub keys: KeysRead,
}

#[derive(Debug, PartialEq)]
pub struct WaitingContainer {
    pub secret: Arc<str>,
    pub container: Box<str>,
    /// Such as CrashLoopBackOff. `None` while it is only on its way.
    pub failure: Option<Box<str>>,
    pub delivery: Delivery,
    pub keys: KeysRead,
}

#[derive(Deserialize)]
struct RawPod {
    metadata: Metadata,
    #[serde(default)]
    spec: OrEmpty<PodSpec>,
    #[serde(default)]
    status: OrEmpty<Status>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: Text,
    conditions: List<Condition>,
    container_statuses: List<ContainerStatus>,
    init_container_statuses: List<ContainerStatus>,
    ephemeral_container_statuses: List<ContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerStatus {
    name: Text,
    ready: OrEmpty<bool>,
    last_state: OrEmpty<State>,
    restart_count: OrEmpty<i64>,
    state: OrEmpty<State>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct State {
    running: Option<StateDetails>,
    terminated: Option<StateDetails>,
    waiting: Option<StateDetails>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct StateDetails {
    started_at: Option<Timestamp>,
    finished_at: Option<Timestamp>,
    reason: Text,
    exit_code: Option<i64>,
}

/// One container. It may have both, as in CrashLoopBackOff.
#[derive(Default)]
struct Life<'a> {
    /// The start of the run whose data counts, which may be unknown.
    run: Option<Option<Timestamp>>,
    is_restarted: bool,
    /// Present when it is not running, with the reason if that is a fault.
    waiting: Option<Option<&'a str>>,
}

impl ContainerStatus {
    fn has_completed(&self) -> bool {
        self.state.terminated.as_ref().is_some_and(|end| end.exit_code.unwrap_or(0) == 0)
    }
}

impl Status {
    fn has_ended(&self) -> bool {
        ["Succeeded", "Failed"].contains(&self.phase.as_str())
    }

    fn life_of(&self, container: &str) -> Life<'_> {
        let is_it = |status: &&ContainerStatus| *status.name == container;
        let init = self.init_container_statuses.iter().find(is_it);
        let regular = self.container_statuses.iter().find(is_it);
        let Some(status) = init.or(regular).or_else(|| self.ephemeral_container_statuses.iter().find(is_it)) else {
            // A pod that runs and tells nothing of its containers may hold anything.
            let is_silent = *self.phase != "Pending" && !self.phase.is_empty() && self.container_statuses.is_empty();
            return Life { run: is_silent.then_some(None), waiting: (!is_silent).then_some(None), is_restarted: false };
        };
        let life = Life { is_restarted: *status.restart_count > 0, ..Life::default() };
        match &*status.state {
            State { running: Some(run), .. } => Life { run: Some(run.started_at), ..life },
            // What a finished init container made of a Secret is still in use.
            State { terminated: Some(run), .. } if init.is_some() && status.has_completed() => {
                Life { run: Some(run.started_at), ..life }
            }
            State { terminated: Some(end), .. } | State { waiting: Some(end), .. } => {
                let is_normal =
                    ["", "ContainerCreating", "PodInitializing", "Completed"].contains(&end.reason.as_str());
                let last_run = status.state.terminated.as_ref().or(status.last_state.terminated.as_ref());
                let crashed = last_run.filter(|_| !is_normal && init.or(regular).is_some());
                let failure = (!is_normal).then_some(end.reason.as_str());
                Life { run: crashed.and_then(|run| run.started_at).map(Some), waiting: Some(failure), ..life }
            }
            _ => Life { waiting: Some(None), ..life },
        }
    }

    fn health(&self, spec: &PodSpec, created: Option<Timestamp>, runs_to_completion: bool) -> PodHealth {
        let all = || self.container_statuses.iter().chain(self.init_container_statuses.iter());
        let starts = || all().filter_map(|status| status.state.running.as_ref()?.started_at);
        let condition = |name: &str| self.conditions.iter().find(|condition| *condition.r#type == name);
        let transition = condition("Ready").and_then(|ready| ready.last_transition_time);
        let is_done = |status: &ContainerStatus| runs_to_completion && status.has_completed();
        let are_all = |is_so: &dyn Fn(&ContainerStatus) -> bool| {
            !self.container_statuses.is_empty() && self.container_statuses.iter().all(is_so)
        };
        // An init container that has done its work has not exited in this sense.
        let ends = all().flat_map(|status| {
            [status.last_state.terminated.as_ref(), status.state.terminated.as_ref().filter(|_| !*status.ready)]
        });
        let last_exit = ends.flatten().max_by_key(|end| end.finished_at).and_then(|end| {
            let lasted = end.finished_at?.duration_since(end.started_at?);
            Some(Exit { started: end.started_at?, lasted, is_clean: end.exit_code == Some(0) })
        });
        // Not the pod's own condition alone, as a readiness gate says nothing of its Secrets.
        let is_ready = condition("Ready").is_some_and(|ready| *ready.status == "True")
            || are_all(&|status| *status.ready || is_done(status));
        let trouble = (!is_ready || last_exit.is_some()).then(|| {
            let of_container = all().find_map(|status| self.life_of(&status.name).waiting.flatten());
            let of_scheduler =
                condition("PodScheduled").filter(|scheduled| *scheduled.status == "False").map(|_| "Unschedulable");
            let allowances = spec.every_container().map(|container| container.probe_allowance());
            Box::new(Trouble {
                is_ready,
                is_finished: self.has_ended() || are_all(&is_done),
                has_lost_readiness: are_all(&|status| status.state.running.is_some())
                    && transition
                        .zip(starts().max())
                        .is_some_and(|(lost, start)| lost.duration_since(start) > CLOSE_CALL),
                is_initializing: *self.phase != "Running",
                probe_allowance: SignedDuration::from_secs(allowances.max().unwrap_or(0)),
                reason: of_container.or(of_scheduler).map(Into::into),
                last_exit,
                restarts: all().map(|status| *status.restart_count).max().unwrap_or(0),
            })
        });
        PodHealth { first_start: starts().min(), since: starts().chain(transition).max().or(created), trouble }
    }
}

impl Pod {
    /// On whatever data. A pod that is terminating does not count. `others` are the pods of the same workload.
    pub fn is_failing(&self, others: &[Arc<Self>], now: Timestamp) -> bool {
        !self.draining && self.health.judge(others, Timestamp::MIN, now).is_failing()
    }

    pub fn decode<'de, D: Deserializer<'de>>(input: D, options: &DecodeOptions) -> Result<Self, D::Error> {
        let RawPod { metadata, spec, status } = RawPod::deserialize(input)?;
        let (mut secret_uses, mut waiting) = (Vec::new(), Vec::new());

        for container in spec.every_container().filter(|_| !status.has_ended()) {
            let (life, name) = (status.life_of(&container.name), container.name.as_str());
            let mut wait_for = |secret: &str, delivery, keys: &KeysRead| {
                waiting.extend(life.waiting.map(|failure| WaitingContainer {
                    secret: secret.into(),
                    container: name.into(),
                    failure: failure.map(Into::into),
                    delivery,
                    keys: keys.clone(),
                }))
            };
            for read in spec.read_by(container) {
                wait_for(read.secret, read.delivery, &read.keys);
                secret_uses.extend(life.run.map(|started| SecretUse {
                    secret: read.secret.into(),
                    container: name.into(),
                    started,
                    is_restarted: life.is_restarted,
                    is_optional: read.is_optional,
                    delivery: read.delivery,
                    keys: read.keys,
                }));
            }
            if life.waiting.flatten().is_some_and(is_about_image) {
                spec.image_pull_secrets
                    .iter()
                    .for_each(|pull| wait_for(&pull.name, Delivery::Variables, &KeysRead::All));
            }
        }
        let id = Id::of(Kind::Pod, &metadata);
        let owner = controller_of(&metadata, &id)
            .unwrap_or_else(|| PodOwner { id: id.clone(), uid: metadata.uid.as_str().into() });
        let runs_to_completion =
            owner.id.kind.is_job() || ["Never", "OnFailure"].contains(&spec.restart_policy.as_str());
        let health = status.health(&spec, metadata.creation_timestamp, runs_to_completion);
        Ok(Self {
            workload: workload_of(&owner.id, &metadata),
            owner: Arc::new(owner),
            id,
            annotations: Annotations::read(&metadata.annotations, &options.keys),
            created: metadata.creation_timestamp,
            draining: metadata.deletion_timestamp.is_some(),
            secret_uses: secret_uses.into(),
            waiting: waiting.into(),
            health,
        })
    }

    /// Its workload, else its controller, else itself.
    pub fn subject(&self) -> Id {
        let workload = self.workload.as_ref().map(|(kind, name)| Id::new(*kind, &self.id.namespace, name));
        workload.unwrap_or_else(|| self.owner.id.clone())
    }

    /// Each Secret that some container reads or is waiting to read. A name may come twice.
    pub fn secrets(&self) -> impl Iterator<Item = &Arc<str>> {
        self.secret_uses.iter().map(|used| &used.secret).chain(self.waiting.iter().map(|waiting| &waiting.secret))
    }
}

fn controller_of(metadata: &Metadata, pod: &Id) -> Option<PodOwner> {
    let owner = metadata.controller()?;
    let is_it = |kind: &Kind| {
        kind.name() == *owner.kind
            && (owner.api_version.is_empty() || kind.info().group == group_of(&owner.api_version))
    };
    let kind = match Kind::with_pod_template().find(is_it) {
        Some(kind) => kind,
        None => Kind::Other(OtherKind::named(&owner.api_version, &owner.kind)?),
    };
    let id = Id { namespace: pod.namespace.clone(), kind, name: owner.name.as_str().into() };
    Some(PodOwner { id, uid: owner.uid.as_str().into() })
}

/// A ReplicaSet is named after its owner and its pods' hash label, which spares us from reading ReplicaSets.
fn workload_of(controller: &Id, pod: &Metadata) -> Option<(Kind, Arc<str>)> {
    if controller.kind.name() != "ReplicaSet" {
        return None;
    }
    let owns = |kind: Kind| {
        let hash = pod.labels.value(kind.hash_label()?)?;
        Some((kind, controller.name.strip_suffix(hash)?.strip_suffix('-')?.into()))
    };
    Kind::wirable().find_map(owns)
}
