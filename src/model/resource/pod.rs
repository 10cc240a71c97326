//! What is known of a pod: whose it is, and when each of its containers read which keys of which Secret.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Deserializer};

use super::annotations::Annotations;
use super::id::Id;
use super::json::{Condition, List, Metadata, OrEmpty, Text, group_of};
use super::kind::Kind;
use super::object::DecodeOptions;
use super::other_kind::OtherKind;
use super::pod_health::{PodHealth, Trouble};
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
    /// Of the containers that hold a Secret's data.
    pub secret_uses: Box<[SecretUse]>,
    /// The containers that read a Secret and are not running.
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
    pub container: Box<str>,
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
    started: Option<bool>,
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
    exit_code: OrEmpty<i64>,
}

enum Life<'a> {
    Started { started: Option<Timestamp>, is_restarted: bool },
    Waiting { failure: Option<&'a str> },
}

impl Status {
    fn life_of(&self, container: &str) -> Life<'_> {
        let is_it = |status: &&ContainerStatus| *status.name == container;
        let init = self.init_container_statuses.iter().find(is_it);
        let mut others = self.container_statuses.iter().chain(self.ephemeral_container_statuses.iter());
        let Some(status) = init.or_else(|| others.find(is_it)) else {
            // A pod that runs and tells nothing of its containers may hold anything.
            let is_silent = *self.phase != "Pending" && !self.phase.is_empty() && self.container_statuses.is_empty();
            return if is_silent {
                Life::Started { started: None, is_restarted: false }
            } else {
                Life::Waiting { failure: None }
            };
        };
        let is_restarted = *status.restart_count > 0;
        match &*status.state {
            State { running: Some(run), .. } => Life::Started { started: run.started_at, is_restarted },
            // What a finished init container made of a Secret is still in use.
            State { terminated: Some(run), .. } if init.is_some() && *run.exit_code == 0 => {
                Life::Started { started: run.started_at, is_restarted }
            }
            State { terminated: Some(end), .. } | State { waiting: Some(end), .. } => {
                let is_normal =
                    ["", "ContainerCreating", "PodInitializing", "Completed"].contains(&end.reason.as_str());
                Life::Waiting { failure: (!is_normal).then_some(&end.reason) }
            }
            _ => Life::Waiting { failure: None },
        }
    }

    fn health(&self, spec: &PodSpec, created: Option<Timestamp>) -> PodHealth {
        let all = || self.container_statuses.iter().chain(self.init_container_statuses.iter());
        let starts = || all().filter_map(|status| status.state.running.as_ref()?.started_at);
        let condition = |name: &str| self.conditions.iter().find(|condition| *condition.r#type == name);
        let since = starts().chain(condition("Ready").and_then(|ready| ready.last_transition_time)).max().or(created);

        // An init container that has done its work has not exited in this sense.
        let ends = all().flat_map(|status| {
            [status.last_state.terminated.as_ref(), status.state.terminated.as_ref().filter(|_| !*status.ready)]
        });
        let last_exit =
            ends.flatten().filter_map(|end| end.started_at.zip(end.finished_at)).max_by_key(|&(_, end)| end);
        // Not the pod's own condition alone, as a readiness gate says nothing of its Secrets.
        let is_ready = condition("Ready").is_some_and(|ready| *ready.status == "True")
            || (!self.container_statuses.is_empty() && self.container_statuses.iter().all(|status| *status.ready));
        let trouble = (!is_ready || last_exit.is_some()).then(|| {
            let of_container = all().find_map(|status| match self.life_of(&status.name) {
                Life::Waiting { failure } => failure,
                Life::Started { .. } => None,
            });
            let of_scheduler =
                condition("PodScheduled").filter(|scheduled| *scheduled.status == "False").map(|_| "Unschedulable");
            let delays = spec
                .containers
                .iter()
                .filter_map(|container| container.readiness_probe.as_ref()?.initial_delay_seconds.as_i64());
            Box::new(Trouble {
                is_ready,
                is_initializing: *self.phase != "Running"
                    || self.container_statuses.iter().any(|status| status.started == Some(false)),
                probe_delay: SignedDuration::from_secs(delays.max().unwrap_or(0).min(86_400)),
                reason: of_container.or(of_scheduler).map(Into::into),
                last_exit,
                restarts: all().map(|status| *status.restart_count).max().unwrap_or(0),
            })
        });
        PodHealth { first_start: starts().min(), since, trouble }
    }
}

impl Pod {
    /// On whatever data. A pod that is terminating does not count.
    pub fn is_failing(&self, now: Timestamp) -> bool {
        !self.draining && matches!(self.health.condition(Timestamp::MIN, now), super::pod_health::Condition::Failing(_))
    }

    pub fn decode<'de, D: Deserializer<'de>>(input: D, options: &DecodeOptions) -> Result<Self, D::Error> {
        let RawPod { metadata, spec, status } = RawPod::deserialize(input)?;
        let (mut secret_uses, mut waiting) = (Vec::new(), Vec::new());
        if !["Succeeded", "Failed"].contains(&status.phase.as_str()) {
            for container in spec.every_container() {
                for read in spec.read_by(container) {
                    let (secret, name) = (read.secret.into(), container.name.as_str().into());
                    match status.life_of(&container.name) {
                        Life::Started { started, is_restarted } => secret_uses.push(SecretUse {
                            secret,
                            container: name,
                            started,
                            is_restarted,
                            is_optional: read.is_optional,
                            delivery: read.delivery,
                            keys: read.keys,
                        }),
                        Life::Waiting { failure } => waiting.push(WaitingContainer {
                            secret,
                            container: name,
                            failure: failure.map(Into::into),
                            delivery: read.delivery,
                            keys: read.keys,
                        }),
                    }
                }
            }
        }
        let id = Id::of(Kind::Pod, &metadata);
        let owner = controller_of(&metadata, &id)
            .unwrap_or_else(|| PodOwner { id: id.clone(), uid: metadata.uid.as_str().into() });
        Ok(Self {
            workload: workload_of(&owner.id, &metadata),
            owner: Arc::new(owner),
            id,
            annotations: Annotations::read(&metadata.annotations, &options.keys),
            created: metadata.creation_timestamp,
            draining: metadata.deletion_timestamp.is_some(),
            secret_uses: secret_uses.into(),
            waiting: waiting.into(),
            health: status.health(&spec, metadata.creation_timestamp),
        })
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
