//! `double-restart`: Reloader and another program both restart a workload for the same change.

use super::case::Case;
use super::code::Code;
use super::finding::Finding;
use super::fix::Fix;
use crate::model::resource::annotations::Annotation;
use crate::model::resource::producer::Producer;
use crate::model::resource::restarter::OtherRestarter;
use crate::model::resource::secret::SecretWithWriters;
use crate::model::resource::workload::Workload;

pub fn check(case: &Case) -> Vec<Finding> {
    let Some(wired) = &case.wired else { return Vec::new() };
    let workload = wired.workload;
    let mut findings = Vec::new();
    for (secret, _) in wired.pairings.iter().filter(|(_, pairing)| pairing.restarts()) {
        let mut others = workload.other_restarters.iter().copied();
        let Some(other) = others.find(|&other| acts_on(other, workload, secret)) else { continue };
        let message = format!("{} and Reloader both restart it when Secret {} rotates", other.name(), secret.name);
        let fix =
            Fix::KeepOneRestarter { other, key: case.key(Annotation::SecretExclude), secret: secret.name.clone() };
        findings.push(Finding::new(&workload.id, Code::DoubleRestart, message, fix).about(&secret.name));
    }
    findings
}

fn acts_on(restarter: OtherRestarter, workload: &Workload, secret: &SecretWithWriters) -> bool {
    match restarter {
        OtherRestarter::Wave => workload.consumes(&secret.name),
        OtherRestarter::VaultSecretsOperator => {
            secret.stored.as_ref().is_some_and(|stored| stored.producers.has(Producer::VaultSecretsOperator))
        }
    }
}
