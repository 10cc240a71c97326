//! `no-reloader`: the annotations are beside the point, as no Reloader would act on them.

use super::case::Case;
use super::code::Code;
use super::command::{Action, Command};
use super::finding::Finding;
use super::fix::Fix;
use crate::model::pairing::Pairing;
use crate::model::pairing::no_reloader::{self, NoReloader};
use crate::model::policy::ReloaderSearch;
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::secret::SecretWithWriters;

pub fn check(case: &Case) -> Vec<Finding> {
    let Some(wired) = &case.wired else { return Vec::new() };
    if case.cx.visibility.reloader != ReloaderSearch::Complete {
        return Vec::new();
    }
    let mut findings = Vec::new();
    for (secret, pairing) in &wired.pairings {
        if wired.workload.consumes(&secret.name)
            && !matches!(pairing, Pairing::OptedOut(_))
            && !case.cx.delivers_secret(secret)
        {
            let cause = no_reloader::why(wired.workload, secret, case.cx);
            findings.extend(cause.map(|cause| finding(cause, &wired.workload.id, secret, case)));
        }
    }
    findings
}

/// Its subject is the widest thing that no Reloader covers, so that one cause gives one finding.
fn finding(cause: NoReloader, workload: &Id, secret: &SecretWithWriters, case: &Case) -> Finding {
    let (namespace, message) = (&workload.namespace, cause.to_string());
    let on = |subject: &Id, fix| Finding::new(subject, Code::NoReloader, message, fix);
    let whole_namespace = Id::new(Kind::Namespace, namespace, namespace);
    match cause {
        NoReloader::NoneInNamespace => on(
            &whole_namespace,
            Fix::plain("install Reloader, or check its RBAC and its flags for namespaces and Secrets"),
        ),
        NoReloader::NotReady(id) => {
            on(&whole_namespace, Fix::Describe(Command::new(Action::Describe(id), case.cx.policy)))
        }
        NoReloader::SecretNotSelected => {
            let fix = Fix::EditWriter("give the Secret the labels that Reloader selects".to_owned());
            on(&Id::new(Kind::Secret, namespace, &secret.name), fix).about(&secret.name)
        }
        NoReloader::KindNotWatched { flag, .. } => on(workload, Fix::plain(format!("run Reloader with --{flag}=true"))),
    }
}
