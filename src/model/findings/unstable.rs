//! `unstable-data` and `conflicting-writers`: a Secret's data changes although no credential does. Where that keeps
//! `match` off the Secret, these stand in for `missing-match`.

use super::case::{Audience, Case};
use super::code::Code;
use super::finding::Finding;
use super::fix::Fix;
use super::missing_match::{add_match, depends_on_match};
use crate::model::pairing::restart_loop::{ChangeCause, Instability, instabilities};
use crate::model::pairing::{Pair, secret_opt_out};
use crate::model::resource::annotations::Annotation;
use crate::model::resource::external_secret::ExternalSecret;
use crate::model::resource::secret::SecretWithWriters;
use crate::model::text::span;

pub fn unstable_data(case: &Case) -> Vec<Finding> {
    with_code(case, Code::UnstableData)
}

pub fn conflicting_writers(case: &Case) -> Vec<Finding> {
    with_code(case, Code::ConflictingWriters)
}

/// At most one for each Secret, about the cause that changes it most often.
fn with_code(case: &Case, code: Code) -> Vec<Finding> {
    let mut findings = Vec::new();
    for secret in case.secrets {
        let mut told = instabilities(secret);
        told.retain(|each| code_of(each.cause) == code && is_told(each, secret, case));
        if let Some(worst) = told.iter().min_by_key(|each| (each.period.is_none(), each.period))
            && may_restart_someone(secret, case)
        {
            findings.push(finding(worst, secret, case));
        }
    }
    findings
}

fn code_of(cause: ChangeCause) -> Code {
    match cause {
        ChangeCause::Template { .. } => Code::UnstableData,
        ChangeCause::Overwriting(_) | ChangeCause::Refused(_) => Code::ConflictingWriters,
    }
}

/// The first is the finding's subject.
fn writers<'a>(cause: &'a ChangeCause) -> &'a [&'a ExternalSecret] {
    match cause {
        ChangeCause::Template { writer, .. } => std::slice::from_ref(writer),
        ChangeCause::Overwriting(both) | ChangeCause::Refused(both) => both,
    }
}

/// At admission, whoever applies one of the writers hears of it, and so does whoever applies a workload that it
/// leaves unpaired.
fn is_told(instability: &Instability, secret: &SecretWithWriters, case: &Case) -> bool {
    let (id, writers) = (case.object.id(), writers(&instability.cause));
    match (case.audience, case.workload()) {
        (Audience::Admission, Some(workload)) => {
            withholds_match(instability, secret) && depends_on_match(workload, secret, case.cx)
        }
        (Audience::Admission, None) => writers.iter().any(|writer| writer.id == *id),
        (Audience::Reconciler | Audience::Report, _) => writers[0].id == *id,
    }
}

fn withholds_match(instability: &Instability, secret: &SecretWithWriters) -> bool {
    instability.is_loop() && !secret.own_annotations().has(Annotation::Match)
}

/// A Secret that opts out still restarts a workload that has `auto`.
fn may_restart_someone(secret: &SecretWithWriters, case: &Case) -> bool {
    let annotations = secret.annotations();
    if !case.cx.is_managed(secret) || annotations.is_ignored() {
        return false;
    }
    let mut consumers = case.namespace.consumers(&secret.name);
    secret_opt_out(&annotations).is_none()
        || consumers.any(|workload| Pair::new(workload, secret).pairing(case.cx).restarts())
}

fn finding(instability: &Instability, secret: &SecretWithWriters, case: &Case) -> Finding {
    let name = &secret.name;
    let separate = |[first, second]: [&ExternalSecret; 2], fault: String| {
        let both = format!("{} and {}", first.id.name, second.id.name);
        let fix = format!("give {both} separate targets, or creationPolicy: Merge and different keys");
        (format!("ExternalSecrets {both} {fault}"), fix)
    };
    let (mut message, mut fix) = match instability.cause {
        ChangeCause::Template { function, .. } => {
            let period = span(instability.period.unwrap_or_default());
            let fix = format!("replace {function} with a value kept at the provider");
            (format!("{function} in the template changes Secret {name} every {period}"), fix)
        }
        ChangeCause::Overwriting(both) => separate(both, format!("overwrite each other's data in Secret {name}")),
        ChangeCause::Refused(both) => {
            separate(both, format!("both target Secret {name}, and ESO lets only its owner write it"))
        }
    };
    if withholds_match(instability, secret)
        && let Some((_, add_match)) = add_match(secret, case.cx)
    {
        message += ", so secretwire gives it no match";
        fix += &format!(", or accept the restarts and {add_match}");
    }
    let subject = &writers(&instability.cause)[0].id;
    Finding::new(subject, code_of(instability.cause), message, Fix::EditWriter(fix)).about(name)
}
