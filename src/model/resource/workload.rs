//! What is known of a workload.

use std::fmt;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};

use super::restart_options::RestartOptions;
use crate::model::resource::annotations::{Annotation, Annotations};
use crate::model::resource::id::Id;
use crate::model::resource::json::{Metadata, OrEmpty, Text};
use crate::model::resource::kind::Kind;
use crate::model::resource::object::DecodeOptions;
use crate::model::resource::pod_spec::{PodSpec, Reference};
use crate::model::resource::progress::{Progress, Status};
use crate::model::resource::reloader_container::ReloaderContainer;
use crate::model::resource::restarter::OtherRestarter;
use crate::model::resource::rollout_strategy::RolloutStrategy;

/// Reloader resumes a paused Deployment from a timer, and this allows for the timer being late.
const PAUSE_SLACK: SignedDuration = SignedDuration::from_secs(30);

#[derive(Clone, Debug, PartialEq)]
pub struct Workload {
    pub id: Id,
    pub uid: Box<str>,
    pub annotations: Annotations,
    pub template_annotations: Annotations,
    /// Annotations that were written as labels, on the workload or its pod template.
    pub mislabelled: Annotations,
    pub references: Box<[Reference]>,
    pub rollout_block: Option<RolloutBlock>,
    /// A Rollout whose strategy keeps the old pods until someone promotes the new ones.
    pub needs_promotion: bool,
    /// `None` where the spec leaves it out.
    pub replicas: Option<i64>,
    /// Its strategy stops every pod before it starts the new ones.
    pub recreates: bool,
    /// A restart of ours starts a new pod before it stops an old one. A Rollout's `restartAt` never does.
    pub surges: bool,
    pub has_readiness_probe: bool,
    /// A StatefulSet that replaces no pod while one is not ready.
    pub waits_for_ready_pods: bool,
    /// Programs other than Reloader that restart it when a Secret changes.
    pub other_restarters: Box<[OtherRestarter]>,
    /// The Secrets whose `rolloutRestartTargets` name it. Only `check` reads the resources that say so.
    pub restarted_by_producer_of: Box<[Arc<str>]>,
    /// The controller that owns it, as `Kind/name`.
    pub owner: Option<Box<str>>,
    /// The key of an annotation in which an operator keeps a hash of its inputs.
    pub input_hash: Option<Box<str>>,
    /// A Rollout that has a `workloadRef` in place of a pod template.
    pub borrows_template: bool,
    pub generation: i64,
    pub progress: Progress,
    pub has_ready_pods: bool,
    pub unavailable_since: Option<Timestamp>,
    /// When Reloader last wrote to it.
    pub reloaded_at: Option<Timestamp>,
    /// When we last restarted it, unless that was reverted.
    pub restarted_at: Option<Timestamp>,
    /// Present when this workload is Reloader itself.
    pub reloader: Option<Box<ReloaderContainer>>,
    pub annotation_bytes: usize,
    pub deleting: bool,
}

/// What keeps a new pod template from replacing the pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RolloutBlock {
    OnDelete,
    Partition(i64),
    Paused,
    /// Reloader paused it to gather changes, and should have resumed it by this time.
    PausedUntil(Timestamp),
}

impl RolloutBlock {
    pub fn ends_by_itself(self, now: Timestamp) -> bool {
        matches!(self, Self::PausedUntil(end) if end > now)
    }
}

/// A rollout block as it stands at some time, in words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Blocked {
    pub block: RolloutBlock,
    pub ends_by_itself: bool,
}

impl fmt::Display for Blocked {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.block {
            RolloutBlock::OnDelete => f.write_str("its update strategy is OnDelete"),
            RolloutBlock::Partition(n) => write!(f, "its rollout has partition {n}"),
            RolloutBlock::Paused => f.write_str("it is paused"),
            RolloutBlock::PausedUntil(_) if self.ends_by_itself => {
                f.write_str("Reloader has paused it, and will resume it")
            }
            RolloutBlock::PausedUntil(_) => f.write_str("Reloader paused it, and the pause has expired"),
        }
    }
}

#[derive(Deserialize)]
pub struct RawWorkload {
    metadata: Metadata,
    #[serde(default)]
    spec: OrEmpty<Spec>,
    #[serde(default)]
    status: OrEmpty<Status>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    template: OrEmpty<Template>,
    paused: OrEmpty<bool>,
    replicas: Option<i64>,
    update_strategy: OrEmpty<Strategy>,
    strategy: OrEmpty<RolloutStrategy>,
    job_template: Option<Box<JobTemplate>>,
    workload_ref: Option<IgnoredAny>,
    restart_at: Option<Timestamp>,
    pod_management_policy: Text,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct JobTemplate {
    spec: OrEmpty<Spec>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Template {
    metadata: OrEmpty<Metadata>,
    spec: OrEmpty<PodSpec>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Strategy {
    r#type: Text,
    rolling_update: OrEmpty<RollingUpdate>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RollingUpdate {
    partition: OrEmpty<i64>,
}

impl Workload {
    pub fn decode<'de, D: Deserializer<'de>>(
        kind: Kind,
        input: D,
        decode_options: &DecodeOptions,
    ) -> Result<Self, D::Error> {
        Ok(Self::of(kind, &RawWorkload::deserialize(input)?, decode_options))
    }

    pub fn of(
        kind: Kind,
        RawWorkload { metadata, spec, status }: &RawWorkload,
        decode_options: &DecodeOptions,
    ) -> Self {
        let decode_options = decode_options.in_namespace(&metadata.namespace);
        let template = spec.job_template.as_ref().map_or(&spec.template, |job| &job.spec.template);
        let on_template = Annotations::read(&template.metadata.annotations, &decode_options.keys);
        let mut keys = metadata.annotations.keys().chain(template.metadata.annotations.keys());
        let reloaders =
            metadata.managed_fields.iter().filter(|entry| entry.manager.to_lowercase().starts_with("reloader"));
        let annotations = Annotations::read(&metadata.annotations, &decode_options.keys);
        let mut mislabelled = Annotations::read(&metadata.labels, &decode_options.keys);
        for (annotation, value) in Annotations::read(&template.metadata.labels, &decode_options.keys).iter() {
            mislabelled.put(annotation, Some(value));
        }
        let id = Id::of(kind, metadata);
        let reloader = match kind {
            Kind::Deployment if decode_options.reloader_deployments.contains(&id) => {
                ReloaderContainer::likeliest(&template.spec)
            }
            Kind::Deployment => ReloaderContainer::find(&template.spec),
            _ => None,
        };
        let is_running = status.ready_replicas > 0 && spec.replicas != Some(0);
        let reloader = reloader.map(|found| ReloaderContainer::of(found, &template.spec, &id.namespace, is_running));
        Self {
            id,
            uid: metadata.uid.as_str().into(),
            rollout_block: spec.rollout_block(&annotations),
            needs_promotion: spec.strategy.needs_promotion(),
            replicas: spec.replicas,
            recreates: spec.strategy.recreates(),
            surges: kind == Kind::Deployment && spec.strategy.surges(spec.replicas.unwrap_or(1)),
            has_readiness_probe: template.spec.containers.iter().any(|container| container.readiness_probe.is_some()),
            waits_for_ready_pods: kind == Kind::StatefulSet && *spec.pod_management_policy != "Parallel",
            other_restarters: OtherRestarter::find(metadata, &template.metadata),
            restarted_by_producer_of: Box::default(),
            annotations,
            input_hash: keys.find(|key| is_input_hash(key)).map(|key| key.as_str().into()),
            borrows_template: spec.workload_ref.is_some(),
            generation: *metadata.generation,
            progress: status.progress(kind, *metadata.generation, spec.replicas, spec.restart_at, &spec.strategy),
            has_ready_pods: status.ready_replicas > 0,
            unavailable_since: status.unavailable_since(),
            reloaded_at: reloaders.filter_map(|entry| entry.time).max(),
            restarted_at: spec.restart_at.or_else(|| on_template.get(Annotation::RestartedAt)?.parse().ok()),
            template_annotations: on_template,
            mislabelled,
            references: template.spec.references().into(),
            owner: metadata.controller().map(|owner| format!("{}/{}", *owner.kind, *owner.name).into()),
            reloader: reloader.map(Box::new),
            annotation_bytes: metadata.annotations.bytes(),
            deleting: metadata.deletion_timestamp.is_some(),
        }
    }

    pub fn reference(&self, secret: &str) -> Option<&Reference> {
        let at = self.references.binary_search_by(|reference| (*reference.secret).cmp(secret)).ok()?;
        self.references.get(at)
    }

    pub fn consumes(&self, secret: &str) -> bool {
        self.reference(secret).is_some_and(|reference| reference.seen)
    }

    pub fn is_restarted_by_producer(&self, secret: &str) -> bool {
        self.restarted_by_producer_of.iter().any(|name| **name == *secret)
    }

    pub fn blocked(&self, now: Timestamp) -> Option<Blocked> {
        self.rollout_block.map(|block| Blocked { block, ends_by_itself: block.ends_by_itself(now) })
    }

    /// Whether Reloader's change to its pod template would wait for someone to promote it.
    pub fn reload_needs_promotion(&self) -> bool {
        self.needs_promotion && self.annotations.get(Annotation::RolloutStrategy) != Some("restart")
    }

    /// The keys of a Secret without which its pods do not start.
    pub fn required_keys(&self, secret: &str) -> &[Box<str>] {
        match self.reference(secret) {
            Some(reference) if !self.is_ignored() && !self.deleting => &reference.required_keys,
            _ => &[],
        }
    }

    pub fn reloads_files(&self) -> bool {
        self.annotations.reloads_files() || self.template_annotations.reloads_files()
    }

    /// Whether it was not ready when we last restarted it.
    pub fn was_unready_at_restart(&self) -> bool {
        let noted = self.annotations.get(Annotation::RestartedUnreadyAt).and_then(|time| time.parse().ok());
        noted.is_some() && noted == self.restarted_at
    }

    pub fn restart_options(&self) -> RestartOptions {
        RestartOptions::read(&[&self.annotations, &self.template_annotations])
    }

    pub fn is_wired(&self) -> bool {
        self.annotations.is_set(Annotation::Wired)
    }

    /// Whether it carries `secretwire.dev/ignore`.
    pub fn is_ignored(&self) -> bool {
        [&self.annotations, &self.template_annotations].iter().any(|annotations| annotations.is_ignored())
    }
}

impl Spec {
    fn rollout_block(&self, annotations: &Annotations) -> Option<RolloutBlock> {
        let partition = *self.update_strategy.rolling_update.partition;
        if *self.paused {
            Some(pause_end(annotations).map_or(RolloutBlock::Paused, RolloutBlock::PausedUntil))
        } else if *self.update_strategy.r#type == "OnDelete" {
            Some(RolloutBlock::OnDelete)
        } else {
            (partition > 0).then_some(RolloutBlock::Partition(partition))
        }
    }
}

fn is_input_hash(key: &str) -> bool {
    key.ends_with("-input-hash")
        || key == "operator.openshift.io/spec-hash"
        || (key.starts_with("operator.openshift.io/dep-") && key.ends_with(".secret"))
}

fn pause_end(annotations: &Annotations) -> Option<Timestamp> {
    let since: Timestamp = annotations.get(Annotation::PausedAt)?.parse().ok()?;
    let period: SignedDuration = annotations.get(Annotation::PausePeriod)?.parse().ok()?;
    since.checked_add(period.checked_add(PAUSE_SLACK)?).ok()
}
