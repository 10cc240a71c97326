//! Why a restart may cost more than usual, or gain less.

use serde::Serialize;

use crate::model::resource::kind::Kind;
use crate::model::resource::workload::Workload;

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
