//! The Secrets and the consumers that one `explain` is about.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::Explained;
use super::consumer::Consumer;
use crate::model::answers::audit::AuditResult;
use crate::model::credential::secrets::{self, Lag, SecretQuery};
use crate::model::findings::finding::Finding;
use crate::model::index::Index;
use crate::model::index::namespace::secret_names;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::namespaces::Namespaces;
use crate::model::resource::object::Object;
use crate::model::resource::workload::Workload;

pub struct ObjectsToExplain<'a> {
    index: &'a Index,
    /// Each Secret, with the consumers to show for it. Copies come last.
    secrets: Vec<(Id, Vec<&'a Object>)>,
    /// The workload that was asked about.
    workload: Option<&'a Object>,
    /// The source of each copy.
    pub copies: BTreeMap<Id, Id>,
    unchecked: Vec<String>,
}

impl<'a> ObjectsToExplain<'a> {
    pub fn of_workload(index: &'a Index, id: &Id) -> Option<Self> {
        let workload = index.get(id)?;
        let pods = index.namespace(&id.namespace).pod_group(workload)?.pods;
        let names: BTreeSet<_> = secret_names(workload).chain(pods.iter().flat_map(|pod| pod.secrets())).collect();
        let secrets = names.into_iter().map(|name| (Id::new(Kind::Secret, &id.namespace, name), vec![workload]));
        Some(Self {
            index,
            secrets: secrets.collect(),
            workload: Some(workload),
            copies: BTreeMap::new(),
            unchecked: Vec::new(),
        })
    }

    /// `None` when nothing matches.
    pub fn of_secrets(index: &'a Index, question: &SecretQuery, searched: &Namespaces) -> Option<Self> {
        let matched = secrets::matching(index, question);
        if matched.is_empty() {
            return None;
        }
        let copies = secrets::copies(index, &matched.secrets);
        let sources = matched.secrets.iter().filter(|id| !copies.contains_key(id));
        let with_users = |id: &Id| (id.clone(), index.namespace(&id.namespace).users(&id.name));
        let secrets = sources.chain(copies.keys()).map(with_users).collect();
        let mut unchecked: Vec<_> = matched.unfollowed().collect();
        unchecked.extend(secrets::beyond_namespace(index, &matched.secrets, searched));
        Some(Self { index, secrets, workload: None, copies, unchecked })
    }

    /// Every managed Secret that one of these objects uses, with those among them that use it.
    pub fn of_users(index: &'a Index, objects: impl IntoIterator<Item = &'a Object>) -> Self {
        let mut users = BTreeMap::<Id, Vec<&Object>>::new();
        for object in objects {
            let namespace = index.namespace(&object.id().namespace);
            let Some(group) = namespace.pod_group(object) else { continue };
            let names: BTreeSet<_> =
                secret_names(object).chain(group.pods.iter().flat_map(|pod| pod.secrets())).collect();
            for name in names.into_iter().filter(|name| namespace.secret(name).is_managed(index.policy.producers)) {
                users.entry(Id::new(Kind::Secret, &group.id.namespace, name)).or_default().push(object);
            }
        }
        let secrets = users.into_iter().collect();
        Self { index, secrets, workload: None, copies: BTreeMap::new(), unchecked: Vec::new() }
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
    pub fn explain(&self, rollouts: &BTreeMap<Id, String>, lags: &BTreeMap<Id, Lag>, now: Timestamp) -> Vec<Explained> {
        let explain_one = |(id, users): &(Id, Vec<&Object>)| {
            let (namespace, cx) =
                (self.index.namespace(&id.namespace), self.index.context_for_report(&id.namespace, now));
            let secret = namespace.secret(&id.name);
            let groups = users.iter().filter_map(|user| namespace.pod_group(user));
            let consumers = groups.map(|group| Consumer::of(&group, &secret, rollouts.get(group.id).cloned(), &cx));
            let lags = lags.get(id).map(|lag| !lag.keys.is_empty());
            Explained { lags, ..Explained::of(&secret, consumers.collect(), &cx) }
        };
        self.secrets.iter().map(explain_one).collect()
    }
}
