//! The one evaluator behind admission, the background loop and every report. It judges the state that will hold
//! once the wiring plan is carried out, so nobody is told about an annotation that is about to be added.

pub mod finding;
pub mod runtime;
pub mod secret;
pub mod workload;

pub use runtime::{missing_key, operator_managed};
pub use secret::{external_secret_findings, missing_match, secret_findings};
pub use workload::workload_findings;

use crate::model::findings::finding::{Code, Finding};
use crate::model::index::namespace::Namespace;
use crate::model::policy::Context;
use crate::model::resource::annotations::{Annotation, Annotations};
use crate::model::resource::id::Id;
use crate::model::resource::object::Object;
use crate::model::resource::secret::SecretWithWriters;
use crate::model::resource::workload::Workload;

/// The findings whose subject is this object.
pub fn findings(object: &Object, namespace: &Namespace, cx: &Context) -> Vec<Finding> {
    let (mut findings, target) = match object {
        Object::Workload(workload) => return of_workload(workload, &namespace.sources_for(object), namespace, cx),
        Object::Secret(secret) => {
            let sources = namespace.sources(&secret.id.name);
            (secret_findings(secret, &sources, cx), Some(sources))
        }
        Object::ExternalSecret(writer) => {
            let mut findings = external_secret_findings(writer, cx);
            findings.extend(runtime::sync_findings(writer, namespace, cx));
            (findings, writer.target.as_ref().map(|name| namespace.sources(name)))
        }
        Object::Namespace(_) | Object::Pod(_) => return Vec::new(),
    };
    let unmatched = target.and_then(|sources| missing_match(&sources, namespace.consumers(&sources.name), cx));
    findings.extend(unmatched.filter(|finding| finding.subject == *object.id()));
    findings
}

fn of_workload(
    workload: &Workload,
    secrets: &[SecretWithWriters],
    namespace: &Namespace,
    cx: &Context,
) -> Vec<Finding> {
    if workload.id.kind.is_job() {
        return secrets.iter().filter_map(|sources| runtime::runs_job(workload, sources, cx)).collect();
    }
    let mut findings = workload_findings(workload, secrets, cx);
    findings.extend(secrets.iter().filter_map(|sources| missing_key(workload, sources, cx)));
    findings.extend(runtime::stale(workload, secrets, namespace, cx));
    if cx.policy.covers(workload)
        && secrets.iter().any(|sources| cx.rotates(sources) && workload.consumes(&sources.name))
    {
        findings.extend(operator_managed(workload));
    }
    findings
}

/// Labels that would have meant something as annotations, and are not there as annotations too.
fn mislabelled(subject: &Id, labels: &Annotations, annotations: &[&Annotations], cx: &Context) -> Vec<Finding> {
    // A Reloader may well select Secrets by a label that is named after one of its annotations.
    let selected = |annotation| cx.reloader.decode_options.secret_labels.contains(cx.key(annotation));
    let meant = |annotation| {
        annotation != Annotation::Wired
            && !annotations.iter().any(|annotations| annotations.has(annotation))
            && !selected(annotation)
    };
    let finding = |annotation| {
        let key = cx.key(annotation);
        let message = format!("{key} does nothing as a label");
        Finding::new(subject, Code::Misplaced, message, format!("move {key} from labels to annotations")).at(annotation)
    };
    labels.iter().filter(|&(annotation, _)| meant(annotation)).map(|(annotation, _)| finding(annotation)).collect()
}

#[cfg(test)]
mod tests;
