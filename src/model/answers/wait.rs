//! The answer of `wait`: may the old value of a credential be revoked?
//!
//! Clear is a proof. Each link from the provider to a working container has a module, which gives evidence, or what
//! holds the verdict, or what must be assumed:
//!
//! ```text
//! rotated     the credential has a new value
//! synced      it has reached every Secret
//! old_value   no other object has the old one
//! containers  it has reached every container, and they work with it
//! ```
//!
//! No opt-out, coverage flag or accepted finding counts here.

pub mod containers;
mod old_value;
pub mod proof;
mod rotated;
mod synced;

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use self::containers::ClearedPod;
use self::proof::{Assumption, Blocker, Gaps, Unseen};
use self::rotated::RotationEvidence;
use crate::model::credential::ClusterView;
use crate::model::credential::follow::{Credential, Following, Member, Relation};
use crate::model::credential::secrets::{beyond_namespace, matching};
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

#[derive(Default, Serialize)]
pub struct WaitResult {
    pub secrets: Vec<FollowedSecret>,
    pub since: Option<Timestamp>,
    /// What shows that the credential rotated.
    pub rotated: Option<RotationEvidence>,
    /// How many pods hold data of these Secrets.
    pub pods: usize,
    pub cleared: Vec<ClearedPod>,
    #[serde(flatten)]
    pub gaps: Gaps,
    /// The workloads whose pods say nothing of whether the new value works.
    pub failing_before: BTreeSet<Id>,
    /// Something answers to the name or the remote key, or with neither, has the old value.
    #[serde(skip)]
    pub has_match: bool,
    /// There is an old value, and no look has found it. It may be the wrong one.
    #[serde(skip)]
    pub has_unconfirmed_old_value: bool,
    /// Some Secret is followed, and nothing in sight refers to any.
    #[serde(skip)]
    pub has_no_reader: bool,
    /// Some verdict may be better once Reloader's settings are known.
    #[serde(skip)]
    pub needs_reloader: bool,
}

#[derive(Serialize)]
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
        let (following, clusters) = (&request.following, &request.status.graph.clusters);
        let credential = Credential::follow(request.status, *following);
        let mut result = Self { since: following.since, ..Self::default() };
        result.note_what_is_out_of_sight(request, &credential);
        let rotated = rotated::keys_since(&credential);
        for member in credential.members.values() {
            let evidence = result.gaps.take(synced::prove(member, &credential, &rotated));
            result.secrets.push(FollowedSecret::of(member, &credential, evidence));
        }
        synced::prove_pushes(&credential, &mut result.gaps);
        result.secrets.sort_by_key(|secret| secret.followed_because != Relation::Asked);
        result.rotated = rotated::prove(&credential, &rotated, &mut result.gaps);
        old_value::search(&credential, following, &mut result.gaps);
        containers::prove(&credential, request.soak, &mut result);
        result.has_no_reader = !credential.members.is_empty()
            && !credential.members.values().any(|member| is_referred_to(member, &credential));
        result.has_match |= match following.query {
            Some(_) => credential.members.values().any(|member| member.relation == Relation::Asked),
            None => !credential.members.is_empty() || !result.blockers().is_empty(),
        };
        result.has_unconfirmed_old_value = following.has_old_value_to_search && following.had_old_value.is_empty();
        result.gaps.finish(clusters);
        result
    }

    fn note_what_is_out_of_sight(&mut self, request: &WaitRequest, credential: &Credential) {
        for (cluster, (view, namespaces)) in credential.graph().clusters.iter().zip(request.namespaces).enumerate() {
            let members = || credential.members.values().filter(|member| member.cluster == cluster);
            let mut causes =
                beyond_namespace(view.index, &members().map(|member| member.id.clone()).collect(), namespaces);
            if let Some(matched) = request.following.query.map(|query| matching(view.index, query)) {
                self.has_match |= !matched.is_empty();
                causes.extend(matched.unfollowed());
            }
            for member in members().filter(|member| member.copy_of(credential.graph()).is_none()) {
                if let Some(source) = member.secret.stored.as_ref().and_then(|stored| stored.copy_of.as_ref()) {
                    causes.push(format!(
                        "{}: it is a copy of {source}, which is not in sight or does not allow the copy; ask about that one, with -A",
                        member.id
                    ));
                }
            }
            self.gaps.unseen.extend(causes.into_iter().map(|cause| Unseen { cluster, cause, is_final: true }));
        }
    }

    /// With no reader in sight there is nothing to prove, and whatever does read the Secrets cannot be seen.
    pub fn require_reader(&mut self) {
        if self.has_no_reader && self.verdict() == Verdict::Clear {
            let cause = "whatever reads these Secrets: no pod or workload refers to them, and a program that reads them through the Kubernetes API cannot be seen";
            self.gaps.unseen.insert(Unseen { cluster: 0, cause: cause.to_owned(), is_final: true });
        }
    }

    pub fn verdict_of(&self, cluster: usize) -> Verdict {
        if self.gaps.blockers.iter().any(|blocker| blocker.cluster == cluster) {
            Verdict::Held
        } else if self.gaps.unseen.iter().any(|unseen| unseen.cluster == cluster) {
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
    pub fn is_final(&self, strict: bool) -> bool {
        let may_yet_prove =
            strict && !self.assumed().is_empty() && self.assumed().iter().all(|assumption| assumption.may_end);
        self.gaps.unseen.iter().any(|unseen| unseen.is_final) || (self.verdict() == Verdict::Clear && !may_yet_prove)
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
mod simulation;
#[cfg(test)]
mod tests;
