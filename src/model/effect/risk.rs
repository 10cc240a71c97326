//! Why a restart may cost more than usual, or gain less.

use serde::Serialize;

use crate::model::index::pods::PodGroup;
use crate::model::resource::kind::Kind;
use crate::model::resource::progress::Progress;
use crate::model::resource::workload::Workload;

/// What a workload has to lose by a restart onto a bad value. The least comes first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Risk {
    loss: Loss,
    lacks_probe: bool,
    has_one_pod: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Loss {
    /// No pod of it is ready anyway.
    #[default]
    Nothing,
    /// A new pod starts beside the old ones.
    Surge,
    /// One pod goes before its successor starts.
    OnePod,
    /// Some of its pods are not ready, so it has none to spare, and a failure would prove nothing.
    LastPods,
    EveryPod,
}

impl Risk {
    /// Nothing is known of an owner whose kind we do not read, so it goes last.
    pub fn of_group(group: &PodGroup) -> Self {
        let unknown = Self { loss: Loss::EveryPod, lacks_probe: true, has_one_pod: group.pods.len() == 1 };
        group.workload.map_or(unknown, Self::of)
    }

    pub fn of(workload: &Workload) -> Self {
        let has_one_pod = workload.id.kind.has_replicas() && workload.replicas.unwrap_or(1) == 1;
        let loss = match workload.progress {
            Progress::Unready | Progress::Failed if !workload.has_ready_pods => Loss::Nothing,
            _ if workload.recreates || (has_one_pod && !workload.surges) => Loss::EveryPod,
            Progress::Unready | Progress::Failed => Loss::LastPods,
            _ if workload.surges => Loss::Surge,
            _ => Loss::OnePod,
        };
        Self { loss, lacks_probe: !workload.has_readiness_probe, has_one_pod }
    }

    /// Whether even a restart that works leaves it with no pod for a while.
    pub fn goes_down(self) -> bool {
        self.loss == Loss::EveryPod
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Caution {
    SingleReplica,
    Recreate,
    StatefulSet,
    OnlyFiles,
}

pub fn cautions(workload: &Workload, secret: &str) -> Vec<Caution> {
    let kind = workload.id.kind;
    let mut cautions = Vec::new();
    if kind.is_wirable() && kind.has_replicas() && workload.replicas.unwrap_or(1) == 1 {
        cautions.push(Caution::SingleReplica);
    }
    if workload.recreates {
        cautions.push(Caution::Recreate);
    }
    if kind == Kind::StatefulSet {
        cautions.push(Caution::StatefulSet);
    }
    if workload.reference(secret).is_some_and(|reference| reference.only_refreshed_files) {
        cautions.push(Caution::OnlyFiles);
    }
    cautions
}
