//! The answer of `wait` and `rotate`: has a change reached its readers, and may the old value be revoked?
//!
//! Clear is a proof. Each link from the provider to a working container has a module, which gives evidence, or what
//! blocks the verdict, or what must be assumed:
//!
//! ```text
//! rotated     the credential has a new value
//! synced      it has reached every Secret
//! containers  it has reached every container, and they work with it
//! holders     with an old value: all that has it or had it is gone, by the `record` of each look
//! successors  and what had it works without it
//! ```
//!
//! `inquiry` asks the question again at each look. No opt-out, coverage flag or accepted finding counts here.

pub mod containers;
pub mod holders;
pub mod inquiry;
pub mod proof;
mod readers;
pub mod record;
mod rotated;
mod successors;
mod synced;

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde::{Serialize, Serializer};

use self::containers::ClearedPod;
use self::holders::HolderFate;
use self::proof::{Assumption, Blocker, Gaps, Unseen};
use self::rotated::RotationEvidence;
use crate::model::credential::ClusterView;
use crate::model::credential::follow::{Credential, Following, Member, Relation};
use crate::model::credential::secrets::beyond_namespace;
use crate::model::credential::status::Status;
use crate::model::resource::id::Id;
use crate::model::resource::namespaces::Namespaces;
use crate::model::staleness::stamp::Change;

pub use self::synced::SyncEvidence;

pub struct WaitRequest<'a> {
    pub status: &'a Status<'a>,
    /// What was read of each cluster.
    pub namespaces: &'a [&'a Namespaces],
    pub following: Following<'a>,
    /// How long containers must have been ready on the new value.
    pub soak: SignedDuration,
}

#[derive(Clone, Default, Serialize)]
pub struct WaitResult {
    pub proves: Proves,
    pub secrets: Vec<FollowedSecret>,
    pub since: Option<Timestamp>,
    /// What shows that the credential rotated.
    pub rotated: Option<RotationEvidence>,
    /// How many pods hold data of these Secrets.
    pub pods: usize,
    pub cleared: Vec<ClearedPod>,
    #[serde(flatten)]
    pub gaps: Gaps,
    /// Each object in which some look found the old value.
    pub holders: Vec<HolderFate>,
    /// What `--assume` took out of the verdict, in words.
    pub overruled: BTreeSet<String>,
    /// With an old value: what was written before this time lies outside the proof.
    pub proof_begins: Option<Timestamp>,
    /// The workloads whose pods say nothing of whether the new value works, each with its cluster.
    #[serde(serialize_with = "only_keys")]
    pub failing_before: BTreeMap<Id, usize>,
    /// Some pod is ready on the data that it started with, which is the newest.
    #[serde(skip)]
    pub has_working_pod: bool,
    /// Something answers to the name or the remote key.
    #[serde(skip)]
    pub has_match: bool,
    /// Some Secret is followed, and nothing in sight refers to any.
    #[serde(skip)]
    pub has_no_reader: bool,
    /// Some verdict may be better once Reloader's settings are known.
    #[serde(skip)]
    pub needs_reloader: bool,
}

fn only_keys<S: Serializer>(map: &BTreeMap<Id, usize>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(map.keys())
}

/// Which question a verdict answers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Proves {
    /// The change has reached every reader.
    #[default]
    Delivery,
    /// The old value may be revoked.
    Revocation,
}

#[derive(Clone, Serialize)]
pub struct FollowedSecret {
    #[serde(skip_serializing_if = "str::is_empty")]
    pub context: Box<str>,
    #[serde(flatten)]
    pub id: Id,
    /// The keys that hold the credential.
    pub keys: Vec<Box<str>>,
    /// The latest that those can have changed.
    pub last_change: Option<Timestamp>,
    /// They did change then.
    pub change_proven: bool,
    pub copy_of: Option<Id>,
    pub followed_because: Relation,
    /// What shows that it has the new value.
    pub evidence: Option<SyncEvidence>,
    /// An ExternalSecret writes those keys.
    #[serde(skip)]
    pub has_writer: bool,
}

/// From the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Clear,
    Held,
    Unknown,
}

impl WaitResult {
    pub fn of(request: &WaitRequest) -> Self {
        Self::with_credential(request, &Credential::follow(request.status, request.following))
    }

    fn with_credential(request: &WaitRequest, credential: &Credential) -> Self {
        let (following, clusters) = (&request.following, &request.status.graph.clusters);
        let mut result = Self { since: following.since, ..Self::default() };
        result.note_what_is_out_of_sight(request, credential);
        let rotated = rotated::keys_since(credential);
        for member in credential.members.values() {
            let evidence = result.gaps.take(synced::prove(member, credential, &rotated));
            result.secrets.push(FollowedSecret::of(member, credential, evidence));
        }
        synced::prove_pushes(credential, &mut result.gaps);
        result.secrets.sort_by_key(|secret| secret.followed_because != Relation::Asked);
        result.rotated = rotated::prove(credential, &rotated, &mut result.gaps);
        containers::prove(credential, request.soak, &mut result);
        result.gaps.blockers.extend(readers::of_volumes(credential));
        result.has_no_reader = !credential.members.is_empty()
            && !credential.members.values().any(|member| is_referred_to(member, credential));
        result.gaps.finish(clusters);
        result
    }

    fn note_what_is_out_of_sight(&mut self, request: &WaitRequest, credential: &Credential) {
        for (cluster, (view, namespaces)) in credential.graph().clusters.iter().zip(request.namespaces).enumerate() {
            let members = || credential.members.values().filter(|member| member.cluster == cluster);
            let mut causes =
                beyond_namespace(view.index, &members().map(|member| member.id.clone()).collect(), namespaces);
            let matched = request.following.matching(credential.graph(), cluster);
            self.has_match |= !matched.is_empty();
            causes.extend(matched.unfollowed());
            for member in members().filter(|member| member.copy_of(credential.graph()).is_none()) {
                if let Some(source) = member.secret.stored.as_ref().and_then(|stored| stored.copy_of.as_ref()) {
                    causes.push(format!(
                        "{}: it is a copy of {source}, which was not found or does not allow the copy; ask about the source, with -A",
                        member.id
                    ));
                }
            }
            self.gaps.unseen.extend(causes.into_iter().map(|cause| Unseen { cluster, cause, is_final: true }));
        }
    }

    pub fn verdict_of(&self, cluster: usize) -> Verdict {
        let mut unseen = self.gaps.unseen.iter().filter(|unseen| unseen.cluster == cluster).peekable();
        let is_unseen = unseen.peek().is_some();
        // No fix of a blocker can lead to Clear then, so that is the first thing to know.
        let is_hopeless = self.proves == Proves::Revocation && unseen.any(|unseen| unseen.is_final);
        if self.gaps.blockers.iter().any(|blocker| blocker.cluster == cluster) && !is_hopeless {
            Verdict::Held
        } else if is_unseen {
            Verdict::Unknown
        } else {
            Verdict::Clear
        }
    }

    /// The worst among the clusters.
    pub fn verdict(&self) -> Verdict {
        let held = self.gaps.blockers.iter().map(|blocker| blocker.cluster);
        let clusters = BTreeSet::from_iter(held.chain(self.gaps.unseen.iter().map(|unseen| unseen.cluster)));
        clusters.into_iter().map(|cluster| self.verdict_of(cluster)).max().unwrap_or(Verdict::Clear)
    }

    pub fn assumed(&self) -> &[Assumption] {
        &self.gaps.assumed
    }

    pub fn blockers(&self) -> &[Blocker] {
        &self.gaps.blockers
    }

    /// Whether waiting longer cannot make the answer better.
    pub fn is_final(&self) -> bool {
        self.gaps.unseen.iter().any(|unseen| unseen.is_final) || self.verdict() == Verdict::Clear
    }
}

impl FollowedSecret {
    fn of(member: &Member, credential: &Credential, evidence: Option<SyncEvidence>) -> Self {
        let (view, last_change) = (credential.graph().clusters[member.cluster], credential.last_change(member));
        let declared = member.secret.stored.as_ref().and_then(|stored| stored.copy_of.as_deref());
        Self {
            context: view.context.into(),
            id: member.id.clone(),
            keys: member.keys.iter().map(|key| key.name.clone()).filter(|name| !name.is_empty()).collect(),
            last_change: last_change.map(Change::time),
            change_proven: matches!(last_change, Some(Change::At(_))),
            copy_of: member.copy_of(credential.graph()).or(declared.cloned()),
            followed_because: member.relation.clone(),
            evidence,
            has_writer: !member.writers.is_empty(),
        }
    }
}

fn is_referred_to(member: &Member, credential: &Credential) -> bool {
    let ClusterView { index, values, .. } = credential.graph().clusters[member.cluster];
    !index.namespace(&member.id.namespace).users(&member.id.name).is_empty()
        || values.references.values().any(|references| references.secrets.contains(&member.id))
}

#[cfg(test)]
pub mod fixture;
#[cfg(test)]
mod tests;
