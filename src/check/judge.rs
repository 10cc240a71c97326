//! Runs the evaluator over the objects in some files, and withholds each finding that rests on a guess.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::cluster_external_secret::{NO_NAMESPACE, copy_to_namespaces};
use super::collect::{Collection, Definition};
use super::discover::SourceFile;
use super::locate::{self, LocatedFinding};
use super::produced_secret;
use crate::model::assessment::Assessment;
use crate::model::findings::code::Code;
use crate::model::findings::finding::Finding;
use crate::model::index::Index;
use crate::model::index::namespace::secret_names;
use crate::model::policy::{Policy, Visibility};
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::object::Object;
use crate::yaml::location::Remark;

const DEFINED_TWICE: &str =
    "its name is ambiguous, as it is defined more than once and differently; check each folder on its own";

pub struct Judgement {
    /// In the order of the files.
    pub findings: Vec<LocatedFinding>,
    /// All but the findings.
    pub assessment: Assessment,
    pub objects: usize,
    pub skipped: Vec<Remark>,
    pub failures: Vec<Remark>,
    /// Secrets that a workload references and no manifest defines.
    pub undefined: BTreeSet<Id>,
}

pub fn judge(files: &[SourceFile], default_namespace: &str, policy: Arc<Policy>) -> Judgement {
    let mut index = Index::new(policy);
    index.visibility = Visibility::MANIFESTS;
    let Collection { mut definitions, objects, mut skipped, unchecked, failures, .. } =
        Collection::of(files, default_namespace, &index.reloader.decode_options);
    produced_secret::keep_covered(&mut definitions, index.policy.producers);
    let (namespaces, others): (Vec<_>, Vec<_>) =
        copy_to_namespaces(definitions).into_iter().partition(|each| each.object.id().kind == Kind::Namespace);
    for namespace in namespaces {
        index.load(namespace.object);
    }
    let mut definitions = Vec::new();
    for definition in others {
        let namespace = &definition.object.id().namespace;
        if index.policy.in_scope(namespace, index.namespace(namespace).labels.as_deref()) {
            definitions.push(definition);
        } else {
            skipped.push(remark(files, &definition, format!("namespace {namespace} is out of scope")));
        }
    }
    skipped.sort();
    skipped.dedup();

    let mut judge = Judge {
        files,
        index,
        doubtful_secrets: doubtful_secrets(&definitions),
        assessment: Assessment::default(),
        findings: Vec::new(),
        unchecked,
    };
    // Overlays and clusters often define one name several times. Each definition takes its turn in the index.
    for round in rounds(&definitions) {
        for definition in &round {
            judge.index.load(definition.object.clone());
        }
        for definition in round {
            judge.assess(definition);
        }
    }
    let undefined = judge.undefined_secrets(&definitions);

    let Judge { index, mut assessment, findings, unchecked, .. } = judge;
    assessment.unchecked = unchecked.iter().map(Remark::to_string).collect();
    let findings = locate::locate(files, findings, &index.reloader.decode_options.keys);
    Judgement { findings, assessment, objects, skipped, failures, undefined }
}

fn remark(files: &[SourceFile], definition: &Definition, message: String) -> Remark {
    files[definition.origin.file].remark(Some(definition.at), message)
}

fn secret_id(beside: &Id, name: &Arc<str>) -> Id {
    Id { kind: Kind::Secret, namespace: beside.namespace.clone(), name: name.clone() }
}

struct Judge<'a> {
    files: &'a [SourceFile],
    index: Index,
    doubtful_secrets: HashMap<Id, &'static str>,
    assessment: Assessment,
    findings: Vec<(&'a Definition, Finding)>,
    unchecked: Vec<Remark>,
}

impl<'a> Judge<'a> {
    fn assess(&mut self, definition: &'a Definition) {
        let id = definition.object.id();
        let assessment = Assessment::of(&self.index, [&definition.object], Timestamp::now());

        self.findings.extend(definition.unquoted.iter().map(|finding| (definition, finding.clone())));
        let mut has_guess = false;
        for finding in assessment.findings {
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
        for line in assessment.unchecked {
            self.unchecked.push(remark(self.files, definition, line));
        }

        let is_covered_workload = self.index.policy.workloads.contains(&id.kind);
        let doubt = match definition.doubt {
            Some(doubt) if is_covered_workload || has_guess => Some(doubt.to_owned()),
            None if is_covered_workload => self.doubt_about_secrets(&definition.object),
            _ => None,
        };
        match doubt {
            Some(doubt) => self.unchecked.push(remark(self.files, definition, format!("{id}: {doubt}"))),
            None => self.assessment.counts += assessment.counts,
        }
        if !has_guess {
            self.assessment.patches.extend(assessment.patches);
        }
    }

    fn is_guess(&self, finding: &Finding, definition: &Definition) -> bool {
        let rests_on_secret = matches!(definition.object, Object::Workload(_))
            || matches!(finding.code, Code::MissingMatch | Code::ConflictingWriters);
        let is_doubtful = |name| self.doubtful_secrets.contains_key(&secret_id(definition.object.id(), name));
        definition.doubt.is_some() || (rests_on_secret && finding.secret.as_ref().is_some_and(is_doubtful))
    }

    fn doubt_about_secrets(&self, workload: &Object) -> Option<String> {
        secret_names(workload).find_map(|name| {
            let doubt = self.doubtful_secrets.get(&secret_id(workload.id(), name))?;
            Some(format!("Secret {name}: {doubt}"))
        })
    }

    /// A Secret that a manifest may well define, in a namespace that one of the two does not name, is unchecked instead.
    fn undefined_secrets(&mut self, definitions: &[Definition]) -> BTreeSet<Id> {
        let managed_in = self.namespaces_of_managed_secrets(definitions);
        let mut undefined = BTreeSet::new();
        for definition in definitions {
            let id = definition.object.id();
            if !self.index.policy.workloads.contains(&id.kind) {
                continue;
            }
            for name in secret_names(&definition.object) {
                if self.index.namespace(&id.namespace).secret(name).is_known() {
                    continue;
                }
                if managed_in.get(name).is_some_and(|namespaces| id.namespace.is_empty() || namespaces.contains("")) {
                    let message =
                        format!("{id}: Secret {name} is ambiguous, as only one of the two has a namespace; pass -n");
                    self.unchecked.push(remark(self.files, definition, message));
                } else {
                    undefined.insert(secret_id(id, name));
                }
            }
        }
        undefined
    }

    fn namespaces_of_managed_secrets<'d>(
        &self,
        definitions: &'d [Definition],
    ) -> HashMap<&'d Arc<str>, HashSet<&'d str>> {
        let mut namespaces = HashMap::<_, HashSet<&str>>::new();
        for Definition { object, .. } in definitions {
            let id = object.id();
            if !matches!(id.kind, Kind::Secret | Kind::ExternalSecret) {
                continue;
            }
            for name in secret_names(object) {
                if self.index.namespace(&id.namespace).secret(name).is_managed(self.index.policy.producers) {
                    namespaces.entry(name).or_default().insert(&id.namespace);
                }
            }
        }
        namespaces
    }
}

/// The first definition of each name, then the second of those that have one, and so on.
fn rounds(definitions: &[Definition]) -> Vec<Vec<&Definition>> {
    let mut rounds = Vec::<Vec<_>>::new();
    let mut times_seen = HashMap::<&Id, usize>::new();
    for definition in definitions {
        let round = times_seen.entry(definition.object.id()).or_default();
        if *round == rounds.len() {
            rounds.push(Vec::new());
        }
        rounds[*round].push(definition);
        *round += 1;
    }
    rounds
}

/// The Secrets whose definitions disagree, or may not be what reaches the cluster, each with the reason.
fn doubtful_secrets(definitions: &[Definition]) -> HashMap<Id, &'static str> {
    let mut doubtful = HashMap::new();
    let mut first_definitions = HashMap::<&Id, &Object>::new();
    for Definition { object, doubt, .. } in definitions {
        if matches!(object, Object::Workload(_)) {
            continue;
        }
        let first = *first_definitions.entry(object.id()).or_insert(object);
        let reason = match doubt {
            Some(doubt) => doubt,
            None if give_the_same_secret(first, object) => continue,
            None => DEFINED_TWICE,
        };
        for name in secret_names(first).chain(secret_names(object)) {
            doubtful.insert(secret_id(object.id(), name), reason);
        }
    }
    doubtful
}

fn give_the_same_secret(a: &Object, b: &Object) -> bool {
    match (a, b) {
        (Object::ExternalSecret(a), Object::ExternalSecret(b)) => {
            a.target == b.target
                && a.copied == b.copied
                && a.data_keys == b.data_keys
                && a.has_all_keys == b.has_all_keys
                && a.computes_annotations == b.computes_annotations
                && a.writes.unrepeatable == b.writes.unrepeatable
                && (a.writes.unrepeatable.is_empty() || a.refresh == b.refresh)
        }
        (Object::Secret(a), Object::Secret(b)) => {
            a.annotations == b.annotations && a.producers == b.producers && a.data_keys == b.data_keys
        }
        _ => true,
    }
}
