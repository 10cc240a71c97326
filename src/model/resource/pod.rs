//! What is known of a pod: whose it is, and when each of its containers read which Secret.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Deserializer};

use crate::model::resource::id::Id;
use crate::model::resource::json::{List, Metadata, OrEmpty, Text};
use crate::model::resource::kind::Kind;
use crate::model::resource::pod_spec::PodSpec;

#[derive(Debug, PartialEq)]
pub struct Pod {
    pub id: Id,
    pub workload: Option<(Kind, Arc<str>)>,
    pub created: Option<Timestamp>,
    /// Empty unless the pod is running and is not being deleted.
    pub secret_uses: Box<[SecretUse]>,
}

#[derive(Debug, PartialEq)]
pub struct SecretUse {
    pub secret: Box<str>,
    pub container: Box<str>,
    /// The container's own start, which a restart in place moves.
    pub started: Timestamp,
    /// It has the Secret only as files that the kubelet keeps up to date.
    pub is_refreshed_file: bool,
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
    container_statuses: List<ContainerStatus>,
    init_container_statuses: List<ContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ContainerStatus {
    name: Text,
    state: OrEmpty<State>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct State {
    running: OrEmpty<Run>,
    terminated: OrEmpty<Run>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Run {
    started_at: Option<Timestamp>,
}

impl Pod {
    pub fn decode<'de, D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let RawPod { metadata, spec, status } = RawPod::deserialize(input)?;
        let running = status.container_statuses.iter().map(|c| (&c.name, c.state.running.started_at));
        // What a finished init container made of a Secret is still in use.
        let init = status.init_container_statuses.iter();
        let init = init.map(|c| (&c.name, c.state.running.started_at.or(c.state.terminated.started_at)));
        let mut secret_uses = Vec::new();
        if *status.phase == "Running" && metadata.deletion_timestamp.is_none() {
            for (container, started) in running.chain(init).filter_map(|(name, started)| Some((name, started?))) {
                secret_uses.extend(spec.read_by(container).into_iter().map(|(secret, refreshed)| SecretUse {
                    secret: secret.into(),
                    container: container.as_str().into(),
                    started,
                    is_refreshed_file: refreshed,
                }));
            }
        }
        Ok(Self {
            id: Id::of(Kind::Pod, &metadata),
            workload: workload_of(&metadata),
            created: metadata.creation_timestamp,
            secret_uses: secret_uses.into(),
        })
    }
}

/// A ReplicaSet is named after its owner and its pods' hash label, which spares us from reading ReplicaSets.
fn workload_of(metadata: &Metadata) -> Option<(Kind, Arc<str>)> {
    let owner = metadata.controller()?;
    let owns = |kind: Kind| {
        let name = match kind.hash_label() {
            Some(label) if *owner.kind == "ReplicaSet" => {
                owner.name.strip_suffix(metadata.labels.value(label)?)?.strip_suffix('-')?
            }
            None if *owner.kind == kind.name() => owner.name.as_str(),
            _ => return None,
        };
        Some((kind, name.into()))
    };
    Kind::wirable().find_map(owns)
}
