//! What will become of each consumer of the Secrets that `rotate` changes.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use super::observation::{Target, Threshold};
use super::rotation::{RotationMethod, RotationResult};
use super::run::Restarter;
use crate::model::effect::{Effect, KeptBy, Outcome};
use crate::model::index::Index;
use crate::model::index::pods::PodGroup;
use crate::model::pairing::{Gap, Pairing, rereads_files};
use crate::model::policy::Context;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::secret::SecretWithWriters;
use crate::model::staleness::trial::keys_read;
use crate::model::staleness::{self, NoRestart, SecretChange};

/// How long a paired workload is given to begin its rollout.
const HEAD_START: SignedDuration = SignedDuration::from_secs(60);
/// The same where no Reloader was found, in case one runs that we cannot see.
const SHORT_HEAD_START: SignedDuration = SignedDuration::from_secs(5);

/// A workload whose rollout is followed.
#[derive(Clone)]
pub struct FollowedConsumer {
    pub target: Target,
    pub expectation: Expectation,
    /// How long to leave it to Reloader.
    pub head_start: SignedDuration,
    /// Present when `serve` restarts it if nobody else does: how long after the change that can begin.
    pub serve_delay: Option<SignedDuration>,
    /// Whether we restart it when Reloader does not.
    pub may_restart: bool,
}

impl FollowedConsumer {
    /// `serve` is not waited for if it would begin only after the timeout.
    pub fn restarter(&self, timeout: SignedDuration, now: Timestamp) -> Restarter {
        match self.serve_delay {
            Some(delay) if delay <= timeout => Restarter::Serve,
            _ => Restarter::Reloader { until: now + self.head_start, then_us: self.may_restart },
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Expectation {
    KeepsOldData(NoRestart),
    ReloaderRestarts,
    /// Reloader changes its pod template at once, and the rollout begins when Reloader ends its pause.
    ReloaderRestartsAfterPause,
    Delivered,
    AwaitsPromotion,
    PairedWithoutReloader,
    /// The Secret lacks only `match`, or may, and we cannot tell whether a webhook adds that in the write that rotates.
    MayBePaired,
    Unpaired,
}

/// Why a consumer has no rollout to follow. Its pods are still judged at the end.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NoRollout {
    /// It reads none of the keys that change. Reloader goes by whole Secrets, and restarts it if it is paired.
    OtherKeys {
        is_paired: bool,
    },
    RereadsFiles,
    CheckDisabled,
    /// A Job, a kind that we do not know, or a pod with no owner.
    NotOurs,
}

#[derive(Clone, Default)]
pub struct Consumers {
    pub followed: Vec<FollowedConsumer>,
    pub others: Vec<(Id, NoRollout)>,
}

impl Consumers {
    /// Those with pods that read one of the Secrets, and that nothing is expected to replace.
    pub fn left_behind(&self, index: &Index) -> Vec<&Id> {
        let is_left = |consumer: &&FollowedConsumer| match consumer.expectation {
            Expectation::KeepsOldData(_) | Expectation::AwaitsPromotion => true,
            Expectation::Unpaired => !consumer.may_restart && consumer.serve_delay.is_none(),
            _ => false,
        };
        let followed = self.followed.iter().filter(is_left).map(|consumer| &consumer.target.id);
        let has_pods =
            |id: &&Id| pod_group(index, id).is_some_and(|group| group.staying().any(|pod| !pod.secret_uses.is_empty()));
        followed.chain(self.beyond_reach()).filter(has_pods).collect()
    }

    /// Those that need new pods, and whose pods we leave alone.
    pub fn beyond_reach(&self) -> impl Iterator<Item = &Id> {
        let others = self.others.iter();
        others.filter(|(_, reason)| matches!(reason, NoRollout::NotOurs | NoRollout::CheckDisabled)).map(|(id, _)| id)
    }
}

pub fn plan(rotations: &[(&Id, &RotationMethod)], index: &Index, now: Timestamp) -> Consumers {
    let mut by_subject: BTreeMap<&Id, BTreeSet<usize>> = BTreeMap::new();
    for (n, (secret, _)) in rotations.iter().enumerate() {
        let namespace = index.namespace(&secret.namespace);
        let by_template = namespace.consumers(&secret.name).map(|workload| &workload.id);
        let by_pods = namespace.readers(&secret.name).into_iter().map(|subject| subject.id());
        for id in by_template.filter(|id| id.kind.is_wirable()).chain(by_pods) {
            by_subject.entry(id).or_default().insert(n);
        }
    }
    let mut consumers = Consumers::default();
    for (id, positions) in by_subject {
        let Some(group) = pod_group(index, id) else { continue };
        let its_rotations: Vec<_> = positions.into_iter().map(|n| rotations[n]).collect();
        match plan_one(&group, &its_rotations, index, &index.context_for_report(&id.namespace, now)) {
            Ok(consumer) => consumers.followed.push(consumer),
            Err(reason) => consumers.others.push((id.clone(), reason)),
        }
    }
    consumers
}

fn plan_one(
    group: &PodGroup,
    rotations: &[(&Id, &RotationMethod)],
    index: &Index,
    cx: &Context,
) -> Result<FollowedConsumer, NoRollout> {
    let secret = |id: &Id| index.namespace(&id.namespace).secret(&id.name);
    let secrets: Vec<_> = rotations.iter().map(|(id, _)| secret(id)).collect();
    let is_affected = rotations.iter().any(|(id, method)| match method {
        RotationMethod::Write(keys) => reads_any(group, &id.name, keys),
        RotationMethod::ForceSync(_) => true,
    });
    let Some(workload) = group.workload.filter(|workload| workload.id.kind.is_wirable()) else {
        return Err(if is_affected { NoRollout::NotOurs } else { NoRollout::OtherKeys { is_paired: false } });
    };
    let changes = secrets.iter().filter_map(|secret| SecretChange::planned(workload, secret, cx)).collect();
    let target = Target { id: workload.id.clone(), changes, threshold: Threshold::Possible };
    // Any one of the Secrets is enough for a restart.
    let effects = secrets.iter().map(|secret| Effect::of(workload, secret, cx));
    let effect =
        effects.max_by_key(|effect| (effect.restarts(), effect.pairing.restarts())).ok_or(NoRollout::NotOurs)?;
    let is_paired = matches!(effect.pairing, Pairing::Restarts(_));
    if !is_affected {
        return Err(NoRollout::OtherKeys { is_paired });
    }
    if target.changes.is_empty() {
        return Err(NoRollout::CheckDisabled);
    }
    let reason_not_to_restart = staleness::reason_not_to_restart(group, &target.changes, cx.now);
    let rereads_all = secrets.iter().all(|secret| rereads_files(workload, &secret.name).is_some());
    if !is_paired && reason_not_to_restart != Some(NoRestart::CachedByKubelet) && rereads_all {
        return Err(NoRollout::RereadsFiles);
    }
    let head_start = match effect.outcome {
        Outcome::NotPaired | Outcome::Unknown => SignedDuration::ZERO,
        Outcome::RestartsIfReloaderRuns | Outcome::KeepsPods(KeptBy::NoReloader(_)) => SHORT_HEAD_START,
        _ => HEAD_START,
    };
    let expectation = expectation(effect, reason_not_to_restart, cx);
    // A Secret that ESO writes is Reloader's to act on, as at any other sync.
    let we_write = rotations.iter().all(|(_, method)| matches!(method, RotationMethod::Write(_)));
    let is_covered = cx.policy.covers(workload) && cx.policy.in_scope(cx.namespace, cx.labels);
    let may_restart = we_write && is_covered && expectation != Expectation::Delivered;
    let serve = cx
        .of_webhook()
        .filter(|serve| serve.policy.covers(workload) && secrets.iter().any(|secret| serve.is_managed(secret)));
    let pace = serve.and_then(|serve| serve.policy.pace.as_ref());
    // Healing needs proof, and a program may have reread its files.
    let has_only_files = |secret: &SecretWithWriters| {
        workload.reference(&secret.name).is_some_and(|reference| reference.only_refreshed_files)
    };
    let serve_delay = match expectation {
        Expectation::Delivered => Some(pace.map_or(SignedDuration::ZERO, |pace| pace.settle)),
        _ if may_restart || reason_not_to_restart.is_some() || secrets.iter().all(has_only_files) => None,
        _ => pace.and_then(|pace| pace.heal_grace),
    };
    Ok(FollowedConsumer { serve_delay, target, expectation, head_start, may_restart })
}

/// `ours` is why secretwire would not restart the workload itself, which means nothing to Reloader.
fn expectation(effect: Effect, ours: Option<NoRestart>, cx: &Context) -> Expectation {
    let unless_refused = |expectation| ours.map_or(expectation, Expectation::KeepsOldData);
    match effect.outcome {
        _ if ours == Some(NoRestart::CachedByKubelet) => Expectation::KeepsOldData(NoRestart::CachedByKubelet),
        Outcome::ReloaderRestarts => Expectation::ReloaderRestarts,
        Outcome::SecretwireRestarts => unless_refused(Expectation::Delivered),
        Outcome::ReloaderRestartsAfterPause => Expectation::ReloaderRestartsAfterPause,
        Outcome::KeepsPods(KeptBy::ImmutableSecret) => Expectation::KeepsOldData(NoRestart::CachedByKubelet),
        Outcome::KeepsPods(KeptBy::Deletion) => Expectation::KeepsOldData(NoRestart::BeingDeleted),
        Outcome::KeepsPods(KeptBy::Blocked(blocked)) => Expectation::KeepsOldData(NoRestart::Blocked(blocked)),
        Outcome::KeepsPods(KeptBy::ManualPromotion) => Expectation::AwaitsPromotion,
        Outcome::KeepsPods(KeptBy::NoReloader(_)) | Outcome::RestartsIfReloaderRuns => {
            unless_refused(Expectation::PairedWithoutReloader)
        }
        Outcome::NotPaired if effect.pairing == Pairing::Unpaired(Gap::NoMatch) && cx.policy.webhook.is_none() => {
            unless_refused(Expectation::MayBePaired)
        }
        Outcome::Unknown => unless_refused(Expectation::MayBePaired),
        Outcome::NotPaired => unless_refused(Expectation::Unpaired),
    }
}

fn pod_group<'a>(index: &'a Index, id: &Id) -> Option<PodGroup<'a>> {
    index.namespace(&id.namespace).pod_group(index.subject(id)?)
}

/// Whether its pods, or those that its template would make, read any of these keys of the Secret.
fn reads_any(group: &PodGroup, secret: &str, keys: &[Box<str>]) -> bool {
    let read = keys_read(group, secret);
    keys.iter().any(|key| read.includes(key))
}

/// The consumers that there is something to follow for, now that it is known what became of each Secret.
pub fn after_rotation(
    mut consumers: Vec<FollowedConsumer>,
    results: &[(Id, RotationResult)],
    index: &Index,
) -> Vec<FollowedConsumer> {
    for FollowedConsumer { target, .. } in &mut consumers {
        let Some(group) = pod_group(index, &target.id) else { continue };
        target.changes.retain_mut(|planned| {
            let secret = Id::new(Kind::Secret, &group.id.namespace, &planned.secret);
            match results.iter().find(|(id, _)| *id == secret).map(|(_, result)| result) {
                Some(RotationResult::Changed(change)) => {
                    planned.replace_history(change.alone());
                    reads_any(&group, &secret.name, &change.keys)
                }
                // A rollout for its earlier change may still be under way.
                Some(RotationResult::AlreadyCurrent) | None => true,
                Some(RotationResult::NotSynced | RotationResult::Failed(_)) => false,
            }
        });
    }
    consumers.retain(|consumer| !consumer.target.changes.is_empty());
    consumers
}

#[cfg(test)]
mod tests;
