//! What one consumer shows of the credentials that it reads: whether their new values work.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};

use super::observation::{ObservedWorkload, Target};
use super::schedule::{Consumer, Need};
use crate::model::credential::share::{self, Share};
use crate::model::effect::risk::Risk;
use crate::model::index::Index;
use crate::model::index::pods::PodGroup;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::progress::Progress;
use crate::model::staleness::trial::{BLAMED_FOR, PROVEN_AFTER, Trial, keys_read};
use crate::model::staleness::{CLOSE_CALL, SecretChange};

/// One value of a credential, as one consumer reads it.
#[derive(Clone, Debug)]
pub struct CredentialUse {
    pub share: Share,
    pub status: TrialStatus,
    /// Some pod needs a restart for it.
    pub is_behind: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TrialStatus {
    Untried,
    /// Pods are starting on the value, or have not been ready on it for long enough.
    OnTrial,
    Soaked,
    Failing,
}

/// What the caller knows of our last restart of a workload.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OurRollout {
    None,
    /// With the time of the patch.
    UnderWay(Timestamp),
    /// Likewise. The workload was ready before, and has not become so again.
    Stuck(Timestamp),
}

#[derive(Clone, Copy)]
pub struct Judge<'a> {
    pub index: &'a Index,
    pub soak: SignedDuration,
    pub now: Timestamp,
}

impl Judge<'_> {
    /// As one that needs nothing and holds no slot.
    pub fn consumer(&self, observed: &ObservedWorkload, ours: OurRollout) -> Consumer {
        let (workload, behind_on) = (&*observed.workload, observed.gets_by_restart());
        let group = PodGroup { id: &workload.id, workload: Some(workload), pods: &observed.pods };
        let uses = |change: &SecretChange| self.uses(&group, change, behind_on.contains(&change.secret), ours);
        Consumer {
            id: workload.id.clone(),
            risk: Risk::of(workload),
            need: Need::Nothing,
            holds_slot: false,
            is_broken: false,
            uses: observed.changes.iter().flat_map(uses).collect(),
        }
    }

    /// The other readers of the credentials that these consumers lack, where they show something. A workload comes
    /// with the target by which to read it again.
    pub fn bystanders(&self, consumers: &[Consumer]) -> Vec<(Consumer, Option<Target>)> {
        let waiting = consumers.iter().filter(|consumer| consumer.need != Need::Nothing);
        let behind_on = waiting.flat_map(|consumer| &consumer.uses).filter(|used| used.is_behind);
        let secrets = share::secrets_near(self.index, behind_on.map(|used| &used.share));
        let known = BTreeSet::from_iter(consumers.iter().map(|consumer| &consumer.id));
        let readers = secrets.iter().flat_map(|id| self.index.namespace(&id.namespace).readers(&id.name));
        let mut found = Vec::new();
        for id in BTreeSet::from_iter(readers.map(|reader| reader.id())).difference(&known) {
            let (namespace, cx) =
                (self.index.namespace(&id.namespace), self.index.context_for_report(&id.namespace, self.now));
            let Some(group) = self.index.subject(id).and_then(|subject| namespace.pod_group(subject)) else { continue };
            let read = BTreeSet::from_iter(group.pods.iter().flat_map(|pod| pod.secrets()));
            let near = read.into_iter().filter(|name| secrets.contains(&Id::new(Kind::Secret, &id.namespace, name)));
            let changes =
                Vec::from_iter(near.filter_map(|name| SecretChange::of(group.workload, &namespace.secret(name), &cx)));
            let mut uses =
                Vec::from_iter(changes.iter().flat_map(|change| self.uses(&group, change, false, OurRollout::None)));
            // A Job or a bare pod can fail on a value, but nobody waits for it, and its being ready proves little.
            let is_workload = group.workload.is_some() && id.kind.is_wirable();
            uses.retain(|used| {
                used.status == TrialStatus::Failing || (is_workload && used.status != TrialStatus::Untried)
            });
            if !uses.is_empty() {
                let consumer = Consumer {
                    id: (*id).clone(),
                    // As after a live read. Otherwise each read would put another witness first, with no end.
                    risk: group.workload.map(Risk::of).unwrap_or_default(),
                    need: Need::Nothing,
                    holds_slot: false,
                    is_broken: false,
                    uses,
                };
                found.push((consumer, is_workload.then(|| Target::to_watch(id, changes))));
            }
        }
        found
    }

    fn uses(&self, group: &PodGroup, change: &SecretChange, is_behind: bool, ours: OurRollout) -> Vec<CredentialUse> {
        let (secret, read) =
            (Id::new(Kind::Secret, &group.id.namespace, &change.secret), keys_read(group, &change.secret));
        let Some(last) = change.last_change_of(&read).map(|change| change.time()) else { return Vec::new() };
        let status = self.status(group, change, last, ours);
        let oldest_start = group.pods.iter().filter(|pod| !pod.draining).filter_map(|pod| pod.health.first_start).min();
        let mut uses = Vec::new();
        for (key, time) in change.times_of(&read) {
            let is_new = time == last || oldest_start.is_some_and(|start| start.duration_since(time) <= CLOSE_CALL);
            // Pods that work prove every key that they read. Nothing else says anything of the keys that they had before.
            if is_new || status == TrialStatus::Soaked {
                let used = |share| CredentialUse { share, status, is_behind: is_behind && is_new };
                uses.extend(Share::of_key(self.index, &secret, key.as_deref(), time).into_iter().map(used));
            }
        }
        uses
    }

    fn status(&self, group: &PodGroup, change: &SecretChange, changed_at: Timestamp, ours: OurRollout) -> TrialStatus {
        let Some(trial) = Trial::of_change(group, change, self.now) else { return TrialStatus::Untried };
        let age = |time: Timestamp| self.now.duration_since(time);
        // A pod that has only reread its files may not have used the value yet.
        let started_on_it = trial
            .ready
            .iter()
            .filter(|pod| pod.health.first_start.is_some_and(|start| changed_at.duration_since(start) <= CLOSE_CALL));
        let ready_for = Vec::from_iter(started_on_it.filter_map(|pod| pod.health.since).map(age));
        if ready_for.iter().any(|&time| time > self.soak.max(PROVEN_AFTER)) {
            return TrialStatus::Soaked;
        }
        let is_to_blame = age(changed_at) < BLAMED_FOR || trial.has_older_pods;
        match ours {
            _ if trial.blames_rotation => return TrialStatus::Failing,
            OurRollout::Stuck(at) if at >= changed_at && is_to_blame => return TrialStatus::Failing,
            OurRollout::UnderWay(at) if at >= changed_at => return TrialStatus::OnTrial,
            _ => {}
        }
        let progress = group.workload.map_or(Progress::Settled, |workload| workload.progress);
        let reaction = group.workload.and_then(|workload| workload.reloaded_at.max(workload.restarted_at));
        let has_just_begun = reaction.is_some_and(|at| at >= changed_at && age(at) < PROVEN_AFTER);
        let is_rolling = progress != Progress::Settled && !trial.was_failing_before;
        if !trial.starting.is_empty() || (is_rolling && (has_just_begun || !ready_for.is_empty())) {
            TrialStatus::OnTrial
        } else if ready_for.is_empty() || trial.has_older_pods {
            TrialStatus::Untried
        } else if self.soak.is_zero() || ready_for.iter().all(|&time| time > self.soak) {
            TrialStatus::Soaked
        } else {
            TrialStatus::OnTrial
        }
    }
}

impl Consumer {
    pub fn has_status(&self, status: TrialStatus) -> bool {
        self.uses.iter().any(|used| used.status == status)
    }

    pub fn shares_with(&self, other: &Self) -> bool {
        self.uses.iter().any(|ours| other.uses.iter().any(|theirs| ours.share.is_same_credential(&theirs.share)))
    }
}
