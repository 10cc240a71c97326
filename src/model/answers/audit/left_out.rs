//! What a report did not judge. Every running container that reads a managed Secret is either judged or named here.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use crate::model::findings::case::Case;
use crate::model::index::Index;
use crate::model::resource::certificate::Certificate;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::object::Object;
use crate::model::resource::producer::Producer;
use crate::model::resource::workload::Workload;
use crate::model::staleness::Freshness;
use crate::model::staleness::certificate;
use crate::model::staleness::container::Evidence;
use crate::model::staleness::pods::{Exemption, PodStaleness, staleness_by_secret};
use crate::model::text::{count, some_of};

pub(super) fn of_case(case: &Case) -> Vec<String> {
    let mut lines = case.workload().map(|workload| of_workload(workload, case)).unwrap_or_default();
    for staleness in &case.staleness_by_secret {
        lines.extend(of_staleness(staleness, case));
    }
    if let (Object::Secret(stored), Some(secret)) = (case.object, case.target())
        && case.cx.visibility.pods
        && case.cx.is_managed(secret)
        && certificate::present(stored) == Some(Certificate::Unreadable)
    {
        lines.push(format!("{}: when its certificate ends, as tls.crt cannot be parsed", stored.id));
    }
    lines
}

/// cert-manager's Secrets that `--secrets` leaves out.
pub fn uncovered_certificates<'a>(index: &Index, subjects: impl IntoIterator<Item = &'a Object>) -> Option<String> {
    let is_left_out = |subject: &&Object| match subject {
        Object::Secret(stored) => {
            stored.producers.has(Producer::CertManager)
                && !index.namespace(&stored.id.namespace).secret(&stored.id.name).is_managed(index.policy.producers)
        }
        _ => false,
    };
    let names = BTreeSet::from_iter(
        subjects
            .into_iter()
            .filter(is_left_out)
            .map(|secret| format!("{}/{}", secret.id().namespace, secret.id().name)),
    );
    let producers = widened(index, "cert-manager");
    (!names.is_empty()).then(|| {
        format!(
            "the certificates in {} of cert-manager ({}): add --secrets {producers}",
            count(names.len(), "Secret"),
            some_of(&names)
        )
    })
}

fn of_workload(workload: &Workload, case: &Case) -> Vec<String> {
    let (id, cx) = (&workload.id, case.cx);
    let mut lines = Vec::new();
    if workload.borrows_template && cx.policy.covers(workload) {
        lines.push(format!("{id}: it takes its pod template from workloadRef, which Reloader does not follow"));
    }
    let consumes_managed = case.secrets.iter().any(|secret| cx.is_managed(secret) && workload.consumes(&secret.name));
    if !consumes_managed || workload.deleting || id.kind.is_job() {
        return lines;
    }
    if !cx.policy.workloads.contains(&id.kind) {
        if !workload.is_ignored() {
            lines.push(kind_not_covered(id));
        }
    } else if cx.visibility.pods && workload.has_ready_pods && case.namespace.pods_of(workload).is_empty() {
        lines.push(format!("{id}: staleness, as none of its pods was found"));
    }
    lines
}

fn kind_not_covered(id: &Id) -> String {
    format!("{id}: it consumes a managed Secret, and its kind is not in --workloads")
}

fn of_staleness(staleness: &PodStaleness, case: &Case) -> Option<String> {
    let (id, name) = (case.object.id(), &staleness.secret.name);
    let secret = Id::new(Kind::Secret, &id.namespace, name);
    if staleness.pods.is_empty() {
        return None;
    }
    if staleness.secret.stored.is_none() {
        // Our wiring shows that the workload once had a managed Secret.
        let was_managed = staleness.secret.is_known() || case.workload().is_some_and(Workload::is_wired);
        let is_gone = was_managed && case.cx.visibility.secrets;
        return is_gone.then(|| format!("{id}: staleness for Secret {name}, which does not exist"));
    }
    match staleness.exemption {
        Some(Exemption::NotManaged) => None,
        Some(Exemption::NotCovered) if !case.cx.policy.workloads.contains(&id.kind) => Some(kind_not_covered(id)),
        Some(Exemption::NotCovered) => {
            Some(format!("{id}: it consumes a managed Secret, and --skip-owned leaves it out"))
        }
        Some(Exemption::CheckDisabledOnSecret) => {
            Some(format!("{secret}: staleness, as it has secretwire.dev/rotation-check: disabled"))
        }
        Some(Exemption::CheckDisabledOnWorkload) => {
            Some(format!("{id}: staleness, as it has secretwire.dev/rotation-check: disabled"))
        }
        None => {
            let judged = staleness.staying().find(|judged| judged.freshness() == Freshness::Unchecked)?;
            Some(match judged.evidence {
                Evidence::NoRecordOfWrites if staleness.secret.stored.as_ref()?.bound.is_none() => {
                    format!("{secret}: staleness, as no field manager owns its data")
                }
                Evidence::NoRecordOfWrites => {
                    format!("{secret}: staleness, as the time in its managedFields cannot be right")
                }
                _ => format!("{}: staleness, as its status does not tell when it started", judged.pod.id),
            })
        }
    }
}

/// The Secrets that `--secrets` leaves out and that were written after some pod that reads them started.
pub fn unmanaged_changes<'a>(
    index: &Index,
    subjects: impl IntoIterator<Item = &'a Object>,
    now: Timestamp,
) -> Vec<String> {
    let mut by_flag = BTreeMap::<&str, BTreeSet<String>>::new();
    for subject in subjects {
        let cx = index.context_for_report(&subject.id().namespace, now);
        let namespace = index.namespace(cx.namespace);
        let Some(group) = namespace.pod_group(subject) else { continue };
        if group.pods.iter().flat_map(|pod| pod.secrets()).all(|name| cx.is_managed(&namespace.secret(name))) {
            continue;
        }
        for staleness in staleness_by_secret(&group, namespace, &cx) {
            if staleness.exemption == Some(Exemption::NotManaged)
                && staleness.staying().any(|judged| judged.evidence.change_time().is_some())
                && let Some(producer) =
                    staleness.secret.stored.as_ref().and_then(|stored| stored.producers.iter().next())
            {
                by_flag
                    .entry(producer.name())
                    .or_default()
                    .insert(format!("{}/{}", cx.namespace, staleness.secret.name));
            }
        }
    }
    let line = |(flag, names): (&str, BTreeSet<String>)| {
        let (how_many, names) = (count(names.len(), "Secret"), some_of(&names));
        let flag = widened(index, flag);
        format!(
            "{how_many} that --secrets does not cover may have changed while pods were running ({names}): add --secrets {flag}"
        )
    };
    by_flag.into_iter().map(line).collect()
}

/// The value of `--secrets` that covers this producer too. The flag replaces the coverage, and does not add to it.
fn widened(index: &Index, producer: &str) -> String {
    let covered = index.policy.producers.iter().map(Producer::name).filter(|_| producer != "all");
    Vec::from_iter(covered.map(str::to_owned).chain([producer.to_owned()])).join(",")
}

/// The namespaces that are out of scope.
pub struct SkippedNamespaces {
    pub names: BTreeSet<String>,
    /// A line for each in which pods read managed Secrets.
    pub unchecked: Vec<String>,
}

pub fn skipped_namespaces(index: &Index) -> SkippedNamespaces {
    let mut skipped = SkippedNamespaces { names: BTreeSet::new(), unchecked: Vec::new() };
    for name in index.namespace_names() {
        let namespace = index.namespace(&name);
        if index.policy.in_scope(&name, namespace.labels.as_deref()) {
            continue;
        }
        let reads_managed = |object: &Object| match object {
            Object::Pod(pod) => {
                pod.secret_uses.iter().any(|used| namespace.secret(&used.secret).is_managed(index.policy.producers))
            }
            _ => false,
        };
        if namespace.objects().any(reads_managed) {
            skipped.unchecked.push(format!(
                "namespace {name}: it is out of scope, and pods there read managed Secrets; audit it with -n {name}"
            ));
        }
        skipped.names.insert(name.to_string());
    }
    skipped
}
