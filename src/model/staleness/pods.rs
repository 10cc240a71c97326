//! What a group of pods holds of each Secret that they read.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::SecretChange;
use super::container::{Evidence, Freshness, JudgedPod};
use super::trial::Trial;
use crate::model::index::namespace::Namespace;
use crate::model::index::pods::PodGroup;
use crate::model::policy::{Context, Coverage};
use crate::model::resource::history::History;
use crate::model::resource::pod::Pod;
use crate::model::resource::pod_spec::KeysRead;
use crate::model::resource::secret::SecretWithWriters;
use jiff::Timestamp;

pub struct PodStaleness<'a> {
    pub secret: SecretWithWriters,
    /// `None` when nothing tells when the Secret changed.
    pub change: Option<SecretChange>,
    /// Each pod that holds data of it, draining or not.
    pub pods: Vec<JudgedPod<'a>>,
    /// Why it is no cause for a finding or a restart, whatever its pods hold.
    pub exemption: Option<Exemption>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exemption {
    NotManaged,
    /// `--workloads` or `--skip-owned` leaves the workload out.
    NotCovered,
    CheckDisabledOnSecret,
    CheckDisabledOnWorkload,
}

pub fn staleness_by_secret<'a>(group: &PodGroup<'a>, namespace: &Namespace, cx: &Context) -> Vec<PodStaleness<'a>> {
    namespace
        .secrets_read_by(group)
        .into_iter()
        .map(|name| PodStaleness::of(group, namespace.secret(name), cx))
        .collect()
}

impl<'a> PodStaleness<'a> {
    pub fn of(group: &PodGroup<'a>, secret: SecretWithWriters, cx: &Context) -> Self {
        Self::by_change(group, SecretChange::of(group.workload, &secret, cx), secret, cx)
    }

    /// By this history, and for these keys alone.
    pub fn of_keys(
        group: &PodGroup<'a>,
        secret: SecretWithWriters,
        history: Option<&History>,
        keys: &KeysRead,
        cx: &Context,
    ) -> Self {
        let change =
            history.and_then(|history| SecretChange::with_history(group.workload, &secret, history.clone(), cx));
        Self::by_change(group, change.map(|change| change.only(keys.clone())), secret, cx)
    }

    fn by_change(group: &PodGroup<'a>, change: Option<SecretChange>, secret: SecretWithWriters, cx: &Context) -> Self {
        let judge = |pod: &'a Arc<Pod>| match &change {
            Some(change) => change.judge(group.workload, pod),
            None => pod.secret_uses.iter().find(|used| used.secret == secret.name).map(|used| JudgedPod {
                pod,
                container: &used.container,
                started: used.started,
                evidence: if secret.stored.is_some() { Evidence::NoRecordOfWrites } else { Evidence::SecretIsMissing },
                keys: BTreeSet::new(),
            }),
        };
        let pods = group.pods.iter().filter_map(judge).collect();
        Self { exemption: exemption(group, &secret, cx), pods, change, secret }
    }

    /// `None` when nothing tells when the data changed, or the pods read none of its keys.
    pub fn trial(&self, group: &PodGroup<'a>, now: Timestamp) -> Option<Trial<'a>> {
        Trial::of(group, self.change.as_ref()?, now)
    }

    /// The pods that are not on their way out.
    pub fn staying(&self) -> impl Iterator<Item = &JudgedPod<'a>> {
        self.pods.iter().filter(|judged| !judged.pod.draining)
    }

    /// The terminating pods that may have older data.
    pub fn draining(&self) -> impl Iterator<Item = &JudgedPod<'a>> {
        self.pods.iter().filter(|judged| judged.pod.draining && judged.freshness() != Freshness::Fresh)
    }

    /// Among the pods that stay.
    pub fn worst(&self) -> Freshness {
        self.staying().map(JudgedPod::freshness).max().unwrap_or(Freshness::Fresh)
    }
}

pub fn exemption(group: &PodGroup, secret: &SecretWithWriters, cx: &Context) -> Option<Exemption> {
    let is_owned = group.workload.is_some_and(|workload| workload.owner.is_some());
    let is_disabled_on_workload = match group.workload {
        Some(workload) => {
            workload.annotations.disables_rotation_check() || workload.template_annotations.disables_rotation_check()
        }
        None => group.pods.iter().all(|pod| pod.annotations.disables_rotation_check()),
    };
    if !cx.is_managed(secret) || !cx.policy.rotation_check {
        Some(Exemption::NotManaged)
    } else if cx.policy.coverage(group.id.kind, is_owned) == Coverage::LeftOut {
        Some(Exemption::NotCovered)
    } else if secret.stored.as_ref().is_some_and(|stored| stored.annotations.disables_rotation_check()) {
        Some(Exemption::CheckDisabledOnSecret)
    } else {
        is_disabled_on_workload.then_some(Exemption::CheckDisabledOnWorkload)
    }
}
