//! `runs-job`: Reloader would run a Job or a CronJob each time that a Secret rotates.

use super::case::Case;
use super::code::Code;
use super::finding::Finding;
use super::fix::Fix;
use crate::model::pairing::{Pair, Pairing};
use crate::model::reloader::rules::Rule;
use crate::model::resource::annotations::Annotation;

pub fn check(case: &Case) -> Vec<Finding> {
    let Some(job) = case.workload().filter(|workload| workload.id.kind.is_job()) else { return Vec::new() };
    // A CronJob's own Jobs are left out, as it is the one to change.
    if job.is_ignored() || job.owner.as_ref().is_some_and(|owner| owner.starts_with("CronJob/")) {
        return Vec::new();
    }
    let mut findings = Vec::new();
    for secret in case.secrets.iter().filter(|secret| case.cx.is_managed(secret)) {
        let pair = Pair::new(job, secret);
        let pair = if case.cx.inject { pair.given_match(case.cx) } else { pair };
        if pair.pairing(case.cx) == Pairing::Restarts(Rule::SearchAndMatch) {
            let message = format!("Reloader would run this {} when Secret {} rotates", job.id.kind, secret.name);
            let fix = Fix::plain(format!(
                "remove its search, or add {} to {}",
                secret.name,
                case.key(Annotation::SecretExclude)
            ));
            findings.push(Finding::new(&job.id, Code::RunsJob, message, fix).about(&secret.name));
        }
    }
    findings
}
