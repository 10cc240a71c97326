//! Warnings, and the few findings that become a denial.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::verdict::{Decision, Verdict, notice};
use super::{Admission, Webhook};
use crate::cluster::history;
use crate::cluster::lookup::Wanted;
use crate::model::finding::{Code, Finding};
use crate::model::marks::Mark;
use crate::model::object::Object;
use crate::model::policy::Validate;
use crate::model::secret::Secret;

/// The API server cuts warnings short past 4,096 characters in all, from every webhook together.
const MAX_LINES: usize = 8;
const CONFIRM_DEADLINE: Duration = Duration::from_millis(1200);

pub async fn validate(webhook: &Webhook, admission: &mut Admission<'_>, verdict: &mut Verdict) {
    let mode = admission.facts.validate_mode();
    if admission.facts.labels.is_none() || admission.facts.in_doubt {
        verdict.audit.insert("unchecked", "a live read failed, or was over the rate limit".to_owned());
        if verdict.decision == Decision::Allowed {
            verdict.decision = Decision::Unchecked;
        }
    }
    if mode == Validate::Off {
        return;
    }
    if admission.facts.in_doubt {
        verdict.warnings.push(notice("a Secret that this references could not be looked up, and is unchecked"));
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
                verdict.warnings.push(notice("not denied, as a live read could not confirm the fault"));
            }
        }
    }
    report(&findings, &faults, verdict);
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
        if let Some(secret) = sources.secret.as_deref().filter(|secret| !secret.marks.is_set(Mark::Wired)) {
            let mut marks = secret.marks.clone();
            old.copied.iter().for_each(|(mark, _)| marks.put(mark, None));
            sources.secret = Some(Arc::new(Secret { marks, ..secret.clone() }));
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
        if let Object::Workload(workload) = Object::decode(known.id.kind, &json, &facts.reloader.lens).ok()? {
            facts.dependents.push(Arc::unwrap_or_clone(workload));
        }
    }
    let [new, old] = request.versions().map(|json| serde_json::from_str::<Value>(json?.get()).ok());
    Some(!history::is_rollback(&webhook.api, object.id().kind, facts.namespace, &new?, old.as_ref()).await.ok()?)
}

fn report(findings: &[Finding], faults: &[Finding], verdict: &mut Verdict) {
    if findings.is_empty() {
        return;
    }
    let pair = |finding: &Finding| format!("{}:{}", finding.code, finding.secret.as_deref().unwrap_or("-"));
    verdict.audit.insert("findings", findings.iter().take(4 * MAX_LINES).map(pair).collect::<Vec<_>>().join(","));
    if faults.is_empty() {
        verdict.audit.insert("decision", "warned".to_owned());
        if verdict.decision != Decision::Patched {
            verdict.decision = Decision::Warned;
        }
    } else {
        let lines = lines(faults.iter().map(Finding::sentence), str::to_owned);
        let audit = std::mem::take(&mut verdict.audit).into_iter().filter(|(key, _)| *key != "change");
        let audit = audit.chain([("decision", "denied".to_owned())]).collect();
        *verdict = Verdict { decision: Decision::Denied, message: Some(lines.join("\n")), audit, ..Verdict::allow() };
    }
    let rest = findings.iter().filter(|finding| !faults.contains(finding));
    verdict.warnings.extend(lines(rest.map(Finding::warning), |more| notice(more)));
}

fn lines(mut all: impl Iterator<Item = String>, format: impl Fn(&str) -> String) -> Vec<String> {
    let mut lines: Vec<_> = all.by_ref().take(MAX_LINES).collect();
    match all.count() {
        0 => {}
        more => lines.push(format(&format!("and {more} more findings"))),
    }
    lines
}
