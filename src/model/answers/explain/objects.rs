//! The Secrets and the consumers that one `explain` is about.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Explained;
use super::consumer::Consumer;
use crate::model::answers::audit::AuditResult;
use crate::model::answers::wait::{WaitRequest, WaitResult};
use crate::model::credential::follow::{Following, Relation};
use crate::model::credential::secrets::SecretQuery;
use crate::model::credential::status::Status;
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
    status: &'a Status<'a>,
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
    pub fn of_workload(status: &'a Status<'a>, id: &Id) -> Option<Self> {
        let index = status.graph.clusters[0].index;
        let workload = index.get(id)?;
        let pods = index.namespace(&id.namespace).pod_group(workload)?.pods;
        let names: BTreeSet<_> = secrets_used(index, workload, pods);
        let secrets = names.into_iter().map(|name| (Id::new(Kind::Secret, &id.namespace, name), vec![workload]));
        Some(Self {
            status,
            index,
            secrets: secrets.collect(),
            workload: Some(workload),
            credential: None,
            unchecked: Vec::new(),
        })
    }

    /// `None` when nothing matches.
    pub fn of_secrets(status: &'a Status<'a>, query: &SecretQuery, searched: &Namespaces) -> Option<Self> {
        let request = WaitRequest {
            status,
            namespaces: &[searched],
            following: Following { asked_in: std::slice::from_ref(searched), ..Following::only(query) },
            soak: Default::default(),
        };
        let (result, index) = (WaitResult::of(&request), status.graph.clusters[0].index);
        let secrets = result
            .secrets
            .iter()
            .filter(|secret| searched.contains(&secret.id.namespace))
            .map(|secret| (secret.id.clone(), index.namespace(&secret.id.namespace).users(&secret.id.name)))
            .collect();
        // The pods that cannot be judged are listed with their workloads.
        let unchecked =
            result.gaps.unseen.iter().filter(|unseen| unseen.is_final).map(|unseen| unseen.cause.clone()).collect();
        result.has_match.then_some(Self { status, index, secrets, workload: None, credential: Some(result), unchecked })
    }

    /// Every managed Secret that one of these objects is, writes or uses, with those among them that use it.
    pub fn of_users(status: &'a Status<'a>, objects: impl IntoIterator<Item = &'a Object>) -> Self {
        let index = status.graph.clusters[0].index;
        let mut users = BTreeMap::<Id, Vec<&Object>>::new();
        for object in objects {
            if let Some(secret) = index.managed_secret_of(object) {
                users.entry(secret).or_default();
            }
            let namespace = index.namespace(&object.id().namespace);
            let Some(group) = namespace.pod_group(object) else { continue };
            let names: BTreeSet<_> = secrets_used(index, object, group.pods);
            for name in names.into_iter().filter(|name| namespace.secret(name).is_managed(index.policy.producers)) {
                users.entry(Id::new(Kind::Secret, &group.id.namespace, name)).or_default().push(object);
            }
        }
        let secrets = users.into_iter().collect();
        Self { status, index, secrets, workload: None, credential: None, unchecked: Vec::new() }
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
    pub fn audit(&self) -> AuditResult {
        let mut objects: BTreeMap<_, _> = self.consumers().map(|object| (object.id(), object)).collect();
        for (id, _) in &self.secrets {
            let writers = self.index.namespace(&id.namespace).secret(&id.name).writers;
            let found = writers.iter().map(|writer| &writer.id).chain([id]).filter_map(|id| self.index.get(id));
            objects.extend(found.map(|object| (object.id(), object)));
            let pushers =
                self.index.namespace(&id.namespace).push_secrets().filter_map(|pusher| self.index.get(&pusher.id));
            objects.extend(pushers.map(|object| (object.id(), object)));
        }
        let ours: BTreeSet<_> = self.secrets.iter().map(|(id, _)| id).collect();
        let is_ours = |subject: &Id, secret: &str| ours.contains(&Id::new(Kind::Secret, &subject.namespace, secret));
        let mut result = AuditResult::of(self.status, objects.into_values());
        let is_asked_about =
            |finding: &Finding| finding.secret.as_ref().is_none_or(|name| is_ours(&finding.subject, name));
        result.findings.retain(is_asked_about);
        result.accepted.retain(|accepted| is_asked_about(&accepted.finding));
        result.draining.retain(|draining| is_ours(&draining.pod, &draining.secret));
        result.unchecked.extend(self.unchecked.iter().cloned());
        result
    }

    /// `rollouts` has the cause of each workload's last rollout.
    pub fn explain(&self, rollouts: &BTreeMap<Id, String>) -> Vec<Explained> {
        let explain_one = |(id, users): &(Id, Vec<&Object>)| {
            let (namespace, cx) = (self.index.namespace(&id.namespace), self.status.context(0, &id.namespace));
            let consumer = |user: &&Object| {
                let group = namespace.pod_group(user)?;
                // A preview shows each workload as it will be once it is wired.
                let plan = wiring::plan(user, &namespace.secrets_of(user), &cx).filter(|_| cx.inject);
                let wired = group.workload.zip(plan).map(|(workload, plan)| Workload {
                    annotations: wiring::after(&workload.annotations, Some(&plan)),
                    ..workload.clone()
                });
                let group = PodGroup { workload: wired.as_ref().or(group.workload), ..group };
                Some(Consumer::of(self.status, &group, id, rollouts.get(group.id).cloned()))
            };
            let consumers = users.iter().filter_map(consumer);
            let mut explained = Explained::of(id, consumers.collect(), self.status);
            let followed =
                self.credential.iter().flat_map(|credential| &credential.secrets).find(|secret| secret.id == *id);
            explained.followed_because =
                followed.map(|secret| secret.followed_because.clone()).filter(|relation| *relation != Relation::Asked);
            explained
        };
        let mut explained = Vec::from_iter(self.secrets.iter().map(explain_one));
        // Elsewhere the Secrets are not those of one credential, and their consumers have no order.
        if self.credential.is_some() {
            super::order::add(&mut explained, self.status);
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
