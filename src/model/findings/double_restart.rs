//! `double-restart`: two programs restart a workload for the same change, or Reloader does where delivery should.

use super::case::{Case, WiredWorkload};
use super::code::Code;
use super::finding::Finding;
use super::fix::Fix;
use crate::model::pairing::{Pairing, other_restarter};
use crate::model::reloader::rules::{Rule, WatchedType};
use crate::model::resource::annotations::Annotation;
use crate::model::resource::restarter::{OtherRestarter, WAVE_ANNOTATION};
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
        let stop_other = match other {
            OtherRestarter::Wave => format!("remove Wave's {WAVE_ANNOTATION}"),
            OtherRestarter::VaultSecretsOperator => "take the workload out of rolloutRestartTargets".to_owned(),
        };
        let fix =
            Fix::plain(format!("add {} to {}, or {stop_other}", secret.name, case.key(Annotation::SecretExclude)));
        findings.push(Finding::new(&workload.id, Code::DoubleRestart, message, fix).about(&secret.name));
    }
    findings
}

/// An exclude list would opt out of delivery too, and what restarts it for ConfigMaps must stay.
fn leave_reloader(rule: Rule, wired: &WiredWorkload, secret: &SecretWithWriters, case: &Case) -> Fix {
    let (_, annotations) = wired.maps().read_for(WatchedType::Secret);
    let (key, name) = (|annotation| case.key(annotation), &secret.name);
    Fix::plain(match rule {
        Rule::Auto if annotations.flag(Annotation::Auto) == Some(true) => {
            format!("replace {} with {}", key(Annotation::Auto), key(Annotation::ConfigMapAuto))
        }
        Rule::Auto => format!("remove {}", key(Annotation::SecretAuto)),
        Rule::ReloadList => format!("take {name} out of {}", key(Annotation::SecretReload)),
        Rule::SearchAndMatch => format!(
            "remove {} from the workload. If a ConfigMap needs it, remove match from Secret {name} instead",
            key(Annotation::Search)
        ),
        Rule::AutoReloadAll => "run Reloader without --auto-reload-all, or keep it out of this namespace".to_owned(),
    })
}
