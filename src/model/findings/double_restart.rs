//! `double-restart`: two programs restart a workload for the same change, or Reloader does where delivery should.

use super::case::{Case, WiredWorkload};
use super::code::Code;
use super::finding::Finding;
use super::fix::Fix;
use crate::model::pairing::{Pairing, other_restarter};
use crate::model::reloader::rules::{Rule, WatchedType};
use crate::model::resource::annotations::Annotation;
use crate::model::resource::secret::SecretWithWriters;

pub fn check(case: &Case) -> Vec<Finding> {
    let Some(wired) = &case.wired else { return Vec::new() };
    let workload = wired.workload;
    let mut findings = Vec::new();
    for (secret, pairing) in
        wired.pairings.iter().filter(|(_, pairing)| matches!(pairing, Pairing::Restarts(_) | Pairing::Delivered))
    {
        if let (Pairing::Restarts(rule), true) = (pairing, case.cx.delivers_secret(secret)) {
            let message = format!(
                "Reloader still restarts it for Secret {}, so secretwire cannot pace or halt that",
                secret.name
            );
            findings.push(
                Finding::new(&workload.id, Code::DoubleRestart, message, leave_reloader(*rule, wired, secret, case))
                    .about(&secret.name),
            );
            continue;
        }
        let Some(other) = other_restarter(workload, secret) else { continue };
        let ours = if *pairing == Pairing::Delivered { "secretwire" } else { "Reloader" };
        let message = format!("{} and {ours} both restart it when Secret {} rotates", other.name(), secret.name);
        let fix =
            Fix::KeepOneRestarter { other, key: case.key(Annotation::SecretExclude), secret: secret.name.clone() };
        findings.push(Finding::new(&workload.id, Code::DoubleRestart, message, fix).about(&secret.name));
    }
    findings
}

/// An exclude list would opt out of delivery too, and what restarts it for ConfigMaps must stay.
fn leave_reloader(rule: Rule, wired: &WiredWorkload, secret: &SecretWithWriters, case: &Case) -> Fix {
    let (_, annotations) = wired.maps().read_for(WatchedType::Secret);
    match rule {
        Rule::Auto if annotations.flag(Annotation::Auto) == Some(true) => {
            Fix::ReplaceAnnotation { key: case.key(Annotation::Auto), with: case.key(Annotation::ConfigMapAuto) }
        }
        Rule::Auto => Fix::Remove { key: case.key(Annotation::SecretAuto) },
        Rule::ReloadList => Fix::Unlist { key: case.key(Annotation::SecretReload), secret: secret.name.clone() },
        Rule::SearchAndMatch => Fix::Unpair { search: case.key(Annotation::Search), secret: secret.name.clone() },
        Rule::AutoReloadAll => Fix::NarrowReloader,
    }
}
