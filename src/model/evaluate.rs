//! The one evaluator behind admission, the background loop and every report. It judges the state that will hold
//! once the wiring plan is carried out, so nobody is told about an annotation that is about to be added.

mod secret;
mod workload;

pub use secret::{depends_on_match, external_secret_findings, missing_match, secret_findings};
pub use workload::workload_findings;

use super::finding::{Code, Finding, shorten};
use super::index::Namespace;
use super::marks::{Mark, Marks};
use super::object::{Id, Object};
use super::policy::Context;

/// The findings whose subject is this object.
pub fn findings(object: &Object, namespace: &Namespace, cx: &Context) -> Vec<Finding> {
    let (mut findings, target) = match object {
        Object::Workload(workload) => return workload_findings(workload, &namespace.sources_for(object), cx),
        Object::Secret(secret) => {
            let sources = namespace.sources(&secret.id.name);
            (secret_findings(secret, &sources, cx), Some(sources))
        }
        Object::ExternalSecret(writer) => {
            (external_secret_findings(writer, cx), writer.target.as_ref().map(|name| namespace.sources(name)))
        }
        Object::Namespace(_) => return Vec::new(),
    };
    let unmatched = target.and_then(|sources| missing_match(&sources, namespace.consumers(&sources.name), cx));
    findings.extend(unmatched.filter(|finding| finding.subject == *object.id()));
    findings
}

/// A value from the object, short enough to quote.
fn quote(value: &str) -> String {
    format!("{:?}", shorten(value, 40))
}

/// Labels that would have meant something as annotations, and are not there as annotations too.
fn mislabelled(subject: &Id, labels: &Marks, annotations: &[&Marks], cx: &Context) -> Vec<Finding> {
    // A Reloader may well select Secrets by a label that is named after one of its annotations.
    let selected = |mark| cx.reloader.lens.secret_labels.contains(cx.key(mark));
    let meant = |mark| mark != Mark::Wired && !annotations.iter().any(|marks| marks.has(mark)) && !selected(mark);
    let finding = |key: &str| {
        let message = format!("{key} does nothing as a label");
        Finding::new(subject, Code::Misplaced, message, format!("move {key} from labels to annotations"))
    };
    labels.iter().filter(|&(mark, _)| meant(mark)).map(|(mark, _)| finding(cx.key(mark))).collect()
}

#[cfg(test)]
mod tests;
