//! `failing-after-rotation`: pods that started on a Secret's new data do not work, in a workload that was well before.

use super::case::Case;
use super::code::Code;
use super::finding::Finding;
use super::fix::Fix;
use crate::model::staleness::trial::Trial;

pub fn check(case: &Case) -> Vec<Finding> {
    let Some(group) = case.pod_group.as_ref().filter(|group| group.has_trouble()) else { return Vec::new() };
    let mut findings = Vec::new();
    for staleness in case.staleness_by_secret.iter().filter(|staleness| staleness.exemption.is_none()) {
        let name = &staleness.secret.name;
        let Some(trial) = Trial::of(group, staleness, case.cx.now).filter(|trial| trial.blames_rotation) else {
            continue;
        };
        let Some(message) = trial.describe_failure(name) else { continue };
        findings.push(Finding {
            pods: trial.failing.iter().map(|(pod, _)| pod.id.name.clone()).collect(),
            ..Finding::new(group.id, Code::FailingAfterRotation, message, Fix::CheckValue(name.clone())).about(name)
        });
    }
    findings
}
