//! What is known around a reviewed object. It is a copy, so that the index is not locked during a live read.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;

use super::Review;
use super::validating_call::ValidatingCall;
use crate::model::findings::acceptance::Evaluation;
use crate::model::findings::case::{Audience, Case};
use crate::model::findings::code::Code;
use crate::model::findings::finding::Finding;
use crate::model::findings::{depends_on_match, evaluate, lacks_key};
use crate::model::index::Index;
use crate::model::index::namespace::{NameUse, Namespace};
use crate::model::policy::{Context, Inject, Policy, Validate, Visibility};
use crate::model::reloader::Reloader;
use crate::model::resource::object::Object;
use crate::model::resource::secret::SecretWithWriters;
use crate::model::resource::selector::Labels;

/// A finding names one consumer, and a few more are kept in case that one turns out to be gone.
const DEPENDENTS_KEPT: usize = 3;

pub struct Surroundings<'a> {
    pub namespace: &'a str,
    pub policy: Arc<Policy>,
    pub reloader: Arc<Reloader>,
    /// `None` when the namespace's modes are unknown. Nothing is then added or denied.
    pub labels: Option<Arc<Labels>>,
    /// Each Secret that the object references, writes or is.
    pub secrets: Vec<SecretWithWriters>,
    /// For a Secret or an ExternalSecret, some workloads that depend on its `match` or lack a key of it.
    pub dependents: Namespace,
    /// For a Secret, whether pods use its name.
    pub name_use: NameUse,
    /// A live read that could have changed the answer did not succeed.
    pub in_doubt: bool,
    pub validating_call: ValidatingCall,
    pub visibility: Visibility,
    pub now: Timestamp,
}

impl<'a> Surroundings<'a> {
    /// `reloader` is the one whose keys the object was decoded with.
    pub fn from_index(review: &Review<'a>, index: &Index, reloader: Arc<Reloader>, now: Timestamp) -> Self {
        let known = index.namespace(review.namespace);
        let mut around = Self {
            namespace: review.namespace,
            policy: index.policy.clone(),
            reloader,
            labels: known.labels.clone(),
            secrets: known.secrets_of(review.object),
            dependents: Namespace::default(),
            name_use: match review.object {
                Object::Secret(secret) if index.visibility.pods => known.name_use(&secret.id.name),
                _ => NameUse::InUse,
            },
            in_doubt: false,
            validating_call: ValidatingCall::Unknown,
            visibility: index.visibility,
            now,
        };
        if matches!(review.object, Object::Secret(_) | Object::ExternalSecret(_)) {
            around.dependents = around.find_dependents(known);
        }
        around
    }

    pub fn is_in_scope(&self) -> bool {
        self.policy.in_scope(self.namespace, self.labels.as_deref())
    }

    pub fn inject_mode(&self) -> Inject {
        self.labels.as_deref().map_or(Inject::Off, |labels| self.policy.inject_in(labels))
    }

    pub fn validate_mode(&self) -> Validate {
        let labels = self.labels.as_deref();
        match labels.map_or(Validate::Off, |labels| self.policy.validate_in(labels)) {
            Validate::Deny if self.reloader.may_pair_unseen(self.namespace, labels) => Validate::Warn,
            mode => mode,
        }
    }

    pub fn context(&self) -> Context<'_> {
        Context {
            policy: &self.policy,
            reloader: &self.reloader,
            namespace: self.namespace,
            labels: self.labels.as_deref(),
            inject: self.inject_mode() == Inject::On,
            visibility: self.visibility,
            now: self.now,
        }
    }

    /// Takes a live read's word for these Secrets.
    pub fn learn(&mut self, live: &Namespace, object: &Object, names: &BTreeSet<Arc<str>>) {
        for secret in self.secrets.iter_mut().filter(|secret| names.contains(&secret.name)) {
            *secret = live.secret(&secret.name);
            secret.include(object);
        }
    }

    /// What a user who applies this object should be told, were its Secrets as given.
    pub(super) fn findings(&self, object: &Object, secrets: &[SecretWithWriters]) -> Vec<Finding> {
        let mut findings = self.evaluate(object, secrets).findings;
        // Faults in the object's own annotations come first, as mending them often mends what its Secrets lack.
        findings.sort_by_key(|finding| matches!(finding.code, Code::MissingMatch | Code::MissingKey));
        findings
    }

    pub(super) fn evaluate(&self, object: &Object, secrets: &[SecretWithWriters]) -> Evaluation {
        evaluate(&Case::new(object, secrets, &self.dependents, Audience::Admission, &self.context()))
    }

    fn find_dependents(&self, known: &Namespace) -> Namespace {
        let mut dependents = Namespace::default();
        let Some(secret) = self.secrets.first() else { return dependents };
        let cx = self.context();
        let need_match = known.consumers(&secret.name).filter(|workload| depends_on_match(workload, secret, &cx));
        let need_key = known.consumers(&secret.name).filter(|workload| lacks_key(workload, secret, &cx));
        for workload in need_match.take(DEPENDENTS_KEPT).chain(need_key.take(DEPENDENTS_KEPT)) {
            dependents.insert(Object::Workload(Arc::new(workload.clone())));
        }
        dependents
    }
}
