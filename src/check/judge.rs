//! Runs the evaluator over the objects in some files, and withholds each verdict that rests on a guess.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::cluster_external_secret::spread;
use super::collect::{Collection, Placed};
use super::discover::Source;
use super::locate::{self, Located};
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

pub struct Verdict {
    /// In the order of the files.
    pub located: Vec<Located>,
    pub assessment: Assessment,
    pub objects: usize,
    pub skipped: Vec<Remark>,
    pub failures: Vec<Remark>,
    /// Secrets that a workload references and no manifest defines.
    pub undefined: BTreeSet<Id>,
}

type SecretName = (Arc<str>, Arc<str>);

pub fn judge(sources: &[Source], default_namespace: &str, policy: Arc<Policy>) -> Verdict {
    let mut index = Index::new(policy);
    index.visibility = Visibility::MANIFESTS;
    let Collection { mut placed, objects, mut skipped, mut unchecked, failures, .. } =
        Collection::of(sources, default_namespace, &index.reloader.decode_options);
    spread(&mut placed);
    let remark = |placed: &Placed, message: String| sources[placed.origin.source].remark(Some(placed.at), message);
    placed
        .extract_if(.., |placed| placed.object.id().kind == Kind::Namespace)
        .for_each(|placed| index.load(placed.object));
    placed.retain(|placed| {
        let namespace = &placed.object.id().namespace;
        let in_scope = index.policy.in_scope(namespace, index.namespace(namespace).labels.as_deref());
        skipped.extend((!in_scope).then(|| remark(placed, format!("namespace {namespace} is out of scope"))));
        in_scope
    });
    let doubtful = doubtful_secrets(&placed);
    let mut assessment = Assessment::default();
    let mut found = Vec::new();

    // Overlays and clusters often define one name several times. Each definition takes its turn in the index.
    for round in rounds(&placed) {
        round.iter().for_each(|placed| index.load(placed.object.clone()));
        for placed in round {
            let id = placed.object.id();
            let doubt_about = |name: &Arc<str>| doubtful.get(&(id.namespace.clone(), name.clone()));
            let mut own = Assessment::of(&index, [&placed.object], Timestamp::now());
            let is_workload = matches!(placed.object, Object::Workload(_));
            let is_guess = |finding: &Finding| {
                let is_joint = is_workload || finding.code == Code::MissingMatch;
                placed.doubt.is_some() || (is_joint && finding.secret.as_ref().and_then(doubt_about).is_some())
            };
            let is_restated = |finding: &Finding| {
                finding.code == Code::BadValue && placed.unquoted.iter().any(|own| own.annotation == finding.annotation)
            };
            let findings = std::mem::take(&mut own.findings).into_iter().filter(|finding| !is_restated(finding));
            let (guesses, certain): (Vec<_>, Vec<_>) = findings.partition(is_guess);
            found.extend(placed.unquoted.iter().cloned().chain(certain).map(|finding| (placed, finding)));

            let is_covered = index.policy.workloads.contains(&id.kind);
            let secret_doubt =
                secret_names(&placed.object).filter(|_| is_workload).find_map(|name| Some((name, doubt_about(name)?)));
            let doubt = placed.doubt.filter(|_| is_covered || !guesses.is_empty()).map(str::to_owned);
            let doubt =
                doubt.or(secret_doubt.filter(|_| is_covered).map(|(name, why)| format!("Secret {name}: {why}")));
            unchecked.extend(own.unchecked.iter().map(|line| remark(placed, line.clone())));
            match doubt {
                Some(doubt) => unchecked.push(remark(placed, format!("{id}: {doubt}"))),
                None => assessment.counts += own.counts,
            }
            assessment.patches.extend(own.patches.into_iter().filter(|_| guesses.is_empty()));
        }
    }

    let undefined = undefined_secrets(&placed, &index, |placed, message| unchecked.push(remark(placed, message)));
    let located = locate::locate(sources, found, &index.reloader.decode_options.keys);
    assessment.unchecked = unchecked.iter().map(Remark::to_string).collect();
    skipped.sort();
    skipped.dedup();
    Verdict { located, assessment, objects, skipped, failures, undefined }
}

/// The first definition of each name, then the second of those that have one, and so on.
fn rounds(placed: &[Placed]) -> Vec<Vec<&Placed>> {
    let (mut rounds, mut seen) = (Vec::<Vec<_>>::new(), HashMap::<&Id, usize>::new());
    for each in placed {
        let round = *seen.entry(each.object.id()).and_modify(|count| *count += 1).or_default();
        rounds.resize_with(rounds.len().max(round + 1), Vec::new);
        rounds[round].push(each);
    }
    rounds
}

/// The Secrets whose definitions disagree, or may not be what reaches the cluster.
fn doubtful_secrets(placed: &[Placed]) -> HashMap<SecretName, &'static str> {
    let (mut doubtful, mut first) = (HashMap::new(), HashMap::<&Id, &Object>::new());
    for Placed { object, doubt, .. } in placed.iter().filter(|placed| !matches!(placed.object, Object::Workload(_))) {
        let earlier = *first.entry(object.id()).or_insert(object);
        let agrees = match (earlier, object) {
            (Object::ExternalSecret(a), Object::ExternalSecret(b)) => {
                (&a.target, &a.copied, &a.data_keys, a.has_all_keys, a.computes_annotations)
                    == (&b.target, &b.copied, &b.data_keys, b.has_all_keys, b.computes_annotations)
            }
            (Object::Secret(a), Object::Secret(b)) => {
                (&a.annotations, a.producers, &a.data_keys) == (&b.annotations, b.producers, &b.data_keys)
            }
            _ => true,
        };
        let ambiguous =
            "its name is ambiguous, as it is defined more than once and differently; check each folder on its own";
        if let Some(why) = doubt.or((!agrees).then_some(ambiguous)) {
            let names = secret_names(earlier).chain(secret_names(object));
            doubtful.extend(names.map(|name| ((object.id().namespace.clone(), name.clone()), why)));
        }
    }
    doubtful
}

/// `ambiguous` is told of those that a manifest may well define, in a namespace that one of the two does not name.
fn undefined_secrets(placed: &[Placed], index: &Index, mut ambiguous: impl FnMut(&Placed, String)) -> BTreeSet<Id> {
    let mut homes = BTreeMap::<&Arc<str>, HashSet<&str>>::new();
    for object in placed.iter().map(|placed| &placed.object).filter(|object| !matches!(object, Object::Workload(_))) {
        let id = object.id();
        let is_managed =
            |name: &&Arc<str>| index.namespace(&id.namespace).secret(name).is_managed(index.policy.producers);
        for name in secret_names(object).filter(is_managed).filter(|_| id.kind != Kind::ClusterExternalSecret) {
            homes.entry(name).or_default().insert(&id.namespace);
        }
    }
    let mut undefined = BTreeSet::new();
    for each in placed.iter().filter(|placed| index.policy.workloads.contains(&placed.object.id().kind)) {
        let id = each.object.id();
        for name in secret_names(&each.object).filter(|name| !index.namespace(&id.namespace).secret(name).is_known()) {
            if homes.get(name).is_some_and(|homes| id.namespace.is_empty() || homes.contains("")) {
                ambiguous(
                    each,
                    format!("{id}: Secret {name} is ambiguous, as only one of the two has a namespace; pass -n"),
                );
            } else {
                undefined.insert(Id::new(Kind::Secret, &id.namespace, name));
            }
        }
    }
    undefined
}
