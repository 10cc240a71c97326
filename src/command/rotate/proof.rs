//! The two looks of `rotate`. The first sees who has the old values, and the last ends in the verdict of `wait`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use jiff::{SignedDuration, Timestamp};

use super::apply::SecretRotation;
use super::old_values::OldValues;
use super::request::RotationRequest;
use crate::command::verdict;
use crate::command::watched::{Deadlines, Look, Watched, watch};
use crate::model::answers::leftovers::{note_undone, widen_restarts};
use crate::model::answers::wait::holders::{Fate, HolderFate};
use crate::model::answers::wait::inquiry::Inquiry;
use crate::model::answers::wait::proof::{Blocker, BlockerState, Unseen};
use crate::model::answers::wait::{Proves, Verdict, WaitResult};
use crate::model::credential::follow::Relation;
use crate::model::credential::secrets::{self, MatchedSecrets, SecretQuery};
use crate::model::findings::command::{Action, Command};
use crate::model::findings::fix::Fix;
use crate::model::resource::history::History;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::restart::rotation::RotationMethod;
use crate::model::text::some_of;
use crate::report::rotate::RotationReport;
use crate::report::{Status, terminal};

pub struct RotationProof<'a> {
    request: &'a RotationRequest,
    inquiry: Inquiry,
    old_values: OldValues,
    seen: BTreeMap<Id, History>,
    /// From the first look: what has a likely value and gets no new one, and what could not be searched.
    pub copies: Vec<HolderFate>,
    pub unchecked: Vec<String>,
    /// How the run would end for those alone, as far as that is certain.
    pub known_status: Status,
}

impl<'a> RotationProof<'a> {
    pub async fn begin(
        request: &'a RotationRequest,
        rotations: &[SecretRotation],
        assumed: Vec<String>,
        soak: SignedDuration,
    ) -> Result<Self> {
        let (proves, soak) = match request.session.namespace.is_all() {
            true => (Proves::Revocation, soak),
            false => (Proves::Delivery, SignedDuration::ZERO),
        };
        let old_values = OldValues::of(rotations, proves);
        let likely = old_values.likely();
        terminal::hide(old_values.bytes(&likely));
        let inquiry = Inquiry {
            proves,
            query: Some(request.question.clone()),
            asked_in: vec![request.asked_in.clone()],
            soak,
            search: Arc::new(old_values.search()),
            is_from_secrets: true,
            assumed: assumed.into_iter().collect(),
            ..Inquiry::default()
        };
        let (seen, copies, unchecked, known_status) = Default::default();
        let mut proof = Self { request, inquiry, old_values, seen, copies, unchecked, known_status };
        if proof.inquiry.search.is_empty() {
            return Ok(proof);
        }
        let first = proof.look_until(Duration::ZERO, |_, _| true, |_| ()).await?;
        let mut of_likely = proof.inquiry.record.clone();
        of_likely.keep_only(&likely);
        let is_copy = |holder: &HolderFate| {
            let followed = first.secrets.iter().find(|secret| secret.id == holder.id);
            let gets_new_value = followed.is_some_and(|secret| {
                secret.followed_because == Relation::Asked || secret.copy_of.is_some() || secret.has_writer
            });
            let mut likely_holders = of_likely.clusters.values().flat_map(|cluster| &cluster.holders);
            !gets_new_value && holder.fate == Fate::HasIt && likely_holders.any(|likely| likely.id == holder.id)
        };
        proof.copies = first.holders.iter().filter(|holder| is_copy(holder)).cloned().collect();
        let final_gaps = first.gaps.unseen.iter().filter(|unseen| unseen.is_final && proves == Proves::Revocation);
        proof.unchecked = final_gaps.map(|unseen| unseen.cause.clone()).collect();
        let is_certain = likely.len() == 1 || matches!(rotations[0].plan.method, RotationMethod::Write(_));
        proof.known_status = match proof.unchecked[..] {
            [] => Status::success_if(proof.copies.is_empty() || !is_certain),
            _ => Status::Error,
        };
        Ok(proof)
    }

    /// From now on it follows only the values that were replaced. Gives the question that it will answer.
    pub fn note_rotation(&mut self, rotations: &[SecretRotation], seen: &BTreeMap<Id, History>) -> String {
        let replaced = self.old_values.replaced(|place, key, password| rotations[place].keeps(key, password));
        terminal::hide(self.old_values.bytes(&replaced));
        Arc::make_mut(&mut self.inquiry.search).keep_only(&replaced);
        self.inquiry.record.keep_only(&replaced);
        self.seen = seen.clone();
        if replaced.is_empty() {
            self.inquiry.proves = Proves::Delivery;
            return self.request.question.to_string();
        }
        let (keys, secrets) = (some_of(self.old_values.keys(&replaced)), some_of(seen.keys().map(Id::to_string)));
        format!("the value that this run replaced in {keys} of {secrets}")
    }

    /// `left` are the workloads whose rollouts did not end well.
    ///
    /// Only this process knows the old value, so with `-A` it gives a person time to fix what is left, if one is
    /// there. Otherwise it waits only for what clears by itself, such as terminating pods.
    pub async fn finish(
        &mut self,
        matched: &MatchedSecrets,
        rotation: &RotationReport,
        left: &[&Id],
        timeout: Duration,
        waits_for_fixes: bool,
        waiting: impl FnMut(&WaitResult),
    ) -> Result<WaitResult> {
        let (question, seen, not_rotated) =
            (&self.request.question, self.seen.clone(), Vec::from_iter(rotation.not_rotated()));
        let is_final = |result: &mut WaitResult, cluster: &Watched| {
            let Some(index) = cluster.snapshot.as_ref().map(|snapshot| &snapshot.index) else { return false };
            let latecomers = secrets::matching(index, question).within(&self.request.asked_in).secrets;
            for id in latecomers.difference(&matched.secrets).filter(|_| result.proves == Proves::Delivery) {
                let cause = format!("{id}: it came after the plan was made");
                result.gaps.unseen.insert(Unseen { cluster: 0, cause, is_final: true });
            }
            // With the old value, the verdict goes by the pods as they are now, whatever became of a rollout.
            let left = left.iter().filter(|_| result.proves == Proves::Delivery);
            for (id, state) in Vec::from_iter(
                (not_rotated.iter().map(|id| (*id, BlockerState::NotRotated)))
                    .chain(left.map(|id| (*id, BlockerState::NotReady))),
            ) {
                if !result.blockers().iter().any(|blocker| blocker.objects().contains(id)) {
                    let fix = Fix::Describe(Command::new(Action::Describe(id.clone()), &index.policy));
                    let message = "rotate could not show that it has the new data".to_owned();
                    result.gaps.blockers.push(Blocker::new(0, id, state, &Arc::default(), message, fix));
                }
            }
            widen_restarts(&mut result.gaps.blockers, &seen, index, Timestamp::now());
            note_undone(&mut result.gaps.blockers, &rotation.log.outcomes, &index.policy);

            // ESO reports a sync a moment after it writes the Secret, and the last forced sync may still be under way.
            let is_passing = |blocker: &Blocker| {
                let was_forced =
                    blocker.id.kind != Kind::PushSecret || matches!(question, SecretQuery::Writer(Kind::PushSecret, _));
                let has_synced = blocker
                    .objects()
                    .iter()
                    .any(|id| rotation.results.iter().any(|(synced, _)| synced == id) && !not_rotated.contains(&id));
                blocker.fix == Fix::Wait || (blocker.state == BlockerState::NotSynced && was_forced && has_synced)
            };
            let needs_another_rotation = !not_rotated.is_empty()
                || result.blockers().iter().any(|blocker| blocker.state == BlockerState::Failing);
            let person_can_help =
                waits_for_fixes && result.proves == Proves::Revocation && !needs_another_rotation && !result.is_final();
            result.verdict() == Verdict::Clear || !(person_can_help || result.blockers().iter().any(is_passing))
        };
        self.look_until(timeout, is_final, waiting).await
    }

    async fn look_until(
        &mut self,
        timeout: Duration,
        is_final: impl Fn(&mut WaitResult, &Watched) -> bool,
        waiting: impl FnMut(&WaitResult),
    ) -> Result<WaitResult> {
        let mut cluster = verdict::cluster_to_watch(&self.request.session, self.request.policy.clone(), &self.inquiry);
        cluster.scope.finds_reloader = true;
        let seen = self.seen.iter().map(|(id, history)| ((0, id.clone()), history.clone())).collect();
        let judge = |clusters: &mut [Watched]| {
            let Some(mut answer) = verdict::look(&mut self.inquiry, clusters, &seen)? else { return Ok(None) };
            Ok(Some(Look { is_final: clusters[0].trouble.is_none() && is_final(&mut answer, &clusters[0]), answer }))
        };
        let mut clusters = [cluster];
        let result = watch(&mut clusters, Deadlines::with_one_look(timeout), judge, waiting).await?;
        match &clusters[0].trouble {
            Some(trouble) => bail!("{}", trouble.cause),
            None => Ok(result),
        }
    }
}
