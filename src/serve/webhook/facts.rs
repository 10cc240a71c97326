//! What is known around a reviewed object: the index's word, and a live read's where a miss could matter.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::{Stage, Webhook};
use crate::model::findings::finding::Finding;
use crate::model::findings::runtime::{missing_key, required_keys};
use crate::model::findings::secret::{depends_on_match, external_secret_findings, missing_match, secret_findings};
use crate::model::findings::workload::workload_findings;
use crate::model::index::namespace::{Namespace, secret_names};
use crate::model::policy::{Context, Inject, Policy, Validate};
use crate::model::reloader::Reloader;
use crate::model::resource::data_keys::Presence;
use crate::model::resource::object::Object;
use crate::model::resource::secret::{Secret, SecretWithWriters};
use crate::model::resource::selector::Labels;
use crate::model::resource::workload::Workload;
use crate::model::wiring::{self, Plan};
use crate::serve::webhook::lookup::Wanted;

/// A finding names one consumer, and a few more are kept in case that one turns out to be gone.
const DEPENDENTS_KEPT: usize = 3;

pub struct Facts<'a> {
    pub namespace: &'a str,
    pub policy: Arc<Policy>,
    pub reloader: Arc<Reloader>,
    /// `None` when the namespace's modes are unknown. Nothing is then added or denied.
    pub labels: Option<Arc<Labels>>,
    /// The sources of each Secret that the object concerns.
    pub secrets: Vec<SecretWithWriters>,
    /// For a Secret or an ExternalSecret, some workloads that depend on its `match` or lack a key of it.
    pub dependents: Vec<Workload>,
    /// A miss that could matter was not confirmed.
    pub in_doubt: bool,
    now: Timestamp,
}

impl<'a> Facts<'a> {
    /// `None` when the namespace is out of scope.
    pub async fn gather(
        webhook: &Webhook,
        stage: Stage,
        namespace: &'a str,
        object: &Object,
        reloader: Arc<Reloader>,
    ) -> Option<Self> {
        let mut facts = {
            let index = webhook.cache.read();
            let known = index.namespace(namespace);
            let (policy, labels, secrets) = (index.policy.clone(), known.labels.clone(), known.sources_for(object));
            let (dependents, now) = (Vec::new(), Timestamp::now());
            Self { namespace, policy, reloader, labels, secrets, dependents, in_doubt: false, now }
        };
        if facts.labels.is_none() {
            let live = webhook.lookup.read(namespace, Wanted { labels: true, ..Wanted::default() }).await;
            facts.labels = live.and_then(|live| live.labels.clone());
        }
        if !facts.policy.in_scope(namespace, facts.labels.as_deref()) {
            return None;
        }
        let producers = facts.policy.producers;
        let is_expected = |secret: &Arc<Secret>| webhook.lookup.is_expected(&secret.id);
        let is_miss = |s: &&SecretWithWriters| {
            !s.is_known() || (!s.is_managed(producers) && s.secret.as_ref().is_some_and(is_expected))
        };
        let misses: BTreeSet<_> = facts.secrets.iter().filter(is_miss).map(|sources| sources.name.clone()).collect();
        match object {
            Object::Workload(workload) => {
                let keys_of = facts.unvouched(stage, workload);
                let misses_matter = facts.misses_matter(stage, workload, &misses);
                if misses_matter || !keys_of.is_empty() {
                    let secrets: BTreeSet<_> = misses.union(&keys_of).cloned().collect();
                    let wanted = Wanted { secrets: secrets.clone(), keys_of, ..Wanted::default() };
                    match webhook.lookup.read(namespace, wanted).await {
                        Some(live) => facts.learn(&live, object, &secrets),
                        None => facts.in_doubt = true,
                    }
                }
            }
            Object::Secret(_) | Object::ExternalSecret(_) if stage == Stage::Validate => {
                facts.dependents = facts.find_dependents(webhook.cache.read().namespace(namespace));
            }
            _ => {}
        }
        Some(facts)
    }

    pub fn context(&self) -> Context<'_> {
        let labels = self.labels.as_deref();
        let inject = labels.is_some_and(|labels| self.policy.inject_in(labels) == Inject::On);
        Context {
            policy: &self.policy,
            reloader: &self.reloader,
            namespace: self.namespace,
            labels,
            inject,
            now: self.now,
        }
    }

    pub fn validate_mode(&self) -> Validate {
        self.labels.as_deref().map_or(Validate::Off, |labels| self.policy.validate_in(labels))
    }

    pub fn describe_modes(&self) -> String {
        let inject = if self.context().inject { "on" } else { "off" };
        format!("inject {inject}, validate {:?}", self.validate_mode()).to_lowercase()
    }

    /// Takes a live read's word for these Secrets.
    pub fn learn(&mut self, live: &Namespace, object: &Object, names: &BTreeSet<Arc<str>>) {
        for sources in self.secrets.iter_mut().filter(|sources| names.contains(&sources.name)) {
            *sources = live.sources(&sources.name);
            sources.include(object);
        }
    }

    /// The Secrets of which the workload requires a key that nothing in the index speaks for.
    fn unvouched(&self, stage: Stage, workload: &Workload) -> BTreeSet<Arc<str>> {
        let is_unvouched = |sources: &&SecretWithWriters| {
            required_keys(workload, sources).any(|(_, found)| found == Presence::Unknown)
        };
        // A Secret that does not exist yet has no keys to read, unless it is newer than the index.
        let readable = self.secrets.iter().filter(|s| s.secret.is_some() || !s.is_known());
        let names: BTreeSet<_> = readable.filter(is_unvouched).map(|sources| sources.name.clone()).collect();
        let may_leave_wired = || {
            let presumed = || self.presuming(|sources| !sources.is_known());
            workload.is_wired() || wiring::plan_workload(workload, &presumed(), &self.context()).is_some()
        };
        let validates = || self.validate_mode() != Validate::Off && (stage == Stage::Validate || may_leave_wired());
        if names.is_empty() || validates() { names } else { BTreeSet::new() }
    }

    /// Whether the answer would differ if the Secrets that the index lacks were managed.
    fn misses_matter(&self, stage: Stage, workload: &Workload, misses: &BTreeSet<Arc<str>>) -> bool {
        if misses.is_empty() {
            return false;
        }
        let cx = self.context();
        let outcome = |secrets: &[SecretWithWriters]| {
            let wires = matches!(wiring::plan_workload(workload, secrets, &cx), Some(Plan::Wire { .. }));
            let validates = stage == Stage::Validate || wires || workload.is_wired();
            let validates = validates && self.validate_mode() != Validate::Off;
            let lacks_match = |s: &SecretWithWriters| s.presumed && !cx.inject && depends_on_match(workload, s, &cx);
            let faults = || (workload_findings(workload, secrets, &cx), secrets.iter().any(lacks_match));
            (stage == Stage::Mutate && wires, validates.then(faults))
        };
        outcome(&self.secrets) != outcome(&self.presuming(|sources| misses.contains(&sources.name)))
    }

    /// The Secrets, with some of them taken to be managed.
    fn presuming(&self, is_chosen: impl Fn(&SecretWithWriters) -> bool) -> Vec<SecretWithWriters> {
        self.secrets
            .iter()
            .map(|sources| SecretWithWriters { presumed: is_chosen(sources), ..sources.clone() })
            .collect()
    }

    fn find_dependents(&self, known: &Namespace) -> Vec<Workload> {
        let (Some(sources), cx) = (self.secrets.first(), self.context()) else { return Vec::new() };
        let dependents = known.consumers(&sources.name).filter(|workload| depends_on_match(workload, sources, &cx));
        let starved = known.consumers(&sources.name).filter(|workload| missing_key(workload, sources, &cx).is_some());
        let kept = dependents.take(DEPENDENTS_KEPT).chain(starved.take(DEPENDENTS_KEPT));
        kept.map(|workload| (&workload.id, workload)).collect::<BTreeMap<_, _>>().into_values().cloned().collect()
    }

    /// What a user who applies this object, or this earlier version of it, should be told.
    pub fn findings(&self, object: &Object) -> Vec<Finding> {
        let cx = self.context();
        if let Object::Workload(workload) = object {
            let mut findings = workload_findings(workload, &self.secrets, &cx);
            findings.extend(self.secrets.iter().filter_map(|sources| missing_match(sources, [&**workload], &cx)));
            findings.extend(self.secrets.iter().filter_map(|sources| missing_key(workload, sources, &cx)));
            return findings;
        }
        let is_target = |sources: &&SecretWithWriters| secret_names(object).any(|name| *name == sources.name);
        let mut sources = self.secrets.iter().find(is_target).cloned();
        sources.iter_mut().for_each(|sources| sources.include(object));
        let mut findings = match (object, &sources) {
            (Object::Secret(secret), Some(sources)) if !secret.deleting => secret_findings(secret, sources, &cx),
            (Object::ExternalSecret(writer), _) if !writer.deleting => external_secret_findings(writer, &cx),
            _ => return Vec::new(),
        };
        if let Some(sources) = &sources {
            findings.extend(missing_match(sources, &self.dependents, &cx));
            findings.extend(self.dependents.iter().filter_map(|workload| missing_key(workload, sources, &cx)));
        }
        findings
    }
}
