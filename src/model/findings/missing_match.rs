//! `missing-match`: a workload has, or needs, `search`, and the Secret lacks the other half.

use super::case::{Audience, Case};
use super::code::Code;
use super::finding::Finding;
use super::fix::Fix;
use crate::model::pairing::restart_loop::would_loop;
use crate::model::pairing::{Gap, Pair, Pairing, obstacle, wants_restarts};
use crate::model::policy::Context;
use crate::model::reloader::rules::AnnotationMap;
use crate::model::resource::annotations::{Annotation, Annotations};
use crate::model::resource::id::Id;
use crate::model::resource::secret::SecretWithWriters;
use crate::model::resource::workload::Workload;
use crate::model::wiring;

/// Its subject is the first ExternalSecret that writes the Secret, else the Secret.
pub fn check(case: &Case) -> Vec<Finding> {
    let is_hidden = |name| case.secrets.iter().any(|secret| secret.name == name && case.cx.is_hidden(secret));
    let mut findings = by_what_is_seen(case);
    // A Secret that cannot be read may have `match` all the same.
    findings.retain(|finding| !finding.secret.clone().is_some_and(is_hidden));
    findings
}

/// Whether only the Secret itself could tell, and it cannot be read.
pub fn is_unchecked(case: &Case) -> bool {
    case.target().is_some_and(|secret| case.cx.is_hidden(secret)) && !by_what_is_seen(case).is_empty()
}

fn by_what_is_seen(case: &Case) -> Vec<Finding> {
    if case.audience == Audience::Admission
        && let Some(workload) = case.workload()
    {
        return case.secrets.iter().filter_map(|secret| missing_match(secret, [workload], case.cx)).collect();
    }
    let Some(secret) = case.target() else { return Vec::new() };
    match missing_match(secret, case.namespace.consumers(&secret.name), case.cx) {
        Some(finding) if case.audience == Audience::Admission || finding.subject == *case.object.id() => vec![finding],
        _ => Vec::new(),
    }
}

fn missing_match<'a>(
    secret: &SecretWithWriters,
    consumers: impl IntoIterator<Item = &'a Workload>,
    cx: &Context,
) -> Option<Finding> {
    let lacks_match = wants_restarts(secret, cx)
        && !secret.annotations().is_set(Annotation::Match)
        && !secret.has_unknown_annotations()
        && !would_loop(secret)
        && !wiring::will_add_match(secret, cx);
    if !lacks_match {
        return None;
    }
    let dependent = consumers.into_iter().find(|workload| depends_on_match(workload, secret, cx))?;
    let (subject, fix) = add_match(secret, cx)?;
    let message =
        format!("Secret {} lacks match, which {} {} depends on", secret.name, dependent.id.kind, dependent.id.name);
    Some(Finding::new(subject, Code::MissingMatch, message, fix).about(&secret.name))
}

/// The object that answers for the Secret's `match`, and the way to add one that lasts.
pub(super) fn add_match<'a>(secret: &'a SecretWithWriters, cx: &Context) -> Option<(&'a Id, Fix)> {
    let (subject, path, source) = match secret.writers.first() {
        Some(writer) => (&writer.id, writer.annotations_path(), writer.annotation_source()),
        None => {
            let stored = secret.stored.as_ref()?;
            (&stored.id, AnnotationMap::Metadata.path(), stored.annotation_source.as_deref().cloned())
        }
    };
    let key = cx.key(Annotation::Match).to_owned();
    let fix = match source {
        Some(source) => Fix::AnnotateSource { key, source },
        None if path == AnnotationMap::Metadata.path() => {
            Fix::plain(format!("annotate {} {} with {key}: \"true\"", subject.kind, subject.name))
        }
        None => Fix::plain(format!("add {key}: \"true\" to {path}")),
    };
    Some((subject, fix))
}

/// Whether the workload is paired through `match` alone, or will be once it has the `search` that it lacks.
pub fn depends_on_match(workload: &Workload, secret: &SecretWithWriters, cx: &Context) -> bool {
    if !cx.policy.covers(workload) || workload.deleting {
        return false;
    }
    let mut with_bare_secret = Pair { on_secret: Annotations::default(), ..Pair::new(workload, secret) };
    // A `search` of ours that does harm is about to be taken off.
    let without_search = obstacle(workload).map(|_| workload.annotations.without_ours(Annotation::Search));
    with_bare_secret.on_workload = without_search.as_ref().unwrap_or(&workload.annotations);
    match with_bare_secret.pairing(cx) {
        Pairing::Unpaired(Gap::NoMatch | Gap::UnstableData) | Pairing::Unknown(_) => true,
        Pairing::Unpaired(Gap::NoSearch | Gap::MisreadOnWorkload(_)) => obstacle(workload).is_none(),
        Pairing::Unpaired(_)
        | Pairing::Delivered
        | Pairing::ByProducer
        | Pairing::Restarts(_)
        | Pairing::OptedOut(_) => false,
    }
}
