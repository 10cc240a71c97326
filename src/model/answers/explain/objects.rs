//! The Secrets and the consumers that one `explain` is about.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::Explained;
use super::consumer::Consumer;
use crate::model::answers::audit::AuditResult;
use crate::model::answers::wait::proof::BlockerState;
use crate::model::answers::wait::{SyncEvidence, WaitRequest, WaitResult};
use crate::model::credential::secrets::SecretQuery;
use crate::model::credential::{ClusterView, Following, Relation};
use crate::model::findings::finding::Finding;
use crate::model::index::Index;
use crate::model::index::namespace::secret_names;
use crate::model::index::pods::PodGroup;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::namespaces::Namespaces;
use crate::model::resource::object::Object;
use crate::model::resource::pod::Pod;
use crate::model::resource::workload::Workload;
use crate::model::wiring;

pub struct ObjectsToExplain<'a> {
    index: &'a Index,
    /// Each Secret, with the consumers to show for it. Copies come last.
    secrets: Vec<(Id, Vec<&'a Object>)>,
    /// The workload that was asked about.
    workload: Option<&'a Object>,
    /// For a question about Secrets, which holds the credential why, and which is behind.
    credential: Option<WaitResult>,
    unchecked: Vec<String>,
}

impl<'a> ObjectsToExplain<'a> {
    pub fn of_workload(index: &'a Index, id: &Id) -> Option<Self> {
        let workload = index.get(id)?;
        let pods = index.namespace(&id.namespace).pod_group(workload)?.pods;
        let names: BTreeSet<_> = secrets_used(index, workload, pods);
        let secrets = names.into_iter().map(|name| (Id::new(Kind::Secret, &id.namespace, name), vec![workload]));
        Some(Self {
            index,
            secrets: secrets.collect(),
            workload: Some(workload),
            credential: None,
            unchecked: Vec::new(),
        })
    }

    /// `None` when nothing matches.
    pub fn of_secrets(
        view: ClusterView<'a>,
        query: &SecretQuery,
        searched: &Namespaces,
        now: Timestamp,
    ) -> Option<Self> {
        let (had_old_value, seen) = &Default::default();
        let following =
            Following { query: Some(query), had_old_value, has_old_value_to_search: false, seen, since: None, now };
        let result = WaitResult::of(&WaitRequest {
            clusters: &[view],
            namespaces: &[searched],
            following,
            soak: Default::default(),
        });
        let index = view.index;
        let secrets = result
            .secrets
            .iter()
            .map(|secret| (secret.id.clone(), index.namespace(&secret.id.namespace).users(&secret.id.name)))
            .collect();
        // The pods that cannot be judged are listed with their workloads.
        let unchecked =
            result.gaps.unseen.iter().filter(|unseen| unseen.is_final).map(|unseen| unseen.cause.clone()).collect();
        result.has_match.then_some(Self { index, secrets, workload: None, credential: Some(result), unchecked })
    }

    /// Every managed Secret that one of these objects uses, with those among them that use it.
    pub fn of_users(index: &'a Index, objects: impl IntoIterator<Item = &'a Object>) -> Self {
        let mut users = BTreeMap::<Id, Vec<&Object>>::new();
        for object in objects {
            let namespace = index.namespace(&object.id().namespace);
            let Some(group) = namespace.pod_group(object) else { continue };
            let names: BTreeSet<_> = secrets_used(index, object, group.pods);
            for name in names.into_iter().filter(|name| namespace.secret(name).is_managed(index.policy.producers)) {
                users.entry(Id::new(Kind::Secret, &group.id.namespace, name)).or_default().push(object);
            }
        }
        let secrets = users.into_iter().collect();
        Self { index, secrets, workload: None, credential: None, unchecked: Vec::new() }
    }

    fn consumers(&self) -> impl Iterator<Item = &'a Object> {
        self.secrets.iter().flat_map(|(_, consumers)| consumers).copied().chain(self.workload)
    }

    /// One may come twice.
    pub fn workloads(&self) -> Vec<&'a Workload> {
        let as_workload = |object: &'a Object| match object {
            Object::Workload(workload) => Some(&**workload),
            _ => None,
        };
        self.consumers().filter_map(as_workload).collect()
    }

    /// Leaves out what concerns the consumers' other Secrets.
    pub fn audit(&self, now: Timestamp) -> AuditResult {
        let mut objects: BTreeMap<_, _> = self.consumers().map(|object| (object.id(), object)).collect();
        for (id, _) in &self.secrets {
            let writers = self.index.namespace(&id.namespace).secret(&id.name).writers;
            let found = writers.iter().map(|writer| &writer.id).chain([id]).filter_map(|id| self.index.get(id));
            objects.extend(found.map(|object| (object.id(), object)));
        }
        let ours: BTreeSet<_> = self.secrets.iter().map(|(id, _)| id).collect();
        let is_ours = |subject: &Id, secret: &str| ours.contains(&Id::new(Kind::Secret, &subject.namespace, secret));
        let mut result = AuditResult::of(self.index, objects.into_values(), now);
        let is_asked_about =
            |finding: &Finding| finding.secret.as_ref().is_none_or(|name| is_ours(&finding.subject, name));
        result.findings.retain(is_asked_about);
        result.accepted.retain(|accepted| is_asked_about(&accepted.finding));
        result.draining.retain(|draining| is_ours(&draining.pod, &draining.secret));
        result.unchecked.extend(self.unchecked.iter().cloned());
        result
    }

    /// `rollouts` has the cause of each workload's last rollout.
    pub fn explain(&self, rollouts: &BTreeMap<Id, String>, now: Timestamp) -> Vec<Explained> {
        let explain_one = |(id, users): &(Id, Vec<&Object>)| {
            let (namespace, cx) =
                (self.index.namespace(&id.namespace), self.index.context_for_report(&id.namespace, now));
            let secret = namespace.secret(&id.name);
            let consumer = |user: &&Object| {
                let group = namespace.pod_group(user)?;
                // A preview shows each workload as it will be once it is wired.
                let plan = wiring::plan(user, &namespace.secrets_of(user), &cx).filter(|_| cx.inject);
                let wired = group.workload.zip(plan).map(|(workload, plan)| Workload {
                    annotations: wiring::after(&workload.annotations, Some(&plan)),
                    ..workload.clone()
                });
                let group = PodGroup { workload: wired.as_ref().or(group.workload), ..group };
                Some(Consumer::of(&group, &secret, rollouts.get(group.id).cloned(), &cx))
            };
            let consumers = users.iter().filter_map(consumer);
            let mut explained = Explained::of(&secret, consumers.collect(), &cx);
            if let Some(credential) = &self.credential {
                compare(&mut explained, credential);
            }
            explained
        };
        let mut explained = Vec::from_iter(self.secrets.iter().map(explain_one));
        // Elsewhere the Secrets are not those of one credential, and their consumers have no order.
        if self.credential.is_some() {
            super::order::add(&mut explained, self.index, now);
        }
        explained
    }
}

fn secrets_used<'a>(index: &'a Index, object: &'a Object, pods: &'a [Arc<Pod>]) -> BTreeSet<&'a Arc<str>> {
    let mut names: BTreeSet<_> = secret_names(object).chain(pods.iter().flat_map(|pod| pod.secrets())).collect();
    if let Object::Workload(workload) = object {
        names.extend(index.namespace(&workload.id.namespace).only_listed_by(workload));
    }
    names
}

fn compare(explained: &mut Explained, credential: &WaitResult) {
    let id = &explained.id;
    let Some(followed) = credential.secrets.iter().find(|secret| secret.id == *id) else { return };
    let mut blockers = credential
        .blockers()
        .iter()
        .filter(|blocker| blocker.id.namespace == id.namespace && blocker.secret == id.name);
    let lags = blockers.any(|blocker| match blocker.state {
        BlockerState::LaggingCopy => true,
        BlockerState::NotSynced => !blocker.keys.is_empty(),
        _ => false,
    });
    let is_compared = followed.copy_of.as_ref().is_some_and(|_| followed.evidence == Some(SyncEvidence::SameAsSource));
    explained.lags = (lags || is_compared).then_some(lags);
    explained.copy_of = followed.copy_of.clone();
    explained.followed_because =
        Some(followed.followed_because.clone()).filter(|relation| *relation != Relation::Asked);
}
