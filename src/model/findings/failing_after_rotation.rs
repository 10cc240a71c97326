//! `failing-after-rotation`: pods that started on a Secret's new data do not work, in a workload that was well before.

use super::advice;
use super::case::Case;
use super::code::Code;
use super::finding::Finding;

pub fn check(case: &Case) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (status, group, staleness) in case.checked_secrets() {
        let name = &staleness.secret.name;
        let Some(trial) = status.failure(0, group, staleness) else { continue };
        let fix = advice::for_failure(status, 0, group, staleness);
        findings.push(Finding {
            pods: trial.failing().iter().map(|tried| tried.pod.id.name.clone()).collect(),
            ..Finding::new(group.id, Code::FailingAfterRotation, trial.describe_failure(name).unwrap_or_default(), fix)
                .about(name)
        });
    }
    findings
}
