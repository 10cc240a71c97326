//! Warnings, and the few findings that become a denial.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::response::{Answer, Decision, notice};
use super::{Admission, Webhook};
use crate::cluster::history;
use crate::model::findings::finding::{Code, Finding};
use crate::model::policy::Validate;
use crate::model::resource::annotations::Annotation;
use crate::model::resource::object::Object;
use crate::model::resource::secret::Secret;
use crate::serve::webhook::lookup::Wanted;

/// The API server cuts warnings short past 4,096 characters in all, from every webhook together.
const MAX_LINES: usize = 8;
const CONFIRM_DEADLINE: Duration = Duration::from_millis(1200);

pub async fn validate(webhook: &Webhook, admission: &mut Admission<'_>, answer: &mut Answer) {
    let mode = admission.facts.validate_mode();
    if admission.facts.labels.is_none() || admission.facts.in_doubt {
        answer.audit.insert("unchecked", "a live read failed, or was over the rate limit".to_owned());
        if answer.decision == Decision::Allowed {
            answer.decision = Decision::Unchecked;
        }
    }
    if mode == Validate::Off {
        return;
    }
    if admission.facts.in_doubt {
        answer.warnings.push(notice("a Secret that this references could not be looked up, and is unchecked"));
    }
    let (mut findings, mut faults) = judge(admission);
    if mode != Validate::Deny {
        faults.clear();
    } else if !faults.is_empty() {
        match tokio::time::timeout(CONFIRM_DEADLINE, confirm(webhook, admission, &faults)).await {
            Ok(Some(true)) => {
                let suspected = std::mem::take(&mut faults);
                (findings, faults) = judge(admission);
                faults.retain(|fault| fault.is_among(&suspected));
            }
            Ok(Some(false)) => faults.clear(),
            _ => {
                faults.clear();
                answer.warnings.push(notice("not denied, as a live read could not confirm the fault"));
            }
        }
    }
    report(&findings, &faults, answer);
}

/// All findings, and those among them that are new wiring errors which this very object can fix.
fn judge(admission: &mut Admission) -> (Vec<Finding>, Vec<Finding>) {
    let old = matches!(admission.object, Object::ExternalSecret(_)).then(|| admission.old()).flatten();
    forget_copied_marks(admission, old.as_ref());
    let findings = admission.facts.findings(&admission.object);
    let is_fault = |finding: &&Finding| {
        finding.subject == *admission.object.id()
            && match finding.code {
                Code::BadPattern => true,
                Code::MissingSearch | Code::MissingMatch | Code::CannotWire | Code::BadValue => {
                    finding.secret.is_some()
                }
                _ => false,
            }
    };
    let mut faults: Vec<_> = findings.iter().filter(is_fault).cloned().collect();
    if matches!(admission.object, Object::Secret(_)) {
        faults.clear();
    } else if !faults.is_empty() && admission.request.old_object.is_some() {
        // Without the old object nothing can be shown to be new.
        let earlier = old.or_else(|| admission.old()).map(|old| admission.facts.findings(&old));
        faults.retain(|fault| earlier.as_ref().is_some_and(|earlier| !fault.is_among(earlier)));
    }
    (findings, faults)
}

/// ESO takes off the Secret what the old ExternalSecret put there and the new one does not.
fn forget_copied_marks(admission: &mut Admission, old: Option<&Object>) {
    let Some(Object::ExternalSecret(old)) = old else { return };
    for sources in admission.facts.secrets.iter_mut().filter(|sources| old.target.as_ref() == Some(&sources.name)) {
        if let Some(secret) = sources.secret.as_deref().filter(|secret| !secret.annotations.is_set(Annotation::Wired)) {
            let mut annotations = secret.annotations.clone();
            old.copied.iter().for_each(|(annotation, _)| annotations.put(annotation, None));
            sources.secret = Some(Arc::new(Secret { annotations, ..secret.clone() }));
        }
    }
}

/// Replaces the facts behind these faults with live ones, and says whether a denial is still in question.
/// `None` when it could not find out.
async fn confirm(webhook: &Webhook, admission: &mut Admission<'_>, faults: &[Finding]) -> Option<bool> {
    let Admission { request, object, facts } = admission;
    let secrets: std::collections::BTreeSet<_> = faults.iter().filter_map(|fault| fault.secret.clone()).collect();
    let wanted = Wanted { labels: true, secrets: secrets.clone(), confirms: true, ..Wanted::default() };
    let live = webhook.lookup.read(facts.namespace, wanted).await?;
    facts.labels = Some(live.labels.clone()?);
    facts.learn(&live, object, &secrets);
    if facts.validate_mode() != Validate::Deny || !facts.policy.in_scope(facts.namespace, facts.labels.as_deref()) {
        return Some(false);
    }
    for known in std::mem::take(&mut facts.dependents) {
        let Some((_, json)) = webhook.api.find(&known.id).await.ok()? else { continue };
        if let Object::Workload(workload) = Object::decode(known.id.kind, &json, &facts.reloader.decode_options).ok()? {
            facts.dependents.push(Arc::unwrap_or_clone(workload));
        }
    }
    let [new, old] = request.versions().map(|json| serde_json::from_str::<Value>(json?.get()).ok());
    Some(!history::is_rollback(&webhook.api, object.id().kind, facts.namespace, &new?, old.as_ref()).await.ok()?)
}

fn report(findings: &[Finding], faults: &[Finding], answer: &mut Answer) {
    if findings.is_empty() {
        return;
    }
    let pair = |finding: &Finding| format!("{}:{}", finding.code, finding.secret.as_deref().unwrap_or("-"));
    answer.audit.insert("findings", findings.iter().take(4 * MAX_LINES).map(pair).collect::<Vec<_>>().join(","));
    if faults.is_empty() {
        answer.audit.insert("decision", "warned".to_owned());
        if answer.decision != Decision::Patched {
            answer.decision = Decision::Warned;
        }
    } else {
        let lines = lines(faults.iter().map(Finding::sentence), str::to_owned);
        let audit = std::mem::take(&mut answer.audit).into_iter().filter(|(key, _)| *key != "change");
        let audit = audit.chain([("decision", "denied".to_owned())]).collect();
        *answer = Answer { decision: Decision::Denied, message: Some(lines.join("\n")), audit, ..Answer::allow() };
    }
    let rest = findings.iter().filter(|finding| !faults.contains(finding));
    answer.warnings.extend(lines(rest.map(Finding::warning), |more| notice(more)));
}

fn lines(mut all: impl Iterator<Item = String>, format: impl Fn(&str) -> String) -> Vec<String> {
    let mut lines: Vec<_> = all.by_ref().take(MAX_LINES).collect();
    match all.count() {
        0 => {}
        more => lines.push(format(&format!("and {more} more findings"))),
    }
    lines
}
