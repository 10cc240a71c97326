//! Runs the evaluator over the objects of each cluster, and withholds each finding that rests on a guess.

mod duplicates;
mod secrets;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use jiff::Timestamp;

use self::secrets::UndefinedSecret;
use super::cluster_external_secret::{NO_NAMESPACE, copy_to_namespaces};
use super::collect::Collection;
use super::definition::{Definition, Doubt};
use super::discover::SourceFile;
use super::locate::{self, LocatedFinding};
use super::produced_secret;
use super::render::Rendering;
use super::unchecked::{Unchecked, UncheckedCause};
use crate::model::answers::audit::AuditResult;
use crate::model::credential::status::Status;
use crate::model::findings::acceptance::Accepted;
use crate::model::findings::code::Code;
use crate::model::findings::finding::Finding;
use crate::model::index::Index;
use crate::model::index::namespace::secret_names;
use crate::model::policy::{Policy, Visibility};
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::object::Object;
use crate::yaml::location::{LocatedSecret, Remark};

#[derive(Default)]
pub struct Judgement {
    /// In the order of the files.
    pub findings: Vec<LocatedFinding>,
    /// Each with its object's file and line.
    pub accepted: BTreeSet<(Accepted, String, usize)>,
    /// Only its counts and its patches are filled in.
    pub result: AuditResult,
    pub objects: usize,
    pub skipped: Vec<Remark>,
    pub unchecked: Vec<Unchecked>,
    pub failures: Vec<Remark>,
    /// Once for each cluster that has it.
    pub managed_secrets: Vec<LocatedSecret>,
    /// Secrets that a workload references and no manifest defines.
    pub undefined: BTreeSet<Id>,
}

pub fn judge(files: &[SourceFile], rendering: &Rendering, default_namespace: &str, policy: &Arc<Policy>) -> Judgement {
    let reloader = empty_index(policy).reloader;
    let Collection { definitions, objects, skipped, unchecked, failures, .. } =
        Collection::of(files, rendering, default_namespace, &reloader.decode_options);
    let mut judgement = Judgement { objects, skipped, unchecked, failures, ..Judgement::default() };

    let mut by_cluster = BTreeMap::<usize, Vec<_>>::new();
    for definition in definitions {
        by_cluster.entry(definition.cluster).or_default().push(definition);
    }
    let clusters: Vec<_> =
        by_cluster.into_values().map(|definitions| Cluster::new(definitions, policy, files, &mut judgement)).collect();
    let (mut findings, mut undefined) = (Vec::new(), Vec::new());
    for cluster in &clusters {
        let doubtful_secrets = duplicates::doubtful_secrets(&cluster.definitions);
        let judge =
            Judge { files, cluster, policy, doubtful_secrets, judgement: &mut judgement, findings: &mut findings };
        undefined.extend(judge.run());
    }
    judgement.account_for_undefined(undefined, files);

    let definitions = clusters.iter().flat_map(|cluster| &cluster.definitions);
    judgement.findings = locate::locate(files, definitions, findings, &reloader.decode_options.keys);
    judgement.skipped.sort();
    judgement.skipped.dedup();
    judgement
}

impl Judgement {
    /// A Secret that has no consumer in one root, and that a workload of another root lacks, may well be deployed with it.
    fn account_for_undefined(&mut self, undefined: Vec<UndefinedSecret>, files: &[SourceFile]) {
        let unconsumed = self.managed_secrets.iter().filter(|secret| secret.consumers == 0);
        let unconsumed: HashMap<_, _> = unconsumed.map(|secret| (&secret.id, &secret.file)).collect();
        for UndefinedSecret { workload, secret } in undefined {
            if let Some(file) = unconsumed.get(&secret) {
                let (id, name) = (workload.object.id(), &secret.name);
                let message = format!(
                    "{id}: Secret {name} comes from {file}, and nothing in these files deploys the two together"
                );
                self.unchecked.push(UncheckedCause::Uncertain.of(workload.place.remark(files, message)));
            } else {
                self.undefined.insert(secret);
            }
        }
    }
}

fn empty_index(policy: &Arc<Policy>) -> Index {
    let mut index = Index::new(policy.clone());
    index.visibility = Visibility::MANIFESTS;
    index
}

fn secret_id(beside: &Id, name: &Arc<str>) -> Id {
    Id { kind: Kind::Secret, namespace: beside.namespace.clone(), name: name.clone() }
}

struct Cluster {
    /// The Namespace objects, by name.
    namespaces: HashMap<Arc<str>, Object>,
    /// All else that is in scope.
    definitions: Vec<Definition>,
}

impl Cluster {
    fn new(mut definitions: Vec<Definition>, policy: &Policy, files: &[SourceFile], judgement: &mut Judgement) -> Self {
        produced_secret::keep_covered(&mut definitions, policy.producers);
        let (namespaces, mut definitions): (Vec<_>, Vec<_>) =
            copy_to_namespaces(definitions).into_iter().partition(|each| each.object.id().kind == Kind::Namespace);
        let namespaces: HashMap<_, _> =
            namespaces.into_iter().map(|each| (each.object.id().name.clone(), each.object)).collect();
        let is_out_of_scope = |definition: &mut Definition| {
            let name = &definition.object.id().namespace;
            match namespaces.get(name) {
                Some(Object::Namespace(namespace)) => !policy.in_scope(name, Some(&namespace.labels)),
                _ => !policy.in_scope(name, None),
            }
        };
        for definition in definitions.extract_if(.., is_out_of_scope) {
            let message = format!("namespace {} is out of scope", definition.object.id().namespace);
            judgement.skipped.push(definition.place.remark(files, message));
        }
        Self { namespaces, definitions }
    }
}

/// Judges one cluster.
struct Judge<'a, 'out> {
    files: &'a [SourceFile],
    cluster: &'a Cluster,
    policy: &'a Arc<Policy>,
    doubtful_secrets: HashMap<Id, Doubt>,
    judgement: &'out mut Judgement,
    findings: &'out mut Vec<(&'a Definition, Finding)>,
}

impl<'a> Judge<'a, '_> {
    /// Gives the references to Secrets that this cluster does not define.
    fn run(mut self) -> Vec<UndefinedSecret<'a>> {
        let definitions = &self.cluster.definitions;
        let varying = duplicates::secrets_with_varying_consumers(definitions);
        let mut index = empty_index(self.policy);
        for namespace in self.cluster.namespaces.values() {
            index.load(namespace.clone());
        }
        // Each definition of a name takes its turn in the index.
        for round in duplicates::rounds(definitions) {
            for definition in &round {
                index.load(definition.object.clone());
            }
            for definition in round {
                let object = &definition.object;
                let gives_varying_secret = !matches!(object, Object::Workload(_))
                    && secret_names(object).any(|name| varying.contains(&secret_id(object.id(), name)));
                let result = if gives_varying_secret {
                    self.assess_with_consumer(object, None, &index)
                } else {
                    AuditResult::of(&Status::of(&index, Timestamp::now()), [object])
                };
                self.record(definition, result);
            }
        }
        for neighbours in duplicates::neighbours(definitions, &varying, self.files) {
            for consumer in neighbours.consumers {
                for definition in &neighbours.definitions {
                    let AuditResult { findings, accepted, .. } =
                        self.assess_with_consumer(&definition.object, Some(consumer), &index);
                    self.record(definition, AuditResult { findings, accepted, ..AuditResult::default() });
                }
            }
        }
        self.account_for_secrets(&index)
    }

    /// Assesses a Secret or an ExternalSecret as if it had no other consumer.
    fn assess_with_consumer(&self, object: &Object, consumer: Option<&Object>, whole: &Index) -> AuditResult {
        let namespace = &object.id().namespace;
        let mut index = empty_index(self.policy);
        for secret in whole.namespace(namespace).secrets_of(object) {
            let writers = secret.writers.into_iter().map(Object::ExternalSecret);
            for related in writers.chain(secret.stored.map(Object::Secret)) {
                index.load(related);
            }
        }
        for other in self.cluster.namespaces.get(namespace).into_iter().chain(consumer) {
            index.load(other.clone());
        }
        AuditResult::of(&Status::of(&index, Timestamp::now()), [object])
    }

    fn record(&mut self, definition: &'a Definition, result: AuditResult) {
        let id = definition.object.id();
        // The API server refuses a value that is not a string, so that cannot be accepted.
        self.findings.extend(definition.unquoted.iter().map(|finding| (definition, finding.clone())));
        for accepted in result.accepted {
            if !self.is_guess(&accepted.finding, definition) {
                let Remark { file, line, .. } = definition.place.remark(self.files, "");
                self.judgement.accepted.insert((accepted, file, line));
            }
        }
        let mut has_guess = false;
        for finding in result.findings {
            let is_about_unquoted = definition.unquoted.iter().any(|other| other.annotation == finding.annotation);
            if finding.code == Code::BadValue && is_about_unquoted {
                continue;
            }
            // ClusterExternalSecrets with one target may well select different namespaces.
            if finding.code == Code::ConflictingWriters && *id.namespace == *NO_NAMESPACE {
                continue;
            }
            if self.is_guess(&finding, definition) {
                has_guess = true;
            } else {
                self.findings.push((definition, finding));
            }
        }
        for line in result.unchecked {
            self.note_unchecked(UncheckedCause::Uncertain, definition, line);
        }

        let is_covered_workload = self.policy.workloads.contains(&id.kind);
        let doubt = match definition.doubt {
            Some(doubt) if is_covered_workload || has_guess => Some((id.to_string(), doubt)),
            None if is_covered_workload => self.doubt_about_secrets(&definition.object),
            _ => None,
        };
        match doubt {
            Some((subject, doubt)) => {
                let cause = if doubt == Doubt::Patched { UncheckedCause::Patched } else { UncheckedCause::Uncertain };
                self.note_unchecked(cause, definition, format!("{subject}: {doubt}"));
            }
            None => self.judgement.result.counts += result.counts,
        }
        if !has_guess {
            self.judgement.result.patches.extend(result.patches);
        }
    }

    fn note_unchecked(&mut self, cause: UncheckedCause, definition: &Definition, message: String) {
        self.judgement.unchecked.push(cause.of(definition.place.remark(self.files, message)));
    }

    fn is_guess(&self, finding: &Finding, definition: &Definition) -> bool {
        let rests_on_secret = matches!(definition.object, Object::Workload(_))
            || matches!(finding.code, Code::MissingMatch | Code::ConflictingWriters);
        let is_doubtful = |name| self.doubtful_secrets.contains_key(&secret_id(definition.object.id(), name));
        definition.doubt.is_some() || (rests_on_secret && finding.secret.as_ref().is_some_and(is_doubtful))
    }

    /// The first doubt about one of its Secrets, with words that name them both.
    fn doubt_about_secrets(&self, workload: &Object) -> Option<(String, Doubt)> {
        secret_names(workload).find_map(|name| {
            let doubt = self.doubtful_secrets.get(&secret_id(workload.id(), name))?;
            Some((format!("{}: Secret {name}", workload.id()), *doubt))
        })
    }

    fn account_for_secrets(&mut self, index: &Index) -> Vec<UndefinedSecret<'a>> {
        let managed = secrets::managed(&self.cluster.definitions, index);
        let missing = secrets::missing(&self.cluster.definitions, &managed, index);
        for UndefinedSecret { workload, secret } in missing.ambiguous {
            let (id, name) = (workload.object.id(), secret.name);
            let message = format!("{id}: Secret {name} is ambiguous, as only one of the two has a namespace; pass -n");
            self.note_unchecked(UncheckedCause::Uncertain, workload, message);
        }
        for secrets::ManagedSecret { id, definition, consumers } in managed {
            let Remark { file, line, .. } = definition.place.remark(self.files, "");
            self.judgement.managed_secrets.push(LocatedSecret { id, file, line, consumers });
        }
        missing.undefined
    }
}
